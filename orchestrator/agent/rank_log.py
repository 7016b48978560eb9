"""A process's own log file, copied to the cell's output as it grows."""

from __future__ import annotations

import os

from .processes import emit

_CHUNK = 1 << 16
_TAIL = 1 << 13
#: What is kept of each end of a longer file.
_KEPT = 4 << 20


class RankLog:
    """A file, not a pipe: nothing blocks on it, and Open MPI's ranks can write to it directly."""

    def __init__(self, path: str, prefix: str = "") -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)
        self._prefix = prefix.encode()
        self._start = self._relayed = self._size()
        self._partial = b""
        self._mid_line = False
        self._last = b""

    def relay(self) -> bool:
        """Copy some whole lines, and say whether there was anything new."""
        data = os.pread(self.descriptor, _CHUNK, self._relayed)
        self._relayed += len(data)
        self._last = (self._last + data)[-_TAIL:]
        *lines, self._partial = (self._partial + data).split(b"\n")
        lines = [line + b"\n" for line in lines]
        if len(self._partial) > _CHUNK:
            # With no break added, which could fall inside a secret and hide it from the masking.
            lines.append(self._partial)
            self._partial = b""
        for line in lines:
            emit(line if self._mid_line else self._prefix + line)
            self._mid_line = not line.endswith(b"\n")
        return bool(data)

    def catch_up(self) -> None:
        # A background process may never stop writing.
        end = self._size()
        while self._relayed < end and self.relay():
            pass

    def tail(self) -> str:
        """The end of what has been relayed."""
        return self._last.decode(errors="replace")

    def close(self) -> None:
        self.catch_up()
        if self._partial or self._mid_line:
            emit((b"" if self._mid_line else self._prefix) + self._partial + b"\n")
        size = self._size()
        if size - self._start > 2 * _KEPT:
            end = os.pread(self.descriptor, _KEPT, size - _KEPT)
            os.ftruncate(self.descriptor, self._start + _KEPT)
            emit(b"\n[hwmatrix: %d bytes left out]\n" % (size - self._start - 2 * _KEPT) + end, self.descriptor)
        os.close(self.descriptor)

    def _size(self) -> int:
        return os.fstat(self.descriptor).st_size
