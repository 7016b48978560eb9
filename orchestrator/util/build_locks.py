"""Locks between processes on the things that builds make: one builder at a time, and no removal while in use."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.errors import Cancelled
from orchestrator.machine_settings import machine_settings
from orchestrator.util.digests import digest
from orchestrator.util.shared_files import make_shared_file, make_shared_folder


def _open(purpose: str, name: str) -> int:
    folder = machine_settings().lock_dir / "builds"
    make_shared_folder(folder.parent)
    make_shared_folder(folder)
    path = folder / f"{purpose}-{digest(name)}"
    make_shared_file(path)
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def building(name: str, stop: threading.Event) -> Iterator[None]:
    descriptor = _open("build", name)
    try:
        while not _take(descriptor):
            if stop.wait(0.1):
                raise Cancelled
        yield
    finally:
        os.close(descriptor)


@contextmanager
def if_unused(name: str) -> Iterator[bool]:
    """Whether no live run uses it. If so, none starts to until the block ends."""
    descriptor = _open("use", name)
    try:
        yield _take(descriptor)
    finally:
        os.close(descriptor)


class Uses:
    """What one run depends on."""

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}
        self._lock = threading.Lock()

    def add(self, name: str) -> None:
        with self._lock:
            if name not in self._descriptors:
                self._descriptors[name] = _open("use", name)
                fcntl.flock(self._descriptors[name], fcntl.LOCK_SH)

    def release(self) -> None:
        with self._lock:
            while self._descriptors:
                os.close(self._descriptors.popitem()[1])
