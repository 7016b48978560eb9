"""Names made from content, and doing things once per name."""

import hashlib
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from orchestrator.util import paths

T = TypeVar("T")
_LARGE = 8 << 20
#: A file written this recently could change again without its time stamp showing it.
_SETTLED_SECONDS = 2


def digest(*inputs: object) -> str:
    return hashlib.sha256(msgspec.json.encode(inputs, order="deterministic")).hexdigest()[:20]


def file_digest(path: Path) -> str:
    """Remembered for large files, since a folder of wheels holds gigabytes."""
    status = path.stat()
    key = digest(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if status.st_size >= _LARGE and (known := recall("digests", key)):
        return known
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            hashed.update(chunk)
    if status.st_size >= _LARGE and time.time() - status.st_ctime > _SETTLED_SECONDS:
        remember("digests", key, hashed.hexdigest())
    return hashed.hexdigest()


def recall(topic: str, key: str, *, within: float = float("inf")) -> str | None:
    """What an earlier run noted, at most `within` seconds ago."""
    path = paths.home() / topic / key
    try:
        return path.read_text(encoding="utf-8") if time.time() - path.stat().st_mtime < within else None
    except OSError:
        return None


def remember(topic: str, key: str, text: str) -> None:
    with suppress(OSError):
        paths.write_atomically(paths.home() / topic / key, text.encode())


class Memo(Generic[T]):
    """One value per key, made by the first thread that asks while the others wait. Failures are not kept."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self.values: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self.values:
                self.values[key] = make()
            return self.values[key]
