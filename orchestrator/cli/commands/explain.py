"""hwmatrix explain"""

import argparse
import json
import sys
from collections.abc import Iterator
from typing import Any

import msgspec

from orchestrator.cli.options import add_words
from orchestrator.errors import Exit
from orchestrator.plan import explanation
from orchestrator.plan.cell import Cell, Verdict
from orchestrator.plan.planner import Planner, describe
from orchestrator.plan.select.parser import SelectionParser
from orchestrator.plan.select.selection import select
from orchestrator.plan.verdicts import has_expired, utc_today
from orchestrator.project import open_project
from orchestrator.util.text import counted, print_json, print_lines

EXAMPLES = """\
examples:
  hwmatrix explain jax0.10.2-a100-unit    a cell's facts, packages, settings and verdicts
  hwmatrix explain mxnet mi300x           why this is not a cell
"""

#: How many cells, and how many other combinations, are printed. --json has them all.
_SHOWN = 40
_UNITS = {"timeout": " s", "join_timeout": " s", "memory": " bytes", "shm": " bytes"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_words(parser)
    parser.add_argument("--json", action="store_true", help="print the explanation as JSON")


def execute(options: argparse.Namespace) -> int:
    planner = open_project(options.file).planner
    request = SelectionParser(planner).read(options.selection)
    cells = select(planner, request).cells
    absent = list(explanation.absences(planner, request.condition))
    if not cells and not absent:
        absent = [explanation.Absence({}, explanation.why_nothing(planner, request.condition))]
    if options.json:
        print_json({"cells": [_record(planner, cell) for cell in cells], "absent": absent}, sys.stdout)
        return Exit.OK
    lines = [line for cell in cells[:_SHOWN] for line in _cell_lines(planner, cell)]
    for each in absent[:_SHOWN]:
        lines += [f"{describe(each.axes)} is not a cell", f"  {each.reason}"] if each.axes else [each.reason]
    if hidden := len(cells[_SHOWN:]) + len(absent[_SHOWN:]):
        lines.append(f"and {counted(hidden, 'more combination')}; select fewer, or use --json")
    print_lines(lines, sys.stdout)
    return Exit.OK


def _record(planner: Planner, cell: Cell) -> dict[str, Any]:
    origins = explanation.origins(planner, cell)
    return {
        "id": cell.id,
        "axes": cell.axes,
        "facts": cell.facts,
        "settings": {each.key: {"value": each.value, "from": each.sources} for each in origins},
        "verdicts": [_verdict_line(verdict) for verdict in cell.verdicts],
    }


def _cell_lines(planner: Planner, cell: Cell) -> Iterator[str]:
    included = explanation.included_at(planner, cell)
    yield f"{cell.id} is a cell" + (f", included at {included}" if included else "")
    yield "  facts: " + " ".join(f"{name}={','.join(values)}" for name, values in cell.facts.items())
    if problem := planner.finder.platform(cell.axes).fit.problem:
        yield f"  kept by 'prune: false', though {problem}"
    for build in cell.builds:
        packages = " ".join(build.requirements) or "nothing, as the image has it"
        yield f"  {build.framework} installs {packages}" + (f" from {build.index}" if build.index else "")
    for origin in explanation.origins(planner, cell):
        value = json.dumps(_without_blanks(origin.value), ensure_ascii=False)
        unit = _UNITS.get(origin.key, "") if origin.value else ""
        yield f"  {origin.key}: {value}{unit}  ({'; '.join(origin.sources)})"
    yield from (f"  {_verdict_line(verdict)}" for verdict in cell.verdicts)
    yield ""


def _without_blanks(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        value = {name: part for name, part in msgspec.structs.asdict(value).items() if part or part == ""}
    if isinstance(value, dict):
        return {name: _without_blanks(part) for name, part in value.items()}
    return list(map(_without_blanks, value)) if isinstance(value, tuple) else value


def _verdict_line(verdict: Verdict) -> str:
    line = f"strict {verdict.kind}" if verdict.strict else verdict.kind
    if verdict.tests:
        line += f" {', '.join(verdict.tests)}"
    if verdict.pending is not None:
        line += f" if {verdict.pending}"
    if verdict.until:
        line += f" until {verdict.until}" + (" (expired)" if has_expired(verdict, utc_today()) else "")
    return f"{line}: {verdict.reason}  (rule, {verdict.place})"
