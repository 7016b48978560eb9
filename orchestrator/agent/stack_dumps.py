"""The Python stacks that pytest processes write when they crash, or when asked."""

from __future__ import annotations

import os
import time

from .plugin.hwmatrix_pytest import protocol
from .processes import emit, send

_PATIENCE = 1.0


class StackDumps:
    def __init__(self, records: str) -> None:
        self._records = records
        self._shown: dict[str, int] = {}

    def request(self, pids: list[int]) -> None:
        """Only a process that has a stack file handles the signal."""
        sizes = {}
        for path in self._files():
            pid = int(path.split(".")[-2])
            if pid in pids:
                sizes[path] = os.path.getsize(path)
                send(pid, protocol.STACK_SIGNAL)
        give_up = time.monotonic() + _PATIENCE
        while sizes and time.monotonic() < give_up:
            answered = all(os.path.getsize(path) > size for path, size in sizes.items())
            time.sleep(0.05)  # Also after the first bytes, for the rest.
            if answered:
                return

    def show(self) -> None:
        """Copy to the log what pytest would have printed there itself."""
        for path in self._files():
            with open(path, "rb") as file:
                file.seek(self._shown.get(path, 0))
                heading = b""
                for line in file:
                    if line.startswith(protocol.STACK_HEADING):
                        heading = line
                    else:
                        emit(heading + line, 2)
                        heading = b""
                self._shown[path] = file.tell()

    def _files(self) -> list[str]:
        names = os.listdir(self._records) if os.path.isdir(self._records) else []
        return [os.path.join(self._records, name) for name in sorted(names) if name.endswith(protocol.STACK_SUFFIX)]
