"""Brings a cell's $HWMATRIX_OUT back: from the agent's parcel if it came whole, and otherwise from the engine."""

import io
import re
from pathlib import Path

from orchestrator.agent import parcel
from orchestrator.backends.api import Log
from orchestrator.backends.docker import archives, layout
from orchestrator.backends.docker.runtime.containers import Container

#: Far more than any parcel, for a cell that writes to the container's own stderr.
_MOST_BYTES = 1 << 20
#: Of a parcel whose start the engine has dropped from its log. No secret in it could be masked.
_PIECE = re.compile(rb"[0-9a-f: ]*\n?")


class Output:
    def __init__(self, log: Log, out: Path) -> None:
        self._log = log
        self._out = out
        self._parcel: bytearray | None = None

    def hear(self, stderr: bytes) -> None:
        """Before the parcel, there is only what went wrong before the agent started."""
        if self._parcel is None:
            before, mark, stderr = stderr.partition(parcel.MARK)
            if not _PIECE.fullmatch(before):
                self._log(before)
            if not mark:
                return
            self._parcel = bytearray()
        self._parcel += stderr[: _MOST_BYTES - len(self._parcel)]

    def bring_back(self, container: Container) -> None:
        self._out.mkdir(parents=True, exist_ok=True)
        if (files := parcel.decode(bytes(self._parcel or b""))) is not None:
            for name, content in files.items():
                archives.keep(name, io.BytesIO(content), self._out)
            return
        with container.get(layout.OUT) as archive:
            if archive:
                archives.unpack(archive, self._out)
