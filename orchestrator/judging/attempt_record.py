"""All that is known of one attempt. It has no status: `conclude` gives that. It travels as JSON between machines."""

from typing import NamedTuple

from msgspec import Struct

from orchestrator.causes.classify import Diagnosis
from orchestrator.errors import Cause, Place, Refusal, is_excusable
from orchestrator.plan.cell import Facts, Verdict, VerdictKind
from orchestrator.results.record import Attempt, Device, Image, TestResult


class AttemptFailure(NamedTuple):
    cause: Cause
    evidence: str
    #: Whether a verdict for the whole cell may cover it.
    excusable: bool = False
    #: Whether the tests that failed are all that went wrong.
    only_tests: bool = False

    @classmethod
    def of(cls, diagnosis: Diagnosis) -> "AttemptFailure":
        return cls(diagnosis.cause, diagnosis.evidence, is_excusable(diagnosis.cause))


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
    #: Set while the test stands as failed.
    diagnosis: Diagnosis | None = None
    #: Whether it passed although its verdict expects a failure.
    surprise: bool = False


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
    saw_pytest: bool = False

    @property
    def is_known_flake(self) -> bool:
        """Whether `flaky` rules cover all that went wrong."""
        if self.failure is None or not self.failure.excusable:
            return False
        if _is_flaky(self.verdict):
            return True
        return self.failure.only_tests and all(_is_flaky(test.verdict) for test in self.tests if test.diagnosis)

    @property
    def all_skipped(self) -> bool:
        return {test.result.status for test in self.tests} == {"skipped"}


def _is_flaky(verdict: AppliedVerdict | None) -> bool:
    return verdict is not None and verdict.kind == "flaky"
