"""One test in one cell, from run to run."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from orchestrator.history.analysis.cards import Cards
from orchestrator.history.analysis.likeness import all_among
from orchestrator.history.analysis.periods import LATELY, RECENTLY
from orchestrator.history.store.loading import Card, StoredResult, with_test
from orchestrator.history.tries import Error
from orchestrator.results.combine import TestKey

State = Literal["failing", "flaky", "passing"]
#: What chance would bring about less often than this is not put down to chance.
UNLIKELY = 0.01
_FEWEST_IN_A_ROW = 3


class Tally(NamedTuple):
    """Runs of the cell, each repeat counted, and those in which the test failed, even if a retry then passed."""

    runs: int
    failures: int

    @property
    def rate(self) -> float:
        """Never 0 or 1, however few the runs."""
        return (self.failures + 1) / (self.runs + 2)

    def explains(self, failures_in_a_row: int) -> bool:
        return failures_in_a_row < _FEWEST_IN_A_ROW or self.rate**failures_in_a_row >= UNLIKELY


class Trail:
    def __init__(self, test: TestKey, results: Sequence[StoredResult], cards: Cards) -> None:
        """`results` are those of the cell, oldest first."""
        self.test = test
        self._cards = cards
        #: Those in which it ran.
        self.results = with_test(results, test)
        self._troubled = {place: result for place, result in enumerate(self.results) if test in result.troubled}
        self._blamed = {result for result in self._troubled.values() if cards.blamed(result, test)}
        #: Those in which it failed at least once, and no card explains it.
        self.failed = [result for result in self._troubled.values() if result not in self._blamed]

    def tally(self, end: int | None = None) -> Tally:
        """Of the results before the one at `end`, or of all."""
        troubled = (result for place, result in self._troubled.items() if end is None or place < end)
        failures = (min(result.repeats, result.troubled[self.test].failures) for result in troubled)
        return Tally(sum(map(attrgetter("repeats"), self.results[:end])), sum(failures))

    def errors_in(self, result: StoredResult) -> list[Error]:
        return result.troubled[self.test].errors if self.test in result.troubled else []

    def rival_cards(self) -> list[Card]:
        return self._cards.rivals(self.results[-1], self.test)

    def streak(self, errors: Sequence[Error] | None = None) -> list[StoredResult]:
        """Its present run of failures, oldest first. With `errors`, as far back as it had those."""
        found = []
        for result in reversed(self.results):
            if result in self._blamed:
                continue
            if not result.fails(self.test) or (errors and not all_among(errors, self.errors_in(result))):
                break
            found.append(result)
        return found[::-1]

    def _after_last_failure(self) -> int:
        return self.results.index(self.failed[-1]) + 1 if self.failed else 0

    def passes_in_a_row(self) -> int:
        since = self.results[self._after_last_failure() :]
        return sum(result.repeats for result in since if result not in self._blamed)

    def seems_fixed(self) -> bool:
        """Whether it has now passed more often than its old rate of failure would let it."""
        return (1 - self.tally(self._after_last_failure()).rate) ** self.passes_in_a_row() < UNLIKELY

    def flaky_errors(self, now: float) -> list[Error]:
        """Those that it has lately had where it also passed: on one source, with the same packages, on sound GPUs."""
        if not self.failed or self.failed[-1].run.started < now - RECENTLY:
            return []
        sources = {result.source for result in self.failed}
        passed_in = {result.setting for result in self.results if result.source in sources and result.passed(self.test)}
        proofs = [each for each in self.failed if each.setting in passed_in and each.run.started >= now - LATELY]
        if not proofs or self.seems_fixed():
            return []
        return [error for result in proofs for error in self._errors_on_sound_cards(result)]

    def _errors_on_sound_cards(self, result: StoredResult) -> list[Error]:
        sound = [each for each in result.tries(self.test) if self._cards.were_sound(result, self.test, each)]
        return [error for each in sound for error in each.errors]

    def state(self, now: float) -> State:
        flaky_errors, streak = self.flaky_errors(now), self.streak()
        if not streak:
            return "flaky" if flaky_errors else "passing"
        if not flaky_errors or not all_among(self.errors_in(streak[-1]), flaky_errors):
            return "failing"
        if any(result.passed(self.test) for result in streak):
            return "flaky"
        before = self.tally(self.results.index(streak[0]))
        return "flaky" if before.explains(len(streak)) else "failing"
