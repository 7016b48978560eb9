"""The seam between the run loop and the place where attempts run. Retries and statuses stay above it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.attempts.work import Work
from orchestrator.backends.api import Backend
from orchestrator.backends.checks import Check
from orchestrator.backends.job import Environment
from orchestrator.hardware.model import Hardware
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.project import Project
from orchestrator.results.record import Results
from orchestrator.run.dry_run import DryRunLine, backend_lines
from orchestrator.run.options import RunOptions
from orchestrator.run.session import RunSession
from orchestrator.run.sites import Admitted, any_site, open_backend

#: What an executor answers with: a record for each attempt that it made. None at all leaves the last attempt standing.
Answer = Future[list[AttemptRecord]]


class Submitted(NamedTuple):
    """A run that an earlier process left on a cluster."""

    project: Project
    options: RunOptions
    #: As they were when the first attempt was submitted.
    results: Results
    #: The cells that were submitted, each with its environment.
    cells: list[tuple[Cell, Environment]]


class Findings(NamedTuple):
    """What `doctor` prints."""

    checks: list[Check]
    #: By cell id, why it cannot run there.
    reasons: dict[str, str | None]


class Executor(ABC):
    """Makes attempts. All its methods but `build` and `stage` are called from the loop's one thread."""

    #: Whether attempts go on when this process ends, so that `--detach` and `--attach` work.
    detaches = False
    #: How long builds get to end together before the first attempt is submitted. None waits for them all.
    gather_seconds: float | None = 0.0

    def __init__(self, session: RunSession, results: Results) -> None:
        self.session = session
        self.results = results

    @abstractmethod
    def submit(self, work: Work) -> Answer:
        """Takes the work without waiting for it. Once the session stops, it must be answered soon."""

    def open(self, cells: Sequence[Cell]) -> Admitted:
        """Opens a backend, and admits the cells."""
        self.admitted = open_backend(self.session, cells, partial(any_site, self.session))
        return self.admitted

    def build(self, admitted: Admitted, spec: EnvironmentSpec, cells: Sequence[Cell]) -> Environment:
        """Builds and stages the environment that these cells share."""
        environment = admitted.backend.builder.build(spec)
        self.stage(spec, environment, cells)
        return environment

    def stage(self, spec: EnvironmentSpec, environment: Environment, cells: Sequence[Cell]) -> None:
        """Takes a built environment to where these cells will run. Raises `NotBuilt`."""
        return

    def serve(self) -> float | None:
        """Starts what can start, and notices what has ended. Gives the seconds until it should be called again."""
        return None

    def cancel(self) -> None:
        """Called once, when the session stops: answers the work that would not end by itself."""
        return

    def width(self) -> int:
        """How many runs of a repeated cell are worth having under way at once."""
        return 1

    def room_for(self, cell: Cell) -> int | None:
        """How many chunks of the cell could run at once. None if there is no telling."""
        return self.session.options.jobs

    def hardware_of(self, cell: Cell) -> object:
        """What it knows of the hardware that the cell gets. A cached pass holds only while this stays the same."""
        return None

    def has_other_machine(self, work: Work) -> bool:
        """Whether a machine that the earlier attempts were not on could take the work."""
        return False

    def unsent(self) -> int | None:
        """If it `detaches`: how much work the cluster had no room for. None until that is known."""
        return None

    def finish(self) -> None:
        """The run is over, and its results are saved."""
        return

    @classmethod
    def describe(cls, session: RunSession, cells: Sequence[Cell]) -> Iterator[DryRunLine]:
        """For --dry-run."""
        return backend_lines(session, cells)

    @classmethod
    def usable(cls, backends: Sequence[Backend]) -> tuple[str, ...]:
        """For `doctor`: the names of the backends that a run would try, if it were given these."""
        return tuple(backend.name for backend in backends)

    @classmethod
    def examine(cls, catalog: Mapping[str, Hardware], cells: Sequence[Cell]) -> Findings | None:
        """For `doctor`, which looks at this machine itself if there is no other place to look at."""
        return None

    @classmethod
    def was_used_in(cls, out: Path) -> bool:
        """Whether that folder is of a run that it can be attached to, over or not."""
        return False

    @classmethod
    def submitted(cls, out: Path) -> Submitted | None:
        """The run in that folder, unless it is over."""
        return None

    def resume(self) -> None:
        """Takes the place of `open` for a run that was `submitted`. Work that is submitted again does not run again."""
        return
