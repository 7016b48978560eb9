import argparse
import sys

from msgspec.structs import replace

from orchestrator.cli.options import add_selection, positive, project_of, selection_of
from orchestrator.cli.running import add_run_options, run_and_report
from orchestrator.errors import Exit, InputError
from orchestrator.history.project_history import History, still_failing
from orchestrator.plan.cell import Selection
from orchestrator.project import Project
from orchestrator.results.store import load

EXAMPLES = """\
examples:
  hwmatrix run                        everything that this machine can run
  hwmatrix run jax a100 L0            JAX's L0 suites on the A100
  hwmatrix run cpu -- -k conv         pass arguments to the cells' last command
  hwmatrix run --failed               what failed last time
  hwmatrix run a100 --dry-run         print docker run lines
  hwmatrix run --on slurm --detach    submit every cell to the cluster, and return
  hwmatrix run --attach               follow that run to its report
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    add_run_options(parser)
    parser.add_argument("--failed", action="store_true", help="only the cells that failed in the last run")
    parser.add_argument("--on", choices=["slurm"], help="submit each cell as a job of a cluster")
    parser.add_argument("--detach", action="store_true", help="with --on: return once the jobs are submitted")
    parser.add_argument(
        "--attach", nargs="?", const="", metavar="DIR", help="follow a run on Slurm again (default: the last one)"
    )
    # How a job of a run on Slurm learns what is left of its cell's budget.
    parser.add_argument("--job-attempts", type=positive, help=argparse.SUPPRESS)
    # How a nox session narrows what follows its `--`.
    parser.add_argument("--within", help=argparse.SUPPRESS)


def execute(options: argparse.Namespace) -> int:
    if options.job_attempts or options.attach is not None or options.on:
        from orchestrator.cli import cluster  # A local run need not wait for this.
    if options.job_attempts:
        return cluster.run_as_job(options)
    if options.attach is not None:
        return cluster.attach(options)
    if options.detach and not options.on:
        raise InputError("--detach is for a run on a cluster; add --on slurm")
    project = project_of(options)
    selection = selection_of(project, options)
    if options.within:
        # A session says for itself whether its hardware is required.
        selection = replace(selection, picks_hardware=project.picks_hardware(options.selection))
    if options.failed:
        selection = _failed_last_time(project, selection)
    if not selection.cells and selection.part is None:
        _say_why_empty(selection, options)
        return Exit.NOTHING_RAN
    if options.on:
        return cluster.submit(project, selection, options)
    return run_and_report(project, selection, options, words=options.selection)


def _failed_last_time(project: Project, selection: Selection) -> Selection:
    history = History(project.file)
    file = history.last_results()
    if file is None or not file.exists():
        raise InputError(f"--failed: no earlier run of {project.file} is on record here; run once without it")
    failed = still_failing(load(file).cells, history.failed())
    return replace(selection, cells=tuple(cell for cell in selection.cells if cell.id in failed), part=None)


def _say_why_empty(selection: Selection, options: argparse.Namespace) -> None:
    if options.failed:
        print("Nothing ran: none of the selected cells failed last time.", file=sys.stderr)
        return
    print("Nothing ran: the selection matches no cell; 'hwmatrix explain' says why.", file=sys.stderr)
    for reason in dict.fromkeys(row.reason for row in selection.pruned):
        print(f"  pruned: {reason}", file=sys.stderr)
