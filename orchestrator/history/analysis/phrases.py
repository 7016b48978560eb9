"""The words in which both `history` and a run's summary give evidence."""

import json
from collections.abc import Sequence

from orchestrator.history.analysis.periods import day_of
from orchestrator.history.analysis.trail import Tally, Trail
from orchestrator.history.store.loading import StoredResult
from orchestrator.history.tries import Error
from orchestrator.util.text import abbreviated_list, counted, shorten


def source_of(result: StoredResult) -> str:
    """Its commit, or with no git its day."""
    run = result.run
    if run.commit is None:
        return str(day_of(run.started))
    return run.commit[:7] + (" with uncommitted changes" if run.dirty else "")


def failing_since(streak: Sequence[StoredResult]) -> str:
    first = streak[0]
    days = {day_of(result.run.started) for result in streak}
    length = counted(len(days), "night") if len(days) > 1 else counted(len(streak), "run")
    branch = f" on {first.run.branch}" if first.run.branch else ""
    return f"failing{branch} since {source_of(first)} ({length})"


def other_suspects(trail: Trail, streak: Sequence[StoredResult]) -> str:
    """The end of a sentence that names a commit, where the packages or a card may be at fault instead."""
    start = trail.results.index(streak[0]) if streak else 0
    before = trail.results[start - 1] if start else None
    if before and not before.fails(trail.test) and (packages := other_packages(before, streak[0])):
        return f"; it passed at {source_of(before)}{packages}{rival_cards(trail)}"
    return rival_cards(trail)


def rival_cards(trail: Trail) -> str:
    cards = abbreviated_list([card.id for card in trail.rival_cards()])
    return cards and f"; it may be the card, since it has failed only on {cards}, and passes on others in other cells"


def other_packages(then: StoredResult, now: StoredResult) -> str:
    """The end of a sentence about a pass, since a package may be at fault and not the source."""
    if then.packages == now.packages:
        return ""
    differing = {name for name, _ in json.loads(then.packages).items() ^ json.loads(now.packages).items()}
    return f", with other versions of {abbreviated_list(sorted(differing))}"


def flaky(tally: Tally) -> str:
    return f"{tally.failures} of {counted(tally.runs, 'run')} failed, and one source has both passed and had this error"


def first_line(errors: Sequence[Error]) -> str:
    return shorten(errors[-1].message.strip().partition("\n")[0], 200)
