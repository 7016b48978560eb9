"""`run --on slurm`, `run --attach`, and `run` as a job calls it."""

import argparse
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.backends.api import Cancelled
from orchestrator.cli import running
from orchestrator.errors import Exit, InputError
from orchestrator.executors.slurm.folder import Folder
from orchestrator.executors.slurm.follow import SlurmRun
from orchestrator.executors.slurm.request import sbatch_lines
from orchestrator.executors.slurm.submit import prepare
from orchestrator.executors.slurm.worker import Job
from orchestrator.history.project_history import History
from orchestrator.plan.cell import Selection
from orchestrator.project import Project, open_project
from orchestrator.report.closing import print_results
from orchestrator.report.live import open_view
from orchestrator.results.store import load
from orchestrator.util.text import print_json

_NOT_ON_SLURM = ("cached", "repeat", "until_fail")
_WITH_ATTACH = ("attach", "on", "file", "json", "verbose", "detach")
#: What a nox session adds by itself.
_OF_A_SESSION = ("within", "require_hardware")


def submit(project: Project, selection: Selection, options: argparse.Namespace) -> int:
    if refused := [_flag(name) for name in _NOT_ON_SLURM if getattr(options, name)]:
        raise InputError(f"{', '.join(refused)} cannot go with --on slurm; use it inside one allocation, through srun")
    if options.dry_run:
        backend = ["--backend", ",".join(running.backend_names(project, options))] if options.backend else []
        words = [*backend, *(["--", *options.args] if options.args else [])]
        return running.print_commands(list(sbatch_lines(project, selection.cells, words)), as_json=options.json)
    run_options = running.run_options_of(project, options, options.selection)
    folder, stop = Folder(run_options.out), threading.Event()
    with folder.held():
        with open_view(0, build_output=options.verbose) as view, running.on_signals(stop.set):
            try:
                prepare(project, selection, run_options, view, stop)
            except Cancelled:
                stop.set()
        if stop.is_set():
            folder.close()
            return Exit.INTERRUPTED
        return _follow(folder, options)


def attach(options: argparse.Namespace) -> int:
    allowed = (*_WITH_ATTACH, *(_OF_A_SESSION if options.within else ()))
    if given := [_flag(name) for name, value in vars(options).items() if value and name not in allowed]:
        raise InputError(f"--attach goes on with a run as it was submitted, so it takes no {', '.join(given)}")
    folder = Folder(Path(options.attach).resolve() if options.attach else _last_run(options.file))
    if not folder.jobs.is_dir():
        raise InputError(f"--attach: {folder.out} holds no run on Slurm; give the --out folder of one")
    with folder.held():
        if folder.is_open:
            return _follow(folder, options)
    return print_results(load(folder.out), folder.out, as_json=options.json)


def run_as_job(options: argparse.Namespace) -> int:
    """Its exit code says only that a result was left."""
    os.chdir(Path(options.file).parent)  # So that messages name the matrix file, and not the path of its copy.
    project = open_project(options.file)
    [cell] = project.select(options.selection).cells
    run_options = running.run_options_of(project, options, options.selection)
    with open_view(1) as view:
        job = Job(project, cell, options.job_attempts, run_options, view)
        with running.on_signals(job.interrupt):
            job.execute()
    return Exit.OK


def _follow(folder: Folder, options: argparse.Namespace) -> int:
    submission = folder.submission()
    total = len(submission.results.cells)
    show_logs = options.verbose or total == 1
    again = shlex.join(["hwmatrix", "run", "--attach", str(folder.out)])
    with open_view(total, cell_output=show_logs) as view:
        run = SlurmRun(folder, submission, view, show_logs=show_logs)
        with _cancelling(run):
            unsent = run.submit_only() if options.detach and submission.cells else None
            if unsent is None or run.results.interrupted:
                view.notice(f"if this process ends, the jobs go on: {again}")
                with running.reported(run.results, folder.out):
                    run.execute()
                unsent = None
    if unsent is None:
        return print_results(run.results, folder.out, as_json=options.json)
    rest = f"; {unsent} more wait for room in the queue, and go in only while attached" if unsent else ""
    print(f"Submitted {len(submission.cells) - unsent} of {total} cells{rest}. For the results:", file=sys.stderr)
    if options.json:
        print_json(run.results, sys.stdout)
    print(again, file=sys.stderr if options.json else sys.stdout)
    return Exit.OK


@contextmanager
def _cancelling(run: SlurmRun) -> Iterator[None]:
    """Ctrl-C and SIGTERM cancel the jobs. A lost terminal ends only this process."""
    hang_up = signal.getsignal(signal.SIGHUP)
    with running.on_signals(run.interrupt):
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGHUP, hang_up)
        yield


def _last_run(file: str | None) -> Path:
    project = open_project(file)
    results = History(project.file).last_results()
    if results is None:
        raise InputError(f"--attach: no run of {project.file} is on record here; give its --out folder")
    return results.parent


def _flag(name: str) -> str:
    return {"selection": "selection", "args": "arguments"}.get(name) or f"--{name.replace('_', '-')}"
