"""Decides from what was seen whether an attempt failed, and why. Nothing is green for want of evidence."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.backends.job import JobExit
from orchestrator.causes.classify import Diagnosis, classify, gravest
from orchestrator.errors import Cause
from orchestrator.judging.observation import Observed
from orchestrator.judging.pytest_output import failed_pytest_summary
from orchestrator.judging.reported_test import ReportedTest
from orchestrator.judging.test_results import Entry, TestResults, is_excusable
from orchestrator.plan.cell import Settings

_NO_TESTS = 5
_BROKEN_SESSION = {2: "was interrupted", 3: "had an internal error", 4: "was called wrongly"}
_RECORDS_LOST = (
    "the records in $HWMATRIX_OUT/.hwmatrix are gone, so nothing shows what ran;"
    " give whatever empties that folder (such as --basetemp) one of its own below it"
)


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


@dataclass(frozen=True)
class Sighting:
    """All that one container left behind."""

    ending: JobExit
    observed: Observed
    output: str
    settings: Settings
    canary_due: bool = False

    @property
    def timed_out(self) -> bool:
        return self.ending.timed_out or self.observed.timed_out

    def diagnose(self) -> Diagnosis:
        diagnosis = classify(
            self.observed.failed_output or self.output,
            exit_code=self.ending.exit_code,
            timed_out=self.timed_out,
            oom_killed=self.ending.oom_killed,
            patterns=self.settings.retry.patterns,
        )
        if diagnosis.cause == "timeout" and self.timed_out and self.settings.timeout:
            return Diagnosis("timeout", f"still running at the time limit of {self.settings.timeout:g} s")
        return diagnosis

    def diagnose_test(self, test: ReportedTest) -> Diagnosis:
        if test.outcome == "running":
            return self.as_crash(self.diagnose())
        if test.crashed:
            return Diagnosis("crash", test.message)
        return classify(test.detail, exit_code=1, failures=[test.message], patterns=self.settings.retry.patterns)

    def as_crash(self, diagnosis: Diagnosis) -> Diagnosis:
        """pytest died, so an ordinary failure in its output belongs to some other test."""
        if diagnosis.cause != "test":
            return diagnosis
        return Diagnosis("crash", f"pytest ended before it had finished ({_describe(self.ending.exit_code)})")


def judge(seen: Sighting, ledger: TestResults) -> AttemptFailure | None:
    if seen.ending.exit_code == 0 and not seen.timed_out and seen.observed.commands_finished < len(seen.settings.run):
        return AttemptFailure("config", _RECORDS_LOST)
    if seen.observed.canary == "failed":
        found = seen.diagnose()
        cause: Cause = "incompatible" if found.cause == "test" else found.cause
        return AttemptFailure(cause, f"the canary failed: {found.evidence}")
    if seen.canary_due and seen.observed.canary is None:
        found = seen.diagnose()
        return AttemptFailure(
            "config" if found.cause == "test" else found.cause, f"the canary did not finish: {found.evidence}"
        )
    if ledger.failed():
        return fault_of_tests(ledger.failed(), None if _tests_explain_exit(seen) else seen.diagnose())
    if (seen.ending.exit_code != 0 or seen.timed_out) and not _exited_for_skips(seen, ledger):
        return AttemptFailure.of(seen.diagnose())
    return _hidden_by_exit_code(seen, ledger)


def fault_of_tests(failed: Sequence[Entry], besides: Diagnosis | None = None) -> AttemptFailure:
    found = [
        Diagnosis(entry.diagnosis.cause, f"{entry.result.id}: {entry.diagnosis.evidence}")
        for entry in failed
        if entry.diagnosis
    ]
    if besides:
        found.append(besides)
    worst = gravest(found)
    return AttemptFailure(worst.cause, worst.evidence, all(is_excusable(each.cause) for each in found), besides is None)


def _tests_explain_exit(seen: Sighting) -> bool:
    """False if a command failed in which no test did: that must not share a flaky test's second chance."""
    observed = seen.observed
    return (
        seen.ending.exit_code == 0
        or any(each.command == observed.commands_finished and each.exit_status != 0 for each in observed.sessions)
        or any(test.is_from_junit and test.outcome == "failed" for test in observed.tests)
    )


def _exited_for_skips(seen: Sighting, ledger: TestResults) -> bool:
    """pytest exits 5 when every module skipped itself."""
    ran_all = seen.observed.commands_finished >= len(seen.settings.run) - 1
    return seen.ending.exit_code == _NO_TESTS and ran_all and all_skipped(ledger)


def all_skipped(ledger: TestResults) -> bool:
    return {entry.result.status for entry in ledger.entries()} == {"skipped"}


def _hidden_by_exit_code(seen: Sighting, ledger: TestResults) -> AttemptFailure | None:
    """What `|| true`, a pipe or an early exit would otherwise turn green."""
    sessions = seen.observed.sessions
    if seen.observed.problems:
        return AttemptFailure("config", seen.observed.problems[0])
    for session in sessions:
        if not session.began:
            found = seen.diagnose()
            evidence = f"pytest failed before it collected any test, but the command exited 0: {found.evidence}"
            return AttemptFailure("config" if found.cause == "test" else found.cause, evidence)
        if session.exit_status is None:
            return AttemptFailure.of(seen.as_crash(seen.diagnose()))
        if session.exit_status in _BROKEN_SESSION:
            return AttemptFailure("config", f"pytest {_BROKEN_SESSION[session.exit_status]}, but the command exited 0")
    if left := ledger.not_run():
        if any(session.collect_only for session in sessions):
            return AttemptFailure("config", "tests were only collected (--collect-only), not run")
        return AttemptFailure("test", f"{len(left)} collected tests have no outcome, first {left[0]}")
    if sessions and not any(ledger.entries()):
        return AttemptFailure("config", "pytest ran no test")
    if seen.observed.has_report and not any(ledger.entries()):
        return AttemptFailure("config", "the JUnit report holds no test")
    if not sessions and (summary := failed_pytest_summary(seen.output)):
        cause = seen.diagnose().cause
        return AttemptFailure.of(
            Diagnosis(cause, f"a pytest without the plugin said {summary!r}, but the command exited 0")
        )
    return None


def _describe(exit_code: int) -> str:
    names = {128 + number: number.name for number in signal.Signals}
    return names.get(exit_code, f"exit code {exit_code}")
