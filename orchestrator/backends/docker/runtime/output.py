"""Brings a cell's $HWMATRIX_OUT back: inline from the agent if it came whole, and otherwise from the engine."""

import io
import re
from pathlib import Path

from orchestrator.agent import inline_output
from orchestrator.agent.plugin.hwmatrix_pytest.protocol import RECORDS
from orchestrator.backend_context import Log
from orchestrator.backends.docker import archives, layout
from orchestrator.backends.docker.runtime.containers import Container

#: Far more than any inline output, for a cell that writes to the container's own stderr.
_MOST_BYTES = 1 << 20
#: Of inline output whose start the engine has dropped from its log. No secret in it could be masked.
_PIECE = re.compile(rb"[0-9a-f: ]*\n?")


class Output:
    def __init__(self, log: Log, out: Path) -> None:
        self._log = log
        self._out = out
        self._inline: bytearray | None = None

    def hear(self, stderr: bytes) -> None:
        """Before the inline output, there is only what went wrong before the agent started."""
        if self._inline is None:
            before, mark, stderr = stderr.partition(inline_output.MARK)
            if not _PIECE.fullmatch(before):
                self._log(before)
            if not mark:
                return
            self._inline = bytearray()
        self._inline += stderr[: _MOST_BYTES - len(self._inline)]

    def bring_back(self, container: Container) -> None:
        self._out.mkdir(parents=True, exist_ok=True)
        if (files := inline_output.decode(bytes(self._inline or b""))) is not None:
            for name, content in files.items():
                archives.keep(name, io.BytesIO(content), self._out)
            return
        with container.get(layout.OUT) as archive:
            if archive:
                archives.unpack(archive, self._out)


def bring_back_records(container: Container, out: Path) -> None:
    """Of a job that has not ended by itself. Its artifacts may be too large to wait for."""
    with container.get(f"{layout.OUT}/{RECORDS}") as archive:
        if archive:
            (out / RECORDS).mkdir(parents=True, exist_ok=True)
            archives.unpack(archive, out / RECORDS)
