"""Hands out leases to waiting cells, in the order that keeps the GPUs busiest, with smaller ones in the gaps."""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.backends.api import Cancelled
from orchestrator.leases.pool import Lease, Need, Pool, Request

_POLL_SECONDS = 0.05
_REPORT_SECONDS = 1.0
#: How long a wide cell lets this run's smaller ones go past before it starts to save up GPUs.
_BACKFILL_SECONDS = 60.0
#: A cell with no recorded duration may be long, so it counts as that.
_UNKNOWN = -math.inf

#: Gets the lease, or why none will come: `Cancelled`, `Shortfall`, or an error of the machine's. It must not block.
Answer = Callable[[Lease | Exception], object]


class Shortfall(Exception):
    """What the cell needs has gone out of service."""


class _Ticket(NamedTuple):
    minus_seconds: float
    number: int
    since: float
    holder: str
    answer: Answer


@dataclass(eq=False)
class _Line:
    """The cells with one need. Only the head is polled: if it must wait, so must the rest."""

    need: Need
    head: _Ticket | None = None
    rest: list[_Ticket] = field(default_factory=list)
    request: Request | None = None
    reported: float = 0.0
    running: int = 0


def rank(need: Need, seconds: float | None) -> tuple[float, ...]:
    """Lower goes first."""
    width = math.inf if need.gpus == "all" else need.gpus
    return (-need.exclusive, -width, _UNKNOWN if seconds is None else -seconds)


class Dispatcher:
    """`jobs` limits all cells at once; `cpu_jobs` only those with no GPU, which no lease holds back."""

    def __init__(
        self, pool: Pool, jobs: int | None, cpu_jobs: int, stop: threading.Event, waiting: Callable[[str, str], None]
    ) -> None:
        self._pool = pool
        self._jobs = jobs or math.inf
        self._cpu_jobs = jobs or cpu_jobs
        self._stop = stop
        self._waiting = waiting
        self._lines: dict[Need, _Line] = {}
        self._out: dict[Lease, _Line] = {}
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._changed = threading.Event()

    def queue(self, need: Need, holder: str, seconds: float | None, answer: Answer) -> None:
        ticket = _Ticket(rank(need, seconds)[-1], next(self._numbers), time.monotonic(), holder, answer)
        with self._lock:
            heapq.heappush(self._lines.setdefault(need, _Line(need)).rest, ticket)
        self._changed.set()

    def ask(self, need: Need, holder: str) -> "Future[Lease]":
        lease: Future[Lease] = Future()
        self.queue(
            need,
            holder,
            None,
            lambda got: lease.set_result(got) if isinstance(got, Lease) else lease.set_exception(got),
        )
        return lease

    def give_back(self, lease: Lease) -> None:
        with self._lock:
            lease.release()
            self._out.pop(lease).running -= 1
        self._changed.set()

    def wake(self) -> None:
        self._changed.set()

    def serve(self, until: Callable[[], bool]) -> None:
        while not until():
            self._changed.clear()
            with self._lock:
                while self._settle_one():
                    pass
            self._changed.wait(_POLL_SECONDS)

    def _settle_one(self) -> bool:
        for line in self._lines.values():
            if line.rest and not line.head:
                line.head, line.request = heapq.heappop(line.rest), None
                line.reported = line.head.since
        heads = self._in_turn({line: line.head for line in self._lines.values() if line.head})
        for line, ticket in heads.items():
            answer: Lease | Exception | None
            try:
                answer = self._poll(line, heads)
            except Exception as refusal:
                answer = refusal
                if line.request:
                    line.request.cancel()
            if isinstance(answer, Lease):
                self._out[answer] = line
                line.running += 1
            if answer is not None:
                line.head = None
                ticket.answer(answer)
                return True
        return False

    def _in_turn(self, heads: dict[_Line, _Ticket]) -> dict[_Line, _Ticket]:
        """The widest and longest first. With no durations, that would leave all the narrow cells for a ragged end, so
        the line with the most rounds to go comes first instead, after the cells that take the whole machine."""
        lines = sorted(heads, key=lambda line: (*rank(line.need, -heads[line].minus_seconds), heads[line].number))
        if _have_no_durations(heads):
            lines.sort(key=lambda line: -math.inf if self._takes_all(line.need) else -_rounds_to_go(line))
        return {line: heads[line] for line in lines}

    def _takes_all(self, need: Need) -> bool:
        present = sum(gpu.hardware == need.hardware for gpu in self._pool.machine.gpus)
        return need.exclusive or need.gpus == "all" or need.gpus >= present > 0

    def _poll(self, line: _Line, heads: dict[_Line, _Ticket]) -> Lease | None:
        need, holder = line.need, heads[line].holder
        if self._stop.is_set():
            raise Cancelled
        if shortfall := self._pool.shortfall(need):
            raise Shortfall(shortfall)
        without_gpu = sum(not lease.gpus for lease in self._out)
        if len(self._out) >= self._jobs or (not need.gpus and without_gpu >= self._cpu_jobs):
            return None
        now = time.monotonic()
        line.request = line.request or self._pool.request(need, holder)
        lease = line.request.poll(reserve=_may_reserve(line, heads, now))
        if lease is None and now - line.reported >= _REPORT_SECONDS:
            line.reported = now
            self._waiting(holder, line.request.blockers())
        return lease


def _have_no_durations(heads: dict[_Line, _Ticket]) -> bool:
    return all(ticket.minus_seconds == _UNKNOWN for ticket in heads.values())


def _rounds_to_go(line: _Line) -> float:
    return (1 + len(line.rest)) / (1 + line.running)


def _may_reserve(line: _Line, heads: dict[_Line, _Ticket], now: float) -> bool:
    """Reservations are served oldest first, whatever their rank, so only the first in turn for a card makes one."""
    rivals = [other for other in heads if other.need.hardware == line.need.hardware]
    is_patient = now - heads[line].since < _BACKFILL_SECONDS or (line.running > 0 and _have_no_durations(heads))
    return line.need.exclusive or (rivals[0] is line and not (len(rivals) > 1 and is_patient))
