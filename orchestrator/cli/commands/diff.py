"""hwmatrix diff"""

import argparse
import sys
from pathlib import Path

from orchestrator.errors import Exit, InputError, Problem
from orchestrator.report.difference import print_difference
from orchestrator.results.analysis.diff import compare
from orchestrator.results.store import load
from orchestrator.util.text import print_json

EXAMPLES = """\
examples:
  hwmatrix diff monday/results.json tuesday/results.json
  hwmatrix diff monday tuesday --json | jq -r '.cells[] | select(.change == "newly-failing") | .id'

Exits 0 whatever it finds. Merge a run's shards with 'hwmatrix report --out' first.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the earlier results file, or its folder")
    parser.add_argument("new", type=Path, metavar="NEW", help="the later results file, or its folder")
    parser.add_argument("--json", action="store_true", help="print every change as JSON")


def execute(options: argparse.Namespace) -> int:
    runs = []
    problems: list[Problem] = []
    for path in (options.old, options.new):
        try:
            runs.append(load(path))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    difference = compare(*runs)
    if options.json:
        print_json(difference, sys.stdout)
    else:
        print_difference(difference, sys.stdout)
    return Exit.OK
