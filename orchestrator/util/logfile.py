"""Logs on disk, with secrets masked before they are written."""

import json
import os
import re
import threading
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import quote

from orchestrator.plan.cell import Cell

MASK = b"***"
#: Masking "1" or "on" would garble a log and hide nothing.
SHORTEST_SECRET = 4
_TAIL_BYTES = 2 << 20
_BLOCK_BYTES = 1 << 20
#: What is kept of each end of a longer log.
KEPT_BYTES = 16 << 20
#: pytest and the plugin abridge a long value to its two ends, which are masked at these lengths.
_ABRIDGED = range(8, 257)
_ELLIPSES = (b"...", b"\n[...]\n")


class Secrets:
    def __init__(self) -> None:
        self._forms: frozenset[bytes] = frozenset()
        self._pattern: re.Pattern[bytes] | None = None
        self._long: frozenset[bytes] = frozenset()
        self._lock = threading.Lock()

    def add(self, secret: str) -> None:
        """Also hides each line of it, and its spellings in JSON, Python, XML and URLs."""
        texts = {secret, *map(str.strip, secret.splitlines())}
        forms = {os.fsencode(form) for text in texts if len(text) >= SHORTEST_SECRET for form in _spellings(text)}
        with self._lock:
            self._forms |= forms
            self._long |= {form for form in forms if len(form) > _ABRIDGED.start}
            if self._forms:
                self._pattern = re.compile(b"|".join(map(re.escape, sorted(self._forms, key=len, reverse=True))))

    def mask(self, data: bytes) -> bytes:
        if self._pattern is None:
            return data
        data = self._pattern.sub(MASK, data)
        for form in self._long if b"..." in data else ():
            if form[: _ABRIDGED.start] in data or form[-_ABRIDGED.start :] in data:
                data = _mask_ends(data, form)
        return data

    def mask_text(self, text: str) -> str:
        """The result is valid text, even where bytes that were not UTF-8 went in."""
        return self.mask(text.encode(errors="replace")).decode(errors="replace")

    def mask_file(self, path: Path) -> None:
        if self._pattern is None:
            return
        masked = path.with_name(f".{uuid.uuid4().hex}.masked")
        with path.open("rb") as source, LogFile(masked, self, kept=None) as target:
            while block := source.read(_BLOCK_BYTES):
                target.write(block)
        masked.chmod(path.stat().st_mode)
        masked.replace(path)

    def safe_length(self, data: bytes) -> int:
        """How much of `data` can be masked now; the rest may be the start of a secret."""
        if self._pattern is None:
            return len(data)
        forms = self._forms
        starts = range(max(0, len(data) - max(map(len, forms)) + 1), len(data))
        cut = next((start for start in starts if any(form.startswith(data[start:]) for form in forms)), len(data))
        return next((found.start() for found in self._pattern.finditer(data) if found.start() < cut < found.end()), cut)


def secrets_of(cells: Iterable[Cell]) -> Secrets:
    secrets = Secrets()
    for name in {name for cell in cells for name in cell.settings.pass_env}:
        secrets.add(os.environ.get(name, ""))
    return secrets


def _mask_ends(data: bytes, form: bytes) -> bytes:
    for gap in _ELLIPSES:
        for length in reversed(_ABRIDGED[: len(form) - _ABRIDGED.start]):
            data = data.replace(form[:length] + gap, MASK + gap).replace(gap + form[-length:], gap + MASK)
    return data


def _spellings(text: str) -> set[str]:
    in_xml = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    in_url = quote(text, safe="", errors="replace")
    return {text, json.dumps(text)[1:-1], repr(text)[1:-1], in_xml, in_xml.replace('"', "&quot;"), in_url}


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

    def tail(self) -> str:
        """The end of what was written since opening, or since the mark."""
        with self.path.open("rb") as file:
            file.seek(max(self._start, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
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
