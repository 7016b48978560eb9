"""The failure that a search through commits looks for, as against any other."""

from orchestrator.bisect.search import Outcome
from orchestrator.history.analysis.likeness import all_among
from orchestrator.history.tries import Error
from orchestrator.results.analysis.failures import evidence
from orchestrator.results.record import FAILING, CellResult

#: A test's id, or "" for a cell that failed with no test to blame; and the error.
_Failure = tuple[str, Error]


class Symptom:
    """What fails in the bad result, and does not in the good one."""

    def __init__(self, good: CellResult, bad: CellResult) -> None:
        self._old = _failures(good)
        self._sought = [failure for failure in _failures(bad) if not _is_among(failure, self._old)]
        self.tests = list(dict.fromkeys(test for test, _ in self._sought if test))
        self._must_pass = _passed(good).intersection(self.tests)

    def __bool__(self) -> bool:
        return bool(self._sought)

    def judge(self, result: CellResult) -> tuple[Outcome, str | None]:
        failures = _failures(result)
        if same := [failure for failure in failures if _is_among(failure, self._sought)]:
            return "bad", _in_words(same[0])
        if result.status == "not-built":
            return "skipped", f"does not build: {evidence(result)}"
        remark = "it has only other failures" if failures else None
        if self._must_pass and self._must_pass <= _passed(result):
            return "good", remark
        others = [failure for failure in failures if not _is_among(failure, self._old)]
        if others:
            return "skipped", f"fails in another way: {_in_words(others[0])}"
        if self._must_pass:
            return "skipped", f"{min(self._must_pass - _passed(result))} does not run"
        return ("skipped", evidence(result)) if result.status == "skipped" else ("good", remark)

    def tests_failing_in(self, result: CellResult) -> set[str]:
        return {failure[0] for failure in _failures(result) if _is_among(failure, self._sought)}


def first_failure(result: CellResult) -> str | None:
    return next(map(_in_words, _failures(result)), None)


def _failures(result: CellResult) -> list[_Failure]:
    if result.status not in FAILING:
        return []
    failed = [test for test in result.tests if test.status == "failed"]
    of_tests = [(test.id, Error.of(failure)) for test in failed for failure in test.failures]
    return of_tests or [("", Error(evidence(result), f"{result.status} {result.cause}", ""))]


def _passed(result: CellResult) -> set[str]:
    return {test.id for test in result.tests if test.status in ("passed", "flaky")}


def _is_among(failure: _Failure, known: list[_Failure]) -> bool:
    test, error = failure
    return all_among([error], (other for other_test, other in known if other_test == test))


def _in_words(failure: _Failure) -> str:
    test, error = failure
    return ": ".join(filter(None, [test, error.message.partition("\n")[0]]))
