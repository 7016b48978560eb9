"""The user's terminal, attached to a container's."""

import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from orchestrator.backends.docker.engine.connection import Engine, troubles
from orchestrator.backends.terminal import Line, connected
from orchestrator.errors import BackendError

# The engine's own choice starts with Ctrl-P, which it would hold back from the shell's history.
_STREAMS = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1, "detachKeys": "ctrl-^,ctrl-],ctrl-^,ctrl-]"}
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


@contextmanager
def attached(engine: Engine, container: str) -> Iterator[None]:
    """Before the container starts, so that no output is missed."""

    def resize(rows: int, columns: int) -> bool:
        try:
            with troubles("resize a terminal"):
                engine.api.resize(container, rows, columns)
        except BackendError:
            return False
        return True

    stream = engine.call("attach to a container", lambda: engine.api.attach_socket(container, _STREAMS))
    # Over TLS the SDK gives a socket, and otherwise a file on one.
    both_ways = _BothWays(getattr(stream, "_sock", stream))
    with closing(stream), connected(Line(both_ways.receive, both_ways.send, resize)):
        yield


class _BothWays:
    """One thread may send while another waits to receive, which a TLS socket does not allow by itself."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._connection = connection
        self._turn = threading.Lock()

    def receive(self) -> bytes:
        while True:
            with suppress(*_NOT_YET), self._turn:
                return self._connection.recv(1 << 16)
            self._wait(select.POLLIN)

    def send(self, data: bytes) -> None:
        while data:
            self._wait(select.POLLOUT)
            with suppress(*_NOT_YET), self._turn:
                data = data[self._connection.send(data) :]

    def _wait(self, event: int) -> None:
        waiting = select.poll()
        with suppress(ValueError):  # It has been closed, which the next call reports.
            waiting.register(self._connection, event)
        waiting.poll(500)
