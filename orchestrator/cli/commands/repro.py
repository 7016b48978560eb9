"""hwmatrix repro"""

import argparse
import shutil
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backends.api import Cancelled
from orchestrator.cli.running import (
    add_run_options,
    backend_names,
    on_signals,
    output_folder,
    run_and_report,
    unopened_backend,
)
from orchestrator.errors import Exit, InputError
from orchestrator.plan.cell import Cell, Selection
from orchestrator.project import Project, open_project
from orchestrator.report.live import open_view
from orchestrator.reproduce.cells import advice_on_hardware, nearest_cell, one_cell
from orchestrator.reproduce.differences import differences
from orchestrator.reproduce.recorded_cell import RecordedCell, open_recording
from orchestrator.reproduce.shell import CellShell, open_shell
from orchestrator.results.record import CellResult, Results
from orchestrator.run.options import RunOptions
from orchestrator.run.runner import new_context
from orchestrator.source.checkout import repository_top
from orchestrator.util.text import abbreviated_list, escape_line, print_lines

EXAMPLES = """\
examples:
  hwmatrix repro jax0.10.2-a100-unit                        run one cell
  hwmatrix repro jax0.10.2-a100-unit --from nightly/        with the image or versions that the nightly had
  hwmatrix repro jax0.10.2-a100-unit --from nightly/ --hardware cpu --shell
  hwmatrix repro jax0.10.2-a100-unit -- -k conv -x          pass arguments to the last command
"""

_NOT_WITH_A_SHELL = ("dry_run", "cached", "repeat", "until_fail", "fail_fast", "json")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cell", nargs="+", metavar="CELL", help="a cell's id, or words that select one cell")
    parser.add_argument(
        "--from", dest="recorded", type=Path, metavar="RESULTS", help="use this run's image or package versions"
    )
    parser.add_argument("--hardware", metavar="H", help="run the nearest cell on this hardware instead")
    parser.add_argument("--shell", action="store_true", help="open a terminal in the cell")
    parser.add_argument("--mount", action="store_true", help="with --shell: work in the checkout, not in a copy")
    add_run_options(parser)


def execute(options: argparse.Namespace) -> int:
    _check(options)
    project = open_project(_from_here_or_the_top(options.file))
    named = one_cell(project, options.cell)
    recording = open_recording(options.recorded, named.id) if options.recorded else None
    cell = nearest_cell(project, named, options.hardware) if options.hardware else named
    words = [named.id]
    if cell is not named:
        words += ["--hardware", options.hardware]
        _say([f"note: on {options.hardware}, the nearest cell to {named.id} is {cell.id}"])
    if recording:
        words += ["--from", str(recording.path)]
        cell = _pinned(cell, recording, options.out, with_image=cell is named)
    if options.shell:
        return _shell(project, cell, recording, options)

    def conclude(results: Results) -> None:
        _say(_conclusion(project, cell, recording, results.cells[0], options))

    selection = Selection(cells=(cell,), picks_hardware=True)
    return run_and_report(project, selection, options, [cell.id], repro=words, conclude=conclude)


def _from_here_or_the_top(file: str | None) -> str | Path | None:
    """A printed command names the file from the top of its repository, and may be pasted further down."""
    if file is None or Path(file).exists():
        return file
    from_top = repository_top(Path.cwd()) / file
    return from_top if from_top.exists() else file


def _check(options: argparse.Namespace) -> None:
    problems = []
    if options.mount and not options.shell:
        problems.append("--mount goes only with --shell; a run never changes the checkout")
    if options.shell:
        given = (name.replace("_", "-") for name in _NOT_WITH_A_SHELL if getattr(options, name))
        problems += [f"--{name} cannot go with --shell; drop one" for name in given]
        if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
            problems.append("--shell needs a terminal; over SSH use 'ssh -t', and in a script leave --shell out")
    if problems:
        raise InputError(*problems)


def _pinned(cell: Cell, recording: RecordedCell, out: Path | None, *, with_image: bool) -> Cell:
    if out and out.resolve() == recording.folder.resolve():
        raise InputError(f"--out: {out} holds the results that --from reads; name another folder")
    if recording.not_plain:
        _say([f"note: not pinned, as they are not a plain name and version: {abbreviated_list(recording.not_plain)}"])
    return replace(cell, pins=recording.pins(with_image=with_image))


def _conclusion(
    project: Project, cell: Cell, recording: RecordedCell | None, now: CellResult, options: argparse.Namespace
) -> list[str]:
    if now.status == "unavailable":
        with unopened_backend(project, backend_names(project, options)[0]) as backend:
            return list(filter(None, [advice_on_hardware(project, cell, remote=backend.remote)]))
    if recording is None or now.status == "cancelled":
        return []
    return [*differences(recording, now, project.root, options.args), _comparison(recording.cell, now)]


def _comparison(then: CellResult, now: CellResult) -> str:
    old, new = ({test.id for test in cell.tests if test.status == "failed"} for cell in (then, now))
    was, has = (f"{cell.status} ({cell.cause})" if cell.cause else cell.status for cell in (then, now))
    # A failure is the same one whether or not a rule excuses it.
    if (then.cause or then.status) != (now.cause or now.status):
        return f"Not reproduced: the cell was {was} in the recorded run, and is {has} here."
    if old != new:
        sides = ((old - new, "only in the recorded run"), (new - old, "only here"))
        return f"The cell is {has} again, but other tests fail; " + "; ".join(
            f"{where}: {abbreviated_list(sorted(ids))}" for ids, where in sides if ids
        )
    return f"Reproduced: {has}." if now.cause else f"As recorded: {has}."


def _shell(project: Project, cell: Cell, recording: RecordedCell | None, options: argparse.Namespace) -> int:
    names, stop = backend_names(project, options), threading.Event()
    out = output_folder(project, options.out, "repros")
    run_options = RunOptions(backends=names, out=out, jobs=options.jobs, rebuild=options.rebuild)
    try:
        with on_signals(stop.set), ExitStack() as until_the_end:
            with open_view(0, build_output=options.verbose) as view:
                context, _ = new_context(project, (cell,), run_options, view, stop)
                seat = until_the_end.enter_context(
                    open_shell(project, cell, names, context, view, in_place=options.mount)
                )
            if recording:
                _say(differences(recording, seat.as_result(), project.root, options.args))
            _say(_welcome(seat, out / "shell", in_place=options.mount))
            (out / "shell").mkdir(exist_ok=True)
            return seat.open_shell(options.args, out / "shell", in_place=options.mount)
    except Cancelled:
        return Exit.INTERRUPTED
    finally:
        shutil.rmtree(out / "shell" / ".hwmatrix", ignore_errors=True)


def _welcome(seat: CellShell, kept: Path, *, in_place: bool) -> list[str]:
    settings, gpus = seat.cell.settings, ", ".join(gpu.id for gpu in seat.lease.gpus)
    place = "the checkout itself" if in_place else "a private copy of the source"
    lines = [
        f"A shell in {seat.cell.id}{f', holding {gpus}' if gpus else ''}, on {place}.",
        f"The up arrow has its commands. What you put in $HWMATRIX_OUT is kept in {kept}",
    ]
    if settings.ranks:
        lines.append(f"A run starts each command as ranks ({settings.ranks}); here it is one process.")
    if in_place and settings.install:
        lines.append("What `install` built inside the source tree is not in the checkout.")
    return lines


def _say(lines: Sequence[str]) -> None:
    print_lines([escape_line(line) for line in lines], sys.stderr)
