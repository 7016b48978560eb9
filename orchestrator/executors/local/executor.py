"""Runs attempts on this machine, each in a thread and under a lease."""

import socket
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from orchestrator.attempts.attempt import run_attempt
from orchestrator.attempts.jobs import need_of
from orchestrator.attempts.work import Allocation, Work
from orchestrator.backends.job import Environment
from orchestrator.causes.classify import is_link_fault
from orchestrator.errors import Refusal
from orchestrator.executors.local.dispatcher import Dispatcher
from orchestrator.executors.local.ordering import rank
from orchestrator.hardware.discovery.machine import usable_cpus
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.leases.pool import Lease
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.run.executor import Answer, Executor
from orchestrator.run.sites import Admitted, ThisMachine, open_backend

_POLL_SECONDS = 0.05
_MOST_CPU_CELLS = 16
_MOST_THREADS = 4096
_FAULTS_TO_RETIRE = 2


class LocalExecutor(Executor):
    # Warm environments get this long to arrive together, so that the widest cell need not be the first one ready.
    gather_seconds = 0.5

    def open(self, cells: Sequence[Cell]) -> Admitted:
        session = self.session
        machine = ThisMachine(session, needs_gpus=any(cell.settings.gpus for cell in cells))
        admitted = open_backend(session, cells, machine.site_to_run)
        assert admitted.site.pool is not None
        self.pool = admitted.site.pool
        self._use_suspects_last(admitted.cells)
        self._bench = session.bench(admitted.backend)
        self._durations = session.history.durations()
        self._faults: Counter[str] = Counter()
        self._running: dict[Lease, Answer] = {}
        cpus = int(self.pool.machine.cpus or 1) if admitted.backend.runtime.remote else usable_cpus()
        self._cpu_jobs = min(cpus, _MOST_CPU_CELLS)
        self._dispatcher: Dispatcher[tuple[Work, Answer]] = Dispatcher(
            self.pool, session.options.jobs, self._cpu_jobs, session.progress.waiting
        )
        session.resources.callback(self._give_everything_back)
        self._threads = session.resources.enter_context(ThreadPoolExecutor(_MOST_THREADS, "attempt"))
        # Environments are built in this order too.
        admitted.cells.sort(key=lambda cell: rank(need_of(cell), self._durations.get(cell.id)))
        return admitted

    def stage(self, spec: EnvironmentSpec, environment: Environment, cells: Sequence[Cell]) -> None:
        if spec.builds and any(cell.settings.gpus for cell in cells):
            self._bench.backend.runtime.warm_up(environment)

    def submit(self, work: Work) -> Answer:
        answer: Answer = Future()
        # A retry counts as long, so that it does not wait behind the rest of the run.
        seconds = None if work.earlier else self._durations.get(work.cell.id)
        if seconds and work.cell.chunk:
            seconds /= work.cell.chunk[1]
        self._dispatcher.queue((work, answer), work.need, work.name, seconds)
        return answer

    def serve(self) -> float:
        self._take_back_leases()
        for (work, answer), granted in self._dispatcher.grants():
            if isinstance(granted, Lease):
                self._running[granted] = answer
                self._threads.submit(self._attempt, work, granted, answer)
            elif work.earlier:
                answer.set_result([])  # Its GPUs have been retired.
            else:
                answer.set_result([AttemptRecord(refusal=Refusal("error", granted, "device"))])
        return _POLL_SECONDS

    def cancel(self) -> None:
        for _, answer in self._dispatcher.withdraw():
            answer.set_result([AttemptRecord(refusal=Refusal("cancelled"))])

    def width(self) -> int:
        return max(len(self.pool.machine.gpus), usable_cpus())

    def room_for(self, cell: Cell) -> int:
        jobs = self.session.options.jobs
        if not cell.settings.gpus:
            jobs = jobs or self._cpu_jobs
        return int(min(self.pool.most_at_once(need_of(cell)), jobs or _MOST_THREADS))

    def hardware_of(self, cell: Cell) -> object:
        gpus = [gpu for gpu in self.pool.machine.gpus if gpu.hardware == cell.hardware.name]
        return sorted({(gpu.model, gpu.driver or "") for gpu in gpus})

    def _use_suspects_last(self, cells: Sequence[Cell]) -> None:
        kinds = {cell.hardware.name for cell in cells if cell.settings.gpus}
        gpus = [gpu.id for gpu in self.pool.machine.gpus if gpu.hardware in kinds]
        if len(gpus) < 2 or self.pool.wanted.intersection(gpus):
            return
        from orchestrator.history.analysis.cards import suspect_gpus  # Only a run with a choice waits for this.

        suspects = {gpu: why for gpu, why in suspect_gpus(socket.gethostname()).items() if gpu in gpus}
        self.pool.suspects = frozenset(suspects)
        if self.session.options.is_remembered:
            for gpu, evidence in suspects.items():
                self.session.notice(f"{gpu} is suspect, and is used last: {evidence}")

    def _attempt(self, work: Work, lease: Lease, answer: Answer) -> None:
        try:
            place = Allocation(lease.gpus, lease.shared, tuple(lease.descriptors))
            answer.set_result([run_attempt(work, place, self._bench)])
        except BaseException as error:
            answer.set_exception(error)

    def _take_back_leases(self) -> None:
        for lease, answer in [pair for pair in self._running.items() if pair[1].done()]:
            failure = None if answer.exception() else answer.result()[-1].failure
            faults = [each for each in failure.each() if each.cause == "device"] if failure else []
            if of_gpus := [fault.evidence for fault in faults if not is_link_fault(fault.evidence)]:
                # Before the lease goes back, so that no other cell is given a GPU that is about to be retired.
                self._count_fault([gpu.id for gpu in lease.gpus], of_gpus[0])
            del self._running[lease]
            self._dispatcher.give_back(lease)

    def _count_fault(self, gpu_ids: Sequence[str], evidence: str) -> None:
        self._bench.proven.forget(gpu_ids)
        self._faults.update(gpu_ids)
        for gpu in gpu_ids:
            if self._faults[gpu] == _FAULTS_TO_RETIRE:
                self.pool.retire(gpu, evidence)
                self.session.notice(f"{gpu} failed twice and sits out the rest of this run: {evidence}")

    def _give_everything_back(self) -> None:
        self._dispatcher.withdraw()
        for lease in self._running:
            lease.release()
