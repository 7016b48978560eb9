"""What the commands that run cells have in common: options, signals, the live view and the closing report.

The reports are imported only when they are due, so that the first cell need not wait for that.
"""

import argparse
import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator import backends
from orchestrator.backends.api import Backend
from orchestrator.cli.options import positive
from orchestrator.errors import Exit, InputError, suggestion
from orchestrator.history.project_history import new_run_folder
from orchestrator.plan.cell import Cell, Selection
from orchestrator.project import Project
from orchestrator.report.live import open_view
from orchestrator.results.record import Results
from orchestrator.run.dry_run import dry_run
from orchestrator.run.options import RunOptions
from orchestrator.run.runner import Run, new_context


def add_build_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help=f"{', '.join(backends.NAMES)}, or a list to try (default: the file's)")
    parser.add_argument("-j", "--jobs", type=positive, metavar="N", help="at most N at once")
    parser.add_argument("--rebuild", action="store_true", help="build images again even if they exist")
    parser.add_argument("-v", "--verbose", action="store_true", help="show output as it comes")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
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
    chosen = options.backend or os.environ.get("HWMATRIX_BACKEND")
    if not chosen:
        return project.backends if project else ("docker",)
    names = tuple(name.strip() for name in chosen.split(","))
    for name in names:
        if name not in backends.NAMES:
            raise InputError(f"{place}: unknown backend '{name}'{suggestion(name, backends.NAMES)}")
    return names


def run_and_report(
    project: Project,
    selection: Selection,
    options: argparse.Namespace,
    words: Sequence[str],
    *,
    repro: Sequence[str] = (),
    conclude: Callable[[Results], None] = lambda results: None,
) -> int:
    names = backend_names(project, options)
    if options.cached and (options.repeat or options.until_fail):
        raise InputError("--cached runs nothing twice, so it cannot go with --repeat or --until-fail; drop one")
    if options.dry_run:
        with unopened_backend(project, names[0], options.out) as backend:
            lines = list(dry_run(project, selection.cells, backend, options.args))
        return print_commands(lines, as_json=options.json)
    run_options = run_options_of(project, options, words, repro)
    one_run = len(selection.cells) == 1 and run_options.repeat == 1
    results = watch_run(
        project, selection, run_options, cell_output=options.verbose or one_run, build_output=options.verbose
    )
    from orchestrator.report.closing import print_results

    code = print_results(results, run_options.out, as_json=options.json)
    conclude(results)
    return code


def run_options_of(
    project: Project, options: argparse.Namespace, words: Sequence[str], repro: Sequence[str] = ()
) -> RunOptions:
    return RunOptions(
        backends=backend_names(project, options),
        chosen_backend=options.backend,
        out=output_folder(project, options.out, "repros" if repro else "runs"),
        words=tuple(words),
        args=tuple(options.args),
        jobs=options.jobs,
        fail_fast=options.fail_fast,
        rebuild=options.rebuild,
        require_hardware=options.require_hardware,
        cached=options.cached,
        repeat=options.repeat or (None if options.until_fail else 1),
        until_fail=options.until_fail,
        repro=tuple(repro),
    )


def watch_run(
    project: Project,
    selection: Selection,
    options: RunOptions,
    *,
    cell_output: bool = False,
    build_output: bool = False,
) -> Results:
    """Run under the live view, and leave reports however it ends."""
    with open_view(len(selection.cells), cell_output=cell_output, build_output=build_output) as view:
        run = Run(project, selection, options, view)
        with on_signals(run.interrupt), reported(run.results, options.out):
            run.execute()
    return run.results


@contextmanager
def reported(results: Results, out: Path) -> Iterator[None]:
    def write() -> None:
        from orchestrator.report.files import write_reports

        write_reports(results, out)

    try:
        yield
    except BaseException:
        with suppress(OSError):
            write()
        raise
    write()


def output_folder(project: Project, chosen: Path | None, kind: str = "runs") -> Path:
    if chosen is None:
        return new_run_folder(project.root, kind)
    folder = chosen.resolve()
    if folder == project.root.resolve() or folder in project.root.resolve().parents:
        raise InputError(f"--out: {chosen} holds the project itself; name a folder of its own")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out: {chosen} is a file; name a folder")
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


@contextmanager
def on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Stop in good order, where the default would leave containers running. `nohup` is respected."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    # In a thread, since the handler may have interrupted the holder of a lock that `stop` needs.
    before = {number: signal.signal(number, lambda *_: threading.Thread(target=stop).start()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def unopened_backend(project: Project, name: str, out: Path | None = None) -> Iterator[Backend]:
    """For questions that need no engine and build nothing."""
    with open_view(0) as view:
        nowhere = RunOptions(backends=(name,), out=(out or project.root / ".hwmatrix").resolve())
        yield backends.create(name, new_context(project, (), nowhere, view, threading.Event())[0])


def print_commands(lines: Sequence[tuple[Cell, str | None, str | None]], *, as_json: bool) -> int:
    if as_json:
        print(json.dumps({"cells": [{"id": cell.id, "command": line, "reason": why} for cell, line, why in lines]}))
        return Exit.OK
    for cell, line, why in lines:
        print(f"# {cell.id}\n{line}" if line else f"# {cell.id}: {' '.join(str(why).split())}")
    return Exit.OK
