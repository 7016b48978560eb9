"""Binary search over candidates, some of which cannot be tested."""

from collections.abc import Callable
from typing import Literal, NamedTuple

Outcome = Literal["good", "bad", "skipped"]


class Boundary(NamedTuple):
    """Positions. All that lie between the two were skipped."""

    last_good: int
    first_bad: int


def find_boundary(count: int, judge: Callable[[int], Outcome]) -> Boundary:
    """Among positions 0, which is good, to `count` - 1, which is bad. Neither of those is judged again."""
    good, bad = 0, count - 1
    skipped: set[int] = set()
    while untried := [position for position in range(good + 1, bad) if position not in skipped]:
        position = untried[len(untried) // 2]
        outcome = judge(position)
        if outcome == "good":
            good = position
        elif outcome == "bad":
            bad = position
        else:
            skipped.add(position)
    return Boundary(good, bad)
