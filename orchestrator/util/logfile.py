"""Logs on disk, with secrets masked before they are written."""

import filecmp
import os
import threading
import uuid
from collections.abc import Callable
from pathlib import Path

from orchestrator.util.secrets import Secrets

_TAIL_BYTES = 2 << 20
_BLOCK_BYTES = 1 << 20
#: What is kept of each end of a longer log.
KEPT_BYTES = 16 << 20


class LogFile:
    """Appends to a file. A failed write is raised on closing, since writers are often a backend's own threads."""

    def __init__(
        self, path: Path, secrets: Secrets, echo: Callable[[bytes], None] | None = None, kept: int | None = KEPT_BYTES
    ) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = path.open("a+b", buffering=0)
        self._start = self._opened_at = self._file.tell()
        self._kept = kept
        self._written = 0
        self._secrets = secrets
        self._echo = echo
        self._held = b""
        self._error: OSError | None = None
        self._lock = threading.Lock()

    def write(self, data: bytes) -> None:
        with self._lock:
            data = self._held + data
            length = self._secrets.safe_length(data)
            self._held = data[length:]
            self._emit(data[:length])

    def say(self, text: str) -> None:
        self.write(f"hwmatrix: {text}\n".encode(errors="replace"))

    def mask(self, text: str) -> str:
        return self._secrets.mask_text(text)

    def mark(self) -> None:
        self._start = self._file.tell()

    def tail(self, most: int = _TAIL_BYTES) -> str:
        """The end of what was written since opening, or since the mark."""
        with self.path.open("rb") as file:
            file.seek(max(self._start, file.seek(0, os.SEEK_END) - most))
            return file.read().decode(errors="replace")

    def _emit(self, data: bytes) -> None:
        if not data or self._file.closed:
            return
        data = self._secrets.mask(data)
        if self._echo:
            self._echo(data)
        self._written += len(data)
        self._append(data)
        self._drop_middle(above=4)  # With slack, so that little is copied twice.

    def _append(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._error = OSError(error.errno, error.strerror, str(self.path))

    def _drop_middle(self, above: int) -> None:
        size = self._file.tell()
        if self._kept is None or size - self._opened_at <= above * self._kept:
            return
        head_end, tail_start = self._opened_at + self._kept, size - self._kept
        note = b"\n[hwmatrix: %d bytes left out]\n" % (self._written - 2 * self._kept)
        tail = os.pread(self._file.fileno(), self._kept, tail_start)
        self._file.truncate(head_end)
        self._append(note)
        self._append(tail)
        if self._start > head_end:
            self._start = head_end + len(note) + max(0, self._start - tail_start)

    def __enter__(self) -> "LogFile":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._emit(self._held)
            self._drop_middle(above=2)
            self._file.close()
        if self._error:
            raise self._error


def mask_file(path: Path, secrets: Secrets) -> bool:
    """Gives whether it held a secret. If not, it is left untouched."""
    if not secrets:
        return False
    masked = path.with_name(f".{uuid.uuid4().hex}.masked")
    with path.open("rb") as source, LogFile(masked, secrets, kept=None) as target:
        while block := source.read(_BLOCK_BYTES):
            target.write(block)
    if filecmp.cmp(path, masked, shallow=False):
        masked.unlink()
        return False
    masked.chmod(path.stat().st_mode)
    masked.replace(path)
    return True
