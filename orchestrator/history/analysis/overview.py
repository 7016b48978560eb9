"""All that `hwmatrix history` tells of a project."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from orchestrator.agent.plugin.hwmatrix_pytest.patterns import matches
from orchestrator.history.analysis.cards import Cards, device_faults
from orchestrator.history.analysis.changes import Slowdown, Vanished, slowdowns, vanished_tests
from orchestrator.history.analysis.lineage import by_cell, on_this_line
from orchestrator.history.analysis.periods import LATELY, newest_time
from orchestrator.history.analysis.rules import Unneeded, quarantine_rule, rule_for, unneeded_rules
from orchestrator.history.analysis.trail import State, Tally, Trail
from orchestrator.history.project_history import History
from orchestrator.history.store.database import reading
from orchestrator.history.store.loading import WHOLE_CELL, Card, StoredResult, load_results
from orchestrator.history.store.packing import members
from orchestrator.history.store.projects import find_projects
from orchestrator.plan.cell import Cell, Verdict
from orchestrator.project import Project
from orchestrator.results.combine import TestKey
from orchestrator.source.commits import resolve

_FAILED_RUNS_WITHOUT_A_TEST = 3


class Troubled(NamedTuple):
    """A test that has failed in a cell, or the cell itself."""

    cell: str
    trail: Trail
    state: State
    tally: Tally
    #: Its present run of failures, if it is failing.
    streak: list[StoredResult]
    #: The rule that expects its failures.
    rule: Verdict | None


class Overview:
    def __init__(self, project: Project, words: Sequence[str] = (), patterns: Sequence[str] = ()) -> None:
        """`words` select cells, and `patterns` tests."""
        self._planned = {cell.id: cell for cell in project.select().cells}
        self._patterns = patterns
        self._is_of_everything = not (words or patterns)
        selected = {cell.id for cell in project.select(words).cells} if words else None
        key = History(project.file).project
        tips = [tip for tip in (key.checkout.commit, resolve(project.root, "@{upstream}")) if tip]
        with reading() as database:
            stored = load_results(database, find_projects(database, key))
            self.now = min(newest_time(database), stored[-1].run.started) if stored else 0.0
            since = self.now - LATELY
            self.cards = Cards(device_faults(database, since), [each for each in stored if each.run.started >= since])
            self._names = {number: test for test, number in stored[0].numbers.items()} if stored else {}
            #: Of every branch.
            self.all_results = [each for each in stored if selected is None or each.cell in selected]
            self.results = on_this_line(self.all_results, project.root, tips, key.checkout.branch)
            self.cells = by_cell(self.results)
            slower = (each for results in self._current.values() for each in slowdowns(database, results, self._names))
            self.slower: list[Slowdown] = [each for each in slower if self._is_wanted(each.test or "")]

    @cached_property
    def _current(self) -> dict[str, list[StoredResult]]:
        """A cell that has left the matrix neither fails nor passes any more."""
        return {cell: results for cell, results in self.cells.items() if cell in self._planned}

    @cached_property
    def _is_wanted(self) -> Callable[[str], bool]:
        names = {name for name, _ in self._names.values()}
        if self._patterns:
            names = {name for name in names if name and any(matches(pattern, name) for pattern in self._patterns)}
        return names.__contains__

    @cached_property
    def vanished(self) -> list[Vanished]:
        found = (each for results in self._current.values() for each in vanished_tests(results, self._names))
        return [each for each in found if self._is_wanted(each.test[0])]

    @cached_property
    def troubled(self) -> list[Troubled]:
        """Those that still run."""
        found = []
        for cell, results in self._current.items():
            latest = _latest_with_every_test(results)
            for test in dict.fromkeys(test for result in results for test in result.troubled):
                if not self._is_wanted(test[0]):
                    continue
                trail = Trail(test, results, self.cards)
                if latest is None or results.index(trail.results[-1]) >= latest:
                    found.append(self._troubled(self._planned[cell], trail))
        return found

    def _troubled(self, cell: Cell, trail: Trail) -> Troubled:
        state = trail.state(self.now)
        streak = trail.streak() if state == "failing" else []
        rule = None if state == "passing" else rule_for(cell, trail.test)
        return Troubled(cell.id, trail, state, trail.tally(), streak, rule)

    def untroubled(self) -> Iterator[tuple[str, str, int]]:
        """The cell, name and runs of each test that still runs, and has never failed."""
        for cell, results in self._current.items():
            present = 0
            for result in results[_latest_with_every_test(results) :]:
                present |= result.ran
            ever_failed = {result.numbers[test] for result in results for test in result.troubled}
            runs = _runs_by_test(results, present)
            for number in members(present & ~1):
                if number not in ever_failed and self._is_wanted(name := self._names[number][0]):
                    yield cell, name, runs[number]

    def gpus(self) -> dict[Card, str | None]:
        """Each card that the cells have lately had, with the evidence if it is suspect."""
        lately = [result for result in self.all_results if result.run.started >= self.now - LATELY]
        cards = {card for result in lately for card in result.cards}
        suspects = self.cards.suspects()
        return {card: suspects[card].evidence if card in suspects else None for card in sorted(cards)}

    def quarantines(self) -> list[list[str]]:
        """A rule for each proven flake that has none, the most troublesome first."""
        flakes: dict[TestKey, list[Troubled]] = defaultdict(list)
        for each in self.troubled:
            if each.state == "flaky" and each.rule is None and each.trail.test != WHOLE_CELL:
                flakes[each.trail.test].append(each)
        tallies = {test: total(each.tally for each in some) for test, some in flakes.items()}
        rules = []
        for test in sorted(flakes, key=lambda test: -tallies[test].failures):
            cells = [self._planned[each.cell] for each in flakes[test]]
            rules.append(quarantine_rule(test[0], cells, list(self._planned.values()), tallies[test]))
        return rules

    def unneeded_rules(self) -> list[Unneeded]:
        if not self._is_of_everything:
            return []
        return list(unneeded_rules(list(self._planned.values()), self.cells, self.cards))


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))


def _latest_with_every_test(results: Sequence[StoredResult]) -> int | None:
    """Its position. A test that has not run since is gone. A cell that failed may have stopped before the test."""
    chances = _FAILED_RUNS_WITHOUT_A_TEST
    for position in reversed(range(len(results))):
        result = results[position]
        chances -= result.is_whole and result.cause == "test"
        if not chances or (result.is_whole and result.status in ("passed", "flaky")):
            return position
    return None


def _runs_by_test(results: Sequence[StoredResult], tests: int) -> dict[int, int]:
    """Counts the runs that a test missed, which are the fewer."""
    repeats: Counter[int] = Counter()
    for result in results:
        repeats[tests & ~result.ran] += result.repeats
    runs = dict.fromkeys(members(tests), repeats.total())
    for missing, count in repeats.items():
        for number in members(missing):
            runs[number] -= count
    return runs
