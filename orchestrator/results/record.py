"""results.json. Fields are only ever added, each with a default, so that every older file still opens."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from orchestrator.errors import Cause

FORMAT = 1

TestStatus = Literal["passed", "flaky", "xfailed", "quarantined", "skipped", "failed"]
Status = Literal[TestStatus, "error", "not-built", "unavailable", "cancelled"]
#: The statuses that fail a run wherever they occur.
FAILING: frozenset[Status] = frozenset({"failed", "error", "not-built"})
#: The statuses that earn exit 0.
TESTED: frozenset[Status] = frozenset({"passed", "flaky", "xfailed", "quarantined"})
#: Where a failed test stands against a baseline.
Standing = Literal["new", "already-failing", "known-flaky", "unknown"]
#: Starts a word of `narrowed_to`, for only the tests that failed in another run.
ONLY_FAILED_TESTS = "--only-failed-tests"
#: Starts a word of `narrowed_to` that ends in a pattern.
TEST_PATTERN = "--test="
#: Names a run in a merged file, and the folder of its logs.
RunKey = Annotated[str, Meta(pattern=r"\A[0-9a-f]{12}\Z")]


class Failure(Struct, kw_only=True, omit_defaults=True):
    #: The final exception, which may have several lines.
    message: str
    #: The traceback or stack.
    detail: str = ""
    #: Relative to the project.
    file: str | None = None
    line: int | None = None
    #: The attempt, from 1, in which it happened.
    attempt: int = 1
    #: Whether it was the card's, or the fabric's, and so says nothing about the test.
    device_fault: bool = False

    def after(self, attempts: int) -> "Failure":
        """Renumbered for a list in which so many more attempts come before its own."""
        return replace(self, attempt=self.attempt + attempts)


class TestResult(Struct, kw_only=True, omit_defaults=True):
    __test__ = False

    id: str
    status: TestStatus
    seconds: float = 0.0
    #: Why it was skipped or excused.
    reason: str | None = None
    #: Oldest first. The last one stands unless the test passed in the end.
    failures: list[Failure] = []
    #: Of a failed test, under --baseline.
    standing: Standing | None = None
    #: Of a failed test: where it stands, in words and with the evidence.
    history: str | None = None
    #: In a split cell, the index of the chunk that ran it.
    chunk: int | None = None


class Attempt(Struct, kw_only=True):
    #: None if the commands never started, or their end was not seen.
    exit_code: int | None = None
    cause: Cause | None = None
    #: The line that shows the cause.
    evidence: str | None = None
    #: Seconds since the epoch.
    started: float = 0.0
    seconds: float = 0.0
    gpus: list[str] = []
    #: How much of each it held.
    gpu_share: float = 1.0
    #: Whether another attempt was made in its place.
    retried: bool = False
    #: What the tests took that it did not run again, since they had passed.
    kept_seconds: float = 0.0
    #: On a cluster, the node that ran it. Of several, the one that failed it, or else the first.
    node: str | None = None
    #: On a cluster, all those of a cell with several, in order. None stands for one that it never got.
    nodes: list[str | None] = []
    log: str | None = None
    artifacts: list[str] = []
    #: The artifacts that had to be changed to hide a secret, by their names under $HWMATRIX_OUT.
    masked: list[str] = []
    #: How often the remaining tests went on in a fresh container after a crash.
    restarts: int = 0
    #: Whether it ran all of its commands and tests, and failed for nothing but tests that failed.
    only_tests_failed: bool = False
    #: In a split cell: index from 1, and count.
    chunk: tuple[int, int] | None = None
    #: In a merged file, the run that made it.
    origin: RunKey | None = None


class Image(Struct, kw_only=True):
    name: str
    id: str | None = None
    base: str | None = None
    base_id: str | None = None
    python: str | None = None


class Device(Struct, kw_only=True):
    id: str
    model: str = ""
    driver: str | None = None
    firmware: str | None = None


class Rate(Struct, kw_only=True):
    #: None is the cell as a whole.
    test: str | None = None
    #: None is all GPUs together.
    gpu: str | None = None
    failures: int
    runs: int
    #: The 95% confidence interval.
    low: float
    high: float


class Repeats(Struct, kw_only=True):
    runs: int
    rates: list[Rate] = []


class Tally(NamedTuple):
    """Stands for a set of tests. The tallies of its parts add up to its own, in any order."""

    tests: int = 0
    #: The sum of 48 bits of the hash of each id.
    checksum: int = 0

    @classmethod
    def of(cls, parts: Iterable["Tally"]) -> "Tally":
        tallies = list(parts)
        return cls(sum(each.tests for each in tallies), sum(each.checksum for each in tallies) % (1 << 48))


class Share(Struct, kw_only=True, omit_defaults=True):
    """What a chunk did of its cell's work, for the proofs that only all the chunks together can give."""

    #: The tests that pytest collected, and those of them that were this chunk's.
    found: Tally = Tally()
    taken: Tally = Tally()
    #: How many tests ran: of those, and of other runners.
    ran: int = 0
    others: int = 0
    #: A digest of the ids in other runners' reports.
    other_ids: str = ""
    #: Whether another runner is known to read which chunk it is.
    is_heeded: bool = False
    min_tests: int = 0
    #: By kind, what fails the cell if every chunk has that kind. An empty text only goes along with the others.
    doubts: dict[str, str] = {}


class CellResult(Struct, kw_only=True):
    id: str
    axes: dict[str, str] = {}
    status: Status = "cancelled"
    cause: Cause | None = None
    #: One line: the evidence for the cause, a verdict's reason, or why the cell is unavailable.
    reason: str | None = None
    backend: str | None = None
    repro: str = ""
    #: What conditions see, `driver` and `firmware` included.
    facts: dict[str, tuple[str, ...]] = {}
    attempts: list[Attempt] = []
    tests: list[TestResult] = []
    #: None until it has run.
    judged_by: Literal["tests", "exit-code"] | None = None
    #: The log of the build or `prepare` that failed.
    build_log: str | None = None
    #: The first few of its errors after the one in `reason`.
    build_errors: list[str] = []
    image: Image | None = None
    packages: dict[str, str] = {}
    devices: list[Device] = []
    gpu_verified: bool = False
    #: Whether being `unavailable` fails the run.
    required: bool = False
    #: Whether this is an earlier pass, reused.
    cached: bool = False
    #: The time that its attempts held a lease, times the GPUs held; and what the earlier pass cost, if it is cached.
    gpu_seconds: float = 0.0
    gpu_seconds_cached: float = 0.0
    #: Under --repeat or --until-fail.
    repeats: Repeats | None = None
    #: The digest of the source that it was given: one of the run's `copies`.
    source: str | None = None
    #: What limited it to some of its tests, beside the run's `args`.
    narrowed_to: list[str] = []
    #: Set if it covers only one chunk of the cell's tests: index from 1, and count.
    chunk: tuple[int, int] | None = None
    share: Share | None = None
    #: Where it stands, in words, if it failed with no test to blame.
    history: str | None = None
    #: Whether --allow-known lets it pass, though its status is `failed`.
    excused: bool = False
    #: In a merged file, the run whose result stands.
    origin: RunKey | None = None
    #: In a merged file, each run's own result, oldest first. Empty where this is one run's result as it was.
    merged_from: list["CellResult"] = []


class Plan(Struct, kw_only=True):
    #: The matrix file, relative to the top of its repository.
    file: str = "matrix.yaml"
    selection: list[str] = []
    args: list[str] = []
    cover: int | None = None
    #: The same in all the shards or CI jobs of one plan.
    digest: str | None = None
    #: This run's place among them: index from 1, and count.
    shard: tuple[int, int] | None = None
    #: The suites that --changed left out.
    not_selected: list[str] = []
    #: What their cells cost when they last ran.
    gpu_seconds_not_selected: float = 0.0


class Checkout(Struct, kw_only=True):
    commit: str | None = None
    dirty: bool = False
    #: The SHA-256 of each file that differs from the commit; None for a deleted one.
    changed: dict[str, str | None] = {}
    #: Runs that share one of these marks are of one repository.
    repository: list[str] = []
    #: The digest of what cells were given, by a key for the matrix file and the `source` setting.
    copies: dict[str, str] = {}
    #: None in a shallow clone.
    first_commit: str | None = None
    #: As git names it, or else the CI system.
    branch: str | None = None


class RunFacts(Struct, kw_only=True):
    """What a run says of itself, in its own file and in a merged one."""

    run: str = ""
    hwmatrix: str = ""
    host: str = ""
    started: float = 0.0
    seconds: float = 0.0
    plan: Plan | None = None
    source: Checkout | None = None
    #: Fall-backs, rules that want attention, and an early stop.
    notices: list[str] = []

    @property
    def commit(self) -> str | None:
        return self.source.commit if self.source else None


class Origin(RunFacts):
    """One of the runs that a merged file was made from."""

    key: RunKey
    #: Whether it ran to its end.
    complete: bool = False


class _Head(RunFacts):
    """Fields that are not keyword-only come first in the file."""

    format: int
    complete: bool = False
    #: Whether a signal ended the run.
    interrupted: bool = False


class Results(_Head, kw_only=True):
    #: Of all its cells.
    gpu_seconds: float = 0.0
    #: A sentence for each session of a nox call that tested nothing.
    gaps: list[str] = []
    #: Oldest first; empty in a run's own file.
    origins: list[Origin] = []
    cells: list[CellResult]
