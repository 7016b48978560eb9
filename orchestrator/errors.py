"""Exit codes, the causes of failures, and the exceptions that cross from one folder to another."""

from collections.abc import Collection, Iterable
from enum import IntEnum
from pathlib import Path
from typing import Literal, NamedTuple

from orchestrator.spelling import nearest_word

_MOST_LISTED = 100

Cause = Literal[
    "network",
    "engine",
    "contention",
    "device",
    "host",
    "incompatible",
    "config",
    "oom",
    "crash",
    "timeout",
    "test",
]
Phase = Literal["image", "start", "test"]

RETRIED_CAUSES: frozenset[Cause] = frozenset({"network", "engine", "contention", "device"})
#: Causes that another machine may not share. They make a cell `error`, not `failed`.
MACHINE_CAUSES: frozenset[Cause] = RETRIED_CAUSES | {"host"}


def is_excusable(cause: Cause) -> bool:
    """Whether a verdict may cover it. A verdict is about the code under test, never the machine or the set-up."""
    return cause not in MACHINE_CAUSES and cause != "config"


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    MACHINE = 3
    NOTHING_RAN = 5
    INTERRUPTED = 130


class Place(NamedTuple):
    """Where something was written: a file and line, or a name such as "selection"."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class Problem(NamedTuple):
    message: str
    place: Place | None = None

    def __str__(self) -> str:
        return self.message if self.place is None else f"{self.place}: {self.message}"


class HwmatrixError(Exception):
    """Printed as it is, so its text names the place and the remedy."""

    exit_code: Exit


class InputError(HwmatrixError):
    """Every mistake found in a file, a selection or the arguments."""

    exit_code = Exit.USAGE

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = tuple(dict.fromkeys(Problem(p) if isinstance(p, str) else p for p in problems))
        super().__init__("\n".join(map(str, self.problems)))


class MachineError(HwmatrixError):
    """This machine cannot do what was asked; another might."""

    exit_code = Exit.MACHINE


class BackendError(Exception):
    """One try at a pull, a build or a start went wrong. Without a `cause`, it is read from the text and the log."""

    def __init__(self, message: str, *, cause: Cause | None = None, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.exit_code = exit_code


class JobCutShort(BackendError):
    """A job was ended from outside, as by an eviction, and what it had left by then has been brought back."""


class NotBuilt(Exception):
    """A step failed for good."""

    def __init__(self, evidence: str, cause: Cause, log: Path | None = None, more: tuple[str, ...] = ()) -> None:
        super().__init__(evidence)
        self.more = more
        self.cause = cause
        self.log = log


class BackendUnavailable(Exception):
    """The backend does not work on this machine. The text is one sentence, with the remedy."""


class MissingMount(Exception):
    """The cell is `unavailable`. Where the path is on another machine, only a build or a job can tell."""


class Cancelled(Exception):
    """The run is stopping, and what was under way has been cleared up."""


class Refusal(NamedTuple):
    """Why a cell, or its next attempt, does not get to run."""

    kind: Literal["skipped", "unavailable", "error", "not-built", "cancelled"]
    reason: str | None = None
    cause: Cause | None = None
    #: The log of the build that failed, relative to the run's folder.
    log: str | None = None
    #: That build's errors after the one in `reason`.
    more: tuple[str, ...] = ()


def suggestion(word: str, valid: Iterable[str], *, listed_by: str | None = None) -> str:
    """The end of a message about an unknown word: the valid one that it misspells, or else all of them."""
    choices = list(dict.fromkeys(valid))
    if nearest := nearest_word(word, choices):
        return f"; did you mean '{nearest}'?"
    return f"; expected {one_of(choices, listed_by)}" if choices else ""


def one_of(choices: Collection[str], listed_by: str | None = None) -> str:
    """Never only some of them. Where a user's own list is too long to read, `listed_by` says what has it whole."""
    if listed_by and len(choices) > _MOST_LISTED:
        return f"one of the {len(choices):,} that {listed_by} lists"
    return f"one of {', '.join(choices)}"
