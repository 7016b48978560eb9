"""Folds several results of one cell into one. Retries, merged runs and --repeat all go through here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from orchestrator.errors import is_excusable
from orchestrator.results.analysis.machines import is_the_cards
from orchestrator.results.rates import failure_rates
from orchestrator.results.record import FAILING, Attempt, CellResult, Failure, Repeats, TestResult

#: A test's id, and how many before it in the cell have that id: two runs of pytest may use the same.
TestKey = tuple[str, int]

WORST_FIRST = (
    *("failed", "error", "not-built", "quarantined", "xfailed", "flaky", "passed"),
    *("skipped", "unavailable", "cancelled"),
)
_FINAL = ("failed", "error", "not-built", "skipped", "unavailable")


def by_key(tests: Iterable[TestResult]) -> dict[TestKey, TestResult]:
    keyed = {}
    before: Counter[str] = Counter()
    for test in tests:
        keyed[test.id, before[test.id]] = test
        before[test.id] += 1
    return keyed


def one_after_another(
    results: Sequence[CellResult], same_code: Callable[[Attempt], bool] = lambda attempt: True
) -> CellResult:
    """The last result, with the attempts and failures of all. A pass after a failure of the same code is `flaky`."""
    if len(results) == 1:
        return results[0]
    attempts: list[Attempt] = []
    failures: dict[TestKey, list[Failure]] = defaultdict(list)
    for result in results:
        for key, test in by_key(result.tests).items():
            failures[key] += [failure.after(len(attempts)) for failure in test.failures]
        attempts += result.attempts
    failed_attempts = {number: each for number, each in enumerate(attempts, 1) if each.cause and same_code(each)}

    last = results[-1]
    tests = []
    for key, test in by_key(last.tests).items():
        failed_before = any(
            each.attempt in failed_attempts and not is_the_cards(each, attempts) for each in failures[key]
        )
        status = "flaky" if test.status == "passed" and failed_before else test.status
        tests.append(replace(test, status=status, failures=failures[key]))
    flaked = any(map(_blames_the_code, failed_attempts.values())) or any(test.status == "flaky" for test in tests)
    return replace(
        last, status="flaky" if last.status == "passed" and flaked else last.status, attempts=attempts, tests=tests
    )


def _blames_the_code(attempt: Attempt) -> bool:
    """Not the machine, the set-up, or the want of a whole GPU."""
    return attempt.cause is not None and attempt.cause != "oom" and is_excusable(attempt.cause)


def worst_of(runs: Sequence[CellResult], wanted: int | None) -> CellResult:
    """For a repeated cell. If fewer than `wanted` runs finished and none failed, it is cancelled."""
    result = _with_evidence_of(min(runs, key=badness), runs)
    # A fault of the machine says nothing about how often the code fails.
    judged = [run for run in runs if run.attempts and run.status not in ("error", "not-built", "cancelled")]
    cut_short = wanted is not None and len(judged) < wanted and result.status not in _FINAL
    repeats = Repeats(runs=len(judged), rates=failure_rates(judged))
    return replace(result, status="cancelled" if cut_short else result.status, repeats=repeats)


def side_by_side(results: Sequence[CellResult]) -> CellResult:
    """For results that cover different tests of a cell, so that each must be green."""
    return _with_evidence_of(deciding(results), results)


def deciding(results: Sequence[CellResult]) -> CellResult:
    """Of results that must each be green, the one whose status they have together."""
    gaps = [each for each in results if each.status == "cancelled" or (each.status == "unavailable" and each.required)]
    failing = [each for each in results if each.status in FAILING]
    return min(failing or gaps or results, key=badness)


def _with_evidence_of(worst: CellResult, results: Sequence[CellResult]) -> CellResult:
    """The worst result goes last, where reports look for the evidence."""
    others = [result for result in results if result is not worst]
    return one_after_another([*others, replace(worst, tests=_worst_tests(worst, others))])


def _worst_tests(worst: CellResult, others: Sequence[CellResult]) -> list[TestResult]:
    """Each test as it fared worst in any run, with only the failures that it had in the worst one."""
    tests = by_key(worst.tests)
    for run in others:
        for key, test in by_key(run.tests).items():
            so_far = tests.setdefault(key, replace(test, failures=[]))
            tests[key] = replace(min(so_far, test, key=badness), failures=so_far.failures)
    return list(tests.values())


def badness(result: CellResult | TestResult) -> int:
    return WORST_FIRST.index(result.status)
