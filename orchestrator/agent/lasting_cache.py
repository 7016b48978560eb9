"""Keeps $HWMATRIX_CACHE within its limit, and never removes anything while another cell uses it."""

from __future__ import annotations

import fcntl
import os
import shutil
from contextlib import contextmanager, suppress
from typing import Iterator, NamedTuple


class _Entry(NamedTuple):
    last_use: float
    size: int
    path: str


@contextmanager
def using(folder: str, limit: int) -> Iterator[None]:
    """The last cell to leave trims it."""
    lock = os.open(os.path.join(folder, ".lock"), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        with suppress(OSError):  # Some network file systems have no locks. Nothing is trimmed there.
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_UN)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _trim(folder, limit)
    finally:
        os.close(lock)


def _trim(folder: str, limit: int) -> None:
    entries = sorted(map(_measured, _entries(folder)))
    excess = sum(entry.size for entry in entries) - limit
    for entry in entries:
        if excess <= 0:
            return
        if _is_folder(entry.path):
            shutil.rmtree(entry.path, ignore_errors=True)
        else:
            os.unlink(entry.path)
        excess -= entry.size


def _entries(folder: str) -> Iterator[str]:
    """Each tool has a folder, and each thing in that, such as a kernel or a model, goes whole."""
    for name in set(os.listdir(folder)) - {".lock"}:
        path = os.path.join(folder, name)
        if _is_folder(path):
            yield from (os.path.join(path, inner) for inner in os.listdir(path))
        else:
            yield path


def _measured(path: str) -> _Entry:
    files = [path]
    if _is_folder(path):
        files = [os.path.join(parent, name) for parent, _, names in os.walk(path) for name in names]
    found = [os.lstat(file) for file in files]
    last_use = max((max(status.st_atime, status.st_mtime) for status in found), default=0)
    return _Entry(last_use, sum(status.st_size for status in found), path)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
