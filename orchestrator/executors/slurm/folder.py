"""What a run keeps where its nodes can see it. With this and the queue, any process can take the run up again."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from orchestrator.errors import InputError
from orchestrator.plan.cell import Retry
from orchestrator.results.encoding import encode
from orchestrator.results.record import Results
from orchestrator.results.store import write

T = TypeVar("T")


class Ticket(NamedTuple):
    """One job of a cell, numbered from 1."""

    cell: str
    number: int

    def __str__(self) -> str:
        return f"{self.cell}.{self.number}"


class Planned(Struct, frozen=True, kw_only=True):
    request: tuple[str, ...]
    retry: Retry
    #: The environment that was built for it.
    environment: str | None = None


class Submission(Struct, kw_only=True):
    #: Blank, but for the cells that need no job.
    results: Results
    #: The matrix file in the checkout.
    file: str
    backend: str
    #: With the hwmatrix that jobs run.
    python: str
    args: tuple[str, ...]
    #: The HWMATRIX_ variables, which the shell of whoever attaches may lack.
    settings: dict[str, str]
    most_jobs: int | None
    fail_fast: bool
    cells: dict[str, Planned]
    #: Paths that a node must see.
    shared: tuple[str, ...]
    #: By environment, if it lies in an archive: the names and ids of its images.
    images: dict[str, dict[str, str]]


class Batch(Struct, kw_only=True):
    """A job array. It is written before sbatch is called, and is known in the queue by its name."""

    tickets: list[Ticket]
    accepted: bool = False


class Ending(Struct, frozen=True, kw_only=True):
    """What Slurm said of a job, which it forgets within minutes."""

    #: None if it had forgotten already.
    state: str | None = None
    node: str = ""
    exit_code: int = 0
    #: Why it never could start.
    refusal: str | None = None


class Folder:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.top = out / "slurm"
        #: A job claims its ticket by making a folder here, which only one can.
        self.jobs = self.top / "jobs"
        self.state = self.top / "state"
        self.source = self.state / "source"
        self.images = self.state / "images"
        self._submission = self.state / "submission.json"

    @property
    def is_open(self) -> bool:
        return self._submission.exists()

    @contextmanager
    def held(self) -> Iterator[None]:
        self.top.mkdir(exist_ok=True)
        with (self.top / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{self.out}: another hwmatrix is following this run; wait for it") from None
            except OSError:
                pass  # Some cluster file systems have no locks. The jobs' claims still keep work from running twice.
            yield

    def start_afresh(self) -> None:
        if self.is_open:
            raise InputError(
                f"{self.out} holds a run that is still on Slurm; "
                "finish or cancel it through 'hwmatrix run --attach', or choose another --out"
            )
        for folder in (self.state, self.jobs):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()

    def close(self) -> None:
        self._submission.unlink(missing_ok=True)
        shutil.rmtree(self.state, ignore_errors=True)

    def job(self, ticket: Ticket) -> Path:
        return self.jobs / str(ticket)

    def claimed(self) -> set[str]:
        return set(os.listdir(self.jobs))

    def node_of(self, ticket: Ticket) -> str:
        with suppress(OSError):
            return (self.job(ticket) / "node").read_text(errors="replace").strip()
        return ""

    def submission(self) -> Submission:
        return _read(self._submission, Submission)

    def save_submission(self, submission: Submission) -> None:
        write(self._submission, encode(submission))

    def batches(self) -> dict[int, Batch]:
        return {int(file.stem): _read(file, Batch) for file in self.state.glob("batches/[0-9]*.json")}

    def save_batch(self, number: int, batch: Batch) -> None:
        write(self.state / "batches" / f"{number}.json", encode(batch))

    def endings(self) -> dict[str, Ending]:
        return {file.stem: _read(file, Ending) for file in self.state.glob("endings/*.json")}

    def save_ending(self, ticket: Ticket, ending: Ending) -> None:
        write(self.state / "endings" / f"{ticket}.json", encode(ending))


def _read(file: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{file}: cannot be read ({error}); use the hwmatrix that submitted the run") from None
