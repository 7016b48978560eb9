"""Writes the selection that names exactly a job's cells."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from orchestrator.plan.cell import Cell
from orchestrator.spec.conditions import Term

#: Linux takes 128 KiB in one argument or variable, and a job's script is around the selection.
MOST_CHARACTERS = 120_000


def ids(cells: Sequence[Cell]) -> str:
    return " ".join(cell.id for cell in cells)


def join(batches: Sequence[tuple[Sequence[Cell], str | None]]) -> str:
    """One selection for several batches of cells, each given by its condition or else by its ids."""
    conditions = []
    listed: list[Cell] = []
    for cells, condition in batches:
        if condition is None:
            listed += cells
        else:
            conditions.append(condition)
    return " or ".join(filter(None, [*conditions, ids(listed)]))


class ConditionWriter:
    """Finds conditions that are shorter than lists of ids. `matrix` is every cell that a condition could select."""

    def __init__(self, matrix: Sequence[Cell]) -> None:
        self._matrix = matrix
        # A set of cells is an integer with one bit for each.
        self._position = {cell.id: position for position, cell in enumerate(matrix)}
        self._by_value: dict[str, dict[tuple[str, ...], int]] = {}

    def condition(self, cells: Sequence[Cell]) -> str | None:
        """The values that `cells` have on each axis, less any other cell that has them too; None if ids are shorter."""
        shared = [name for name in cells[0].axes if all(name in cell.axes for cell in cells)]
        terms = [Term(name, "=", tuple(dict.fromkeys(cell.axes[name] for cell in cells))) for name in shared]
        everything = matching = (1 << len(self._matrix)) - 1
        needed = []
        for term in terms:
            if (narrower := matching & self._matching(term)) != matching:
                matching = narrower
                needed.append(term)
        wanted = sum(1 << self._position[cell.id] for cell in cells)
        others = matching ^ wanted
        if wanted & ~matching or others.bit_count() >= len(cells):
            return None
        text = " and ".join(map(str, terms if matching == everything else needed))
        if others:
            bits = reversed(f"{others:b}")
            text += f" and not ({ids([cell for cell, bit in zip(self._matrix, bits, strict=False) if bit == '1'])})"
        return text if len(text) < len(ids(cells)) else None

    def _matching(self, term: Term) -> int:
        if term.name not in self._by_value:
            by_value = self._by_value[term.name] = {}
            for position, cell in enumerate(self._matrix):
                value = cell.facts.get(term.name, ())
                by_value[value] = by_value.get(value, 0) | 1 << position
        found = self._by_value[term.name].items()
        return reduce(or_, (cells for value, cells in found if term.holds({term.name: value})), 0)
