"""hwmatrix history"""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from orchestrator.cli.options import add_words, project_of
from orchestrator.errors import Exit, InputError, Problem
from orchestrator.history.analysis.overview import Overview
from orchestrator.history.importing import import_results
from orchestrator.history.project_history import History
from orchestrator.history.pruning import prune
from orchestrator.machine_settings import machine_settings
from orchestrator.project import nearest_file, open_project
from orchestrator.report.history.terminal import history_json, history_lines
from orchestrator.util.paths import write_atomically
from orchestrator.util.text import counted, escape_line, print_json, print_lines

EXAMPLES = """\
examples:
  hwmatrix history                        what fails and since when, what is flaky, which GPU is suspect
  hwmatrix history a100 --test '*conv*'   only some cells and tests
  hwmatrix history --html history.html    cells by nights, troubled tests and GPU time, as one page
  hwmatrix history add artifacts          import every results.json under artifacts/

Exits 0 whatever it finds. Every run on this machine adds to the history by itself.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [SEL ...] [OPTIONS]\n       %(prog)s add RESULTS ..."
    add_words(parser)
    parser.add_argument(
        "--test", action="append", default=[], metavar="PATTERN", help="only these tests; * and ? are wildcards"
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="also draw it, as one file")
    parser.add_argument("--prune", action="store_true", help="first drop the results that are too old to count")
    parser.add_argument("--json", action="store_true", help="print the state of every test and GPU as JSON")


def execute(options: argparse.Namespace) -> int:
    if options.selection[:1] == ["add"]:
        return _add(options)
    if options.html and options.html.is_dir():
        raise InputError(f"--html: {options.html} is a folder; name a file, such as history.html")
    project = project_of(options)
    if options.prune:
        _print([f"Dropped {counted(prune(), 'old result')} from {machine_settings().history}."], sys.stderr)
    overview = Overview(project, options.selection, options.test)
    if options.html:
        from orchestrator.report.history.page import render_history

        write_atomically(options.html, render_history(overview, project.root.name))
        _print([f"Page: {options.html}"], sys.stderr)
    if options.json:
        print_json(history_json(overview), sys.stdout)
    elif overview.all_results:
        _print(history_lines(overview, with_passing=bool(options.test)), sys.stdout)
    else:
        remedy = "every 'hwmatrix run' adds some, and 'hwmatrix history add RESULTS' imports them"
        _print([f"{machine_settings().history} has no results of these cells; {remedy}."], sys.stdout)
    return Exit.OK


def _add(options: argparse.Namespace) -> int:
    paths = [Path(word) for word in options.selection[1:]]
    if not paths:
        raise InputError("hwmatrix history add: name results files, or folders to search for them")
    if options.test or options.html or options.prune:
        raise InputError("hwmatrix history add takes no --test, --html or --prune; give them to 'hwmatrix history'")
    file = open_project(options.file).file if options.file else nearest_file()
    problems: list[Problem] = []
    imported = import_results(paths, History(file).project if file else None, problems)
    if options.json:
        print_json(imported._asdict(), sys.stdout)
    elif imported.runs:
        known = f"; {imported.runs - imported.new} had been added before" if imported.new < imported.runs else ""
        _print([f"Added {counted(imported.new, 'run')} to {machine_settings().history}{known}."], sys.stdout)
    if imported.foreign:
        elsewhere = "of another repository or matrix file, so 'hwmatrix history' shows them only in a checkout of that"
        _print([f"Note: {imported.foreign} of the runs are {elsewhere}."], sys.stderr)
    if problems:
        raise InputError(*problems)
    return Exit.OK


def _print(lines: Iterable[str], file: TextIO) -> None:
    print_lines(map(escape_line, lines), file)
