"""The machine's lock directory: small files that say something for as long as their owner keeps them locked.

Nobody ever writes to another's file or waits for a lock, so it works between users, and a stopped process stalls no
one. The kernel drops a lock when its owner dies, however that happens.
"""

import fcntl
import hashlib
import os
import secrets
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import MachineError
from orchestrator.machine_settings import machine_settings
from orchestrator.util.shared_files import DRAFT, make_shared_folder, mark_of

_RUN = "run-"
_ABANDONED_DRAFT_SECONDS = 60
_LARGEST_FILE = 1 << 16


class Entry(NamedTuple):
    """One file of the directory, as it was read."""

    name: str
    content: bytes
    alive: bool
    uid: int
    modified: float


class Held:
    """A file of ours. Its lock lasts while any process has `descriptor`."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self.descriptor = descriptor

    @property
    def descriptors(self) -> tuple[int, ...]:
        return (self.descriptor,)

    def touch(self) -> None:
        os.utime(self.descriptor)

    def release(self) -> None:
        # In this order, so that a file with no lock always means an owner that died.
        self.path.unlink(missing_ok=True)
        os.close(self.descriptor)


class LockDirectory:
    """Publishes this process's files, and reads everyone's."""

    def __init__(self) -> None:
        self.path = machine_settings().lock_dir

    def publish(self, prefix: str, content: bytes = b"") -> Held:
        """The file appears complete and locked, or not at all."""
        with self._writing():
            writer, draft = tempfile.mkstemp(dir=self.path, prefix=DRAFT)
            held = None
            try:
                with os.fdopen(writer, "wb") as file:
                    file.write(content)
                    held = Held(self.path / f"{prefix}{secrets.token_hex(8)}", os.open(draft, os.O_RDONLY))
                    fcntl.flock(held.descriptor, fcntl.LOCK_EX)
                    os.fchmod(writer, 0o644)
                os.rename(draft, held.path)
            except BaseException:
                os.unlink(draft)
                if held:
                    held.release()
                raise
        return held

    def names(self, prefix: str | tuple[str, ...]) -> list[str]:
        try:
            return [name for name in os.listdir(self.path) if name.startswith(prefix)]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise self._unusable(error) from error

    def read(self, name: str) -> Entry | None:
        """None if it has been released, or is not a plain file."""
        path = os.path.join(self.path, name)
        try:
            if not stat.S_ISREG(os.lstat(path).st_mode):
                return None
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except (FileNotFoundError, PermissionError):
            return None
        try:
            alive = _is_locked(descriptor)
            status = os.fstat(descriptor)
            if status.st_nlink == 0:
                return None
            return Entry(name, os.read(descriptor, _LARGEST_FILE), alive, status.st_uid, status.st_mtime)
        finally:
            os.close(descriptor)

    def discard(self, name: str) -> None:
        """Another user's file stays until that user, or root, next runs."""
        with suppress(FileNotFoundError, PermissionError):
            os.unlink(self.path / name)

    def sweep(self) -> None:
        for entry in filter(None, map(self.read, self.names((_RUN, DRAFT)))):
            old = time.time() - entry.modified > _ABANDONED_DRAFT_SECONDS
            if not entry.alive and (old or entry.name.startswith(_RUN)):
                self.discard(entry.name)

    def identity(self) -> str:
        with self._writing():
            # A copy of the directory, as in an image, has the same mark but not the same locks.
            status = self.path.stat()
            return _digest(f"{mark_of(self.path)} {status.st_dev} {status.st_ino}")

    def run_is_alive(self, run_id: str) -> bool:
        return any(entry and entry.alive for entry in map(self.read, self.names(_run_prefix(run_id))))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            make_shared_folder(self.path)
            yield
        except OSError as error:
            raise self._unusable(error) from error

    def _unusable(self, error: OSError) -> MachineError:
        return MachineError(
            f"cannot keep locks in {self.path}: {error.strerror}; it must be a directory that every user can write "
            "to (mode 1777), or set HWMATRIX_LOCK_DIR to one"
        )


@contextmanager
def hold_run(run_id: str) -> Iterator[None]:
    """Make `run_is_alive` true for every process of this machine, until the block or this process ends."""
    directory = LockDirectory()
    directory.sweep()
    held = directory.publish(_run_prefix(run_id))
    try:
        yield
    finally:
        held.release()


def run_is_alive(run_id: str) -> bool:
    return LockDirectory().run_is_alive(run_id)


def lock_dir_id() -> str:
    """The same for two processes exactly when they see each other's locks."""
    return LockDirectory().identity()


def _is_locked(descriptor: int) -> bool:
    try:
        # Shared, so that two who look at once do not take each other for the owner.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _run_prefix(run_id: str) -> str:
    return f"{_RUN}{_digest(run_id)}-"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
