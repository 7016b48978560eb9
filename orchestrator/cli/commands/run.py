"""hwmatrix run"""

import argparse
import dataclasses
import os
import sys
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from orchestrator import tables
from orchestrator.cli.headings import WHERE, under
from orchestrator.cli.options import add_selection, positive, project_of, selection_of
from orchestrator.cli.reruns import add_rerun_options, add_test_option, check_arguments_arrive, is_rerun, narrowed
from orchestrator.cli.running import add_run_options, print_commands, print_run, run_cells, run_options_of
from orchestrator.cli.standings import add_baseline_options, baseline_for_run, going_on, weigh_run
from orchestrator.doctor.warnings import warnings_of
from orchestrator.errors import Exit, InputError
from orchestrator.history.project_history import History
from orchestrator.plan.cell import Selection
from orchestrator.project import Project, open_project
from orchestrator.report.reused_folder import folder_of_session, record_empty_session, taken_over
from orchestrator.report.watch import watched_session
from orchestrator.results.record import Results
from orchestrator.results.store import load
from orchestrator.run.folder import later_sessions, output_folder
from orchestrator.run.run import executor_type, submitted_in, was_submitted_from
from orchestrator.util.text import escape_line, print_lines

EXAMPLES = """\
examples:
  hwmatrix run                        everything that this machine can run
  hwmatrix run jax a100 L0            JAX's L0 suites on the A100
  hwmatrix run cpu -- -k conv         add '-k conv' to each cell's last command
  hwmatrix run --failed               what failed last time
  hwmatrix run --changed main         only the suites that this change can affect
  hwmatrix run --baseline main        say which failures are new in this change
  hwmatrix run a100 --dry-run         print docker run lines
  hwmatrix run --on slurm --detach    submit every cell to the cluster, and return
  hwmatrix run --attach               wait for that run, and print its summary

exit codes:
  0 passed, 1 a cell failed, 2 a mistake in the arguments or files,
  3 trouble with the machine, 5 nothing was tested, 130 interrupted
"""

_MOST_WARNINGS = 20
_WITH_ATTACH = ("attach", "on", "file", "json", "verbose", "detach")
#: What a nox session adds by itself.
_OF_A_SESSION = ("within", "require_hardware", "nox_call")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [SEL ...] [options] [-- ARGS]"
    add_selection(parser)
    add_test_option(parser)
    add_rerun_options(parser)
    add_run_options(parser)
    add_baseline_options(parser)
    where = under(parser, WHERE)
    where.add_argument(
        "--detach", action="store_true", help="with --on: submit the cells, and return without waiting for them"
    )
    where.add_argument(
        "--attach",
        nargs="?",
        const="",
        metavar="DIR",
        help="wait for the cluster run whose --out folder is DIR (default: the last run)",
    )
    # How a job of a run on Slurm learns what is left of its cell's budget.
    parser.add_argument("--job-attempts", type=positive, help=argparse.SUPPRESS)
    # How a nox session narrows what follows its `--`.
    parser.add_argument("--within", help=argparse.SUPPRESS)
    # How the sessions of one nox call know each other's results in --out.
    parser.add_argument("--nox-call", help=argparse.SUPPRESS)


def execute(options: argparse.Namespace) -> int:
    if options.job_attempts:
        return _work_in_job(options)
    if options.attach is not None:
        return _attach(options)
    if options.dry_run or not options.out:
        return _run(options)
    with taken_over(options.out, options.nox_call):
        code = _run(options)
        if options.nox_call and code == Exit.NOTHING_RAN:
            out = output_folder(Path(options.file).parent, options.out)
            record_empty_session(out, options.nox_call, options.within)
        return code


def _run(options: argparse.Namespace) -> int:
    if options.detach and not (options.on and executor_type(options.on).detaches):
        raise InputError("--detach is for a run on a cluster; add --on slurm or --on kubernetes")
    project = project_of(options)
    selection = selection_of(project, options)
    if options.within:
        # A session says for itself whether its hardware is required.
        selection = replace(selection, picks_hardware=project.picks_hardware(options.selection))
    selection = _with_accounts(project, selection, options)
    selection = narrowed(project, selection, options)
    check_arguments_arrive(selection.cells, options.args)
    if not selection.cells and selection.part is None:
        _say_why_empty(selection, options)
        return Exit.NOTHING_RAN
    baseline = baseline_for_run(options, project)
    if options.allow_known:
        selection = going_on(selection)
    if options.dry_run:
        return print_commands(project, selection, options)
    run_options = run_options_of(project, options, options.selection)
    run_options = dataclasses.replace(run_options, detach=options.detach, takes_up=is_rerun(options))
    assert run_options.out
    with folder_of_session(run_options.out, options.nox_call, project.file) as folder:
        run = run_cells(project, selection, dataclasses.replace(run_options, out=folder))
        weigh_run(run, baseline, allow_known=options.allow_known)
    return print_run(run, as_json=options.json)


def _with_accounts(project: Project, selection: Selection, options: argparse.Namespace) -> Selection:
    """With what the run must answer for: the words that were typed, and the warnings of `check`."""
    whole = selection
    if (options.shard or selection.not_selected) and options.selection:
        whole = project.select(options.selection, cover=options.cover, within=options.within)
    asked_for, notices = project.accounted_for(whole, options.selection)
    if options.within:
        asked_for = tuple((cell.id,) for cell in selection.cells)  # No session skips.
    # The run names the expired verdicts of its own cells.
    warnings = [str(warning) for warning in warnings_of(project, today=date.min)]
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"'hwmatrix check' has {len(warnings) - _MOST_WARNINGS} more warnings"]
    return replace(selection, asked_for=asked_for, notices=(*selection.notices, *notices, *warnings))


def _attach(options: argparse.Namespace) -> int:
    allowed = (*_WITH_ATTACH, *(_OF_A_SESSION if options.within else ()))
    if given := [_flag(name) for name, value in vars(options).items() if value and name not in allowed]:
        raise InputError(f"--attach follows a run as it was submitted, so it takes no {', '.join(given)}")
    out = Path(options.attach).resolve() if options.attach else _last_run(options.file)
    if not was_submitted_from(out):
        raise InputError(f"--attach: {out} holds no run on a cluster; give the --out folder of one")
    submitted = submitted_in(out)
    results = submitted.results if submitted else load(out)
    if options.within:
        _check_is_of_session(results, out, options)
    if submitted is None:
        from orchestrator.report.closing import print_results

        return print_results(results, out, as_json=options.json)
    for other in filter(submitted_in, later_sessions(out)):
        _tell(f"this run is only the first nox session; another has its own verdict: hwmatrix run --attach {other}")
    run_options = dataclasses.replace(submitted.options, detach=options.detach, cell_output=options.verbose)
    run = run_cells(submitted.project, submitted, run_options)
    weigh_run(run)
    return print_run(run, as_json=options.json)


def _check_is_of_session(results: Results, out: Path, options: argparse.Namespace) -> None:
    """nox would show another session's verdict as this one's."""
    own = {cell.id for cell in open_project(options.file).select(within=options.within).cells}
    if own.isdisjoint(cell.id for cell in results.cells):
        raise InputError(f"--attach: the run in {out} has no cell of this session; give the folder of the one that has")


def _last_run(file: str | None) -> Path:
    project = open_project(file)
    results = History(project.file, _tell).last_results()
    if results is None:
        raise InputError(f"--attach: no run of {project.file} is on record here; give its --out folder")
    return results.parent


def _tell(notice: str) -> None:
    print(notice, file=sys.stderr)


def _flag(name: str) -> str:
    return {"selection": "selection", "args": "arguments"}.get(name) or f"--{name.replace('_', '-')}"


def _work_in_job(options: argparse.Namespace) -> int:
    """Its exit code says only that a record was left."""
    os.chdir(Path(options.file).parent)  # So that messages name the matrix file, and not the path of its copy.
    project = open_project(options.file)
    run_options = dataclasses.replace(run_options_of(project, options, options.selection), prebuilt=True)
    with watched_session(project, run_options, results_due=1) as session:
        tables.load(tables.SLURM_WORKER)(session, options.selection[0], options.job_attempts)
    return Exit.OK


def _say_why_empty(selection: Selection, options: argparse.Namespace) -> None:
    if is_rerun(options):
        print("Nothing ran: none of the selected cells failed last time.", file=sys.stderr)
        return
    if selection.not_selected:
        lines = ["Nothing ran: the change affects no selected suite.", *map(escape_line, selection.notices)]
        print_lines(lines, sys.stderr)
        return
    print("Nothing ran: the selection matches no cell; 'hwmatrix explain' says why.", file=sys.stderr)
    for reason in dict.fromkeys(row.reason for row in selection.pruned):
        print(f"  pruned: {reason}", file=sys.stderr)
