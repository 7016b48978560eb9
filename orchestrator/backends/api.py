"""What a run asks of a backend, and what it lends to one."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.errors import Cause
from orchestrator.plan.cell import Cell, Retry

T = TypeVar("T")
#: Takes output as it comes, and masks secrets in it.
Log = Callable[[bytes], None]


class BackendError(Exception):
    """One try at a pull, a build or a start went wrong. Without a `cause`, it is read from the text and the log."""

    def __init__(self, message: str, *, cause: Cause | None = None, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.exit_code = exit_code


class NotBuilt(Exception):
    """A step failed for good."""

    def __init__(self, evidence: str, cause: Cause, log: Path | None = None) -> None:
        super().__init__(evidence)
        self.cause = cause
        self.log = log


class BackendUnavailable(Exception):
    """The backend does not work on this machine. The text is one sentence, with the remedy."""


class MissingMount(Exception):
    """The cell is `unavailable`. Where the path is on another machine, only `provide` or `run` can tell."""


class Cancelled(Exception):
    """The run is stopping, and what was under way has been cleared up."""


class Steps(Protocol):
    def once(self, key: str, label: str, retry: Retry, work: Callable[[Log], T], *, quick: bool = False) -> T:
        """Do `work`, shown as `label`, with a log, trying again after a transient `BackendError`.

        All who ask for one `key` in a run share one result, or one `NotBuilt`. Only a few steps go on at once, so
        `work` must not ask for another; a `quick` one does not wait its turn.
        """

    def notice(self, text: str) -> None:
        """Tell the user, once, and record it in the results."""

    def conceal(self, secret: str) -> None:
        """Mask this text in every log from now on."""


@dataclass(frozen=True, kw_only=True)
class BuildContext:
    #: The folder of matrix.yaml.
    root: Path
    run_id: str
    steps: Steps
    #: Once set, calls in progress end their containers or processes within seconds and raise `Cancelled`.
    stop: threading.Event
    rebuild: bool = False
    #: The run's own output, which is never source.
    out: Path | None = None


class Backend(Protocol):
    """Made from a `BuildContext`, cheaply. `provide` and `run` are called from many threads."""

    name: str

    @property
    def remote(self) -> bool:
        """Whether cells run on another machine, whose GPUs and paths are not this one's."""

    def describe(self, cell: Cell, make_job: Callable[[Environment], Job]) -> str:
        """One shell line that runs the cell once its environment is built. Needs no `open`, and builds nothing."""

    def open(self, cells: Sequence[Cell]) -> None:
        """Raise `BackendUnavailable` unless these cells' environments can be had here; clear what dead runs left."""

    def clear_dead_runs(self) -> None:
        """End what runs that died have left running."""

    def cannot_honour(self, cell: Cell) -> str | None:
        """Which of the cell's settings this backend lacks, as a sentence."""

    def provide(self, cell: Cell) -> Environment:
        """Find or build the environment and run `prepare`, with no GPU. Raises `NotBuilt`."""

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        """Run the job in a private copy of the source, and bring $HWMATRIX_OUT back to `out`.

        Raises `BackendError` if it did not start, or if its end or its output was not seen.
        """

    def close(self) -> None:
        """Leave nothing running, and drop superseded source layers."""
