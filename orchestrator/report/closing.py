"""What `run` and `report` print last."""

import sys
from pathlib import Path

from orchestrator.machine_settings import machine_settings
from orchestrator.report.github import publish
from orchestrator.report.terminal import print_summary
from orchestrator.results.exit_code import exit_code, explain_exit
from orchestrator.results.record import Results
from orchestrator.util.text import escape_line, print_json, print_lines


def print_results(results: Results, folder: Path, *, as_json: bool) -> int:
    """Gives the exit code."""
    publish(results, folder, machine_settings().environ, sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(results, sys.stdout)
    else:
        print_summary(results, folder, sys.stdout)
    if why := explain_exit(results):
        print_lines([escape_line(why)], sys.stderr)
    return exit_code(results)
