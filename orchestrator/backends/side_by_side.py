"""Runs the jobs of a cell's nodes at the same time, through any runtime that can run one."""

import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

from orchestrator.agent.plugin.hwmatrix_pytest.protocol import WAITING_AT
from orchestrator.backend_context import Log
from orchestrator.backends.job import Job, JobExit
from orchestrator.errors import BackendError, Cancelled, MissingMount

#: What `Runtime.run` gave or raised. None for a node that was not started, or was given up, because of another.
NodeEnding = JobExit | BackendError | MissingMount | Cancelled | None

_ADDRESS = re.compile(WAITING_AT.encode() + rb" (\S+) port (\d+)\r?\n")
#: Seconds for the others to end by themselves after one has failed, as they do if they have met it.
_GRACE = 10.0
_POLL_SECONDS = 0.05
_SIGNAL_SECONDS = 0.5


class NodeJob(NamedTuple):
    """The arguments of `Runtime.run` for one node."""

    job: Job
    log: Log
    out: Path


def side_by_side(
    nodes: Sequence[NodeJob], host: str | None, run: Callable[[Job, Log, Path], JobExit], end: Callable[[Path], None]
) -> list[NodeEnding]:
    """The first node picks a free port and says where it listens. Only then are the others started."""
    first, *others = nodes
    announcement = _Announcement(first.log)

    def ending_of(job: Job, log: Log, out: Path) -> NodeEnding:
        try:
            return run(job, log, out)
        except (BackendError, MissingMount, Cancelled) as error:
            return error

    with ThreadPoolExecutor(len(nodes), "node") as threads:
        running = {first.out: threads.submit(ending_of, first.job.meeting_at(host), announcement.hear, first.out)}
        while not (announcement.address or running[first.out].done()):
            time.sleep(_POLL_SECONDS)
        if address := announcement.address:
            running |= {out: threads.submit(ending_of, job.meeting_at(*address), log, out) for job, log, out in others}
        _wait_for_all(running, end)
    return [running[node.out].result() if node.out in running else None for node in nodes]


class _Announcement:
    """Passes the first node's output on, and finds its address there."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._recent = b""
        self.address: tuple[str, int] | None = None

    def hear(self, output: bytes) -> None:
        self._log(output)
        if self.address is None:
            self._recent = self._recent[-1024:] + output
            if found := _ADDRESS.search(self._recent):
                self.address = found[1].decode(errors="replace"), int(found[2])


def _wait_for_all(running: dict[Path, "Future[NodeEnding]"], end: Callable[[Path], None]) -> None:
    """Nodes that wait for a peer which could not start have no other way to learn of it."""
    end_at = float("inf")
    while wait(running.values(), _SIGNAL_SECONDS).not_done:
        for future in (future for future in running.values() if future.done()):
            ending = future.exception() or future.result()
            if not isinstance(ending, JobExit):
                end_at = 0
            elif ending.exit_code:
                end_at = min(end_at, time.monotonic() + _GRACE)
        for out, future in running.items():
            if time.monotonic() > end_at and not future.done():
                end(out)
