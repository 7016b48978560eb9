"""What a run keeps where its nodes can see it. With this and the queue, any process can take the run up again."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from orchestrator.backends.job import Environment
from orchestrator.errors import InputError
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.plan.cell import ForBaseline, Pins
from orchestrator.results.record import Results
from orchestrator.results.store import write
from orchestrator.util.encoding import encode

T = TypeVar("T")
#: In a job's folder: the records of its attempts.
RECORDS = "attempts.json"


class Ticket(NamedTuple):
    """One Slurm job of a cell."""

    cell: str
    #: That of the first attempt that it makes.
    number: int
    repeat: int | None = None

    def __str__(self) -> str:
        run = f".run-{self.repeat}" if self.repeat else ""
        return f"{self.cell}{run}.{self.number}"


class Planned(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a cell's jobs need that the matrix file does not say."""

    request: tuple[str, ...]
    #: The name of the environment that was built for it, and its place in `Submission.environments`.
    environment: str | None = None
    built: int | None = None
    pins: Pins = Pins()
    for_baseline: ForBaseline = ForBaseline()


class Submission(Struct, kw_only=True):
    """A run that is on the cluster. Fields are only added, since hwmatrix may be upgraded while jobs wait."""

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
    environments: list[Environment] = []
    repeat: int | None = 1
    until_fail: bool = False
    repro: tuple[str, ...] = ()
    unexcused: bool = False


class Batch(Struct, kw_only=True):
    """A job array. It is written before sbatch is called, and is known in the queue by its name."""

    tickets: list[Ticket]
    accepted: bool = False


class SlurmJobState(Struct, frozen=True, kw_only=True):
    """What Slurm said of a job, which it forgets within minutes."""

    #: None if it had forgotten already.
    state: str | None = None
    node: str = ""
    exit_code: int = 0
    #: Why it never could start.
    refusal: str | None = None


class Folder:
    """The `slurm` folder in a run's own."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.top = out / "slurm"
        #: A job claims its ticket by making a folder here, which only one can.
        self.jobs = self.top / "jobs"
        self.state = self.top / "state"
        self.source = self.state / "source"
        self.images = self.state / "images"
        self._submission = self.state / "submission.json"

    @classmethod
    def around(cls, job: Path) -> "Folder":
        """The one that has this job's folder."""
        return cls(job.parents[2])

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

    def earlier_attempts(self, ticket: str) -> list[AttemptRecord]:
        file = self.state / "earlier" / f"{ticket}.json"
        return _read(file, list[AttemptRecord]) if file.exists() else []

    def save_earlier_attempts(self, ticket: Ticket, records: Sequence[AttemptRecord]) -> None:
        write(self.state / "earlier" / f"{ticket}.json", encode(records))

    def batches(self) -> dict[int, Batch]:
        return {int(file.stem): _read(file, Batch) for file in self.state.glob("batches/[0-9]*.json")}

    def save_batch(self, number: int, batch: Batch) -> None:
        write(self.state / "batches" / f"{number}.json", encode(batch))

    def endings(self) -> dict[str, SlurmJobState]:
        return {file.stem: _read(file, SlurmJobState) for file in self.state.glob("endings/*.json")}

    def save_ending(self, ticket: Ticket, ending: SlurmJobState) -> None:
        write(self.state / "endings" / f"{ticket}.json", encode(ending))


def _read(file: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{file}: cannot be read ({error}); use the hwmatrix that submitted the run") from None
