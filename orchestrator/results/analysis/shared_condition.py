"""What the cells that share a failure have in common, against the cells that pass."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from math import comb
from operator import or_
from typing import NamedTuple

from orchestrator.results.analysis.failures import FailureGroup
from orchestrator.results.analysis.machines import SharedMachine, Sites, shared_machine
from orchestrator.results.analysis.separation import Separation, Separator
from orchestrator.results.record import CellResult

# With fewer cells on a side, or fewer ways than this (per term) to draw the failing ones, chance may be all there is.
_FEW_CELLS = 3
_FEW_WAYS = 20
# These mostly follow from `hardware`, and would only repeat the same rival in other words.
_HARDWARE_FACTS = frozenset({"hardware", "vendor", "family", "cc", "gfx", "feature"})
_NOT_RUN = ("skipped", "unavailable", "cancelled")


class Pattern(NamedTuple):
    #: Holds for every cell that has the failure, and for none that passed.
    condition: str
    passing: int
    #: Cells that ran, and neither passed nor have this failure.
    set_aside: int
    #: Conditions on other facts that fit as well.
    rivals: list[str]
    thin: bool
    #: Whether the condition names nothing but a kind of hardware.
    is_of_hardware: bool


class PatternFinder:
    """A set of cells is an integer with a bit for each."""

    def __init__(self, cells: Sequence[CellResult], failures: Sequence[FailureGroup]) -> None:
        self._cells = cells
        self._failed_tests = {test for distinct in failures for test in distinct.tests}
        self._separators: dict[tuple[int, int], list[Separator]] = {}

    def find(self, distinct: FailureGroup) -> Pattern | None:
        ids = {cell.id for cell in distinct.cells}
        failing = self._those(lambda cell: cell.id in ids)
        ran, passing = self._witnesses(distinct.tests)
        passing &= ~failing
        if not passing or len(ids) == 1:
            return None
        if (failing, passing) not in self._separators:
            self._separators[failing, passing] = self._separation.separate(failing, passing)
        if not (separators := self._separators[failing, passing]):
            return None
        best = separators[0].condition
        sides = failing.bit_count(), passing.bit_count()
        return Pattern(
            condition=str(best),
            passing=sides[1],
            set_aside=(ran & ~failing & ~passing).bit_count(),
            rivals=_rivals(separators),
            thin=min(sides) < _FEW_CELLS or comb(sum(sides), sides[0]) < _FEW_WAYS ** len(list(best.terms())),
            is_of_hardware=all(term.name in _HARDWARE_FACTS for term, _ in best.terms()),
        )

    def find_machine(self, distinct: FailureGroup, sites: Sites) -> SharedMachine | None:
        tests = set(distinct.tests)
        _, passing = self._witnesses(distinct.tests)
        witnesses = [cell for index, cell in enumerate(self._cells) if passing >> index & 1]
        passes = [site for cell in witnesses for site in sites.of_passes(cell, tests)]
        passes += [site for cell in distinct.cells for site in sites.of_passes_among_repeats(cell, tests)]
        return shared_machine([site for cell in distinct.cells for site in sites.of_failures(cell, tests)], passes)

    def _witnesses(self, tests: list[str]) -> tuple[int, int]:
        """The cells that ran any of these tests, and those that passed all they ran. With no tests: whole cells."""
        if not tests:
            ran = self._those(lambda cell: cell.status not in _NOT_RUN)
            return ran, self._those(lambda cell: cell.status == "passed")
        passed, troubled = (reduce(or_, (cells[test] for test in tests)) for cells in self._outcomes)
        return passed | troubled, passed & ~troubled

    def _those(self, holds: Callable[[CellResult], bool]) -> int:
        return sum(1 << index for index, cell in enumerate(self._cells) if holds(cell))

    @cached_property
    def _outcomes(self) -> tuple[dict[str, int], dict[str, int]]:
        """For each test that failed somewhere, the cells where it passed, and those where it had trouble."""
        passed, troubled = dict.fromkeys(self._failed_tests, 0), dict.fromkeys(self._failed_tests, 0)
        for index, cell in enumerate(self._cells):
            for test in cell.tests:
                if test.id in passed and test.status != "skipped":
                    (passed if test.status == "passed" else troubled)[test.id] |= 1 << index
        return passed, troubled

    @cached_property
    def _separation(self) -> Separation:
        return Separation([cell.facts or {axis: (value,) for axis, value in cell.axes.items()} for cell in self._cells])


def _rivals(separators: list[Separator]) -> list[str]:
    """Single terms only: there are always other long conditions."""
    rivals = []
    used: set[str] = set()
    for each in separators:
        terms = [term for term, _ in each.condition.terms()]
        names = {"hardware" if term.name in _HARDWARE_FACTS else term.name for term in terms}
        if used and used.isdisjoint(names) and sum(len(term.values) for term in terms) == 1:
            rivals.append(str(each.condition))
        used |= names
    return rivals[:2]
