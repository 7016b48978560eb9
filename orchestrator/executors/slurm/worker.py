"""Inside a Slurm job: attempts at one cell on this node. Faults of the machine are left to a job on another."""

import socket
from functools import partial

from msgspec.structs import replace

from orchestrator.attempts.jobs import need_of
from orchestrator.attempts.work import Work
from orchestrator.backends.api import Builder
from orchestrator.backends.job import Environment
from orchestrator.errors import MACHINE_CAUSES, BackendError, BackendUnavailable, Cancelled, HwmatrixError, Refusal
from orchestrator.executors.slurm.folder import RECORDS, Folder, Ticket
from orchestrator.executors.slurm.outcome import JobReport
from orchestrator.judging.attempt_record import AttemptFailure, AttemptRecord, Setting
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.results.record import Attempt
from orchestrator.results.store import write
from orchestrator.run.building.builds import start_builds
from orchestrator.run.cluster.submission import submitted_cell
from orchestrator.run.coordinator import Coordinator
from orchestrator.run.run import executor_type
from orchestrator.run.session import RunSession
from orchestrator.run.sites import Admitted
from orchestrator.util.encoding import encode


def work_in_job(session: RunSession, cell_id: str, attempts: int) -> None:
    """The session is of the frozen project and the job's own folder. `attempts` is what is left of the budget."""
    worker = _Worker(session, cell_id, attempts)
    try:
        with session.resources:
            records = worker.make_attempts()
    except Cancelled:
        records = []
    except BackendError as error:
        records = [_refused(Refusal("error", str(error), error.cause or "host"))]
    except (BackendUnavailable, HwmatrixError) as error:
        records = [_refused(Refusal("error", str(error), "host"))]
    write(session.out / RECORDS, encode(JobReport(records, session.steps.notices, complete=not session.interrupted)))


class _Worker:
    def __init__(self, session: RunSession, cell_id: str, attempts: int) -> None:
        self._session = session
        self._folder = Folder.around(session.out)
        self._submission = self._folder.submission()
        self._earlier = tuple(self._folder.earlier_attempts(session.out.name))
        [blank] = [result for result in self._submission.results.cells if result.id == cell_id]
        self._cell = submitted_cell(session.project, self._submission, blank)
        if self._cell.cut and (index := Ticket.chunk_in(session.out.name, cell_id)):
            self._cell = replace(self._cell, cut=replace(self._cell.cut, index=index))
        self._budget = len(self._earlier) + attempts
        self._executor = executor_type("local")(session, self._submission.results)
        session.conceal_secrets_of([self._cell])

    def make_attempts(self) -> list[AttemptRecord]:
        admitted = self._executor.open([self._cell])
        if not admitted.cells:
            return [_refused(self._not_admitted(admitted))]
        self._restore(admitted.backend.builder)
        [(_, built)] = start_builds(self._session, admitted.cells, partial(self._executor.build, admitted))
        environment = built.result()
        if isinstance(environment, Refusal):
            return [replace(_refused(environment), setting=Setting(backend=admitted.backend.name))]
        return self._attempt(admitted.cells[0], environment)

    def _restore(self, builder: Builder) -> None:
        if name := self._submission.cells[self._cell.id].environment:
            builder.restore(name, self._folder.images)

    def _not_admitted(self, admitted: Admitted) -> Refusal:
        """A GPU that Slurm granted and that is not there must not pass for hardware that nobody required."""
        refusal, pool = admitted.refusals[self._cell.id], admitted.site.pool
        if refusal.kind == "unavailable" and pool and (shortfall := pool.shortfall(need_of(self._cell))):
            return Refusal("error", f"Slurm granted the request, but the cell {shortfall}", "host")
        return refusal

    def _attempt(self, cell: Cell, environment: Environment) -> list[AttemptRecord]:
        retry = replace(cell.settings.retry, attempts=self._budget)
        work = Work(replace(cell, settings=replace(cell.settings, retry=retry)), environment, earlier=self._earlier)
        session, records = self._session, list[AttemptRecord]()
        coordinator = Coordinator(
            self._executor, session.stop, session.progress, may_retry=lambda again: again.cause not in MACHINE_CAUSES
        )
        coordinator.begin(work, records.extend)
        coordinator.run()
        return records[len(self._earlier) :]


def _refused(refusal: Refusal) -> AttemptRecord:
    """A job that the node kept from its attempt costs one all the same, so that another node is tried."""
    if refusal.cause is None or refusal.cause not in MACHINE_CAUSES:
        return AttemptRecord(refusal=refusal)
    node = machine_settings().environ.get("SLURMD_NODENAME") or socket.gethostname()
    reason = f"on {node}: {' '.join(str(refusal.reason).split())}"
    return AttemptRecord(
        attempt=Attempt(cause=refusal.cause, evidence=reason),
        refusal=refusal._replace(reason=reason),
        failure=AttemptFailure(refusal.cause, reason),
    )
