"""Results that are narrowed by --test or --failed-tests: what they leave unasked, and what they answer."""

from collections.abc import Sequence

from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest.patterns import selects
from orchestrator.results.chunks import attempts_by_chunk
from orchestrator.results.identity import Runs
from orchestrator.results.record import ONLY_FAILED_TESTS, TEST_PATTERN, CellResult, Results


def unmatched_patterns(results: Results) -> list[str]:
    """Those of --test that no cell had a test for. One shard cannot tell."""
    if results.plan and results.plan.shard and not results.origins:
        return []
    words = dict.fromkeys(word for cell in results.cells if cell.attempts or cell.cached for word in cell.narrowed_to)
    patterns = [word.removeprefix(TEST_PATTERN) for word in words if word.startswith(TEST_PATTERN)]
    ids = {test.id for cell in results.cells for test in cell.tests} if patterns else set()
    # A file that skipped itself is known only by its name.
    return [each for each in patterns if each.partition("::")[0] not in ids and not any(selects(each, i) for i in ids)]


def with_reruns_completed(results: Sequence[CellResult], runs: Runs) -> list[CellResult]:
    """One cell's, oldest first. A rerun of a result's failed tests gains its other tests, and so becomes its like."""
    completed: list[CellResult] = []
    for result in results:
        answered = _answered_by(result, completed, runs) if _is_rerun(result) else []
        completed += _completed(result, answered) if answered else [result]
    return completed


def _is_rerun(result: CellResult) -> bool:
    has_word = any(word.startswith(ONLY_FAILED_TESTS) for word in result.narrowed_to)
    is_settled = result.status in ("passed", "flaky") or _only_tests_failed(result)
    return has_word and is_settled and not (result.cached or result.chunk)


def _only_tests_failed(result: CellResult) -> bool:
    last = [attempts[-1] for attempts in attempts_by_chunk(result) if attempts[-1].cause]
    return result.status == "failed" and bool(last) and all(attempt.only_tests_failed for attempt in last)


def _answered_by(rerun: CellResult, earlier: Sequence[CellResult], runs: Runs) -> list[CellResult]:
    """The latest result of the cell, or of each of its chunks, if the rerun ran all that failed in it."""
    narrowing = tuple(word for word in runs.narrowing(rerun) if not word.startswith(ONLY_FAILED_TESTS))
    likes = [each for each in earlier if runs.narrowing(each) == narrowing and each.attempts]
    latest = {each.chunk: each for each in likes if runs.is_on_newest_source(each)}
    ran = {test.id for test in rerun.tests if test.status != "skipped"}
    if len(latest) > 1 and rerun.status == "failed":
        return []  # It would fail the chunks whose tests have passed.
    return [
        each
        for each in latest.values()
        if _only_tests_failed(each)
        and runs.is_on_newest_source(rerun)
        and each.packages == rerun.packages
        and ran.issuperset(test.id for test in each.tests if test.status == "failed")
    ]


def _completed(rerun: CellResult, answered: Sequence[CellResult]) -> list[CellResult]:
    """One for each result that it answers. The first also has its attempts, and the tests that none of those had."""
    parts = []
    left = rerun.tests
    for earlier in reversed(answered):
        is_first = earlier is answered[0]
        own = {test.id for test in earlier.tests}
        again = [test for test in left if is_first or test.id in own]
        left = [test for test in left if test.id not in own]
        ids = {test.id for test in again}
        kept = [replace(test, failures=[]) for test in earlier.tests if test.id not in ids]
        part = replace(
            rerun,
            narrowed_to=[word for word in rerun.narrowed_to if not word.startswith(ONLY_FAILED_TESTS)],
            chunk=earlier.chunk,
            share=earlier.share,
            tests=[*kept, *again],
            attempts=rerun.attempts if is_first else [],
        )
        parts.append(part)
    return parts
