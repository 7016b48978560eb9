"""Inside a Slurm job: attempts at one cell on this node. Faults of the machine are left to a job on another."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from orchestrator.attempts.jobs import need_of, one_node_of
from orchestrator.attempts.work import Work
from orchestrator.backends.api import Builder
from orchestrator.backends.job import Environment
from orchestrator.errors import MACHINE_CAUSES, BackendError, BackendUnavailable, Cancelled, HwmatrixError, Refusal
from orchestrator.executors.slurm.allocation.executor import AllocationExecutor, name_of_this_node
from orchestrator.executors.slurm.allocation.step import serve_the_first_node
from orchestrator.executors.slurm.allocation.this_node import NotReady, ThisNode
from orchestrator.executors.slurm.folder import RECORDS, Folder, Ticket
from orchestrator.executors.slurm.outcome import JobReport
from orchestrator.executors.slurm.script import worker_words
from orchestrator.judging.attempt_record import AttemptFailure, AttemptRecord, Setting
from orchestrator.plan.cell import Cell
from orchestrator.results.record import Attempt
from orchestrator.results.store import write
from orchestrator.run.building.builds import start_builds
from orchestrator.run.cluster.submission import submitted_cell
from orchestrator.run.coordinator import Coordinator
from orchestrator.run.executor import Executor
from orchestrator.run.run import executor_type
from orchestrator.run.session import RunSession
from orchestrator.run.sites import Admitted
from orchestrator.util.encoding import encode


def work_in_job(session: RunSession, cell_id: str, attempts: int) -> None:
    """The session is of the frozen project and the job's own folder. `attempts` is what is left of the budget."""
    if job := Folder.job_above(session.out):
        serve_the_first_node(session, _Worker(session, job, cell_id).take_this_node)
        return
    worker = _Worker(session, session.out, cell_id)
    try:
        with session.resources:
            records = worker.make_attempts(attempts)
    except Cancelled:
        records = []
    except NotReady as not_ready:
        records = [_refused(not_ready)]
    write(session.out / RECORDS, encode(JobReport(records, session.steps.notices, complete=not session.interrupted)))


class _Worker:
    def __init__(self, session: RunSession, job: Path, cell_id: str) -> None:
        self._session = session
        self._folder = Folder.around(job)
        self._submission = self._folder.submission()
        self._earlier = tuple(self._folder.earlier_attempts(job.name))
        [blank] = [result for result in self._submission.results.cells if result.id == cell_id]
        self._cell = submitted_cell(session.project, self._submission, blank)
        if self._cell.cut and (index := Ticket.chunk_in(job.name, cell_id)):
            self._cell = replace(self._cell, cut=replace(self._cell.cut, index=index))
        self._executor = executor_type("local")(session, self._submission.results)
        session.conceal_secrets_of([self._cell])

    def make_attempts(self, attempts: int) -> list[AttemptRecord]:
        """Raises `NotReady` and `Cancelled`."""
        with _errors_as_refusals():
            if self._cell.settings.node_count == 1:
                admitted, environment = self._prepare()
                return self._attempt(self._executor, admitted.cells[0], environment, attempts)
            command = [*worker_words(self._folder, self._submission), self._cell.id, "--job-attempts=1"]
            executor = AllocationExecutor(self._session, self._submission.results, self._cell, command)
            here = self.take_this_node()
            executor.wait_for_the_others(here, self._cell.settings.join_timeout)
            cell = replace(here.cell, settings=replace(here.cell.settings, nodes=self._cell.settings.nodes))
            return self._attempt(executor, cell, here.environment, attempts)

    def take_this_node(self) -> ThisNode:
        """For a cell with several. Raises `NotReady` and `Cancelled`."""
        with _errors_as_refusals():
            admitted, environment = self._prepare()
            assert admitted.site.pool
            lease = self._session.lease_to_the_end(admitted.site.pool, admitted.cells[0])
        return ThisNode(admitted.backend, admitted.cells[0], environment, lease)

    def _prepare(self) -> tuple[Admitted, Environment]:
        admitted = self._executor.open([one_node_of(self._cell)])
        if not admitted.cells:
            raise NotReady(self._not_admitted(admitted))
        self._restore(admitted.backend.builder)
        [(_, built)] = start_builds(self._session, admitted.cells, partial(self._executor.build, admitted))
        environment = built.result()
        if isinstance(environment, Refusal):
            raise NotReady(environment, backend=admitted.backend.name)
        return admitted, environment

    def _restore(self, builder: Builder) -> None:
        if name := self._submission.cells[self._cell.id].environment:
            builder.restore(name, self._folder.images)

    def _not_admitted(self, admitted: Admitted) -> Refusal:
        """A GPU that Slurm granted and that is not there must not pass for hardware that nobody required."""
        refusal, pool = admitted.refusals[self._cell.id], admitted.site.pool
        if refusal.kind == "unavailable" and pool and (shortfall := pool.shortfall(need_of(one_node_of(self._cell)))):
            return Refusal("error", f"Slurm granted the request, but the cell {shortfall}", "host")
        return refusal

    def _attempt(self, executor: Executor, cell: Cell, environment: Environment, attempts: int) -> list[AttemptRecord]:
        retry = replace(cell.settings.retry, attempts=len(self._earlier) + attempts)
        work = Work(replace(cell, settings=replace(cell.settings, retry=retry)), environment, earlier=self._earlier)
        session, records = self._session, list[AttemptRecord]()
        coordinator = Coordinator(
            executor, session.stop, session.progress, may_retry=lambda again: again.cause not in MACHINE_CAUSES
        )
        coordinator.begin(work, records.extend)
        coordinator.run()
        return records[len(self._earlier) :]


@contextmanager
def _errors_as_refusals() -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        raise NotReady(Refusal("error", str(error), error.cause or "host")) from error
    except (BackendUnavailable, HwmatrixError) as error:
        raise NotReady(Refusal("error", str(error), "host")) from error


def _refused(not_ready: NotReady) -> AttemptRecord:
    """A job that the node kept from its attempt costs one all the same, so that another node is tried."""
    refusal, setting = not_ready.refusal, Setting(backend=not_ready.backend) if not_ready.backend else None
    if refusal.cause is None or refusal.cause not in MACHINE_CAUSES:
        return AttemptRecord(refusal=refusal, setting=setting)
    node = not_ready.node or name_of_this_node()
    reason = f"on {node}: {' '.join(str(refusal.reason).split())}"
    return AttemptRecord(
        attempt=Attempt(cause=refusal.cause, evidence=reason, node=not_ready.node),
        refusal=refusal._replace(reason=reason),
        failure=AttemptFailure(refusal.cause, reason),
        setting=setting,
    )
