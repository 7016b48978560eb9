"""--test, --failed and --failed-tests: which cells and tests a run is narrowed to."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.cli.headings import TESTS, under
from orchestrator.errors import InputError
from orchestrator.history.open_failures import OpenFailure, open_after
from orchestrator.history.project_history import History
from orchestrator.judging.runners.commands import reader_of_a_runner
from orchestrator.plan.cell import Cell, OnlyTests, Selection
from orchestrator.project import Project
from orchestrator.results.gather import gather
from orchestrator.results.record import Results
from orchestrator.results.store import load


def add_test_option(parser: argparse.ArgumentParser) -> None:
    under(parser, TESTS).add_argument(
        "--test",
        action="append",
        type=_pattern,
        metavar="PATTERN",
        help="only the tests whose pytest id matches, such as '*test_conv*'; may be repeated",
    )


def add_rerun_options(parser: argparse.ArgumentParser) -> None:
    reruns = under(parser, "running failures again")
    reruns.add_argument("--failed", action="store_true", help="only the cells that failed last time, or did not finish")
    reruns.add_argument(
        "--failed-tests", action="store_true", help="the same cells, and in them only the tests that failed"
    )
    reruns.add_argument(
        "--from",
        type=Path,
        metavar="RESULTS",
        help="take the failures from this results.json or folder, not from the last run",
    )


def _pattern(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("is empty; give an id such as tests/test_ops.py::test_add, or '*test_add'")
    return text.removeprefix("./")


def is_rerun(options: argparse.Namespace) -> bool:
    return bool(options.failed or options.failed_tests)


def with_patterns(cell: Cell, patterns: Sequence[str] | None) -> Cell:
    if not patterns:
        return cell
    return replace(cell, only=replace(cell.only or OnlyTests(), patterns=tuple(sorted(set(patterns)))))


def narrowed(project: Project, selection: Selection, options: argparse.Namespace) -> Selection:
    recorded = getattr(options, "from")
    if recorded and not is_rerun(options):
        raise InputError("--from names the run for --failed or --failed-tests; add one of them")
    if is_rerun(options):
        failures = _failures_of(gather([recorded])[0], {}) if recorded else _failures_here(project)
        cells = [cell for cell in selection.cells if cell.id in failures]
        if options.failed_tests:
            cells = [_with_failed_tests(cell, failures[cell.id]) for cell in cells]
        selection = replace(selection, cells=tuple(cells), part=None)
    return replace(selection, cells=tuple(with_patterns(cell, options.test) for cell in selection.cells))


def _failures_here(project: Project) -> dict[str, OpenFailure]:
    history = History(project.file, lambda notice: print(notice, file=sys.stderr))
    file = history.last_results()
    if file is None:
        raise InputError(f"--failed: no earlier run of {project.file} is on record here; run once without it")
    # A run that was killed has told the history nothing.
    return _failures_of(load(file), history.open_failures()) if file.exists() else history.open_failures()


def _failures_of(results: Results, before: dict[str, OpenFailure]) -> dict[str, OpenFailure]:
    """With the cells that the run had not got through when it was interrupted or killed."""
    unfinished = [] if results.complete else [cell.id for cell in results.cells if cell.status == "cancelled"]
    return open_after(results, before) | dict.fromkeys(unfinished, OpenFailure())


def _with_failed_tests(cell: Cell, failure: OpenFailure) -> Cell:
    """A cell that did not finish, or has no failed test to show, runs whole."""
    return replace(cell, only=OnlyTests(ids=tuple(sorted(failure.tests)))) if failure.tests else cell


def check_arguments_arrive(cells: Sequence[Cell], args: Sequence[str]) -> None:
    """Those after `--` go to the end of the last command."""
    for suite, commands in dict.fromkeys((cell.suite, cell.settings.run) for cell in cells if args):
        have_a_place = any("{{args}}" in command.replace(" ", "") for command in commands)
        if commands and not have_a_place and (program := reader_of_a_runner(commands[-1])):
            raise InputError(
                f"the arguments after -- would go to `{program}`, which ends the command of the suite {suite};"
                " put {{args}} where they belong in it"
            )
