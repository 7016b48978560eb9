"""The arithmetic of leases: what is booked, what waiting cells have a prior right to, and what still fits."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")
#: So that ten shares of 0.1 fit one GPU.
_SLACK = 1e-6


class Claim(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A lease, or a waiting request's reservation. Other processes, of other versions too, read it as JSON."""

    holder: str
    run: str = ""
    pid: int = 0
    #: A lease holds `share` of each of these GPUs. A reservation waits for that much of any `count` of them.
    gpus: tuple[str, ...] = ()
    count: int = 0
    share: float = 1
    exclusive: bool = False
    cpus: float = 0
    memory: int = 0
    #: When a reservation was first made. The older goes first, so they cannot wait for each other in a circle.
    ticket: int = 0

    def __str__(self) -> str:
        if self.exclusive:
            return "the whole machine"
        parts = []
        if self.gpus:
            amount = self.count * self.share
            names = ", ".join(self.gpus)
            parts.append(f"{amount:g} of {names}" if amount < len(self.gpus) else names)
        if self.cpus:
            parts.append(f"{self.cpus:g} CPUs")
        if self.memory:
            parts.append(f"{gigabytes(self.memory)} of memory")
        return " and ".join(parts) or "a place on the machine"

    def competes_with(self, other: "Claim") -> bool:
        return bool(
            self.exclusive
            or other.exclusive
            or not set(self.gpus).isdisjoint(other.gpus)
            or (self.cpus and other.cpus)
            or (self.memory and other.memory)
        )


class Bookings:
    """The machine as a request finds it, after the leases and the reservations older than its own."""

    def __init__(
        self, leases: Sequence[Claim], reservations: Sequence[Claim], cpus: float | None, memory: int | None
    ) -> None:
        self._claims = [*leases, *reservations]
        self._cpus = cpus
        self._memory = memory
        self.load: dict[str, float] = {}
        for lease in leases:
            self._book(lease.gpus, lease.share)
        for reservation in sorted(reservations, key=lambda reservation: reservation.ticket):
            free = self.free_gpus(reservation)
            if len(free) >= reservation.count:
                self._book(free[: reservation.count], reservation.share)
            else:
                # Whichever of them empties first may be the one that it needs.
                self._book(reservation.gpus, 1)

    def fits(self, wish: Claim) -> bool:
        if any(wish.exclusive or claim.exclusive for claim in self._claims):
            return False
        return (
            _within(wish.cpus, (claim.cpus for claim in self._claims), self._cpus)
            and _within(wish.memory, (claim.memory for claim in self._claims), self._memory)
            and len(self.free_gpus(wish)) >= wish.count
        )

    def free_gpus(self, wish: Claim) -> list[str]:
        """Those with room for its share, the fullest first, so that fractions leave whole GPUs to others."""
        free = [gpu for gpu in wish.gpus if self.load.get(gpu, 0) + wish.share <= 1 + _SLACK]
        return sorted(free, key=lambda gpu: -self.load.get(gpu, 0))

    def _book(self, gpus: Iterable[str], share: float) -> None:
        for gpu in gpus:
            self.load[gpu] = self.load.get(gpu, 0) + share


def closest(free: Sequence[T], count: int, distance: Callable[[T, T], int]) -> list[T]:
    """Grow a group from each GPU by adding the nearest, and keep the group with the least distance inside it."""
    if count <= 1 or count >= len(free):
        return list(free[:count])
    distances = [[distance(first, second) for second in free] for first in free]

    def grow(seed: int) -> tuple[int, list[int]]:
        group, total = [seed], 0
        to_group = {other: distances[seed][other] for other in range(len(free)) if other != seed}
        while len(group) < count:
            nearest = min(to_group, key=to_group.__getitem__)
            total += to_group.pop(nearest)
            group.append(nearest)
            to_group = {other: so_far + distances[nearest][other] for other, so_far in to_group.items()}
        return total, sorted(group)

    return [free[position] for position in min(map(grow, range(len(free))))[1]]


def gigabytes(size: int) -> str:
    return f"{round(size / 2**30, 1):g}G"


def _within(wanted: float, booked: Iterable[float], capacity: float | None) -> bool:
    return not wanted or capacity is None or wanted + sum(booked) <= capacity + _SLACK
