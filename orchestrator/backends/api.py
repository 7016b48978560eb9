"""The two halves of a backend: a builder makes environments, and a runtime starts jobs in them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from orchestrator import tables
from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.checks import Check
from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.backends.side_by_side import NodeEnding, NodeJob, side_by_side
from orchestrator.errors import NotBuilt
from orchestrator.hardware.model import Gpu
from orchestrator.leases.store import LeaseStore
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import EnvironmentSpec


class Builder(ABC):
    """Makes environments, with no GPU. It is cheap to create, and is called from many threads."""

    #: The backend that builds and pushes its images, if it has any.
    image_backend: str | None = None

    @abstractmethod
    def planned(self, spec: EnvironmentSpec) -> Environment:
        """The names that `build` would give. It builds nothing, and needs no `open`."""

    @abstractmethod
    def build(self, spec: EnvironmentSpec) -> Environment:
        """Finds or builds the environment, and runs `prepare`. Raises `NotBuilt`."""

    def refusal(self, spec: EnvironmentSpec) -> str | None:
        """Why it cannot make such an environment, as a sentence. It needs no `open`."""
        return None

    def open(self, specs: Sequence[EnvironmentSpec]) -> None:
        """Raises `BackendUnavailable` if these environments cannot be had on this machine."""
        return

    def push(self, spec: EnvironmentSpec, *, source: bool) -> dict[str, bool]:
        """Puts the layers into the registry. By reference, whether each had to be pushed. Raises `NotBuilt`."""
        return {}

    def export(self, spec: EnvironmentSpec, environment: Environment, folder: Path) -> list[Path]:
        """Leaves it where other machines that share `folder` can get it. Gives any more paths that they must see."""
        return []

    def publish(self, spec: EnvironmentSpec, environment: Environment) -> str:
        """If it builds images: puts this very environment, with its data, into the registry as one image.

        Gives its name there, by digest. Raises `NotBuilt`.
        """
        raise NotBuilt("this backend has no images to publish", "config")

    def restore(self, name: str, folder: Path) -> None:
        """Takes in what `export` left, so that `build` finds the environment of that name."""
        return

    def prune(self, root: Path | None) -> list[str]:
        """Removes and names what is superseded for that checkout, or with None all that it ever made."""
        return []

    def close(self) -> None:
        """Drops what this command's builds have superseded."""
        return


class Host(NamedTuple):
    """What a runtime knows of the machine that runs its jobs. None leaves it to discovery, or to the lock folder."""

    cpus: int | None = None
    memory: int | None = None
    #: As `uname -m` names it.
    processor: str | None = None
    lease_store: LeaseStore | None = None


class Runtime(ABC):
    """Starts jobs. It is cheap to create, and `run` is called from many threads."""

    #: Whether jobs get all of this process's variables, and not only those that the cell names.
    inherits_variables = False

    @abstractmethod
    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        """Runs the job in a private copy of the source, and brings $HWMATRIX_OUT back to `out`.

        Raises `BackendError` if it did not start, or if its end or its output was not seen.
        """

    def run_nodes(self, nodes: Sequence[NodeJob]) -> list[NodeEnding]:
        """Runs the jobs of a cell's nodes at the same time, and gives how each ended. It raises nothing of theirs."""
        return side_by_side(nodes, self.first_node_address(nodes[0].job), self.run, self.end)

    def first_node_address(self, job: Job) -> str | None:
        """Where the other nodes reach the first. None if it has a network of its own, and so knows best."""
        return "127.0.0.1"

    def end(self, out: Path) -> None:
        """Called in another thread: sends SIGTERM to the agent of the job that is running for `out`, if there is one.

        Without it, a node whose peer cannot start waits for all of `join_timeout`.
        """
        return

    def copy_records(self, out: Path, to: Path) -> None:
        """Called in another thread: the agent's records so far, of the job that is running for `out`. Or none."""
        return

    @abstractmethod
    def describe(self, job: Job) -> str:
        """One shell line that runs the job once its environment is built. It needs no `open`."""

    @property
    def remote(self) -> bool:
        """Whether jobs run on another machine, whose GPUs and paths are not this one's."""
        return False

    def refusal(self, cell: Cell) -> str | None:
        """Which of the cell's settings it cannot honour, as a sentence. It needs no `open`."""
        return None

    def open(self) -> Host:
        """Raises `BackendUnavailable` if it does not work on this machine."""
        return Host()

    def obstacle(self, gpus: Sequence[Gpu]) -> str | None:
        """Why these GPUs, all of one vendor, surely cannot reach a job: "what is wrong; what to do"."""
        return None

    def warm_up(self, environment: Environment) -> None:
        """Does now what would otherwise hold up the environment's first job, and with it a GPU."""
        return

    def checks(self, gpus: Sequence[Gpu]) -> list[Check]:
        """Its findings for `doctor`. It needs no `open`, and raises `BackendUnavailable` as that does."""
        return []

    def clear_dead_runs(self) -> None:
        """Ends what runs that died have left running."""
        return

    def close(self) -> None:
        """Leaves nothing running."""
        return


@dataclass(frozen=True)
class Backend:
    """A builder and a runtime that go together, under the name that `--backend` takes."""

    name: str
    builder: Builder
    runtime: Runtime

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self.builder.close)
            self.runtime.close()


def create_backend(name: str, context: BackendContext) -> Backend:
    return Backend(name, *tables.load(tables.BACKENDS[name])(context))
