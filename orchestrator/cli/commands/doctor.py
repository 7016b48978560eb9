"""hwmatrix doctor: looks, and neither builds nor removes anything."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator import tables
from orchestrator.backends.checks import Check
from orchestrator.cli.headings import WHERE, under
from orchestrator.cli.running import add_executor_option, backend_names
from orchestrator.doctor.examination import examine
from orchestrator.errors import Exit
from orchestrator.project import nearest_file, open_project
from orchestrator.report.live import open_view
from orchestrator.util.text import abbreviated_list, counted, escape_line, print_json, print_lines

EXAMPLES = """\
examples:
  hwmatrix doctor                   the machine, and which cells of the nearest matrix.yaml can run on it
  hwmatrix doctor --backend venv    the same for a machine that is not meant to have containers
  hwmatrix doctor --on kubernetes   the cluster, your rights on it, and which cells it would take

The exit code is 3 if there is a problem, and otherwise 0."""


def configure(parser: argparse.ArgumentParser) -> None:
    under(parser, WHERE).add_argument(
        "--backend",
        metavar="NAME",
        help=f"one of {', '.join(tables.BACKENDS)} (default: as matrix.yaml says, or docker)",
    )
    add_executor_option(parser)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def execute(options: argparse.Namespace) -> int:
    file = options.file or nearest_file()
    project = open_project(file) if file else None
    with open_view(0) as view:
        checks, reasons = examine(project, backend_names(project, options), view, options.on)
    if options.json:
        found = {"checks": checks, "cells": [{"id": id, "reason": reason} for id, reason in reasons.items()]}
        print_json(found, sys.stdout)
    else:
        print_lines([escape_line(line) for line in _lines(checks, reasons if project else None)], sys.stdout)
    return Exit.MACHINE if any(check.status == "problem" for check in checks) else Exit.OK


def _lines(checks: Sequence[Check], reasons: dict[str, str | None] | None) -> Iterator[str]:
    for check in checks:
        yield f"{check.status:<8} {check.topic:<8} {check.text}"
        for position, line in enumerate((check.fix or "").splitlines()):
            # What follows a fix's first line is to be pasted, so it keeps its own indentation.
            yield line if position else f"{'':<8} {'fix':<8} {line}"
    yield ""
    if reasons is None:
        yield "There is no matrix.yaml here, so only the machine was checked."
        return
    by_reason: dict[str | None, list[str]] = defaultdict(list)
    for id, reason in reasons.items():
        by_reason[reason].append(id)
    runnable = by_reason.pop(None, [])
    examples = f": {abbreviated_list(runnable, 2)}" if runnable else ""
    yield f"{len(runnable):,} of {counted(len(reasons), 'cell')} can run here{examples}"
    for reason, ids in by_reason.items():
        yield f"{len(ids):,} cannot ({abbreviated_list(ids, 1)}): {reason}"
