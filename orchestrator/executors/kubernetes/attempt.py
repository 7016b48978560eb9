"""One attempt whose jobs are pods. It is judged by `run_attempt`, as anywhere else.

No thread waits while its first pod is queued or runs, and this process may even end meanwhile. So `run_attempt` is
called twice: once to learn the first job, and once that has ended, to judge it and to start any that follow a crash.
"""

import dataclasses
import re
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from msgspec.structs import replace

from orchestrator.attempts.attempt import Bench, run_attempt
from orchestrator.attempts.canaries import ProvenGpus
from orchestrator.attempts.events import LoggedProgress
from orchestrator.attempts.work import Allocation, Work
from orchestrator.backend_context import Log
from orchestrator.backends.api import Runtime
from orchestrator.backends.command_line import launch, one_line, places_in_image
from orchestrator.backends.job import Job, JobExit
from orchestrator.errors import BackendError, Cancelled, JobCutShort, MissingMount, Refusal
from orchestrator.executors.kubernetes.placement import Placement
from orchestrator.executors.kubernetes.pods.records import PodEnding
from orchestrator.hardware.devices import placeholder_gpus
from orchestrator.hardware.model import Gpu
from orchestrator.judging.attempt_record import AttemptRecord

#: Submits the attempt's Nth job, from 0.
Start = Callable[[Job, int], "Future[PodEnding]"]


class _JobWanted(Exception):
    def __init__(self, job: Job) -> None:
        self.job = job


class PodRuntime(Runtime):
    """Gives each job of one attempt a pod. Until the first has ended, it only says which job that is."""

    def __init__(self, start: Start, first: PodEnding | None) -> None:
        self._start = start
        self._first = first
        self.endings: list[PodEnding] = []

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        if self._first is None:
            raise _JobWanted(job)
        ending = self._start(job, len(self.endings)).result() if self.endings else self._first
        self.endings.append(ending)
        if ending.record:
            with ending.record.archive:
                ending.record.unpack(log, out)
        else:
            log(ending.log)
        if ending.exit:
            return ending.exit
        assert ending.loss
        cause, text = ending.loss
        if cause == "cancelled":
            raise Cancelled
        if cause == "unavailable":
            raise MissingMount(text)
        raise (JobCutShort if ending.record else BackendError)(text, cause=cause)

    def describe(self, job: Job) -> str:
        return one_line(launch(job, places_in_image(job), in_container=True).words)


class _NothingProven(ProvenGpus):
    """Which GPUs a pod gets is known only afterwards."""

    def covers(self, work: Work, gpus: Sequence[Gpu]) -> bool:
        return not gpus


class _NotAnnounced(LoggedProgress):
    """The cell was shown as running when its pod was."""

    def running(self, cell: str, gpus: list[str]) -> None:
        return


class PodAttempt:
    def __init__(self, work: Work, placement: Placement, bench: Bench, start: Start) -> None:
        self._work = work
        self._placement = placement
        self._bench = dataclasses.replace(bench, proven=_NothingProven(), progress=_NotAnnounced(bench.progress))
        self._start = start

    def begin(self) -> "Future[PodEnding] | AttemptRecord":
        """Submits the first job. An attempt that needs none, such as one that a rule skips, gives its record."""
        try:
            return self._run(PodRuntime(self._start, None), None)
        except _JobWanted as wanted:
            shutil.rmtree(self._work.folder(self._bench.out))
            return self._start(wanted.job, 0)

    def finish(self, first: PodEnding) -> AttemptRecord:
        if first.loss and first.loss.cause == "cancelled" and first.node is None:
            return AttemptRecord(refusal=Refusal("cancelled", first.loss.text or None))
        runtime = PodRuntime(self._start, first)
        record = self._run(runtime, first)
        if record.attempt is None:
            return record
        attempt = replace(
            record.attempt,
            node=runtime.endings[-1].node,
            started=first.started or record.attempt.started,
            seconds=round(sum(ending.seconds for ending in runtime.endings), 3),
        )
        if first.node is None and record.setting:
            attempt.gpus, record.setting.devices = [], []
        return replace(record, attempt=attempt)

    def _run(self, runtime: PodRuntime, first: PodEnding | None) -> AttemptRecord:
        bench = dataclasses.replace(self._bench, backend=dataclasses.replace(self._bench.backend, runtime=runtime))
        shutil.rmtree(self._work.folder(bench.out), ignore_errors=True)
        return run_attempt(self._work, Allocation(self._gpus(first)), bench)

    def _gpus(self, first: PodEnding | None) -> tuple[Gpu, ...]:
        """By UUID where the device plugin tells it, and otherwise by node and place in the pod."""
        gpus = placeholder_gpus(self._work.cell.hardware, self._placement.gpus)
        ids = re.findall(r"(?:GPU|MIG)-[\w/-]+", first.record.end.gpus) if first and first.record else []
        if len(ids) != len(gpus):
            ids = [f"{first.node if first else ''}/{gpu.id}" for gpu in gpus]
        return tuple(replace(gpu, id=name, driver=self._placement.driver) for gpu, name in zip(gpus, ids, strict=True))
