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
from orchestrator.backends.side_by_side import NodeEnding, NodeJob
from orchestrator.errors import BackendError, Cancelled, JobCutShort, MissingMount, Refusal
from orchestrator.executors.kubernetes.placement import Placement
from orchestrator.executors.kubernetes.pods.records import PodEnding
from orchestrator.hardware.devices import placeholder_gpus
from orchestrator.hardware.model import Gpu
from orchestrator.judging.attempt_record import AttemptRecord

#: Submits the attempt's Nth job, from 0.
Start = Callable[[Job, int], "Future[list[PodEnding]]"]


class _JobWanted(Exception):
    def __init__(self, job: Job) -> None:
        self.job = job


class PodRuntime(Runtime):
    """Gives each job of one attempt a pod for each node. Until the first has ended, it only says which job that is."""

    def __init__(self, start: Start, first: list[PodEnding] | None) -> None:
        self._start = start
        self._first = first
        #: For each job, those of its pods.
        self.endings: list[list[PodEnding]] = []

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        [ending] = self.run_nodes([NodeJob(job, log, out)])
        assert ending
        if isinstance(ending, Exception):
            raise ending
        return ending

    def run_nodes(self, nodes: Sequence[NodeJob]) -> list[NodeEnding]:
        """The pods share one template, which is made from the first node's job."""
        if self._first is None:
            raise _JobWanted(nodes[0].job)
        endings = self._start(nodes[0].job, len(self.endings)).result() if self.endings else self._first
        self.endings.append(endings)
        return [_brought_back(ending, node) for ending, node in zip(endings, nodes, strict=True)]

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

    def begin(self) -> "Future[list[PodEnding]] | AttemptRecord":
        """Submits the first job. An attempt that needs none, such as one that a rule skips, gives its record."""
        try:
            return self._run(PodRuntime(self._start, None), None)
        except _JobWanted as wanted:
            shutil.rmtree(self._work.folder(self._bench.out))
            return self._start(wanted.job, 0)

    def finish(self, first: list[PodEnding]) -> AttemptRecord:
        cancelled = next((pod.loss for pod in first if pod.loss and pod.loss.cause == "cancelled"), None)
        if cancelled and not any(pod.node for pod in first):
            return AttemptRecord(refusal=Refusal("cancelled", cancelled.text or None))
        runtime = PodRuntime(self._start, first)
        record = self._run(runtime, first)
        if record.attempt is None:
            return record
        attempt = replace(
            record.attempt,
            started=min((pod.started for pod in first if pod.started), default=record.attempt.started),
            seconds=round(sum(max(pod.seconds for pod in pods) for pods in runtime.endings), 3),
            gpus=[gpu.id for pod in first if pod.node for gpu in self._gpus_of(pod)],
        )
        if record.setting:
            record.setting.devices = [device for device in record.setting.devices if device.id in attempt.gpus]
        return replace(record, attempt=attempt).on_nodes([pod.node for pod in runtime.endings[-1]])

    def _run(self, runtime: PodRuntime, first: list[PodEnding] | None) -> AttemptRecord:
        bench = dataclasses.replace(self._bench, backend=dataclasses.replace(self._bench.backend, runtime=runtime))
        shutil.rmtree(self._work.folder(bench.out), ignore_errors=True)
        pods = first or [PodEnding()] * self._work.cell.settings.node_count
        return run_attempt(self._work, Allocation(tuple(gpu for pod in pods for gpu in self._gpus_of(pod))), bench)

    def _gpus_of(self, pod: PodEnding) -> list[Gpu]:
        """By UUID where the device plugin tells it, and otherwise by node and place in the pod."""
        gpus = placeholder_gpus(self._work.cell.hardware, self._placement.gpus)
        ids = re.findall(r"(?:GPU|MIG)-[\w/-]+", pod.record.end.gpus) if pod.record else []
        if len(ids) != len(gpus):
            ids = [f"{pod.node or ''}/{gpu.id}" for gpu in gpus]
        return [replace(gpu, id=name, driver=self._placement.driver) for gpu, name in zip(gpus, ids, strict=True)]


def _brought_back(ending: PodEnding, node: NodeJob) -> NodeEnding:
    if ending.record:
        try:
            with ending.record.archive:
                ending.record.unpack(node.log, node.out)
        except BackendError as error:
            return error
    else:
        node.log(ending.log)
    if ending.loss is None:
        return ending.exit
    cause, text = ending.loss
    if cause == "cancelled":
        return Cancelled()
    if cause == "unavailable":
        return MissingMount(text)
    return (JobCutShort if ending.record else BackendError)(text, cause=cause)
