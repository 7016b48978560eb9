"""Inside a job: an ordinary run of one cell, which leaves the machine's faults to be retried on another node."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backends.api import BackendError, BackendUnavailable, Cancelled
from orchestrator.errors import MACHINE_CAUSES, Cause, HwmatrixError, MachineError
from orchestrator.executors.slurm.folder import Folder
from orchestrator.hardware.discovery.find import find_gpus
from orchestrator.leases.pool import Pool
from orchestrator.plan.cell import Cell, Selection
from orchestrator.plan.verdicts import unmatched_notice
from orchestrator.project import Project
from orchestrator.results.store import save
from orchestrator.run.events import Progress
from orchestrator.run.jobs import need_of, with_host_paths
from orchestrator.run.options import RunOptions
from orchestrator.run.runner import Run


class Job:
    def __init__(self, project: Project, cell: Cell, attempts: int, options: RunOptions, progress: Progress) -> None:
        """`project` is the frozen copy, and `options.out` the job's own folder."""
        self._project = project
        self._out = options.out
        self._folder = Folder(options.out.parents[2])
        self._submission = self._folder.submission()
        self._stop = threading.Event()
        # Mounts are relative to the checkout, and not to its copy.
        cell = with_host_paths(cell, Path(self._submission.file).parent, os.environ, must_exist=False)
        causes = tuple(cause for cause in cell.settings.retry.causes or () if cause not in MACHINE_CAUSES)
        retry = replace(cell.settings.retry, attempts=attempts, causes=causes)
        self._cell = replace(cell, settings=replace(cell.settings, retry=retry))
        self._run = Run(project, Selection(cells=(self._cell,)), options, progress)

    def interrupt(self) -> None:
        self._stop.set()
        self._run.interrupt()

    def execute(self) -> None:
        try:
            with suppress(Cancelled):
                self._fetch_image()
            self._run.execute()
            self._drop_unmatched_rules()
            self._insist_on_allocation()
        except BackendError as trouble:
            self._blame_node(trouble.cause or "host", str(trouble))
        except (BackendUnavailable, HwmatrixError) as error:
            self._blame_node("host", str(error))

    def _fetch_image(self) -> None:
        name = self._submission.cells[self._cell.id].environment
        if name in self._submission.images:
            from orchestrator.executors.slurm import images

            images.load(name, self._submission.images[name], self._folder.images, self._stop)

    def _drop_unmatched_rules(self) -> None:
        """A job sees one cell, and a rule that matched no test in it may well match in another."""
        results = self._run.results
        if unsure := set(results.notices).intersection(map(unmatched_notice, self._cell.verdicts)):
            results.notices = [text for text in results.notices if text not in unsure]
            save(results, self._out)

    def _insist_on_allocation(self) -> None:
        """A GPU that Slurm granted and that is not there must not pass for hardware that nobody required."""
        if self._run.results.cells[0].status == "unavailable":
            machine = find_gpus(self._project.catalog, os.environ)
            if shortfall := Pool(machine).shortfall(need_of(self._cell)):
                raise MachineError(f"Slurm granted the request, but the cell {shortfall}")

    def _blame_node(self, cause: Cause, reason: str) -> None:
        results = self._run.results
        reason = f"on {os.environ.get('SLURMD_NODENAME', results.host)}: {' '.join(reason.split())}"
        results.cells[0] = replace(results.cells[0], status="error", cause=cause, reason=reason)
        results.complete = not results.interrupted
        save(results, self._out)
