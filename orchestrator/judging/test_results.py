"""A cell's tests, as they stand after each container that ran some of them."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from orchestrator.agent.plugin.hwmatrix_pytest.patterns import matches
from orchestrator.causes.classify import Diagnosis
from orchestrator.errors import MACHINE_CAUSES, Cause
from orchestrator.judging.reported_test import ReportedTest
from orchestrator.plan.cell import Verdict
from orchestrator.results.record import Attempt, Failure, TestResult, TestStatus

_EXCUSED: dict[str, TestStatus] = {"xfail": "xfailed", "quarantine": "quarantined"}


def is_excusable(cause: Cause) -> bool:
    """A verdict is about the code under test, never about the machine or the set-up."""
    return cause not in MACHINE_CAUSES and cause != "config"


def shows_a_flake(earlier: Iterable[Attempt]) -> bool:
    """Whether a pass after these attempts is `flaky`: the code itself failed, and not for want of a whole GPU."""
    return any(past.cause and past.cause != "oom" and is_excusable(past.cause) for past in earlier)


@dataclass
class Entry:
    result: TestResult
    verdict: Verdict | None
    #: Set while the test stands as failed.
    diagnosis: Diagnosis | None = None
    #: Whether it passed although its verdict expects a failure.
    surprise: bool = False

    def failed_in(self, attempt: int) -> bool:
        return self.diagnosis is not None and self.result.failures[-1].attempt == attempt


class TestResults:
    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._history: dict[str, list[Failure]] = {}
        self._not_run: dict[str, ReportedTest] = {}
        self.matched: set[Verdict] = set()

    def enter(
        self,
        tests: Sequence[ReportedTest],
        rules: Sequence[Verdict],
        attempt: int,
        diagnose: Callable[[ReportedTest], Diagnosis],
    ) -> None:
        self._forget_modules_that_now_load(tests, attempt)
        self.matched.update(rule for rule in rules if _matches_any(rule, tests))
        for test in tests:
            verdict = rules[test.rule] if test.rule is not None and 0 <= test.rule < len(rules) else None
            if test.key in self._entries and self._entries[test.key].failed_in(attempt):
                continue  # Other runners repeat their tests after a restart, which is no second chance.
            if test.outcome == "not-run":
                self._not_run[test.key] = test
                continue
            self._not_run.pop(test.key, None)
            failures = self._history.setdefault(test.key, [])
            name = sys.intern(test.id)  # Most cells of a run have the same tests.
            entry = Entry(TestResult(id=name, status="passed", seconds=test.seconds, failures=failures), verdict)
            if test.outcome in ("failed", "running"):
                _fail(entry, test, attempt, diagnose(test))
            elif test.outcome == "passed":
                _pass(entry, test, attempt)
            else:
                entry.result.status = test.outcome
                entry.result.reason = test.message or None
            self._entries[test.key] = entry

    def start_over(self) -> None:
        """Every test is to run again; only its earlier failures are remembered."""
        self._entries.clear()
        self._not_run.clear()

    def keys(self, *, failed_too: bool) -> set[str]:
        return {key for key, entry in self._entries.items() if failed_too or entry.diagnosis is None}

    def entry(self, key: str) -> Entry:
        return self._entries[key]

    def entries(self) -> Iterable[Entry]:
        return self._entries.values()

    def failed(self) -> list[Entry]:
        return [entry for entry in self._entries.values() if entry.diagnosis]

    def not_run(self) -> list[str]:
        """Collected and left without an outcome, unless it was only listed and another pytest run gave it one."""
        with_outcome = {entry.result.id for entry in self._entries.values()}
        return [test.id for test in self._not_run.values() if not (test.only_listed and test.id in with_outcome)]

    def _forget_modules_that_now_load(self, tests: Sequence[ReportedTest], attempt: int) -> None:
        """A collection error is a failed test named after its file, which no later run reports as passed."""
        modules = {test.id.partition("::")[0] for test in tests if "::" in test.id}
        for key in [key for key, entry in self._entries.items() if entry.diagnosis and entry.result.id in modules]:
            entry = self._entries[key]
            if entry.failed_in(attempt) or any(test.key == key for test in tests):
                continue
            entry.result.status, entry.diagnosis = "flaky", None


def _matches_any(rule: Verdict, tests: Sequence[ReportedTest]) -> bool:
    """Also where a stronger rule took the test. Verdicts are for pytest's tests alone."""
    ids = (test.id for test in tests if not test.is_from_junit)
    return any(matches(pattern, test_id) for test_id in ids for pattern in rule.tests)


def _fail(entry: Entry, test: ReportedTest, attempt: int, diagnosis: Diagnosis) -> None:
    message = diagnosis.evidence if test.outcome == "running" else test.message
    entry.result.failures.append(
        Failure(message=message, detail=test.detail, file=test.file, line=test.line, attempt=attempt)
    )
    if entry.verdict and entry.verdict.kind in _EXCUSED and is_excusable(diagnosis.cause):
        entry.result.status, entry.result.reason = _EXCUSED[entry.verdict.kind], entry.verdict.reason
    else:
        entry.result.status, entry.diagnosis = "failed", diagnosis


def _pass(entry: Entry, test: ReportedTest, attempt: int) -> None:
    verdict = entry.verdict
    if verdict and verdict.kind == "xfail":
        entry.surprise = True
        if verdict.strict:
            message = f"passed, but the strict rule at {verdict.place} expects it to fail: {verdict.reason}"
            entry.result.failures.append(Failure(message=message, file=test.file, line=test.line, attempt=attempt))
            entry.result.status, entry.diagnosis = "failed", Diagnosis("test", message)
    elif entry.result.failures and not (verdict and verdict.kind == "quarantine"):
        entry.result.status = "flaky"
        entry.result.reason = verdict.reason if verdict else None
