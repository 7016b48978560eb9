"""Builds a cover greedily, then takes rows away for as long as a local search can mend the rest."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from random import Random

from orchestrator.plan.cover.space import Combination, Row, Space

_FROZEN_STEPS = 2
#: How often a step goes to a random row, to leave a dead end.
_WANDER = 0.001
_OFFERS_PRICED = 8
_STEP_WORK = 50


class Goal:
    """The combinations to cover, indexed for the search.

    Seen from one of its values, the rest of a combination is that value's context. Contexts are numbered, so a set
    of them is one integer, and what a change to a row wins or loses is one AND and a count of bits.
    """

    def __init__(self, space: Space, strength: int, wanted: Sequence[Combination]) -> None:
        self.space = space
        self.strength = strength
        self.wanted = wanted
        self._contexts: dict[Combination, int] = {}
        #: For each value, the combination that it makes with each context.
        self.made: list[dict[int, int]] = [{} for _ in space.axis_of]
        #: For each combination, its values with their contexts.
        self.sides: list[list[tuple[int, int]]] = []
        for number, combination in enumerate(wanted):
            rests = combinations(combination, strength - 1)
            contexts = [self._contexts.setdefault(rest, len(self._contexts)) for rest in rests]
            self.sides.append(list(zip(reversed(combination), contexts, strict=True)))
            for value, context in self.sides[-1]:
                self.made[value][context] = number
        self.bits = [1 << context for context in range(len(self._contexts))]
        on_same_axes = Counter(tuple(space.axis_of[value] for value in combination) for combination in wanted)
        #: No cover has fewer rows, since a row has one combination on any given axes.
        self.floor = max(on_same_axes.values(), default=0)

    def contexts(self, values: Row) -> list[int]:
        numbers = map(self._contexts.get, combinations(values, self.strength - 1))
        return [number for number in numbers if number is not None]

    def mask(self, contexts: list[int]) -> int:
        return sum(map(self.bits.__getitem__, contexts))


class Search:
    """Rows that meet a covering goal, grown greedily and then made fewer."""

    def __init__(self, goal: Goal, example: Row) -> None:
        self.goal = goal
        self.rows: list[Row] = []
        self._own_work = 0
        self._example = example
        # Of Random's methods, only this one is promised to repeat across Python versions.
        self._random = Random(0).random
        self._masks: list[int] = []
        self._counts = [0] * len(goal.wanted)
        self._uncovered = dict.fromkeys(range(len(goal.wanted)))
        #: For each value, the contexts that no row has it in, and those that exactly one row has it in.
        self._never = [goal.mask(list(made)) for made in goal.made]
        self._once = [0] * len(goal.made)

    @property
    def work(self) -> int:
        """Steps of bookkeeping so far. It stands in for a clock, which would give each machine another cover."""
        return self._own_work + self.goal.space.work

    def grow(self, sketches: Iterable[Row] = ()) -> None:
        """Add a row for each sketch, which holds some values, and then more until everything is covered."""
        for sketch in sketches:
            self._add(self._fill(sketch))
        for number, combination in enumerate(self.goal.wanted):
            if not self._counts[number]:
                self._add(self._fill(combination))

    def shrink(self, patience: int, budget: int) -> list[Row]:
        """The smallest cover found with `patience` work for any one row saved, and `budget` for them all."""
        end = self.work + budget
        while True:
            best = self.rows.copy()
            if len(best) <= self.goal.floor:
                return best
            self._drop(min(range(len(best)), key=self._worth))
            if not self._repair(min(self.work + patience, end)):
                return best

    def _fill(self, sketch: Sequence[int]) -> Row:
        """A valid row with as much of the sketch as can be, whose other values cover the most that is new."""
        space, row = self.goal.space, self._example
        chosen: Row = []
        for value in sketch:
            if found := space.nearest(row, [*chosen, value]):
                row, chosen = found, [*chosen, value]
        taken = {space.axis_of[value] for value in chosen}
        free = [values for axis, values in enumerate(space.values) if axis not in taken]
        for values in sorted(free, key=lambda values: (-len(values), self._random())):
            mask = self.goal.mask(self.goal.contexts(sorted(chosen)))
            for value in sorted(values, key=lambda value: self._promise(value, mask), reverse=True):
                if found := space.nearest(row, [*chosen, value]):
                    row, chosen = found, [*chosen, value]
                    break
        return row

    def _promise(self, value: int, mask: int) -> tuple[int, int, float]:
        return (self._never[value] & mask).bit_count(), self._never[value].bit_count(), self._random()

    def _worth(self, index: int) -> int:
        return sum((self._once[value] & self._masks[index]).bit_count() for value in self.rows[index])

    def _add(self, row: Row) -> None:
        contexts = self.goal.contexts(row)
        self.rows.append(row)
        self._masks.append(self.goal.mask(contexts))
        self._count(self._made_by(row, contexts), 1)

    def _drop(self, index: int) -> None:
        row = self.rows.pop(index)
        del self._masks[index]
        self._count(self._made_by(row, self.goal.contexts(row)), -1)

    def _replace(self, index: int, row: Row) -> None:
        old, contexts = self.rows[index], self.goal.contexts(row)
        self._count(self._made_by(set(old).difference(row), self.goal.contexts(old)), -1)
        self._count(self._made_by(set(row).difference(old), contexts), 1)
        self.rows[index], self._masks[index] = row, self.goal.mask(contexts)

    def _made_by(self, values: Iterable[int], contexts: list[int]) -> set[int]:
        """The wanted combinations that have one of `values`."""
        found: set[int | None] = set()
        for value in values:
            found.update(map(self.goal.made[value].get, contexts))
            self._own_work += len(contexts)
        return {number for number in found if number is not None}

    def _count(self, numbers: set[int], change: int) -> None:
        counts, never, once, sides, bits = self._counts, self._never, self._once, self.goal.sides, self.goal.bits
        for number in numbers:
            counts[number] += change
            lower = counts[number] - (change > 0)
            if lower < 2:
                for value, context in sides[number]:
                    once[value] ^= bits[context]
                    if not lower:
                        never[value] ^= bits[context]
                if not counts[number]:
                    self._uncovered[number] = None
                elif not lower:
                    del self._uncovered[number]

    def _repair(self, end: int) -> bool:
        """Tabu search: put an uncovered combination where it does the least harm, and leave it there for a while."""
        frozen_until = [[0] * len(row) for row in self.rows]
        step = 0
        while self._uncovered and self.work < end:
            step += 1
            combination = self.goal.wanted[sorted(self._uncovered)[self._below(len(self._uncovered))]]
            offers = self._offers(combination, frozen_until, step)
            if not offers or self._random() < _WANDER:
                offers = [(0, self._below(len(self.rows)))]
            index, row = self._cheapest(offers, combination)
            for value in set(row).difference(self.rows[index]):
                frozen_until[index][self.goal.space.axis_of[value]] = step + _FROZEN_STEPS
            self._replace(index, row)
        return not self._uncovered

    def _offers(self, combination: Combination, frozen_until: list[list[int]], step: int) -> list[tuple[float, int]]:
        """The cost and index of each row that lacks just one of the values. Chance breaks ties."""
        near = [(self.goal.space.axis_of[value], value) for value in combination]
        offers = []
        for axis, value in near:
            indices: Iterable[int] = range(len(self.rows))
            for other_axis, other in near:
                if other != value:
                    indices = [index for index in indices if self.rows[index][other_axis] == other]
            offers += [
                (self._cost(index, self.rows[index][axis], value) + self._random(), index)
                for index in indices
                if frozen_until[index][axis] < step
            ]
        self._own_work += _STEP_WORK + len(self.rows) // 2 + 2 * len(offers)
        return sorted(offers)

    def _cheapest(self, offers: list[tuple[float, int]], combination: Combination) -> tuple[int, Row]:
        """The best of the offers, counting the further changes that constraints force."""
        priced: list[tuple[float, int, Row]] = []
        for cost, index in offers[:_OFFERS_PRICED]:
            if priced and min(priced)[0] <= cost:
                break
            row = self.goal.space.nearest(self.rows[index], combination)
            assert row is not None, "every wanted combination can occur"
            forced = [(was, now) for was, now in zip(self.rows[index], row, strict=True) if was != now]
            cost += sum(self._cost(index, was, now) for was, now in forced if now not in combination)
            priced.append((cost, index, row))
        return min(priced)[1:]

    def _cost(self, index: int, old: int, new: int) -> int:
        mask = self._masks[index]
        return (self._once[old] & mask).bit_count() - (self._never[new] & mask).bit_count()

    def _below(self, limit: int) -> int:
        return int(self._random() * limit)
