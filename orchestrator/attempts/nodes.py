"""A cell's nodes: the GPUs, the job and the folder of each, and their output as one log."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backend_context import Log
from orchestrator.backends.api import Runtime
from orchestrator.backends.job import Job, Meeting
from orchestrator.backends.side_by_side import NodeEnding, NodeJob
from orchestrator.hardware.model import Gpu
from orchestrator.plan.cell import Cell
from orchestrator.util.secrets import Secrets

_LONGEST_LINE = 1 << 20


def gpus_of_nodes(cell: Cell, gpus: Sequence[Gpu]) -> list[Sequence[Gpu]]:
    """Equal shares, in order. `gpus: all` may leave some over."""
    share = len(gpus) // cell.settings.node_count
    return [gpus[node * share : (node + 1) * share] for node in range(cell.settings.node_count)]


def folders_of_nodes(out: Path, count: int) -> list[Path]:
    return [out / f"node-{node}" for node in range(count)] if count > 1 else [out]


def as_nodes(jobs: Sequence[Job], cell: Cell) -> list[Job]:
    """Tells each job that it is one of these."""
    if len(jobs) == 1:
        return list(jobs)
    meeting = Meeting(node=0, nodes=len(jobs), token=uuid.uuid4().hex, patience=cell.settings.join_timeout)
    return [
        replace(job, instructions=replace(job.instructions, meeting=replace(meeting, node=node)))
        for node, job in enumerate(jobs)
    ]


def run_on_nodes(runtime: Runtime, jobs: Sequence[Job], log: Log, secrets: Secrets, out: Path) -> list[NodeEnding]:
    logs = [_NodeLog(node, log, secrets) for node in range(len(jobs))]
    folders = folders_of_nodes(out, len(jobs))
    for folder in folders:
        folder.mkdir()
    try:
        return runtime.run_nodes(list(map(NodeJob, jobs, (each.write for each in logs), folders)))
    finally:
        for each in logs:
            each.close()


class _NodeLog:
    """Passes on whole lines, so that no other node's output falls inside one, or inside a secret."""

    def __init__(self, node: int, log: Log, secrets: Secrets) -> None:
        self._prefix = f"[node {node}] ".encode()
        self._log = log
        self._secrets = secrets
        self._partial = b""

    def write(self, output: bytes) -> None:
        *lines, self._partial = (self._partial + output).split(b"\n")
        if len(self._partial) > _LONGEST_LINE:
            cut = self._secrets.safe_length(self._partial)
            lines.append(self._partial[:cut])
            self._partial = self._partial[cut:]
        self._log(b"".join((line if line.startswith(b"[rank ") else self._prefix + line) + b"\n" for line in lines))

    def close(self) -> None:
        if self._partial:
            self.write(b"\n")
