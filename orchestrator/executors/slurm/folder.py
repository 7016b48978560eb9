"""What a run keeps where its nodes can see it. With this and the queue, any process can take the run up again."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.results.store import write
from orchestrator.run.cluster.folder import ClusterFolder, read_state
from orchestrator.run.cluster.submission import Submission
from orchestrator.util.encoding import encode

#: In a job's folder: the records of its attempts.
RECORDS = "attempts.json"


class Ticket(NamedTuple):
    """One Slurm job of a cell."""

    cell: str
    #: That of the first attempt that it makes.
    number: int
    repeat: int | None = None
    chunk: int | None = None

    def __str__(self) -> str:
        run = f".run-{self.repeat}" if self.repeat else ""
        chunk = f".chunk-{self.chunk}" if self.chunk else ""
        return f"{self.cell}{run}{chunk}.{self.number}"

    @staticmethod
    def chunk_in(name: str, cell: str) -> int | None:
        """Of that cell's ticket with this name."""
        found = re.search(r"\.chunk-(\d+)", name.removeprefix(cell))
        return int(found[1]) if found else None


class SlurmSubmission(Submission[tuple[str, ...]], kw_only=True):
    #: With the hwmatrix that jobs run.
    python: str
    #: The HWMATRIX_ variables, which the shell of whoever attaches may lack.
    settings: dict[str, str]
    #: Paths that a node must see.
    shared: tuple[str, ...]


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


class Folder(ClusterFolder[SlurmSubmission]):
    """The `slurm` folder in a run's own."""

    name = "slurm"
    submission_type = SlurmSubmission

    def __init__(self, out: Path) -> None:
        super().__init__(out)
        #: A job claims its ticket by making a folder here, which only one can.
        self.jobs = self.top / "jobs"
        self.images = self.state / "images"

    @classmethod
    def around(cls, job: Path) -> "Folder":
        """The one that has this job's folder."""
        return cls(job.parents[2])

    @staticmethod
    def of_step(job: Path, node: int) -> Path:
        """For the logs of hwmatrix itself on one of a job's further nodes."""
        return job / f"node-{node}"

    @staticmethod
    def job_above(folder: Path) -> Path | None:
        """If that is the folder of a step. A job's own name ends in a dot and a number."""
        return folder.parent if re.fullmatch(r"node-\d+", folder.name) else None

    def start_afresh(self) -> None:
        super().start_afresh()
        shutil.rmtree(self.jobs, ignore_errors=True)
        self.jobs.mkdir()

    def job(self, ticket: Ticket) -> Path:
        return self.jobs / str(ticket)

    def claimed(self) -> set[str]:
        return set(os.listdir(self.jobs))

    def node_of(self, ticket: Ticket) -> str:
        with suppress(OSError):
            return (self.job(ticket) / "node").read_text(errors="replace").strip()
        return ""

    def earlier_attempts(self, ticket: str) -> list[AttemptRecord]:
        file = self.state / "earlier" / f"{ticket}.json"
        return read_state(file, list[AttemptRecord]) if file.exists() else []

    def save_earlier_attempts(self, ticket: Ticket, records: Sequence[AttemptRecord]) -> None:
        write(self.state / "earlier" / f"{ticket}.json", encode(records))

    def batches(self) -> dict[int, Batch]:
        return {int(file.stem): read_state(file, Batch) for file in self.state.glob("batches/[0-9]*.json")}

    def save_batch(self, number: int, batch: Batch) -> None:
        write(self.state / "batches" / f"{number}.json", encode(batch))

    def endings(self) -> dict[str, SlurmJobState]:
        return {file.stem: read_state(file, SlurmJobState) for file in self.state.glob("endings/*.json")}

    def save_ending(self, ticket: Ticket, ending: SlurmJobState) -> None:
        write(self.state / "endings" / f"{ticket}.json", encode(ending))
