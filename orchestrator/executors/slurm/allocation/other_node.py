"""A further node of the Slurm job, as the first sees it: an srun that stays for all the attempts."""

import os
import queue
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.backend_context import Log
from orchestrator.backends.job import Job, JobExit
from orchestrator.errors import BackendError, Cancelled, JobCutShort, Refusal
from orchestrator.executors.slurm.allocation import messages
from orchestrator.executors.slurm.allocation.this_node import NotReady
from orchestrator.util.threads import abandonable

#: One task, which has all that the job has on that node.
_SRUN = ("srun", "--nodes=1", "--ntasks=1", "--mpi=none", "--cpu-bind=none", "--export=ALL", "--quiet")
_POLL_SECONDS = 0.2
#: For a step to remove its container.
_CLEARING_SECONDS = 25
_MOST_UNREAD = 64


class OtherNode:
    def __init__(self, name: str, words: Sequence[str], stop: threading.Event) -> None:
        """`words` are srun's further options, and the command."""
        self.name = name
        self._stop = stop
        self._has_run = False
        # It inherits the job's log for its errors.
        self._srun = subprocess.Popen(
            [*_SRUN, f"--nodelist={name}", *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._srun.stdin
        self._orders = self._srun.stdin
        self._unread: queue.Queue[messages.Message] = queue.Queue(_MOST_UNREAD)
        self._reading = abandonable(self._read)

    def wait_until_ready(self, deadline: float) -> messages.Ready:
        """Raises `NotReady` and `Cancelled`."""
        while not self._stop.is_set():
            try:
                message = self._next()
            except EOFError:
                refusal = Refusal("error", "its job step ended before it was ready; see job.log", "host")
                raise NotReady(refusal, node=self.name) from None
            if isinstance(message, messages.Ready):
                return message
            if isinstance(message, messages.Refused):
                raise NotReady(message.refusal, node=self.name)
            if time.monotonic() > deadline:
                refusal = Refusal("error", "it was not ready within the `join_timeout`", "contention")
                raise NotReady(refusal, node=self.name)
        raise Cancelled

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        """As `Runtime.run`."""
        self._has_run = True
        messages.send(self._orders, messages.Run(job))
        give_up_at = float("inf")
        with suppress(EOFError):
            while time.monotonic() < give_up_at:
                if self._stop.is_set():
                    self.dismiss()
                    give_up_at = min(give_up_at, time.monotonic() + _CLEARING_SECONDS)
                match self._next():
                    case messages.Output(data):
                        log(data)
                    case messages.Piece(name, data):
                        _append(out / os.fsdecode(name), data)
                    case messages.Ended(JobExit() as job_exit):
                        return job_exit
                    case messages.Ended(None, error, cause) if not self._stop.is_set():
                        raise JobCutShort(error, cause=cause)
        if self._stop.is_set():
            raise Cancelled
        raise BackendError(f"the job step on {self.name} ended without a result", cause="engine")

    def end(self) -> None:
        messages.send(self._orders, messages.End())

    def dismiss(self) -> None:
        with suppress(OSError):
            self._orders.close()

    def wait_until_gone(self) -> None:
        """Slurm ends whatever is left with the job. A step that has run nothing has nothing to clear up."""
        with suppress(subprocess.TimeoutExpired):
            self._srun.wait(_CLEARING_SECONDS if self._has_run else 1)

    def _read(self) -> None:
        assert self._srun.stdout
        for message in messages.received(self._srun.stdout):
            self._unread.put(message)

    def _next(self) -> messages.Message | None:
        """None if nothing came for a moment. Raises `EOFError`."""
        was_over = self._reading.done()
        with suppress(queue.Empty):
            return self._unread.get(timeout=_POLL_SECONDS)
        if was_over:
            raise EOFError
        return None


def _append(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(data)
    except OSError as error:
        raise BackendError(f"cannot keep its output: {error}", cause="host") from error
