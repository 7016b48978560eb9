"""Where a failure stands among the earlier runs of its branch, when no baseline is given."""

from collections.abc import Sequence

from orchestrator.history.analysis.likeness import all_among
from orchestrator.history.analysis.periods import day_of
from orchestrator.history.analysis.phrases import (
    failing_since,
    first_line,
    flaky,
    other_packages,
    other_suspects,
    rival_cards,
    source_of,
)
from orchestrator.history.analysis.trail import Trail
from orchestrator.history.standings.evidence import Evidence
from orchestrator.history.standings.failures import Failed
from orchestrator.history.store.loading import StoredResult


def among_earlier_runs(failed: Failed, earlier: Sequence[StoredResult], evidence: Evidence) -> str:
    if fault := machines_fault(failed, evidence):
        return fault
    before = Trail(failed.key, earlier, evidence.cards)
    if not before.results:
        return "unknown: it has no earlier result in this cell"
    trail = Trail(failed.key, [*earlier, *failed.own], evidence.cards)
    if trail.state(evidence.now) == "flaky":
        return f"flaky: {flaky(trail.tally())}"
    if before.streak(failed.errors):
        streak = trail.streak(failed.errors)
        return failing_since(streak) + other_suspects(trail, streak)
    if streak := before.streak():
        return f"new: at {source_of(streak[-1])} it failed in another way ({first_line(before.errors_in(streak[-1]))})"
    passes = [result for result in before.results if not result.fails(failed.key)]
    if not passes:
        return "unknown: it has run only on a suspect GPU"
    at_commit = f" at {source_of(passes[-1])}" if passes[-1].run.commit else ""
    text = f"new: it passed{at_commit} on {day_of(passes[-1].run.started)}"
    if alike := [result for result in before.failed if all_among(failed.errors, before.errors_in(result))]:
        text += f", though it had failed in the same way at {source_of(alike[-1])}"
    return text + other_packages(passes[-1], failed.own[-1]) + rival_cards(trail)


def machines_fault(failed: Failed, evidence: Evidence) -> str | None:
    if not failed.own:
        return "unknown: history has nothing to compare this kind of failure with"
    if suspicion := evidence.cards.blamed(failed.own[-1], failed.key):
        return f"unknown: {suspicion.card.id} is suspect, since {suspicion.evidence}"
    return None
