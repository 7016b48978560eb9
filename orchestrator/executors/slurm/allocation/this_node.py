"""One node of the Slurm job, once it has the cell's environment and GPUs, or why it has not."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.backend_context import Log
from orchestrator.backends.api import Backend
from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.errors import Refusal
from orchestrator.leases.pool import Lease
from orchestrator.plan.cell import Cell, EnvChange

#: They count hwmatrix's own processes, and frameworks would take them for the ranks'.
_OF_SLURMS_TASKS = ("NTASKS", "NPROCS", "PROCID", "LOCALID", "NODEID", "NTASKS_PER_NODE", "STEP_NODELIST")


class NotReady(Exception):
    """A node cannot run the cell. With no `node`, it is this one."""

    def __init__(self, refusal: Refusal, *, backend: str | None = None, node: str | None = None) -> None:
        self.refusal = refusal
        self.backend = backend
        self.node = node


class ThisNode(NamedTuple):
    backend: Backend
    #: As it was admitted here.
    cell: Cell
    environment: Environment
    lease: Lease

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        """The job was made on the first node, which knows this one's GPUs only by their number and kind."""
        unset = {f"SLURM_{name}": EnvChange(unset=True) for name in _OF_SLURMS_TASKS}
        own = replace(
            job,
            environment=self.environment,
            env=unset | job.env if self.backend.runtime.inherits_variables else job.env,
            mounts=self.cell.settings.mounts,
            gpus=self.lease.gpus[: len(job.gpus)],
            lease_descriptors=tuple(self.lease.descriptors),
            network="host",  # No other machine can reach an engine's bridge.
        )
        return self.backend.runtime.run(own, log, out)
