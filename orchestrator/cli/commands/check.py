"""hwmatrix check"""

import argparse
import sys
from collections.abc import Iterable

from orchestrator.doctor.warnings import warnings_of
from orchestrator.errors import Exit, InputError, Problem
from orchestrator.plan.matrix.size import approximately
from orchestrator.plan.verdicts import utc_today
from orchestrator.project import Project, open_project
from orchestrator.spec.reader import display_name
from orchestrator.util.text import counted, print_json, print_lines

EXAMPLES = """\
examples:
  hwmatrix check                   exits 2 for a mistake, and 0 if there are only warnings
  hwmatrix check -f ci/gpu.yaml --json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the errors and warnings as JSON")


def execute(options: argparse.Namespace) -> int:
    try:
        project = open_project(options.file)
        warnings = warnings_of(project, utc_today())
    except InputError as error:
        if options.json:
            print_json({"errors": _records(error.problems), "warnings": []}, sys.stdout)
        raise
    if options.json:
        print_json({"errors": [], "warnings": _records(warnings)}, sys.stdout)
        return Exit.OK
    print_lines([str(warning._replace(message=f"warning: {warning.message}")) for warning in warnings], sys.stderr)
    summary = f"{display_name(project.file)} is valid: {_size(project)}, {counted(len(warnings), 'warning')}"
    print_lines([summary], sys.stdout)
    return Exit.OK


def _size(project: Project) -> str:
    if project.planner.is_huge:
        return f"{approximately(project.planner.combinations())} combinations before any are excluded"
    cells, pruned = project.planner.everything
    return f"{counted(len(cells), 'cell')}, {counted(len(pruned), 'pruned row')}"


def _records(problems: Iterable[Problem]) -> list[dict[str, object]]:
    return [
        {"file": place and place.file, "line": place and place.line, "message": message} for message, place in problems
    ]
