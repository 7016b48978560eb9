"""A whole run, from selected cells to results.json."""

import os
import shlex
import socket
import threading
import time
import uuid
from contextlib import closing
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backends.api import BuildContext, Cancelled
from orchestrator.errors import MachineError
from orchestrator.executors.local.dispatcher import Dispatcher
from orchestrator.executors.local.gpu_watch import GpuWatch
from orchestrator.hardware.discovery.machine import usable_cpus
from orchestrator.history.project_history import History
from orchestrator.judging.hints import ignored_file_notices
from orchestrator.leases.pool import hold_run
from orchestrator.plan.cell import Cell, Selection
from orchestrator.plan.verdicts import RuleWatch, expiry_notices, utc_today
from orchestrator.project import FILE_NAMES, Project
from orchestrator.results.record import FORMAT, CellResult, Plan, Results
from orchestrator.results.store import Recorder
from orchestrator.run.admission import Triage, triage
from orchestrator.run.attempt import Shared
from orchestrator.run.builds import BuildSteps
from orchestrator.run.collector import ResultCollector
from orchestrator.run.events import Progress
from orchestrator.run.options import RunOptions
from orchestrator.run.scheduler import Scheduler
from orchestrator.source.checkout import describe_checkout, repository_top
from orchestrator.util.logfile import secrets_of
from orchestrator.version import VERSION

_MOST_CPU_CELLS = 16
_MOST_BUILDS = 4


def new_context(
    project: Project, cells: tuple[Cell, ...], options: RunOptions, progress: Progress, stop: threading.Event
) -> tuple[BuildContext, BuildSteps]:
    secrets = secrets_of(cells)
    steps = BuildSteps(
        options.out / "builds", secrets, progress, stop, min(_MOST_BUILDS, options.jobs or usable_cpus())
    )
    run_id = uuid.uuid4().hex[:12]
    return BuildContext(
        root=project.root, run_id=run_id, steps=steps, stop=stop, rebuild=options.rebuild, out=options.out
    ), steps


class Run:
    """`results` is whole at every moment, so it can be reported even if `execute` raises."""

    def __init__(self, project: Project, selection: Selection, options: RunOptions, progress: Progress) -> None:
        self._project = project
        self._cells = selection.cells
        self._options = options
        self._progress = progress
        self._stop = threading.Event()
        self._history = History(project.file)
        self._context, self._steps = new_context(project, selection.cells, options, progress, self._stop)
        required = options.require_hardware or selection.picks_hardware
        part = selection.part
        self.results = Results(
            format=FORMAT,
            run=self._context.run_id,
            hwmatrix=VERSION,
            host=socket.gethostname(),
            started=time.time(),
            plan=Plan(
                file=os.path.relpath(project.file, repository_top(project.root)),
                selection=list(options.words),
                args=[self._steps.secrets.mask_text(word) for word in options.args],
                cover=selection.cover,
                digest=part.digest if part else None,
                shard=(part.index, part.count) if part else None,
            ),
            source=describe_checkout(project.root),
            notices=self._steps.notices,
            cells=[],
        )
        self._repro_options = self._options_to_reproduce()
        self.results.cells.extend(self._blank(cell, required) for cell in selection.cells)

    def interrupt(self) -> None:
        self.results.interrupted = True
        self._stop.set()

    def execute(self) -> None:
        results, options = self.results, self._options
        recorder = Recorder(results, options.out)
        recorder.changed()
        tally = ResultCollector(
            results, recorder, self._progress, self._steps.notice, self._stop, fail_fast=options.fail_fast
        )
        try:
            with hold_run(results.run):
                self._run_cells(tally)
            results.complete = not results.interrupted
        except Cancelled:
            pass
        finally:
            results.seconds = round(time.time() - results.started, 3)
            recorder.close()
            if not options.repro:
                self._history.remember(results.cells, options.out / "results.json")

    def _run_cells(self, tally: ResultCollector) -> None:
        today = utc_today()
        for text in expiry_notices(self._cells, today):
            self._steps.notice(text)
        try:
            found = triage(self._project, self._cells, self._options.backends, self._context, today)
        except MachineError as error:
            self.results.cells[:] = [
                replace(blank, status="error", cause="host", reason=str(error)) for blank in self.results.cells
            ]
            self.results.complete = True
            raise
        with closing(found.backend):
            for cell_id, (status, reason, cause) in found.settled.items():
                tally.enter(replace(tally.so_far(cell_id), status=status, reason=reason, cause=cause))
            for name in sorted({name for cell in found.runnable for name in cell.settings.pass_env} - set(os.environ)):
                self._steps.notice(f"{name} is listed in pass_env but is not set here, so cells do not get it")
            shared = self._share(found, today)
            Scheduler(shared, self._options, tally, self._history, found.machine.gpus).run(found.runnable)
        for text in (*shared.rules.notices(), *ignored_file_notices(self.results.cells, self._project.root)):
            self._steps.notice(text)

    def _share(self, found: Triage, today: date) -> Shared:
        options = self._options
        cpus = int(found.machine.cpus or 1) if found.backend.remote else usable_cpus()
        return Shared(
            backend=found.backend,
            dispatcher=Dispatcher(
                found.pool, options.jobs, min(cpus, _MOST_CPU_CELLS), self._stop, self._progress.waiting
            ),
            gpus=GpuWatch(found.pool, self._steps.notice),
            rules=RuleWatch(),
            secrets=self._steps.secrets,
            progress=self._progress,
            stop=self._stop,
            out=options.out,
            args=options.args,
            today=today,
        )

    def _options_to_reproduce(self) -> list[str]:
        """In a repository the file is named from its top, so that the command works in any clone."""
        plan, root, backend = self.results.plan, self._project.root, self._options.chosen_backend
        assert plan is not None
        is_anchored = (repository_top(root) / ".git").exists() or Path.cwd().is_relative_to(root)
        file = plan.file if is_anchored else os.path.relpath(self._project.file)
        return [
            *([] if file in FILE_NAMES else ["-f", file]),
            *(["--backend", backend] if backend else []),
            *(["--", *plan.args] if plan.args else []),
        ]

    def _blank(self, cell: Cell, required: bool) -> CellResult:
        return CellResult(
            id=cell.id,
            axes=cell.axes,
            facts=cell.facts,
            repro=shlex.join(["hwmatrix", "repro", *(self._options.repro or [cell.id]), *self._repro_options]),
            required=required,
        )
