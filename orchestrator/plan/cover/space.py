"""The rows that constraints allow, searched and never listed.

Every value of every axis has a number of its own, rising with the axis. A row is one such number per axis.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations, product
from operator import itemgetter
from typing import NamedTuple

Row = list[int]
Combination = tuple[int, ...]


class Constraint(NamedTuple):
    """Rules out some combinations of a few axes.

    `allows` is given a value for each of `axes`, None where the row lacks one, and is asked once for each.
    """

    axes: tuple[str, ...]
    allows: Callable[[Mapping[str, str | None]], bool]


class Space:
    """The axes' values, numbered, with the constraints that a row must meet."""

    def __init__(self, domains: Mapping[str, Sequence[str | None]], constraints: Sequence[Constraint]) -> None:
        self._labels = [(name, value) for name, values in domains.items() for value in dict.fromkeys(values)]
        self._numbers = {label: number for number, label in enumerate(self._labels)}
        position = {name: axis for axis, name in enumerate(domains)}
        self.axis_of = [position[name] for name, _ in self._labels]
        self.values = [[self._numbers[name, value] for value in dict.fromkeys(domains[name])] for name in domains]
        #: The same without None, which needs no covering.
        self.present = [[value for value in values if self._labels[value][1] is not None] for values in self.values]
        self._rules: list[_Rule] = []
        for constraint in constraints:
            if constraint.axes:
                self._rules.append(_Rule([position[name] for name in constraint.axes], constraint, self._labels))
        # Narrow rules come first: they fail soonest, and spare the wide ones from questions about senseless rows.
        self._rules.sort(key=lambda rule: math.prod(len(self.values[axis]) for axis in rule.axes))
        #: For each axis, a bit for every rule that reads it.
        self._rules_on = [0] * len(position)
        for bit, rule in enumerate(self._rules):
            for axis in rule.axes:
                self._rules_on[axis] |= 1 << bit
        #: How much searching has been done, in the units of Search.work.
        self.work = 0
        #: Any valid row, or None if there is none.
        self.example: Row | None = None
        if all(self.values) and all(each.allows({}) for each in constraints if not each.axes):
            row = [values[0] for values in self.values]
            if self._mend(row, set(), (1 << len(self._rules)) - 1) is None:
                self.example = row

    def encode(self, row: Mapping[str, str | None]) -> Row:
        """The values of `row` that are in this space, which may be fewer than its axes."""
        return sorted(self._numbers[label] for label in row.items() if label in self._numbers)

    def decode(self, row: Row) -> dict[str, str | None]:
        return dict(self._labels[value] for value in row)

    def is_constrained(self, axis: int) -> bool:
        return self._rules_on[axis] != 0

    def nearest(self, row: Row, wanted: Collection[int]) -> Row | None:
        """The valid `row` with the `wanted` values, and other changes only where those force them."""
        changed = row.copy()
        return changed if self._impose(changed, wanted) is None else None

    def possible(self, strength: int) -> Iterator[Combination]:
        """Every combination of `strength` values that some valid row has."""
        if self.example is None:
            return
        known: dict[Combination, bool] = {}
        for axes in combinations(range(len(self.values)), strength):
            bound = [place for place, axis in enumerate(axes) if self.is_constrained(axis)]
            for combination in product(*(self.present[axis] for axis in axes)):
                if not bound or self._can_occur(self.example, tuple(combination[place] for place in bound), known):
                    yield combination

    def _can_occur(self, start: Row, values: Combination, known: dict[Combination, bool]) -> bool:
        if values not in known:
            # One proof that a part is impossible serves for everything that contains it.
            parts = combinations(values, len(values) - 1) if len(values) > 1 else ()
            known[values] = (
                all(self._can_occur(start, part, known) for part in parts) and self.nearest(start, values) is not None
            )
        return known[values]

    def _impose(self, row: Row, wanted: Collection[int]) -> set[int] | None:
        suspects = 0
        for value in wanted:
            axis = self.axis_of[value]
            if row[axis] != value:
                row[axis] = value
                suspects |= self._rules_on[axis]
        return self._mend(row, {self.axis_of[value] for value in wanted}, suspects) if suspects else None

    def _mend(self, row: Row, fixed: set[int], suspects: int) -> set[int] | None:
        """Make `row` valid in place without changing the `fixed` axes, or return those of them that prevent it.

        Only the rules in `suspects` can be broken. The search branches on axes of broken rules alone, and jumps back
        over choices that played no part in a failure, so unrelated axes are never multiplied out.
        """
        self.work += 10 + suspects.bit_count()
        while suspects:
            rule = self._rules[(suspects & -suspects).bit_length() - 1]
            if not rule.holds(row):
                break
            suspects &= suspects - 1
        else:
            return None
        axis = next((axis for axis in rule.axes if axis not in fixed), None)
        if axis is None:
            return set(rule.axes)
        current = row[axis]
        blamed: set[int] = set()
        for value in sorted(self.values[axis], key=current.__ne__):
            row[axis] = value
            culprits = self._mend(row, fixed | {axis}, suspects | (0 if value == current else self._rules_on[axis]))
            if culprits is None:
                return None
            if axis not in culprits:
                blamed = culprits
                break
            blamed |= culprits
        row[axis] = current
        return blamed - {axis}


class _Rule:
    def __init__(self, axes: list[int], constraint: Constraint, labels: list[tuple[str, str | None]]) -> None:
        self.axes = axes
        self._allows = constraint.allows
        self._labels = labels
        self._key = itemgetter(*axes)
        self._answers: dict[object, bool] = {}

    def holds(self, row: Row) -> bool:
        key = self._key(row)
        if key not in self._answers:
            self._answers[key] = self._allows(dict(self._labels[row[axis]] for axis in self.axes))
        return self._answers[key]
