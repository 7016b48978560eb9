"""--test, --failed and --failed-tests: which cells and tests a run is narrowed to."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import InputError
from orchestrator.history.project_history import History, still_failing
from orchestrator.judging.runners.commands import reader_of_a_runner
from orchestrator.plan.cell import Cell, OnlyTests, Selection
from orchestrator.project import Project
from orchestrator.results.gather import gather
from orchestrator.results.record import CellResult, Results
from orchestrator.results.store import load


def add_test_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test", action="append", type=_pattern, metavar="PATTERN", help="only the pytest ids that match; repeatable"
    )


def add_rerun_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--failed", action="store_true", help="only the cells that failed last time, or did not finish")
    parser.add_argument("--failed-tests", action="store_true", help="as --failed, and only the tests that failed")
    parser.add_argument("--from", type=Path, metavar="RESULTS", help="with those two: this run, not the last")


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
        results, failed = _recorded_run(recorded) if recorded else _last_run(project)
        by_id = {cell.id: cell for cell in results.cells} if results else {}
        cells = [cell for cell in selection.cells if cell.id in failed]
        if options.failed_tests:
            cells = [_with_failed_tests(cell, by_id.get(cell.id)) for cell in cells]
        selection = replace(selection, cells=tuple(cells), part=None)
    return replace(selection, cells=tuple(with_patterns(cell, options.test) for cell in selection.cells))


def _recorded_run(path: Path) -> tuple[Results, set[str]]:
    results, _ = gather([path])
    return results, still_failing(results.cells, ()) | _unfinished(results)


def _last_run(project: Project) -> tuple[Results | None, set[str]]:
    history = History(project.file, lambda notice: print(notice, file=sys.stderr))
    file = history.last_results()
    if file is None:
        raise InputError(f"--failed: no earlier run of {project.file} is on record here; run once without it")
    if not file.exists():
        return None, history.failed()
    results = load(file)
    return results, still_failing(results.cells, history.failed()) | _unfinished(results)


def _unfinished(results: Results) -> set[str]:
    """The cells that a run had not got through when it was interrupted or killed."""
    return set() if results.complete else {cell.id for cell in results.cells if cell.status == "cancelled"}


def _with_failed_tests(cell: Cell, result: CellResult | None) -> Cell:
    """A cell that did not finish, or has no failed test to show, runs whole."""
    if result is None or result.status == "cancelled":
        return cell
    ids = sorted({test.id for test in result.tests if test.status == "failed"})
    return replace(cell, only=OnlyTests(ids=tuple(ids))) if ids else cell


def check_arguments_arrive(cells: Sequence[Cell], args: Sequence[str]) -> None:
    """Those after `--` go to the end of the last command."""
    for suite, commands in dict.fromkeys((cell.suite, cell.settings.run) for cell in cells if args):
        have_a_place = any("{{args}}" in command.replace(" ", "") for command in commands)
        if commands and not have_a_place and (program := reader_of_a_runner(commands[-1])):
            raise InputError(
                f"the arguments after -- would go to `{program}`, which ends the command of the suite {suite};"
                " put {{args}} where they belong in it"
            )
