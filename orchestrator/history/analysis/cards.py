"""Which GPUs are suspect, and which failures are theirs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.history.analysis.periods import LATELY, newest_time
from orchestrator.history.store.database import Database, StoreUnusable, reading
from orchestrator.history.store.loading import (
    WHOLE_CELL,
    Card,
    StoredResult,
    StoredTry,
    cards_at,
    load_results,
    with_test,
)
from orchestrator.results.combine import TestKey

#: So many attempts in a row must run their tests on a card to clear it of a device fault.
ATTEMPTS_TO_CLEAR = 3
_FEWEST_FAILURES = 2
#: Among so many tests that fail on several cards, one may fail twice on one card by chance. Each further failure that
#: is asked for allows for four times as many.
_FEW_FLAKES = 10
_LATEST_RESULTS = 3


@dataclass
class Suspicion:
    card: Card
    evidence: str
    since: float
    #: When passes cleared it.
    until: float | None = None


class _Seen(NamedTuple):
    result: StoredResult
    tried: StoredTry


class Cards:
    """`faults` are from `device_faults`, and `results` are oldest first."""

    def __init__(self, faults: Iterable[Suspicion], results: Sequence[StoredResult]) -> None:
        self._suspicions: dict[Card, list[Suspicion]] = defaultdict(list)
        self._blamed: dict[tuple[StoredResult, TestKey], Suspicion] = {}
        self._doubtful: set[tuple[StoredResult, TestKey]] = set()
        self._rivals: dict[tuple[StoredResult, TestKey], set[Card]] = {}
        for fault in faults:
            self._suspicions[fault.card].append(fault)
        by_cell: dict[tuple[int, str], list[StoredResult]] = defaultdict(list)
        failures: dict[tuple[int, str, TestKey], list[_Seen]] = defaultdict(list)
        for result in results:
            by_cell[result.run.project, result.cell].append(result)
            for test, trouble in result.troubled.items():
                failed = [_Seen(result, each) for each in trouble.tries if each.errors and each.cards]
                failures[result.run.project, result.hardware, test] += failed
        self._by_cell = by_cell
        self._positions = {result: position for position, result in enumerate(results)}
        stretches = {key: list(_on_one_card(seen)) for key, seen in failures.items()}
        flakes = Counter(key[:2] for key, some in stretches.items() if len(some) > 1)
        for (project, hardware, test), some in stretches.items():
            enough = _FEWEST_FAILURES + math.ceil(math.log(max(1, flakes[project, hardware] / _FEW_FLAKES), 4))
            for cards, together in some:
                if not self._blame(test, cards, together, enough):
                    break
            if len(some) == 1:
                self._doubt(test, *some[0])

    def suspects(self) -> dict[Card, Suspicion]:
        """Those that nothing has cleared yet."""
        return {each.card: each for some in self._suspicions.values() for each in some if each.until is None}

    def blamed(self, result: StoredResult, test: TestKey) -> Suspicion | None:
        """Set if a card explains the test's failure in this result."""
        return self._blamed.get((result, test))

    def rivals(self, result: StoredResult, test: TestKey) -> list[Card]:
        """Cards that explain a failure as well as its cell does, since the cell has lately had no other."""
        return sorted(self._rivals.get((result, test), ()))

    def were_sound(self, result: StoredResult, test: TestKey, tried: StoredTry) -> bool:
        """Whether a failure is evidence about the code. It takes less to doubt that than to suspect a card."""
        if (result, test) in self._doubtful or (result, test) in self._rivals:
            return False
        ended = result.run.started + (result.seconds or 0.0)
        suspicions = (each for card in tried.cards for each in self._suspicions.get(card, ()))
        return not any(each.since <= ended and result.run.started < (each.until or float("inf")) for each in suspicions)

    def _blame(self, test: TestKey, cards: set[Card], failures: list[_Seen], enough: int) -> bool:
        """It is the cards' if the test failed each time that it had them, and meanwhile passed on others."""
        if len(failures) < _FEWEST_FAILURES:
            return False
        first, last = failures[0].result, failures[-1].result
        start, end = self._positions[first], self._positions[last]
        settings = {(each.result.cell, each.result.setting) for each in failures}
        passed_elsewhere = False
        cleared: dict[Card, float] = {}
        for result, tried in self._passes(test, {each.result.cell for each in failures}, first.run.project):
            position, shared = self._positions[result], cards.intersection(tried.cards)
            if not shared:
                passed_elsewhere |= start <= position <= end or (result.cell, result.setting) in settings
            elif start <= position <= end:
                cards = cards - shared
            elif position > end:
                cleared |= {card: min(cleared.get(card, float("inf")), result.run.started) for card in shared}
        if not (cards and passed_elsewhere):
            return False
        self._doubtful.update((each.result, test) for each in failures)
        if len(failures) < enough:
            return True
        subject = first.cell if test == WHOLE_CELL else test[0]
        evidence = f"{subject} failed on it {len(failures)} times in a row, and passed on other cards"
        for card in sorted(cards):
            suspicion = Suspicion(card, evidence, first.run.started, cleared.get(card))
            self._suspicions[card].append(suspicion)
            self._blamed |= {(each.result, test): suspicion for each in failures}
        return True

    def _doubt(self, test: TestKey, cards: set[Card], failures: list[_Seen]) -> None:
        """If the test has not passed on the cards since, and passes on others of their kind in other cells."""
        if len(failures) < _FEWEST_FAILURES or (failures[0].result, test) in self._doubtful:
            return
        first, sources = failures[0].result, {each.result.source for each in failures}
        passed_elsewhere = False
        for (project, _), results in self._by_cell.items():
            if (project, results[-1].hardware, results[-1].suite) != (first.run.project, first.hardware, first.suite):
                continue
            for result in with_test(results[-_LATEST_RESULTS:], test):
                is_since = result.run.started >= first.run.started
                for tried in (each for each in result.tries(test) if each.cards and not each.errors):
                    if cards.isdisjoint(tried.cards):
                        passed_elsewhere |= is_since or result.source in sources
                    elif is_since:
                        return
        if passed_elsewhere:
            self._rivals |= {(each.result, test): cards for each in failures}

    def _passes(self, test: TestKey, cells: set[str], project: int) -> Iterator[_Seen]:
        for result in (result for cell in cells for result in with_test(self._by_cell[project, cell], test)):
            yield from (_Seen(result, each) for each in result.tries(test) if each.cards and not each.errors)


def _on_one_card(failures: Sequence[_Seen]) -> Iterator[tuple[set[Card], list[_Seen]]]:
    """Cuts failures into stretches that have a card in common."""
    cards: set[Card] = set()
    stretch: list[_Seen] = []
    for failure in failures:
        if stretch and cards.isdisjoint(failure.tried.cards):
            yield cards, stretch
            stretch = []
        cards = cards.intersection(failure.tried.cards) if stretch else set(failure.tried.cards)
        stretch.append(failure)
    yield cards, stretch


def device_faults(database: Database, since: float) -> list[Suspicion]:
    """In every project, since a card is the machine's."""
    [(first,)] = database.execute("SELECT min(started) FROM attempts WHERE cause = 'device' AND started >= ?", [since])
    if first is None:
        return []
    rows = database.execute(
        """
        SELECT started, host, gpus, cause, evidence FROM attempts JOIN places ON places.id = place
        WHERE started >= ? AND (cause = 'device' OR (exit_code IS NOT NULL AND coalesce(cause, 'test') = 'test'))
        ORDER BY started, result, number
        """,
        [first],
    )
    faults: list[Suspicion] = []
    open_faults: dict[Card, Suspicion] = {}
    sound_attempts: dict[Card, int] = {}
    for started, host, gpus, cause, evidence in rows:
        for card in cards_at(host, gpus):
            if cause == "device":
                if card not in open_faults:
                    open_faults[card] = Suspicion(card, "", started)
                    faults.append(open_faults[card])
                open_faults[card].evidence = f"a device fault: {evidence or 'no evidence recorded'}"
                sound_attempts[card] = 0
            elif card in open_faults:
                sound_attempts[card] += 1
                if sound_attempts[card] == ATTEMPTS_TO_CLEAR:
                    open_faults.pop(card).until = started
    return faults


def suspect_gpus(host: str) -> dict[str, str]:
    """The evidence by GPU id, for the cards that `host` may have. A store that cannot be read suspects none."""
    with suppress(StoreUnusable), reading() as database:
        since = newest_time(database) - LATELY
        suspects = Cards(device_faults(database, since), load_results(database, None, since)).suspects()
        return {card.id: each.evidence for card, each in suspects.items() if card.host in ("", host)}
    return {}
