"""One test in one cell, from run to run."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from orchestrator.history.analysis.cards import Cards
from orchestrator.history.analysis.likeness import all_among
from orchestrator.history.analysis.periods import LATELY, RECENTLY
from orchestrator.history.store.loading import StoredResult, with_test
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
        troubled = [result for result in self.results if test in result.troubled]
        self._blamed = {result for result in troubled if cards.blamed(result, test)}
        #: Those in which it failed at least once, and no card explains it.
        self.failed = [result for result in troubled if result not in self._blamed]

    def tally(self, results: Sequence[StoredResult] | None = None) -> Tally:
        results = self.results if results is None else results
        troubled = [result for result in results if self.test in result.troubled]
        failures = (min(result.repeats, result.troubled[self.test].failures) for result in troubled)
        return Tally(sum(result.repeats for result in results), sum(failures))

    def errors_in(self, result: StoredResult) -> list[Error]:
        return result.troubled[self.test].errors if self.test in result.troubled else []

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

    def since_last_failure(self) -> list[StoredResult]:
        start = self.results.index(self.failed[-1]) + 1 if self.failed else 0
        return [result for result in self.results[start:] if result not in self._blamed]

    def seems_fixed(self) -> bool:
        """Whether it has now passed more often than its old rate of failure would let it."""
        clean = self.since_last_failure()
        before = self.tally(self.results[: len(self.results) - len(clean)])
        return (1 - before.rate) ** self.tally(clean).runs < UNLIKELY

    def flaky_errors(self, now: float) -> list[Error]:
        """Those that it has lately had where it also passed: on one source, with the same packages, on sound GPUs."""
        proofs = [result for result in self._proofs if result.run.started >= now - LATELY]
        if not proofs or self.failed[-1].run.started < now - RECENTLY or self.seems_fixed():
            return []
        return [error for result in proofs for error in self._errors_on_sound_cards(result)]

    @cached_property
    def _proofs(self) -> list[StoredResult]:
        sources = {result.source for result in self.failed}
        passed_in = {result.setting for result in self.results if result.source in sources and result.passed(self.test)}
        return [result for result in self.failed if result.setting in passed_in]

    def _errors_on_sound_cards(self, result: StoredResult) -> list[Error]:
        sound = [each for each in result.tries(self.test) if self._cards.were_sound(result, each)]
        return [error for each in sound for error in each.errors]

    def state(self, now: float) -> State:
        flaky_errors, streak = self.flaky_errors(now), self.streak()
        if not streak:
            return "flaky" if flaky_errors else "passing"
        if not flaky_errors or not all_among(self.errors_in(streak[-1]), flaky_errors):
            return "failing"
        if any(result.passed(self.test) for result in streak):
            return "flaky"
        before = self.tally(self.results[: self.results.index(streak[0])])
        return "flaky" if before.explains(len(streak)) else "failing"
