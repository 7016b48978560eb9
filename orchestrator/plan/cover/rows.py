"""Few rows in which every combination of N values that can occur does occur. The same input gives the same rows."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from orchestrator.errors import InputError
from orchestrator.plan.cover.algebra import field_order, sketches
from orchestrator.plan.cover.search import Goal, Search
from orchestrator.plan.cover.space import Constraint, Row, Space
from orchestrator.plan.cover.subset import cover_rows

__all__ = ["Constraint", "cover", "cover_rows"]

#: Limits on Search.work, of which a million is about a second.
_BUDGET = 2_200_000
_MOST_PATIENCE = 800_000
_PATIENCE_PER_COMBINATION = 1_000
#: Each takes about a kilobyte.
_MOST_COMBINATIONS = 500_000


def cover(
    domains: Mapping[str, Sequence[str | None]],
    strength: int,
    *,
    constraints: Sequence[Constraint] = (),
    seeds: Sequence[Mapping[str, str | None]] = (),
) -> list[dict[str, str | None]]:
    """The valid rows to add to `seeds`. None stands for an axis that a row lacks, and needs no covering."""
    space = Space(domains, constraints)
    if space.example is None:
        return []
    strength = min(strength, len(domains))
    _refuse_too_many(space, strength)
    kept = [space.encode(seed) for seed in seeds]
    rows: list[Row] = []
    # The lower strengths are for values that occur only in rows with too few axes for a full combination.
    for size in range(strength, 0, -1):
        covered = {combination for row in kept + rows for combination in combinations(row, size)}
        wanted = [combination for combination in space.possible(size) if combination not in covered]
        if wanted:
            rows += _smallest(Goal(space, size, wanted), space.example)
        if space.present == space.values:
            break
    if not rows and not seeds:
        rows = [space.example]
    return [space.decode(row) for row in sorted(rows)]


def _smallest(goal: Goal, example: Row) -> list[Row]:
    search = Search(goal, example)
    search.grow()
    order = field_order(sorted(map(len, goal.space.present))[-goal.strength])
    if max(goal.floor, order**goal.strength) < len(search.rows):
        algebraic = Search(goal, example)
        algebraic.grow(sketches(goal.space, goal.strength, order))
        if len(algebraic.rows) <= len(search.rows):
            search = algebraic
    return search.shrink(min(_MOST_PATIENCE, _PATIENCE_PER_COMBINATION * len(goal.wanted)), _BUDGET)


def _refuse_too_many(space: Space, strength: int) -> None:
    total = 0
    for sizes in combinations(filter(None, map(len, space.present)), strength):
        total += math.prod(sizes)
        if total > _MOST_COMBINATIONS:
            raise InputError(
                f"a cover of {strength} would have to hold more than {_MOST_COMBINATIONS:,} combinations; "
                "ask for a lower number, or select fewer values"
            )
