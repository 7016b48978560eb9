"""hwmatrix repro"""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from orchestrator.cli.headings import under
from orchestrator.cli.options import add_one_cell
from orchestrator.cli.reruns import add_test_option, check_arguments_arrive, with_patterns
from orchestrator.cli.running import (
    add_run_options,
    build_options_of,
    print_commands,
    print_run,
    run_cells,
    run_options_of,
)
from orchestrator.errors import Cancelled, Exit, InputError
from orchestrator.plan.cell import Cell, Selection
from orchestrator.project import Project, open_project
from orchestrator.report.live import open_view
from orchestrator.reproduce.cells import advice_on_hardware, nearest_cell, one_cell
from orchestrator.reproduce.differences import comparison, differences
from orchestrator.reproduce.recorded_cell import RecordedCell, on_recorded_cards, open_recording
from orchestrator.reproduce.shell import open_shell
from orchestrator.run.folder import output_folder
from orchestrator.run.run import Run
from orchestrator.run.session import open_session
from orchestrator.source.checkout import repository_top
from orchestrator.util.signals import on_signals
from orchestrator.util.text import abbreviated_list, escape_line, print_lines

EXAMPLES = """\
examples:
  hwmatrix repro jax0.10.2-a100-unit                        run one cell
  hwmatrix repro jax0.10.2-a100-unit --from nightly/        with the image or versions that the nightly had
  hwmatrix repro jax0.10.2-a100-unit --from nightly/ --hardware cpu --shell
  hwmatrix repro jax0.10.2-a100-unit -- -k conv -x          pass arguments to the last command
  hwmatrix repro jax0.10.2-a100-unit --test '*test_conv' -- --pdb
"""

_NOT_WITH_A_SHELL = ("dry_run", "cached", "repeat", "until_fail", "fail_fast", "json", "on")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CELL [options] [-- ARGS]"
    add_one_cell(parser)
    how = under(parser, "how to reproduce it")
    how.add_argument(
        "--from",
        dest="recorded",
        type=Path,
        metavar="RESULTS",
        help="use the image or package versions recorded in this results.json or folder",
    )
    how.add_argument("--shell", action="store_true", help="open a shell in the cell instead of running its commands")
    how.add_argument("--mount", action="store_true", help="with --shell: work in your checkout, not in a copy of it")
    add_test_option(parser)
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
    cell = with_patterns(cell, options.test)
    check_arguments_arrive([cell], options.args)
    if options.shell or _wants_a_debugger(options):
        return _shell(project, cell, recording, options)

    selection = Selection(cells=(cell,), picks_hardware=True)
    if options.dry_run:
        return print_commands(project, selection, options)
    run_options = run_options_of(project, options, [cell.id], repro=words)
    run = run_cells(project, selection, on_recorded_cards(run_options, recording))
    code = print_run(run, as_json=options.json)
    _say(_conclusion(run, cell, recording, is_narrowed=bool(options.test or options.args)))
    return code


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
        if not _has_a_terminal():
            problems.append("--shell needs a terminal; over SSH use 'ssh -t', and in a script leave --shell out")
    if problems:
        raise InputError(*problems)


def _has_a_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def _wants_a_debugger(options: argparse.Namespace) -> bool:
    if {"--pdb", "--trace"}.isdisjoint(options.args):
        return False
    if _has_a_terminal() and not any(getattr(options, name) for name in _NOT_WITH_A_SHELL):
        return True
    _say(["note: the debugger gets a prompt only on a terminal, in one plain run on this machine"])
    return False


def _pinned(cell: Cell, recording: RecordedCell, out: Path | None, *, with_image: bool) -> Cell:
    if out and out.resolve() == recording.folder.resolve():
        raise InputError(f"--out: {out} holds the results that --from reads; name another folder")
    if recording.not_plain:
        _say(
            [
                f"note: these recorded packages are not pinned, "
                f"since they have no plain version: {abbreviated_list(recording.not_plain)}"
            ]
        )
    return replace(cell, pins=recording.pins(with_image=with_image))


def _conclusion(run: Run, cell: Cell, recording: RecordedCell | None, *, is_narrowed: bool) -> list[str]:
    session, now = run.executor.session, run.results.cells[0]
    if now.status == "unavailable":
        advice = advice_on_hardware(session, cell)
        was_on_a_cluster = recording is not None and any(attempt.node for attempt in recording.cell.attempts)
        if advice and was_on_a_cluster and not run.executor.detaches:
            return [advice, "The recorded run was on a cluster. To run it there, add --on slurm or --on kubernetes."]
        return [advice] if advice else []
    if recording is None or now.status == "cancelled":
        return []
    verdict = comparison(recording.cell, now, is_narrowed=is_narrowed)
    return [*differences(recording, now, session.project.root, session.options.args), verdict]


def _shell(project: Project, cell: Cell, recording: RecordedCell | None, options: argparse.Namespace) -> int:
    if cell.settings.node_count > 1 and not options.shell:
        raise InputError(
            f"{cell.id} runs on {cell.settings.nodes} nodes, and a debugger can have only one process;"
            " leave out --pdb and --trace, or use --shell to look around on one node"
        )
    out = output_folder(project.root, options.out, "repros")
    run_options = dataclasses.replace(build_options_of(project, options, out), args=tuple(options.args))
    run_options = on_recorded_cards(run_options, recording)
    try:
        with ExitStack() as until_the_end:
            # The view must be gone before the shell takes the terminal.
            with open_view(0, build_output=options.verbose) as view:
                session = until_the_end.enter_context(open_session(project, run_options, view, [cell]))
                until_the_end.enter_context(on_signals(session.interrupt))
                shell = open_shell(session, cell, in_place=options.mount)
            if recording:
                _say(differences(recording, shell.as_result(), project.root, options.args))
            if not options.shell:
                return shell.run(skips_shell=True)
            _say(shell.welcome())
            return shell.run()
    except Cancelled:
        return Exit.INTERRUPTED


def _say(lines: Sequence[str]) -> None:
    print_lines([escape_line(line) for line in lines], sys.stderr)
