"""Finds the shortest condition that holds for one set of cells and for none of another.

A set of cells is an integer with a bit for each, so that trying a condition costs one operation.
"""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from operator import and_, or_
from typing import NamedTuple

from orchestrator.spec.conditions import NAME_FACTS, Condition, FactValues, Not, Term, all_of, any_of
from orchestrator.spec.versions import is_version, sort_key

# What a term costs. Each is dearer than the differences between them, so that fewer terms win.
_BROAD, _THRESHOLD, _FAMILY, _VALUE, _DETAIL, _NEGATION = range(10, 16)
_EXTRA_VALUE = 8
_COSTS = {"framework": _BROAD, "suite": _BROAD, "vendor": _BROAD, "family": _FAMILY, "hardware": _VALUE}
_MOST_VALUES = 3
_MOST_CANDIDATES = 40
# `sm` only respells `cc`, and a `name` is an id.
_NAME = re.compile(r"(?!(?:and|or|not|sm|name)\Z)[A-Za-z_][A-Za-z0-9_.-]{0,60}")
_VALUE_TEXT = re.compile(r"[ !#-_a-~]{1,80}")


class Separator(NamedTuple):
    cost: int
    condition: Condition
    cells: int


class Separation:
    def __init__(self, facts: Sequence[FactValues]) -> None:
        #: For each fact, the cells that have each combination of its values.
        self._having: dict[str, dict[tuple[str, ...], int]] = {}
        for index, known in enumerate(facts):
            for name, values in known.items():
                having = self._having.setdefault(name, {})
                having[tuple(values)] = having.get(tuple(values), 0) | 1 << index
        self._everything = (1 << len(facts)) - 1
        terms = (term for name in sorted(self._having) if _NAME.fullmatch(name) for term in self._terms_on(name))
        self._terms = sorted((term for term in terms if term.cells), key=_cost)

    def separate(self, inside: int, outside: int) -> list[Separator]:
        """Conditions that do it, best first; empty if no short one does."""
        found = self._conjunctions(inside, outside)
        if not found or found[0].cost > 2 * _NEGATION:
            found += self._disjunctions(inside, outside)
        return sorted(found, key=_cost)

    def _terms_on(self, name: str) -> Iterator[Separator]:
        values = sorted({value for values in self._having[name] for value in values if _VALUE_TEXT.fullmatch(value)})
        if len(values) > _MOST_CANDIDATES:
            return
        for value in values:
            equal = self._term(_COSTS.get(name, _DETAIL), Term(name, "=", (value,)))
            yield equal
            if name == "feature":
                yield Separator(_NEGATION, Not(equal.condition), self._everything & ~equal.cells)
            else:
                yield self._term(_NEGATION, Term(name, "!=", (value,)))
        if name not in NAME_FACTS:
            for value in sorted(filter(is_version, values), key=sort_key)[1:]:
                if value[0].isdigit():
                    yield from (self._term(_THRESHOLD, Term(name, op, (value,))) for op in ("<", ">="))

    def _term(self, cost: int, term: Term) -> Separator:
        holding = (cells for values, cells in self._having[term.name].items() if term.holds({term.name: values}))
        return Separator(cost, term, reduce(or_, holding, 0))

    def _lists(self, inside: int) -> Iterator[Separator]:
        """For each fact, the term that lists the values which these cells have."""
        equalities: dict[str, list[tuple[str, Separator]]] = {}
        for each in self._terms:
            term = each.condition
            if each.cells & inside and isinstance(term, Term) and term.op == "=" and term.name != "feature":
                equalities.setdefault(term.name, []).append((term.values[0], each))
        for name, terms in equalities.items():
            if 1 < len(terms) <= _MOST_VALUES:
                cost = terms[0][1].cost + _EXTRA_VALUE * (len(terms) - 1)
                cells = reduce(or_, (each.cells for _, each in terms))
                yield Separator(cost, Term(name, "=", tuple(value for value, _ in terms)), cells)

    def _conjunctions(self, inside: int, outside: int) -> list[Separator]:
        covering = [term for term in (*self._terms, *self._lists(inside)) if term.cells & inside == inside]
        if reduce(and_, (term.cells for term in covering), outside):
            return []
        found = [term for term in covering if not term.cells & outside]
        useful = _cheapest_of_each([term for term in covering if term.cells & outside != outside], outside)
        for size in (2, 3):
            if not any(each.cost <= size * _BROAD for each in found):
                found += _excluding(useful, size, outside)
        return sorted(found, key=_cost)

    def _disjunctions(self, inside: int, outside: int) -> Iterator[Separator]:
        """Two separate groups. One of them holds the first cell, so only the terms that it meets are tried."""
        first = inside & -inside
        useful = _cheapest_of_each([term for term in self._terms if term.cells & first], inside | outside)
        clauses = [*_excluding(useful, 1, outside), *_excluding(useful, 2, outside)]
        for clause in _cheapest_of_each(clauses, inside):
            rest = inside & ~clause.cells
            # A clause for a single cell explains nothing.
            if min(rest.bit_count(), (inside & clause.cells).bit_count()) > 1:
                for other in self._conjunctions(rest, outside)[:1]:
                    condition = any_of([clause.condition, other.condition])
                    yield Separator(clause.cost + other.cost, condition, clause.cells | other.cells)


def _cost(separator: Separator) -> int:
    return separator.cost


def _cheapest_of_each(separators: list[Separator], among: int) -> list[Separator]:
    """One for each way of dividing these cells."""
    cheapest: dict[int, Separator] = {}
    for each in sorted(separators, key=_cost):
        cheapest.setdefault(each.cells & among, each)
    return list(cheapest.values())[:_MOST_CANDIDATES]


def _excluding(terms: list[Separator], size: int, outside: int) -> Iterator[Separator]:
    for parts in combinations(terms, size):
        cells = parts[0].cells
        for part in parts[1:]:
            cells &= part.cells
        if not cells & outside:
            yield Separator(sum(map(_cost, parts)), all_of([part.condition for part in parts]), cells)
