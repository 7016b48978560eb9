"""Decides from what was seen whether an attempt failed, and why. Nothing is green for want of evidence."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.backends.job import JobExit
from orchestrator.causes.classify import Diagnosis, classify, gravest
from orchestrator.errors import Cause, is_excusable
from orchestrator.judging.attempt_record import AttemptFailure, JudgedTest
from orchestrator.judging.job_records import JobRecords
from orchestrator.judging.pytest_output import failed_pytest_summary
from orchestrator.judging.reported_test import ReportedTest
from orchestrator.judging.test_results import TestResults
from orchestrator.plan.cell import Settings

_NO_TESTS = 5
_BROKEN_SESSION = {2: "was interrupted", 3: "had an internal error", 4: "was called wrongly"}
_RECORDS_LOST = (
    "the records in $HWMATRIX_OUT/.hwmatrix are gone, so nothing shows what ran;"
    " give whatever empties that folder (such as --basetemp) one of its own below it"
)


@dataclass(frozen=True)
class Observation:
    """All that one job left behind."""

    exit: JobExit
    records: JobRecords
    output: str
    settings: Settings
    canary_due: bool = False

    @property
    def timed_out(self) -> bool:
        return self.exit.timed_out or self.records.timed_out

    def diagnose(self) -> Diagnosis:
        diagnosis = classify(
            self.records.failed_output or self.output,
            exit_code=self.exit.exit_code,
            timed_out=self.timed_out,
            oom_killed=self.exit.oom_killed,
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
        return Diagnosis("crash", f"pytest ended before it had finished ({_describe(self.exit.exit_code)})")


def judge(seen: Observation, tests: TestResults) -> AttemptFailure | None:
    if seen.exit.exit_code == 0 and not seen.timed_out and seen.records.commands_finished < len(seen.settings.run):
        return AttemptFailure("config", _RECORDS_LOST)
    if seen.records.canary == "failed":
        found = seen.diagnose()
        cause: Cause = "incompatible" if found.cause == "test" else found.cause
        return AttemptFailure(cause, f"the canary failed: {found.evidence}")
    if seen.canary_due and seen.records.canary is None:
        found = seen.diagnose()
        return AttemptFailure(
            "config" if found.cause == "test" else found.cause, f"the canary did not finish: {found.evidence}"
        )
    if tests.failed():
        return failure_of_tests(tests.failed(), None if _tests_explain_exit(seen) else seen.diagnose())
    if (seen.exit.exit_code != 0 or seen.timed_out) and not _exited_for_skips(seen, tests):
        return AttemptFailure.of(seen.diagnose())
    return _hidden_by_exit_code(seen, tests)


def failure_of_tests(failed: Sequence[JudgedTest], besides: Diagnosis | None = None) -> AttemptFailure:
    found = [
        Diagnosis(test.diagnosis.cause, f"{test.result.id}: {test.diagnosis.evidence}")
        for test in failed
        if test.diagnosis
    ]
    if besides:
        found.append(besides)
    worst = gravest(found)
    return AttemptFailure(worst.cause, worst.evidence, all(is_excusable(each.cause) for each in found), besides is None)


def _tests_explain_exit(seen: Observation) -> bool:
    """False if a command failed in which no test did: that must not share a flaky test's second chance."""
    records = seen.records
    return (
        seen.exit.exit_code == 0
        or any(each.command == records.commands_finished and each.exit_status != 0 for each in records.sessions)
        or any(test.is_from_junit and test.outcome == "failed" for test in records.tests)
    )


def _exited_for_skips(seen: Observation, tests: TestResults) -> bool:
    """pytest exits 5 when every module skipped itself."""
    ran_all = seen.records.commands_finished >= len(seen.settings.run) - 1
    return seen.exit.exit_code == _NO_TESTS and ran_all and _all_skipped(tests)


def _all_skipped(tests: TestResults) -> bool:
    return {test.result.status for test in tests.all()} == {"skipped"}


def _hidden_by_exit_code(seen: Observation, tests: TestResults) -> AttemptFailure | None:
    """What `|| true`, a pipe or an early exit would otherwise turn green."""
    sessions = seen.records.sessions
    if seen.records.problems:
        return AttemptFailure("config", seen.records.problems[0])
    for session in sessions:
        if not session.began:
            found = seen.diagnose()
            evidence = f"pytest failed before it collected any test, but the command exited 0: {found.evidence}"
            return AttemptFailure("config" if found.cause == "test" else found.cause, evidence)
        if session.exit_status is None:
            return AttemptFailure.of(seen.as_crash(seen.diagnose()))
        if session.exit_status in _BROKEN_SESSION:
            return AttemptFailure("config", f"pytest {_BROKEN_SESSION[session.exit_status]}, but the command exited 0")
    if left := tests.not_run():
        if any(session.collect_only for session in sessions):
            return AttemptFailure("config", "tests were only collected (--collect-only), not run")
        return AttemptFailure("test", f"{len(left)} collected tests have no outcome, first {left[0]}")
    if sessions and not any(tests.all()):
        return AttemptFailure("config", "pytest ran no test")
    if seen.records.has_report and not any(tests.all()):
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
