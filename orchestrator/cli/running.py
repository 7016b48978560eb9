"""The arguments that the commands which run cells share, and how those commands print."""

import argparse
import dataclasses
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator import tables
from orchestrator.cli.headings import ENVIRONMENTS, OUTPUT, REPEATS, WHERE, under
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
    where = under(parser, WHERE)
    where.add_argument(
        "--backend",
        metavar="NAME",
        help=(
            f"one of {', '.join(tables.BACKENDS)}; of several with commas, "
            f"the first that works (default: as matrix.yaml says)"
        ),
    )
    where.add_argument("-j", "--jobs", type=positive, metavar="N", help="at most N cells, and N builds, at once")
    environments = under(parser, ENVIRONMENTS)
    environments.add_argument("--rebuild", action="store_true", help="build them again, even if they exist")
    environments.add_argument(
        "--refresh",
        action="store_true",
        help="look for newer releases of unpinned packages, and rebuild if there are any",
    )
    environments.add_argument("--pull", action="store_true", help="prefer the registry's images to this machine's")
    under(parser, OUTPUT).add_argument(
        "-v", "--verbose", action="store_true", help="show the output of builds and cells as it comes"
    )


def add_executor_option(parser: argparse.ArgumentParser) -> None:
    under(parser, WHERE).add_argument(
        "--on", choices=list(tables.EXECUTORS), help="on this machine (local, the default) or on a cluster"
    )


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_executor_option(parser)
    add_build_options(parser)
    under(parser, WHERE).add_argument(
        "--require-hardware",
        action="store_true",
        help="exit 3 if a selected cell cannot run here, as when its GPU is missing",
    )
    output = under(parser, OUTPUT)
    output.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="the folder for results, reports and logs (default: a new one in .hwmatrix)",
    )
    output.add_argument("--dry-run", action="store_true", help="print each cell's command, and run nothing")
    output.add_argument("--json", action="store_true", help="print the results as JSON instead of the summary")
    repeats = under(parser, REPEATS)
    repeats.add_argument("--fail-fast", action="store_true", help="cancel the other cells as soon as one fails")
    repeats.add_argument(
        "--cached", action="store_true", help="do not run a cell that has passed with the same source and environment"
    )
    repeats.add_argument(
        "--repeat", type=positive, metavar="N", help="run each cell N times, and print how often it fails"
    )
    repeats.add_argument("--until-fail", action="store_true", help="repeat until a cell fails, at most --repeat times")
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
        pull=options.pull,
        cell_output=options.verbose,
        build_output=options.verbose,
    )


def run_options_of(
    project: Project, options: argparse.Namespace, words: Sequence[str], repro: Sequence[str] = ()
) -> RunOptions:
    """From the arguments of `add_run_options`."""
    if options.cached and (options.repeat or options.until_fail):
        raise InputError(
            "--cached skips cells that have passed, so it cannot go with --repeat or --until-fail; drop one"
        )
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
    rest = f"; {unsent} more wait for room in the queue, and are submitted once you attach" if unsent else ""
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
        print("note: these commands run all tests; only a real run narrows them to the failed ones", file=sys.stderr)
    print_lines(map(escape_line, [*selection.notices, *([price_in_words(prices)] if prices else [])]), sys.stderr)
    return Exit.OK
