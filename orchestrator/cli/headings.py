"""The headings of a command's help. They are printed in the order in which the command first uses them."""

import argparse

CELLS = "which cells"
TESTS = "which tests"
WHERE = "where they run"
ENVIRONMENTS = "how their environments are built"
REPEATS = "stopping, reusing and repeating"
OUTPUT = "output"


def under(parser: argparse.ArgumentParser, heading: str) -> argparse._ArgumentGroup:
    """Arguments that different modules add can share a heading."""
    existing = (group for group in parser._action_groups if group.title == heading)
    return next(existing, None) or parser.add_argument_group(heading)
