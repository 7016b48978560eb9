"""A test as one container saw it, before any judgement."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Outcome = Literal["passed", "failed", "skipped", "xfailed", "running", "not-run"]
#: What the key of a test from JUnit XML starts with.
JUNIT_KEY = "junit:"


class ReportedTest(Struct, frozen=True, kw_only=True):
    id: str
    #: Unique in the attempt, and the same in a fresh container.
    key: str
    #: `xfailed` is by the runner's own marker; `running` started and never finished; `not-run` has no outcome.
    outcome: Outcome
    seconds: float = 0.0
    #: The final exception as "Type: text", or the reason for a skip.
    message: str = ""
    #: The traceback, or the stack of a crash or hang.
    detail: str = ""
    #: Relative to the source.
    file: str | None = None
    line: int | None = None
    #: An index into `Instructions.rules`.
    rule: int | None = None
    #: Whether it took an xdist worker down.
    crashed: bool = False
    #: Whether its process was ended at the `test_timeout`.
    hung: bool = False
    #: Whether its pytest was never meant to run it, as under --collect-only.
    only_listed: bool = False
    #: Whether it stands for a file or a fixture that failed, and so is not reported when that works.
    is_group: bool = False
    rank: int | None = None
    #: Its other failures: on other ranks, and in other subtests and phases.
    also: tuple["ReportedTest", ...] = ()

    @property
    def failures(self) -> list["ReportedTest"]:
        own = [replace(self, also=())] if self.outcome in ("failed", "running") else []
        return [*own, *self.also]

    @property
    def is_from_junit(self) -> bool:
        return self.key.startswith(JUNIT_KEY)
