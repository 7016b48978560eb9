"""Hands out this machine's leases to the cells that wait for one."""

import heapq
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from orchestrator.executors.local.ordering import Head, in_turn, longest_first, may_reserve
from orchestrator.leases.pool import Lease, Need, Pool, Request

T = TypeVar("T")
_REPORT_SECONDS = 1.0


@dataclass(order=True, slots=True)
class _Waiter(Generic[T]):
    order: tuple[float, int]
    holder: str = field(compare=False)
    seconds: float | None = field(compare=False)
    since: float = field(compare=False)
    item: T = field(compare=False)


@dataclass
class _Line(Generic[T]):
    """The cells with one need. Only the first is polled: if it must wait, so must the rest."""

    rest: list[_Waiter[T]] = field(default_factory=list)
    first: _Waiter[T] | None = None
    request: Request | None = None
    reported: float = 0.0


class Dispatcher(Generic[T]):
    """`jobs` limits all cells at once; `cpu_jobs` only those with no GPU, which no lease holds back."""

    def __init__(
        self,
        pool: Pool,
        jobs: int | None,
        cpu_jobs: int,
        waiting: Callable[[str, str], None],
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._pool = pool
        self._jobs = jobs or math.inf
        self._cpu_jobs = jobs or cpu_jobs
        self._waiting = waiting
        self._now = now
        self._lines: dict[Need, _Line[T]] = defaultdict(_Line)
        self._out: dict[Lease, Need] = {}
        self._numbers = itertools.count()

    def queue(self, item: T, need: Need, holder: str, seconds: float | None) -> None:
        order = (longest_first(seconds), next(self._numbers))
        heapq.heappush(self._lines[need].rest, _Waiter(order, holder, seconds, self._now(), item))

    def give_back(self, lease: Lease) -> None:
        lease.release()
        del self._out[lease]

    def grants(self) -> Iterator[tuple[T, Lease | str]]:
        """Each item that need wait no longer, with its lease, or with what has gone out of service."""
        while granted := self._grant_one():
            yield granted

    def withdraw(self) -> list[T]:
        """Gives the items that were still waiting."""
        items = []
        for line in self._lines.values():
            if line.request:
                line.request.cancel()
            items += [waiter.item for waiter in (line.first, *line.rest) if waiter]
        self._lines.clear()
        return items

    def _grant_one(self) -> tuple[T, Lease | str] | None:
        turns = in_turn(self._heads(), self._pool.machine.gpus)
        for head in turns:
            line = self._lines[head.need]
            waiter = line.first
            assert waiter is not None
            answer = self._pool.shortfall(head.need) or self._poll(line, waiter, head, turns)
            if answer is None:
                continue
            if isinstance(answer, Lease):
                self._out[answer] = head.need
            elif line.request:
                line.request.cancel()
            line.first = line.request = None
            return waiter.item, answer
        return None

    def _heads(self) -> list[Head]:
        running = Counter(self._out.values())
        heads = []
        for need, line in self._lines.items():
            if line.rest and not line.first:
                line.first = heapq.heappop(line.rest)
                line.reported = line.first.since
            if first := line.first:
                waited = self._now() - first.since
                heads.append(Head(need, first.seconds, first.order[1], waited, 1 + len(line.rest), running[need]))
        return heads

    def _poll(self, line: _Line[T], waiter: _Waiter[T], head: Head, turns: list[Head]) -> Lease | None:
        without_gpu = sum(not lease.gpus for lease in self._out)
        if len(self._out) >= self._jobs or (not head.need.gpus and without_gpu >= self._cpu_jobs):
            return None
        line.request = line.request or self._pool.request(head.need, waiter.holder)
        lease = line.request.poll(reserve=may_reserve(head, turns))
        if lease is None and self._now() - line.reported >= _REPORT_SECONDS:
            line.reported = self._now()
            self._waiting(waiter.holder, line.request.blockers())
        return lease
