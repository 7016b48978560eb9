"""Where a failure stands against a baseline: test by test, in the same cell, by error."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.history.analysis.likeness import all_among
from orchestrator.history.analysis.phrases import failing_since, first_line, flaky, other_packages, source_of
from orchestrator.history.analysis.trail import Tally, Trail
from orchestrator.history.standings.baseline import Baseline
from orchestrator.history.standings.evidence import Evidence
from orchestrator.history.standings.failures import Failed
from orchestrator.history.standings.past import machines_fault
from orchestrator.history.store.loading import StoredResult
from orchestrator.history.tries import Error
from orchestrator.results.record import ONLY_FAILED_TESTS, Standing


class Compared(NamedTuple):
    standing: Standing
    evidence: str
    #: The errors by which it is known.
    known_errors: Sequence[Error] = ()
    #: Set if it has both passed and failed at the base, or before.
    flakiness: Tally | None = None
    #: Whether running it at the base would tell more.
    lacks_base: bool = False
    #: Whether it has failed so at the base only when run without the cell's other tests.
    is_known_only_alone: bool = False


def compare(failed: Failed, others: Sequence[StoredResult], baseline: Baseline, evidence: Evidence) -> Compared:
    """`others` are the cell's results in other runs."""
    if fault := machines_fault(failed, evidence):
        return Compared("unknown", fault)
    ours, errors = failed.own[-1], failed.errors
    alike = [result for result in others if _had_the_same_arguments(result, ours)]
    at_base = [result for result in alike if baseline.is_at(result.run)]
    before = [result for result in alike if baseline.is_before(result.run)]
    before.sort(key=lambda result: -baseline.ages[result.run.commit])
    trail = Trail(failed.key, [*before, *at_base], evidence.cards)
    base = _deciding(failed, at_base, evidence)
    flaky_errors = trail.flaky_errors(evidence.now)
    is_flaky = bool(flaky_errors) and all_among(errors, flaky_errors)
    flakiness = trail.tally() if is_flaky else None

    if base and base.fails(failed.key) and all_among(errors, trail.errors_in(base)):
        streak = trail.streak(errors) or [base]
        known = [error for result in (*streak, base) for error in trail.errors_in(result)]
        only_alone = not is_flaky and all(map(_ran_alone, streak))
        text = f"already {failing_since(streak)}"
        return Compared("already-failing", text, known, flakiness, is_known_only_alone=only_alone)
    lacks_base = base is None and not any(result.is_whole and result.status == "passed" for result in at_base)
    if flakiness:
        known = [error for result in trail.failed for error in trail.errors_in(result)]
        return Compared("known-flaky", f"known flaky: {flaky(flakiness)}", known, flakiness, lacks_base)
    if base is None:
        why = "it did not run at the base" if at_base else "this cell has no result at the base"
        return Compared("unknown", f"unknown: {why}", lacks_base=lacks_base)
    if base.fails(failed.key):
        other_way = f"it fails in another way ({first_line(trail.errors_in(base))})"
        return Compared("new", f"new in this change: at the base, {source_of(base)}, {other_way}")
    passes = f"it passes at the base, {source_of(base)}{other_packages(base, ours)}"
    return Compared("new", f"new in this change: {passes}")


def _had_the_same_arguments(result: StoredResult, ours: StoredResult) -> bool:
    if result.run.args != ours.run.args:
        return False
    return result.narrowed_to == ours.narrowed_to or (
        _ran_alone(result) and json.loads(result.narrowed_to)[1:] == json.loads(ours.narrowed_to)
    )


def _ran_alone(result: StoredResult) -> bool:
    return ONLY_FAILED_TESTS in result.narrowed_to


def _deciding(failed: Failed, at_base: Sequence[StoredResult], evidence: Evidence) -> StoredResult | None:
    """The latest in which it had a sound GPU. Those with all the tests come first, and then those with our packages."""
    sound = [
        result
        for result in at_base
        if result.has(failed.key)
        and all(evidence.cards.were_sound(result, failed.key, each) for each in result.tries(failed.key) if each.errors)
    ]
    packages = failed.own[-1].packages
    return max(reversed(sound), key=lambda result: (not _ran_alone(result), result.packages == packages), default=None)
