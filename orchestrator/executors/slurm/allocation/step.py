"""The job step on a further node: it gets ready, and then runs the jobs that the first node sends."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Queue

from orchestrator.backends.job import Job
from orchestrator.errors import BackendError, Cancelled, MissingMount
from orchestrator.executors.slurm.allocation import messages
from orchestrator.executors.slurm.allocation.this_node import NotReady, ThisNode
from orchestrator.run.session import RunSession
from orchestrator.util.threads import abandonable

_PIECE_BYTES = 1 << 18
_POLL_SECONDS = 0.1


def serve_the_first_node(session: RunSession, take_this_node: Callable[[], ThisNode]) -> None:
    """Until its input ends."""
    with suppress(Cancelled), session.resources:
        _Step(session).serve(take_this_node)


class _Step:
    def __init__(self, session: RunSession) -> None:
        self._session = session
        self._say = partial(messages.send, sys.stdout.buffer)
        self._jobs: Queue[Job] = Queue()
        self._end_the_job: Callable[[], None] = lambda: None

    def serve(self, take_this_node: Callable[[], ThisNode]) -> None:
        abandonable(self._listen)
        try:
            here = take_this_node()
        except NotReady as not_ready:
            log = not_ready.refusal.log and f"{self._session.out.name}/{not_ready.refusal.log}"
            self._say(messages.Refused(not_ready.refusal._replace(log=log)))
            return
        self._say(messages.Ready(here.lease.gpus, here.environment))
        while not self._session.stop.wait(_POLL_SECONDS):
            if not self._jobs.empty():
                self._run(here, self._jobs.get())

    def _listen(self) -> None:
        # Not through sys.stdin, whose lock this thread would still hold when Python ends.
        with open(os.dup(sys.stdin.fileno()), "rb") as orders:
            for message in messages.received(orders):
                if isinstance(message, messages.Run):
                    self._jobs.put(message.job)
                else:
                    self._end_the_job()
        self._session.interrupt()

    def _run(self, here: ThisNode, job: Job) -> None:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder)
            self._end_the_job = partial(here.backend.runtime.end, out)
            try:
                ended = messages.Ended(here.run(job, lambda data: self._say(messages.Output(data)), out))
            except BackendError as error:
                ended = messages.Ended(error=str(error), cause=error.cause)
            except MissingMount as missing:
                ended = messages.Ended(error=str(missing), cause="host")
            except Cancelled:
                ended = messages.Ended(error="its job step was stopped", cause="engine")
            for path in filter(Path.is_file, out.rglob("*")):
                self._send_file(path, os.fsencode(path.relative_to(out)))
        self._say(ended)

    def _send_file(self, path: Path, name: bytes) -> None:
        with path.open("rb") as file:
            self._say(messages.Piece(name, file.read(_PIECE_BYTES)))
            while data := file.read(_PIECE_BYTES):
                self._say(messages.Piece(name, data))
