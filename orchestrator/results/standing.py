"""Which of the results that several runs have for one cell stand. A result replaces only its like."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.results.chunks import fold_chunks
from orchestrator.results.combine import one_after_another, side_by_side
from orchestrator.results.identity import Runs
from orchestrator.results.record import FAILING, TESTED, CellResult
from orchestrator.results.reruns import with_reruns_completed

# Higher wins, however early it ran; any real result is 2. A cell that was due and never ended is still a gap.
_WEIGHT = {"unavailable": 0, "cancelled": 1}


class _Scope(NamedTuple):
    """The tests of a cell that a result covers."""

    narrowing: tuple[str, ...]
    chunk: tuple[int, int] | None


def standing_result(results: Sequence[CellResult], runs: Runs) -> tuple[CellResult, set[str | None]]:
    """One result with the attempts of all, from results that are oldest first; and the runs that decided it."""
    current: dict[_Scope, list[CellResult]] = {}
    outdated: dict[_Scope, list[CellResult]] = {}
    for result in with_reruns_completed(results, runs):
        scopes = current if runs.is_on_newest_source(result) else outdated
        scopes.setdefault(_Scope(runs.narrowing(result), result.chunk), []).append(result)
    standing = {scope: _among_likes(likes) for scope, likes in current.items()}

    ran = {scope for scope, result in standing.items() if result.status != "unavailable"}
    left_behind = [likes for scope, likes in outdated.items() if not _is_covered(scope, ran)]
    latest_outdated = [_latest_real(likes) for likes in left_behind]
    cell = side_by_side([*_with_chunks_folded(standing), *(_as_outdated(result, runs) for result in latest_outdated)])
    if len({*current, *outdated}) > 1:
        cell = replace(cell, chunk=None, share=None)

    # A test that another source broke was fixed, not flaky.
    shown = {id(result) for result in latest_outdated}
    earlier = [replace(result, tests=[]) for likes in outdated.values() for result in likes if id(result) not in shown]
    own_runs = {attempt.origin for attempt in cell.attempts}
    cell = one_after_another([*earlier, cell], same_code=lambda attempt: attempt.origin in own_runs)
    return cell, {part.origin for part in (*standing.values(), *latest_outdated)}


def _latest_real(likes: Sequence[CellResult]) -> CellResult:
    return max(reversed(likes), key=lambda result: _WEIGHT.get(result.status, 2))


def _among_likes(likes: Sequence[CellResult]) -> CellResult:
    """The latest real result, unless that would make a failure vanish which no later run has answered."""
    winner = _latest_real(likes)
    if winner.status != "failed":
        unanswered = [result for place, result in enumerate(likes) if _is_unanswered(result, likes[place + 1 :])]
        winner = max(reversed(unanswered), key=lambda result: result.status == "failed", default=winner)
    joined = one_after_another([*(result for result in likes if result is not winner), winner])
    return replace(joined, required=any(result.required for result in likes))


def _is_unanswered(result: CellResult, later: Sequence[CellResult]) -> bool:
    """A reused pass is older than the failure, and a test that skipped itself has not passed."""
    if result.status not in FAILING:
        return False
    failed = {test.id for test in result.tests if test.status == "failed"}
    if result.status != "failed" and not failed:
        return not any(each.status in TESTED | FAILING for each in later)
    reruns = [each for each in later if each.status in TESTED and not each.cached]
    if not reruns:
        return True
    ran = {test.id for rerun in reruns for test in rerun.tests if test.status != "skipped"}
    # A file that could not be collected is answered by its tests.
    return not all(any(test.startswith((f"{name}::", f"{name}/")) for test in ran) for name in failed - ran)


def _is_covered(scope: _Scope, ran: set[_Scope]) -> bool:
    """Whether its tests are among those that ran. Chunks that are missing there are a gap of their own."""
    return any(other.narrowing in ((), scope.narrowing) for other in ran)


def _as_outdated(result: CellResult, runs: Runs) -> CellResult:
    """Trouble stands until the cell runs again. A pass says nothing of the newest source."""
    if result.status in FAILING or result.status == "unavailable":
        return result
    narrowing = runs.narrowing(result)
    subject = f"{result.id} with {shlex.join(narrowing)}" if narrowing else result.id
    reason = (
        f"{subject} has a result only for an older source ({runs.difference_from_newest(result)}); "
        "run it again, or leave that run out."
    )
    return replace(result, status="cancelled", cause=None, reason=reason, tests=[], cached=False)


def _with_chunks_folded(standing: dict[_Scope, CellResult]) -> list[CellResult]:
    """One result for each split of the cell. Chunks that are missing leave no gap if the cell also ran whole."""
    parts = [result for scope, result in standing.items() if not scope.chunk]
    splits: dict[tuple[tuple[str, ...], int], list[CellResult]] = {}
    for (narrowing, chunk), result in standing.items():
        if chunk:
            splits.setdefault((narrowing, chunk[1]), []).append(result)
    for (narrowing, count), chunks in splits.items():
        whole = standing.get(_Scope(narrowing, None))
        is_made_up_for = len(chunks) < count and whole is not None and whole.status != "unavailable"
        parts += chunks if is_made_up_for else [fold_chunks(chunks)]
    return parts
