"""Makes a cell's attempts on all the nodes of this Slurm job."""

import dataclasses
import socket
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.attempts.attempt import run_attempt
from orchestrator.attempts.work import Allocation, Work
from orchestrator.backend_context import Log
from orchestrator.backends.api import Runtime
from orchestrator.backends.job import Job, JobExit
from orchestrator.errors import MachineError, Refusal
from orchestrator.executors.slurm.allocation.other_node import OtherNode
from orchestrator.executors.slurm.allocation.this_node import NotReady, ThisNode
from orchestrator.executors.slurm.client import Client
from orchestrator.executors.slurm.folder import Folder
from orchestrator.executors.slurm.request import gres_of
from orchestrator.hardware.model import Gpu
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.results.analysis.machines import is_worldwide
from orchestrator.results.record import Results
from orchestrator.run.executor import Answer, Executor
from orchestrator.run.session import RunSession
from orchestrator.util.threads import abandonable

#: Seconds for which an absent controller is waited for.
_PATIENCE = 60


def name_of_this_node() -> str:
    return machine_settings().environ.get("SLURMD_NODENAME") or socket.gethostname()


class AllocationExecutor(Executor):
    """Starts the job steps at once, so that all the nodes get ready together. `command` lacks only its `--out`."""

    def __init__(self, session: RunSession, results: Results, cell: Cell, command: Sequence[str]) -> None:
        super().__init__(session, results)
        client, first = Client(session.stop, session.notice, _PATIENCE, {}), name_of_this_node()
        granted = client.node_names(machine_settings().environ["SLURM_JOB_NODELIST"])
        self._names = [first, *(name for name in granted if name != first)]
        self._address = client.address_of(first)
        self._others: list[OtherNode] = []
        session.resources.callback(self._dismiss_the_others)
        for node, name in enumerate(self._names[1:], 1):
            # A step gets as many GPUs as the job asked for, even if the job was given the whole node.
            count = client.count_on(name, gres_of(cell)) if cell.settings.gpus == "all" else 0
            options = [f"--gres={gres_of(cell)}:{count}"] if count else []
            try:
                other = OtherNode(
                    name, [*options, *command, f"--out={Folder.of_step(session.out, node)}"], session.stop
                )
            except OSError as error:
                raise MachineError(f"`nodes` needs srun on the nodes: {error}") from error
            self._others.append(other)

    def wait_for_the_others(self, here: ThisNode, seconds: float) -> None:
        """Raises `NotReady` and `Cancelled`."""
        deadline, gpus = time.monotonic() + seconds, [here.lease.gpus]
        for other in self._others:
            ready = other.wait_until_ready(deadline)
            if ready.environment.packages != here.environment.packages:
                reason = f"it has other packages than {self._names[0]}, as it may with another driver or Python"
                raise NotReady(Refusal("error", reason, "host"), node=other.name)
            gpus.append(ready.gpus)
        each = min(map(len, gpus))
        named = (_told_apart(gpu, name) for name, own in zip(self._names, gpus, strict=True) for gpu in own[:each])
        self._place = Allocation(tuple(named))
        runtime = _NodesRuntime(here, self._others, self._address)
        self._bench = self.session.bench(dataclasses.replace(here.backend, runtime=runtime))

    def submit(self, work: Work) -> Answer:
        return abandonable(lambda: [run_attempt(work, self._place, self._bench).on_nodes(self._names)])

    def _dismiss_the_others(self) -> None:
        for other in self._others:
            other.dismiss()
        for other in self._others:
            other.wait_until_gone()


class _NodesRuntime(Runtime):
    """Runs each job on the node that it is for."""

    def __init__(self, here: ThisNode, others: Sequence[OtherNode], address: str) -> None:
        self._here = here
        self._others = others
        self._address = address
        #: By where their jobs' output is to go.
        self._running: dict[Path, OtherNode] = {}

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        assert job.instructions.meeting
        if not (node := job.instructions.meeting.node):
            return self._here.run(job, log, out)
        self._running[out] = self._others[node - 1]
        return self._running[out].run(job, log, out)

    def first_node_address(self, job: Job) -> str:
        return self._address

    def end(self, out: Path) -> None:
        if other := self._running.get(out):
            other.end()
        else:
            self._here.backend.runtime.end(out)

    def describe(self, job: Job) -> str:
        return self._here.backend.runtime.describe(job)


def _told_apart(gpu: Gpu, node: str) -> Gpu:
    return gpu if is_worldwide(gpu.id) else replace(gpu, id=f"{node}/{gpu.id}")
