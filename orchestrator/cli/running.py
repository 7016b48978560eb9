"""The arguments that the commands which run cells share, and how those commands print."""

import argparse
import dataclasses
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator import tables
from orchestrator.cli.options import positive
from orchestrator.errors import Exit, InputError, suggestion
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Selection
from orchestrator.project import Project
from orchestrator.report.watch import watch_run, watched_session
from orchestrator.report.wording.costs import price_in_words
from orchestrator.run.cells.pieces import pieces_of
from orchestrator.run.executor import Submitted
from orchestrator.run.folder import output_folder
from orchestrator.run.options import RunOptions
from orchestrator.run.run import Run, executor_type
from orchestrator.util.text import escape_line, print_json, print_lines


def add_build_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help=f"{', '.join(tables.BACKENDS)}, or a list to try (default: the file's)")
    parser.add_argument("-j", "--jobs", type=positive, metavar="N", help="at most N at once")
    parser.add_argument("--rebuild", action="store_true", help="build images again even if they exist")
    parser.add_argument(
        "--refresh", action="store_true", help="look unpinned packages up again; rebuild if they changed"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show output as it comes")


def add_executor_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--on", choices=list(tables.EXECUTORS), help="where attempts run (default: local)")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
    add_executor_option(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="for results and logs (default: .hwmatrix/runs/TIME)")
    parser.add_argument("--dry-run", action="store_true", help="print each cell's command and run nothing")
    parser.add_argument("--require-hardware", action="store_true", help="exit 3 if a cell cannot run here")
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first cell that fails")
    parser.add_argument("--cached", action="store_true", help="reuse passes whose inputs have not changed")
    parser.add_argument("--repeat", type=positive, metavar="N", help="run each cell N times and give failure rates")
    parser.add_argument("--until-fail", action="store_true", help="repeat until a cell fails, or --repeat is reached")
    parser.add_argument("--json", action="store_true", help="print the results as JSON instead of the summary")
    parser.set_defaults(args=[])


def backend_names(project: Project | None, options: argparse.Namespace) -> tuple[str, ...]:
    place = "--backend" if options.backend else "HWMATRIX_BACKEND"
    chosen = options.backend or machine_settings().backend
    if not chosen:
        return project.backends if project else ("docker",)
    names = tuple(name.strip() for name in chosen.split(","))
    for name in names:
        if name not in tables.BACKENDS:
            raise InputError(f"{place}: unknown backend '{name}'{suggestion(name, tables.BACKENDS)}")
    return names


def build_options_of(project: Project, options: argparse.Namespace, out: Path | None) -> RunOptions:
    """From the arguments of `add_build_options`."""
    return RunOptions(
        backends=backend_names(project, options),
        chosen_backend=options.backend,
        out=out,
        jobs=options.jobs,
        rebuild=options.rebuild,
        refresh=options.refresh,
        cell_output=options.verbose,
        build_output=options.verbose,
    )


def run_options_of(
    project: Project, options: argparse.Namespace, words: Sequence[str], repro: Sequence[str] = ()
) -> RunOptions:
    """From the arguments of `add_run_options`."""
    if options.cached and (options.repeat or options.until_fail):
        raise InputError("--cached runs nothing twice, so it cannot go with --repeat or --until-fail; drop one")
    common = build_options_of(project, options, out=None)
    return dataclasses.replace(
        common,
        out=None if options.dry_run else output_folder(project.root, options.out, "repros" if repro else "runs"),
        executor=options.on or common.executor,
        words=tuple(words),
        args=tuple(options.args),
        fail_fast=options.fail_fast,
        require_hardware=options.require_hardware,
        cached=options.cached,
        repeat=options.repeat or (None if options.until_fail else 1),
        until_fail=options.until_fail,
        repro=tuple(repro),
    )


def run_cells(project: Project, cells: Selection | Submitted, options: RunOptions) -> Run:
    """A single run of a single cell shows its output."""
    count = len(cells.results.cells if isinstance(cells, Submitted) else cells.cells)
    if count == 1 and options.repeat == 1:
        options = dataclasses.replace(options, cell_output=True)
    return watch_run(project, cells, options)


def print_run(run: Run, *, as_json: bool) -> int:
    """Gives the exit code."""
    from orchestrator.report.closing import print_results  # The first cell need not wait for this.

    out, recaps = run.executor.session.out, run.executor.session.recaps
    if not run.is_detached:
        return print_results(run.results, out, as_json=as_json, recaps=recaps)
    unsent = run.executor.unsent() or 0
    cells = run.results.cells
    sent = max(0, sum(cell.status == "cancelled" for cell in cells) - unsent)
    rest = f"; {unsent} more wait for room in the queue, and go in only while attached" if unsent else ""
    print(f"Submitted {sent} of {len(cells)} cells{rest}. For the results:", file=sys.stderr)
    if as_json:
        print_json(run.results, sys.stdout)
    print(shlex.join(["hwmatrix", "run", "--attach", str(out)]), file=sys.stderr if as_json else sys.stdout)
    return Exit.OK


def _part_of(price: float | None, chunk: tuple[int, int] | None) -> float | None:
    return price / chunk[1] if price and chunk else price


def print_commands(project: Project, selection: Selection, options: argparse.Namespace) -> int:
    """For --dry-run."""
    run_options = run_options_of(project, options, ())
    with watched_session(project, run_options, selection.cells) as session:
        session.out = options.out.resolve() if options.out else session.out  # It is no part of the source.
        pieces = [piece for cell in selection.cells for piece in pieces_of(cell, session, run_options.jobs)]
        lines = list(executor_type(run_options.executor).describe(session, pieces))
        recorded = session.history.prices()
    on_gpus = {cell.id for cell in selection.cells if cell.settings.gpus}
    prices = {line.id: recorded.get(line.id) for line in lines if line.command and line.id in on_gpus}
    if options.json:
        cells = [line._asdict() | {"gpu_seconds": _part_of(prices.get(line.id, 0.0), line.chunk)} for line in lines]
        print(json.dumps({"cells": cells, "gpu_seconds": sum(filter(None, prices.values()))}))
        return Exit.OK
    for line in lines:
        name = "{} chunk {}/{}".format(line.id, *line.chunk) if line.chunk else line.id
        print(f"# {name}\n{line.command}" if line.command else f"# {name}: {' '.join(str(line.reason).split())}")
    if any(cell.only and cell.only.ids for cell in selection.cells):
        print("note: these lines run all tests; a run hands the failed ones over in a file", file=sys.stderr)
    print_lines(map(escape_line, [*selection.notices, *([price_in_words(prices)] if prices else [])]), sys.stderr)
    return Exit.OK
