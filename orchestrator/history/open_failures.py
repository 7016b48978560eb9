"""The failures that `--failed` runs again. Each stays open until a run answers it."""

from collections.abc import Mapping

from msgspec import Struct

from orchestrator.results.identity import Runs, narrowing_words
from orchestrator.results.record import FAILING, ONLY_FAILED_TESTS, CellResult, Plan, Results


class OpenFailure(Struct, frozen=True):
    #: Those that have failed, and not passed since. With none, the cell failed as a whole.
    tests: frozenset[str] = frozenset()
    #: The arguments and patterns with which it failed.
    narrowing: tuple[str, ...] = ()


def open_after(results: Results, before: Mapping[str, OpenFailure]) -> dict[str, OpenFailure]:
    """By cell id. A cell that the run left out stays as it was."""
    runs, args = Runs(results.origins), (results.plan or Plan()).args
    failures: dict[str, OpenFailure | None] = dict(before)
    for cell in results.cells:
        narrowing = runs.narrowing(cell) if cell.origin else narrowing_words([*args, *cell.narrowed_to])
        failures[cell.id] = _after(cell, narrowing, before.get(cell.id))
    return {cell_id: failure for cell_id, failure in failures.items() if failure}


def _after(cell: CellResult, words: tuple[str, ...], before: OpenFailure | None) -> OpenFailure | None:
    narrowing = tuple(word for word in words if not word.startswith(ONLY_FAILED_TESTS))
    has_failed = cell.status in FAILING
    failed_tests = frozenset(test.id for test in cell.tests if test.status == "failed")
    if before is None:
        return OpenFailure(failed_tests, narrowing) if has_failed else None
    if cell.status in ("cancelled", "unavailable"):
        return before
    asked_for_all_of_it = narrowing in ((), before.narrowing)
    if asked_for_all_of_it and not has_failed:
        return None
    if asked_for_all_of_it and words == narrowing:
        return OpenFailure(failed_tests, narrowing)
    if not before.tests:
        return before
    left = failed_tests | (before.tests - {test.id for test in cell.tests})
    return OpenFailure(left, narrowing if asked_for_all_of_it else ()) if left or has_failed else None
