"""The arguments that choose cells, and the types of arguments that several commands share."""

import argparse
import re

from orchestrator.cli.headings import CELLS, under
from orchestrator.plan.cell import Selection
from orchestrator.plan.select.changes import Change
from orchestrator.project import Project, open_project


def add_selection(parser: argparse.ArgumentParser) -> None:
    add_words(parser)
    add_cover(parser)
    add_changed(parser)
    under(parser, CELLS).add_argument(
        "--shard", type=_shard, metavar="I/N", help="deal the cells into N equal shards, and take shard I"
    )


def add_cover(parser: argparse.ArgumentParser) -> None:
    under(parser, CELLS).add_argument(
        "--cover",
        type=positive,
        metavar="N",
        help="only a few cells that have every combination of N axis values; 2 is every pair",
    )


def add_changed(parser: argparse.ArgumentParser) -> None:
    under(parser, CELLS).add_argument(
        "--changed",
        metavar="REF",
        help="only the suites that your changes since the git branch or commit REF can affect",
    )


def add_words(parser: argparse.ArgumentParser) -> None:
    under(parser, CELLS).add_argument(
        "selection",
        nargs="*",
        metavar="SEL",
        help=(
            "axis values (jax a100), suites, tiers, profiles, cell ids, "
            "or a condition ('cc >= 8.0'); by default, every cell"
        ),
    )


def add_one_cell(parser: argparse.ArgumentParser) -> None:
    cell = under(parser, "which cell")
    cell.add_argument("cell", nargs="+", metavar="CELL", help="a cell's id, or words that select exactly one cell")
    cell.add_argument(
        "--hardware", metavar="NAME", help="run its frameworks and suite on this hardware instead, such as cpu"
    )


def project_of(options: argparse.Namespace) -> Project:
    return open_project(options.file)


def selection_of(project: Project, options: argparse.Namespace) -> Selection:
    within = getattr(options, "within", None)
    change = change_of(project, options)
    return project.select(options.selection, cover=options.cover, shard=options.shard, within=within, change=change)


def change_of(project: Project, options: argparse.Namespace) -> Change | None:
    if options.changed is None:
        return None
    from orchestrator.source.changes import change_since  # A listing need not wait for this.

    return change_since(options.changed, project.file)


def positive(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above zero")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])
