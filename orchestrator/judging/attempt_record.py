"""All that is known of one attempt. It has no status: `conclude` gives that. It travels as JSON between machines."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.causes.classify import Diagnosis, gravest
from orchestrator.errors import Cause, Place, Refusal, is_excusable
from orchestrator.judging.reported_test import JUNIT_KEY
from orchestrator.plan.cell import Facts, Verdict, VerdictKind
from orchestrator.results.record import Attempt, Device, Image, Share, TestResult


class Finding(NamedTuple):
    """One of the failures of an attempt."""

    cause: Cause
    evidence: str
    #: Whether a `flaky` rule on its test covers it.
    is_flaky: bool = False


class AttemptFailure(NamedTuple):
    """The gravest of an attempt's failures, which speaks for them all."""

    cause: Cause
    evidence: str
    #: Whether a verdict for the whole cell may cover it.
    excusable: bool = False
    #: All of them. Empty if there is no other.
    findings: tuple[Finding, ...] = ()
    #: Whether the job did not start, for a reason that no pattern knows.
    is_unexplained_start: bool = False
    #: Whether the job ended at the canary, so that no command ran.
    is_of_canary: bool = False

    @classmethod
    def of(cls, *others: Diagnosis, tests: Sequence["JudgedTest"] = ()) -> "AttemptFailure":
        found = [
            (Diagnosis(diagnosis.cause, f"{test.result.id}: {diagnosis.evidence}"), _is_flaky(test.verdict))
            for test in tests
            for diagnosis in test.diagnoses
        ]
        found += [(diagnosis, False) for diagnosis in others]
        findings = [Finding(one.cause, one.evidence, flaky and is_excusable(one.cause)) for one, flaky in found]
        worst = gravest([diagnosis for diagnosis, _ in found])
        return cls(worst.cause, worst.evidence, all(is_excusable(one.cause) for one in findings), tuple(findings))

    def each(self) -> tuple[Finding, ...]:
        return self.findings or (Finding(self.cause, self.evidence),)


class Counts(NamedTuple):
    """Tests that are known only by a runner's summary line."""

    ran: int = 0
    skipped: int = 0
    failed: int = 0


class AppliedVerdict(Struct, frozen=True):
    """A verdict that was in force for an attempt."""

    kind: VerdictKind
    reason: str
    place: Place
    tests: tuple[str, ...] = ()
    strict: bool = False

    @classmethod
    def of(cls, verdict: Verdict) -> "AppliedVerdict":
        return cls(verdict.kind, str(verdict.reason), verdict.place, tuple(map(str, verdict.tests)), verdict.strict)


class JudgedTest(Struct, omit_defaults=True):
    """A test as it stands. Its result holds only this attempt's failures."""

    key: str
    result: TestResult
    verdict: AppliedVerdict | None = None
    #: One for each failure, while the test stands as failed.
    diagnoses: tuple[Diagnosis, ...] = ()
    #: Whether it passed although its verdict expects a failure.
    surprise: bool = False
    #: Whether it stands for a file or a fixture that failed.
    is_group: bool = False

    @property
    def was_skipped(self) -> bool:
        never_started = (self.result.reason or "").startswith("[NOTRUN]")  # pytest's mark for xfail(run=False).
        return self.result.status == "skipped" or never_started

    @property
    def has_run(self) -> bool:
        return not (self.was_skipped or self.is_group)


class Setting(Struct, kw_only=True):
    """What a cell ran in and on."""

    backend: str | None = None
    image: Image | None = None
    packages: dict[str, str] = {}
    #: With those that are known only at run time. None leaves the planned ones.
    facts: Facts | None = None
    devices: list[Device] = []
    #: Whether other cells may have had the same GPU.
    shared_gpu: bool = False


class AttemptRecord(Struct, kw_only=True):
    #: None if it cost none of the cell's budget, as when the cell could not even wait for a GPU.
    attempt: Attempt | None = None
    #: Why it did not run, or did not run to its end.
    refusal: Refusal | None = None
    failure: AttemptFailure | None = None
    #: Those that it ran, and those whose outcome it took over from the attempt before.
    tests: list[JudgedTest] = []
    setting: Setting | None = None
    #: The verdict on the whole cell.
    verdict: AppliedVerdict | None = None
    #: The verdicts on tests, each with whether it matched any.
    test_rules: list[tuple[AppliedVerdict, bool]] = []
    gpu_verified: bool = False
    #: Whether pytest left out tests that had passed in an earlier attempt or run.
    kept_passes: bool = False
    #: Whether some rank never got as far as the others, so that a test may have passed on only some.
    lost_a_rank: bool = False
    #: How tests had failed in the stopped run that it took up.
    failed_when_stopped: tuple[Finding, ...] = ()
    #: Whether the run is narrowed by --test or --failed-tests.
    has_only_some: bool = False
    #: Whether a pytest ran, and none got the arguments after `--`.
    missed_args: bool = False
    #: Whether any test runner was seen.
    saw_runner: bool = False
    counts: Counts = Counts()
    #: Whether a runner had no test since all went to other shards.
    was_dealt_nothing: bool = False
    #: How a version that the id names was seen to differ while it ran.
    wrong_version: str | None = None
    min_tests: int = 0
    #: In a chunk, what its last job collected and took.
    share: Share | None = None
    #: Of a cell with several nodes, the one that failed it.
    node_at_fault: int = 0

    def on_nodes(self, names: Sequence[str | None]) -> "AttemptRecord":
        """With the cluster's names for them."""
        if self.attempt is None:
            return self
        nodes = list(names) if len(names) > 1 else []
        return replace(self, attempt=replace(self.attempt, node=names[self.node_at_fault], nodes=nodes))

    def is_flaky(self, finding: Finding) -> bool:
        """Whether a `flaky` rule covers it: on its test, or on the whole cell."""
        of_the_code = self.failure is not None and (self.failure.excusable or bool(self.failure.findings))
        return finding.is_flaky or (_is_flaky(self.verdict) and of_the_code and is_excusable(finding.cause))

    @property
    def is_known_flake(self) -> bool:
        """Whether `flaky` rules cover all that went wrong."""
        return self.failure is not None and all(map(self.is_flaky, self.failure.each()))

    @property
    def has_passes_to_trust(self) -> bool:
        return not (self.wrong_version or self.lost_a_rank)

    @property
    def tests_ran(self) -> int:
        ran = [test for test in self.tests if test.has_run]
        in_reports = sum(test.key.startswith(JUNIT_KEY) for test in ran)
        # A runner that writes a report prints its summary too.
        return len(ran) + max(0, self.counts.ran - in_reports)

    @property
    def all_skipped(self) -> bool:
        if self.counts.ran or not all(test.was_skipped for test in self.tests):
            return False
        return bool(self.tests or self.counts.skipped or self.was_dealt_nothing)


def _is_flaky(verdict: AppliedVerdict | None) -> bool:
    return verdict is not None and verdict.kind == "flaky"
