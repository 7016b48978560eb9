"""The order in which waiting cells get GPUs: what keeps them busiest, with smaller cells in the gaps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Need

#: How long a wide cell lets this run's smaller ones go past before it starts to save up GPUs.
BACKFILL_SECONDS = 60.0


class Head(NamedTuple):
    """The first of the waiting cells that have one need."""

    need: Need
    #: How long it took last time.
    seconds: float | None
    #: Its place in the order of arrival, and how long it has waited.
    number: int
    waited: float
    #: How many cells with that need wait, itself included, and how many run.
    waiting: int
    running: int


def longest_first(seconds: float | None) -> float:
    """A key for sorting. A cell with no recorded duration may be long, so it counts as that."""
    return -math.inf if seconds is None else -seconds


def rank(need: Need, seconds: float | None) -> tuple[float, ...]:
    """A key for sorting: the widest first, and then the longest."""
    width = math.inf if need.gpus == "all" else need.gpus
    return (-need.exclusive, -width, longest_first(seconds))


def in_turn(heads: Sequence[Head], gpus: Sequence[Gpu]) -> list[Head]:
    """By `rank`. With no durations that would leave all the narrow cells for a ragged end, so then the need with the
    longest backlog comes first instead, after the cells that take the whole machine."""
    ranked = sorted(heads, key=lambda head: (*rank(head.need, head.seconds), head.number))
    if _have_no_durations(heads):
        ranked.sort(key=lambda head: -math.inf if _takes_all(head.need, gpus) else -_backlog(head))
    return ranked


def may_reserve(head: Head, turns: Sequence[Head]) -> bool:
    """Reservations are served oldest first, whatever their rank, so only the first in turn for a card makes one."""
    if head.need.exclusive:
        return True
    rivals = [other for other in turns if other.need.hardware == head.need.hardware]
    if rivals[0] is not head:
        return False
    is_patient = head.waited < BACKFILL_SECONDS or (head.running > 0 and _have_no_durations(turns))
    return len(rivals) == 1 or not is_patient


def _have_no_durations(heads: Sequence[Head]) -> bool:
    return all(head.seconds is None for head in heads)


def _takes_all(need: Need, gpus: Sequence[Gpu]) -> bool:
    present = sum(gpu.hardware == need.hardware for gpu in gpus)
    return need.exclusive or need.gpus == "all" or need.gpus >= present > 0


def _backlog(head: Head) -> float:
    """How many rounds its cells would take at the present rate."""
    return head.waiting / (1 + head.running)
