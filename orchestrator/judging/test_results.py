"""A cell's tests, as they stand after each job of one attempt."""

import sys
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest.patterns import matches
from orchestrator.causes.classify import Diagnosis, gravest
from orchestrator.errors import is_excusable
from orchestrator.judging.attempt_record import AppliedVerdict, JudgedTest
from orchestrator.judging.reported_test import ReportedTest
from orchestrator.results.record import Failure, TestResult, TestStatus

_EXCUSED: dict[str, TestStatus] = {"xfail": "xfailed", "quarantine": "quarantined"}


class TestResults:
    """`rules` are the verdicts on tests, strongest first. `carried` are outcomes taken over from the attempt before."""

    __test__ = False

    def __init__(self, rules: Sequence[AppliedVerdict], carried: Iterable[JudgedTest] = ()) -> None:
        self._rules = rules
        self._tests = {test.key: replace(test, result=replace(test.result, failures=[])) for test in carried}
        self._not_run: dict[str, ReportedTest] = {}
        self._matched = {test.verdict for test in self._tests.values()}

    def enter(self, reported: Sequence[ReportedTest], diagnose: Callable[[ReportedTest], Diagnosis]) -> None:
        self._clear_modules_that_now_load(reported)
        self._matched.update(rule for rule in self._rules if _matches_any(rule, reported))
        for test in reported:
            before = self._tests.get(test.key)
            if before and _failed_in_this_attempt(before):
                continue  # Other runners repeat their tests after a restart, which is no second chance.
            if test.outcome == "not-run":
                self._not_run[test.key] = test
                continue
            self._not_run.pop(test.key, None)
            self._tests[test.key] = self._judged(test, before, diagnose)

    def take_over(self, tests: Iterable[JudgedTest]) -> None:
        """Passes of an earlier run."""
        for test in tests:
            self._tests.setdefault(test.key, test)
            self._matched.add(test.verdict)

    def __getitem__(self, key: str) -> JudgedTest:
        return self._tests[key]

    def all(self) -> list[JudgedTest]:
        return list(self._tests.values())

    def failed(self) -> list[JudgedTest]:
        return [test for test in self._tests.values() if test.diagnoses]

    def failed_in_this_attempt(self) -> list[JudgedTest]:
        return list(filter(_failed_in_this_attempt, self._tests.values()))

    def settled_keys(self) -> set[str]:
        """Of the tests that need not run again."""
        return {key for key, test in self._tests.items() if not test.diagnoses}

    def not_run(self) -> list[str]:
        """Collected and left without an outcome, unless it was only listed and another pytest run gave it one."""
        with_outcome = {test.result.id for test in self._tests.values()}
        return [test.id for test in self._not_run.values() if not (test.only_listed and test.id in with_outcome)]

    def rules_matched(self) -> list[tuple[AppliedVerdict, bool]]:
        return [(rule, rule in self._matched) for rule in self._rules]

    def _judged(
        self, test: ReportedTest, before: JudgedTest | None, diagnose: Callable[[ReportedTest], Diagnosis]
    ) -> JudgedTest:
        verdict = self._rules[test.rule] if test.rule is not None and 0 <= test.rule < len(self._rules) else None
        name = sys.intern(test.id)  # Most cells of a run have the same tests.
        failures = before.result.failures if before else []
        result = TestResult(id=name, status="passed", seconds=test.seconds, failures=failures)
        judged = JudgedTest(test.key, result, verdict, is_group=test.is_group)
        if test.outcome in ("failed", "running"):
            _fail(judged, [(failure, diagnose(failure)) for failure in test.failures])
        elif test.outcome in ("skipped", "xfailed"):
            judged.result.status, judged.result.reason = test.outcome, test.message or None
        elif verdict and verdict.kind == "xfail":
            _pass_unexpectedly(judged, test, verdict)
        elif verdict and before and before.diagnoses:
            judged.result.reason = verdict.reason
        return judged

    def _clear_modules_that_now_load(self, reported: Sequence[ReportedTest]) -> None:
        """A collection error is a failed test named after its file, which no later run reports as passed."""
        modules = {test.id.partition("::")[0] for test in reported if "::" in test.id}
        keys = {test.key for test in reported}
        for test in self.failed():
            if test.result.id in modules and test.key not in keys and not _failed_in_this_attempt(test):
                test.result.status, test.diagnoses = "passed", ()


def _failed_in_this_attempt(test: JudgedTest) -> bool:
    return bool(test.diagnoses and test.result.failures)


def _matches_any(rule: AppliedVerdict, tests: Sequence[ReportedTest]) -> bool:
    """Also where a stronger rule took the test. Verdicts are for pytest's tests alone."""
    ids = (test.id for test in tests if not test.is_from_junit)
    return any(matches(pattern, test_id) for test_id in ids for pattern in rule.tests)


def _fail(judged: JudgedTest, failures: list[tuple[ReportedTest, Diagnosis]]) -> None:
    standing = list(dict.fromkeys(diagnosis for _, diagnosis in failures))
    if judged.verdict and judged.verdict.kind in _EXCUSED:
        standing = [diagnosis for diagnosis in standing if not is_excusable(diagnosis.cause)]
    worst = gravest(standing) if standing else failures[0][1]
    # Reports show the last failure, and ranks that hang all say the same.
    by_message = {}
    for test, diagnosis in reversed(sorted(failures, key=lambda failure: failure[1] != worst)):  # noqa: C413
        message = diagnosis.evidence if test.outcome == "running" or test.hung else test.message
        by_message[message] = Failure(
            message=message,
            detail=test.detail,
            file=test.file,
            line=test.line,
            device_fault=diagnosis.cause == "device",
        )
    judged.result.failures += by_message.values()
    if standing:
        judged.result.status, judged.diagnoses = "failed", tuple(standing)
    elif judged.verdict:
        judged.result.status, judged.result.reason = _EXCUSED[judged.verdict.kind], judged.verdict.reason


def _pass_unexpectedly(judged: JudgedTest, test: ReportedTest, verdict: AppliedVerdict) -> None:
    judged.surprise = True
    if verdict.strict:
        message = strict_rule_broken(verdict)
        judged.result.failures.append(Failure(message=message, file=test.file, line=test.line))
        judged.result.status, judged.diagnoses = "failed", (Diagnosis("test", message),)


def strict_rule_broken(verdict: AppliedVerdict) -> str:
    return f"passed, but the strict rule at {verdict.place} expects it to fail: {verdict.reason}"
