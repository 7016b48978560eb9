"""hwmatrix list"""

import argparse
import sys

from orchestrator.cli.options import add_selection, project_of, selection_of
from orchestrator.errors import Exit
from orchestrator.plan.cell import Cell, Selection
from orchestrator.plan.matrix.size import approximately
from orchestrator.plan.planner import describe
from orchestrator.project import Project
from orchestrator.util.text import counted, escape_line, print_json, print_lines

EXAMPLES = """\
examples:
  hwmatrix list                          every cell's id, one a line
  hwmatrix list jax pytorch a100 L0      either framework, on that card, in that tier
  hwmatrix list 'cc >= 8.0' --pruned     also the rows that cannot work, and why
  hwmatrix list --cover 2 --shard 1/4    a quarter of a set that has every pair of values
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--pruned", action="store_true", help="also print the rows that cannot work, with the reasons")
    parser.add_argument("--json", action="store_true", help="print each cell's id and axis values as JSON")


def execute(options: argparse.Namespace) -> int:
    project = project_of(options)
    selection = selection_of(project, options)
    if options.json:
        listing: dict[str, object] = {"cells": list(map(_record, selection.cells))}
        if options.pruned:
            listing["pruned"] = [{"axes": row.axes, "reason": row.reason} for row in selection.pruned]
        if options.changed is not None:
            listing["not_selected"] = selection.not_selected
        print_json(listing, sys.stdout)
    else:
        lines = [cell.id for cell in selection.cells]
        if options.pruned:
            lines += (f"pruned {describe(row.axes)}: {row.reason}" for row in selection.pruned)
        print_lines(lines, sys.stdout)
    print_lines(map(escape_line, selection.notices), sys.stderr)
    if selection.cover or not options.json:
        print_lines([_summary(project, selection, options)], sys.stderr)
    return Exit.OK


def _record(cell: Cell) -> dict[str, object]:
    nodes = {"nodes": cell.settings.nodes} if cell.settings.nodes else {}
    return {"id": cell.id, "axes": cell.axes, **nodes}


def _summary(project: Project, selection: Selection, options: argparse.Namespace) -> str:
    summary = counted(len(selection.cells), "cell")
    if options.shard:
        summary += " in shard {}/{}".format(*options.shard)
    if selection.cover and selection.covered_count:
        what = {1: "value", 2: "pair of values"}.get(selection.cover, f"combination of {selection.cover} values")
        summary += f"; {selection.covered_count:,} cover every {what} in "
        if before := selection.uncovered_count:
            summary += f"{counted(before, 'cell')}, which saves {100 - 100 * selection.covered_count / before:.1f}%"
        else:
            summary += f"a matrix of {approximately(project.planner.combinations())} combinations"
    if selection.pruned:
        summary += f"; {counted(len(selection.pruned), 'row')} pruned" + ("" if options.pruned else " (see --pruned)")
    elif not selection.cells and not (options.shard or selection.not_selected):
        summary += "; 'hwmatrix explain' says why"
    return summary
