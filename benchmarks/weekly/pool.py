"""Lays jobs on runners, to find how long each run waits for its verdict."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple


class Spell(NamedTuple):
    """A job's hold on a runner."""

    gpu: str
    #: Seconds. Each later try joins the queue when the one before it has ended.
    tries: tuple[float, ...]


class Bill(NamedTuple):
    """What one run of a workflow asks for, in seconds."""

    start: float
    spells: Sequence[Spell]
    #: On CPU runners, of which there are always enough.
    before: float = 0
    after: float = 0

    @property
    def gpu_seconds(self) -> float:
        return sum(sum(spell.tries) for spell in self.spells)


def waits(bills: Sequence[Bill], runners: int) -> list[float]:
    """From each run's start to its verdict, with so many runners of each kind, first come first served."""
    ends = [bill.start + bill.before for bill in bills]
    queue = [
        (ends[run], run, place, spell) for run, bill in enumerate(bills) for place, spell in enumerate(bill.spells)
    ]
    heapq.heapify(queue)
    free_at: dict[str, list[float]] = defaultdict(lambda: [0.0] * runners)
    while queue:
        ready, run, place, (gpu, (seconds, *reruns)) = heapq.heappop(queue)
        end = max(ready, free_at[gpu][0]) + seconds
        heapq.heapreplace(free_at[gpu], end)
        ends[run] = max(ends[run], end)
        if reruns:
            heapq.heappush(queue, (end, run, place, Spell(gpu, tuple(reruns))))
    return [end + bill.after - bill.start for end, bill in zip(ends, bills, strict=True)]
