"""Jobs whose $HWMATRIX_OUT is a folder of this machine: how their output comes back, and how one is ended early."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.agent.plugin.hwmatrix_pytest.protocol import RECORDS
from orchestrator.backends.job import Job
from orchestrator.backends.local import trees
from orchestrator.errors import Cancelled


def make_out(job: Job, folder: Path) -> None:
    folder.mkdir()
    for name, content in job.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


class RunningJobs:
    """One runtime's, known by where their output is to go."""

    def __init__(self) -> None:
        self._running: dict[Path, Path] = {}
        self._unwanted: dict[Path, threading.Event] = {}

    @contextmanager
    def running(self, folder: Path, out: Path) -> Iterator[threading.Event]:
        """Around a job that writes to `folder`. Gives what `end` sets. If it is cancelled, only records come back."""
        self._running[out], self._unwanted[out] = folder, threading.Event()
        try:
            yield self._unwanted[out]
        except Cancelled:
            with suppress(OSError):
                self.copy_records(out, out)
            raise
        finally:
            del self._running[out], self._unwanted[out]
        trees.move_plain_files(folder, out)

    def end(self, out: Path) -> None:
        if unwanted := self._unwanted.get(out):
            unwanted.set()

    def copy_records(self, out: Path, to: Path) -> None:
        folder = self._running.get(out)
        if folder is None:
            return
        (to / RECORDS).mkdir(parents=True, exist_ok=True)
        for path in (folder / RECORDS).glob("*.jsonl"):
            if path.is_file() and not path.is_symlink():
                shutil.copyfile(path, to / RECORDS / path.name)
        if out not in self._running:  # The folder may have gone to another cell meanwhile.
            shutil.rmtree(to / RECORDS)
