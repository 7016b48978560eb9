"""What `run` and `report` print last."""

import sys
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from orchestrator.machine_settings import machine_settings
from orchestrator.report.github import publish
from orchestrator.report.terminal import print_summary
from orchestrator.results.exit_code import exit_code, explain_exit
from orchestrator.results.record import Results
from orchestrator.util.text import escape_line, print_json, print_lines


def print_results(results: Results, folder: Path, *, as_json: bool, recaps: Mapping[str, str] | None = None) -> int:
    """Gives the exit code. `recaps` stand in the summary for notices that have been printed whole."""
    publish(results, folder, machine_settings().environ, sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(results, sys.stdout)
    else:
        notices = [(recaps or {}).get(notice, notice) for notice in results.notices]
        print_summary(replace(results, notices=notices), folder, sys.stdout)
    if why := explain_exit(results):
        print_lines([escape_line(why)], sys.stderr)
    return exit_code(results)
