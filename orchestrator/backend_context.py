"""What a command lends to the code that builds environments and runs jobs."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from orchestrator.plan.cell import Retry
from orchestrator.source.snapshot import Sources

T = TypeVar("T")
#: Takes output as it comes, and masks secrets in it.
Log = Callable[[bytes], None]


class Action(NamedTuple):
    """What a step does, in the words that show it."""

    doing: str
    done: str


BUILD = Action("building", "built")
PULL = Action("pulling", "pulled")
PUSH = Action("pushing", "pushed")
LOOK_UP = Action("looking up", "looked up")


class Steps(Protocol):
    """Runs the steps of builds, and carries their messages to the user."""

    def once(
        self,
        key: str,
        label: str,
        retry: Retry,
        work: Callable[[Log], T],
        *,
        action: Action = BUILD,
        quick: bool = False,
        resumes: bool = False,
        quiet: bool = False,
    ) -> T:
        """Do `work`, shown as `label`, with a log, trying again after a transient `BackendError`.

        All who ask for one `key` in a run share one result, or one `NotBuilt`. Only a few steps go on at once, so
        `work` must not ask for another; a `quick` one does not wait its turn. One that `resumes` where it
        failed, as a pull does, is cheap to try again however long it took. A `quiet` one does not show why it
        failed, since its caller will.
        """

    def notice(self, text: str) -> None:
        """Tell the user, once, and record it in the results."""

    def conceal(self, secret: str) -> None:
        """Mask this text in every log from now on."""


@dataclass(frozen=True, kw_only=True)
class BackendContext:
    """One command's project, source and means of stopping."""

    #: The folder of matrix.yaml.
    root: Path
    run_id: str
    steps: Steps
    sources: Sources
    #: Once set, calls in progress end their containers or processes within seconds and raise `Cancelled`.
    stop: threading.Event
    rebuild: bool = False
    #: Whether to look unpinned packages up again, and replace the layers for which the answer has changed.
    refresh: bool = False
    #: Whether the registry's layers come before those of the same name on this machine.
    pull: bool = False
    #: Whether the environments are for other machines, such as the nodes of a cluster.
    for_other_machines: bool = False

    @property
    def looks_again(self) -> bool:
        """Whether no earlier answer of an index, and no layer of packages, is taken on trust."""
        return self.rebuild or self.refresh
