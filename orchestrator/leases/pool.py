"""Sharing a machine's GPUs, CPUs and memory between threads, runs and users."""

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from orchestrator.hardware.discovery.foreign_processes import ForeignProcesses
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu, Vendor
from orchestrator.leases.booking import Bookings, Claim, closest, gigabytes
from orchestrator.leases.lockdir import hold_run, lock_dir_id, run_is_alive
from orchestrator.leases.store import Hold, LeaseStore, LocalLeaseStore, Posted, Snapshot

__all__ = ["Lease", "Need", "Pool", "Request", "hold_run", "lock_dir_id", "run_is_alive"]

_TRIES_PER_POLL = 3
_BLOCKERS_SHOWN = 4


@dataclass(frozen=True)
class Need:
    """What one attempt asks of the machine."""

    hardware: str
    #: Like `cpus` and `memory`, for all of its nodes together.
    gpus: float | Literal["all"]
    exclusive: bool = False
    cpus: float | None = None
    memory: int | None = None
    #: Ids of GPUs to use only if the machine has too few others.
    avoid: frozenset[str] = frozenset()
    #: A fractional cell that must have its GPU alone.
    whole: bool = False
    #: How many of a cell's nodes run side by side on them.
    nodes: int = 1

    @property
    def least_gpus(self) -> int:
        if self.hardware == "cpu":
            return 0
        return self.nodes if self.gpus == "all" else math.ceil(self.gpus)

    @property
    def share(self) -> float:
        """Of each GPU."""
        if self.gpus == "all" or self.whole or self.exclusive or not self.least_gpus:
            return 1
        return min(self.gpus, 1)


class Lease:
    """A hold on GPUs, CPUs and memory, until it is released or its owner dies."""

    def __init__(self, gpus: Sequence[Gpu], shared: bool, held: Hold) -> None:
        self.gpus = tuple(gpus)
        #: Whether other cells may be given the same GPU.
        self.shared = shared
        #: A child process that inherits these keeps the lease if this process dies.
        self.descriptors = held.descriptors
        self._held = held
        self._released = threading.Lock()

    def release(self) -> None:
        """From any thread, any number of times."""
        if self._released.acquire(blocking=False):
            self._held.release()


class Pool:
    """Hands out one machine's leases to one run.

    `on_dead_run` gets the id of a run that died holding a lease, before anything else is granted. It is called inside
    `poll` or `blockers`. What it raises comes out of them, and it is called again the next time.
    A `store` replaces the lock directory, and sees to dead runs itself.
    """

    def __init__(
        self,
        machine: Machine,
        run_id: str = "",
        on_dead_run: Callable[[str], None] | None = None,
        store: LeaseStore | None = None,
        wanted: frozenset[str] = frozenset(),
    ) -> None:
        self.machine = machine
        self.run_id = run_id
        #: Ids of GPUs that a request waits for if they would do, and of those that it takes only if no other is free.
        self.wanted = wanted
        self.suspects: frozenset[str] = frozenset()
        self._retired: dict[str, str] = {}
        self._store = store or LocalLeaseStore(run_id, on_dead_run)
        self._foreign = ForeignProcesses(machine)
        self._mutex = threading.RLock()

    def request(self, need: Need, holder: str) -> "Request":
        return Request(self, need, holder)

    def retire(self, gpu_id: str, reason: str) -> None:
        """For the rest of this run. Requests that wait may now have a `shortfall`."""
        self._retired[gpu_id] = reason

    def shortfall(self, need: Need) -> str | None:
        """Why waiting would not help."""
        shortfall = self._shortfall(need)
        if shortfall and need.nodes > 1:
            return f"{shortfall} (its {need.nodes} nodes run side by side here; --on slurm or kubernetes spreads them)"
        return shortfall

    def _shortfall(self, need: Need) -> str | None:
        machine = self.machine
        if need.cpus and machine.cpus is not None and need.cpus > machine.cpus:
            return f"needs {need.cpus:g} CPUs, and this machine has {machine.cpus:g}"
        if need.memory and machine.memory is not None and need.memory > machine.memory:
            return f"needs {gigabytes(need.memory)} of memory, and this machine has {gigabytes(machine.memory)}"
        usable = len(self._usable(need))
        if usable >= need.least_gpus:
            return None
        return "; ".join(self._why_too_few(need, usable))

    def most_at_once(self, need: Need) -> float:
        """How many such leases an idle machine has room for."""
        if need.exclusive or need.gpus == "all":
            return 1
        limits = [math.inf]
        if need.least_gpus:
            limits.append(len(self._usable(need)) // need.least_gpus * math.floor(1 / need.share))
        for wanted, present in ((need.cpus, self.machine.cpus), (need.memory, self.machine.memory)):
            if wanted and present:
                limits.append(present // wanted)
        return max(1, min(limits))

    def _why_too_few(self, need: Need, usable: int) -> list[str]:
        machine = self.machine
        of_its_kind = [gpu for gpu in machine.gpus if gpu.hardware == need.hardware]
        has = usable if of_its_kind else _listing(machine.gpus)
        reasons = [f"needs {need.least_gpus} {need.hardware}, and this machine has {has}"]
        for gpu in self._out_of_service(need):
            reasons.append(f"{gpu.id} is out of service: {self._fault(gpu)}")
        if any(gpu.parent for gpu in of_its_kind) and need.least_gpus > 1:
            reasons.append("MIG instances cannot be combined")
        if not of_its_kind:
            reasons += machine.faults.values()
        if machine.hidden:
            reasons.append(machine.hidden)
        return reasons

    def is_broken_for(self, need: Need, vendor: Vendor) -> bool:
        """Whether too few GPUs are left because of a fault, which makes a cell `error` and not `unavailable`."""
        missing = need.least_gpus - len(self._usable(need))
        broken = [gpu for gpu in self._out_of_service(need) if gpu.vendor == vendor]
        return missing > 0 and (vendor in self.machine.faults or len(broken) >= missing)

    def _fault(self, gpu: Gpu) -> str | None:
        return gpu.fault or self._retired.get(gpu.id)

    def _out_of_service(self, need: Need) -> list[Gpu]:
        """A GPU that could not even be named may be of any kind."""
        possible = (
            gpu for gpu in self.machine.gpus if gpu.hardware == need.hardware or not (gpu.hardware or gpu.model)
        )
        return [gpu for gpu in possible if self._fault(gpu) is not None]

    def _usable(self, need: Need) -> list[Gpu]:
        healthy = [gpu for gpu in self.machine.gpus if gpu.hardware == need.hardware and self._fault(gpu) is None]
        # A process can compute on only one MIG instance.
        boards = [gpu for gpu in healthy if not gpu.parent]
        return boards if need.least_gpus > 1 or (need.gpus == "all" and boards) else healthy


class Request:
    """One cell's wait. Poll it until it gives a lease, or cancel it."""

    def __init__(self, pool: Pool, need: Need, holder: str) -> None:
        self.need = need
        self.holder = holder
        self._pool = pool
        self._ticket: int | None = None
        self._reservation: tuple[Claim, Hold] | None = None
        self._over = False

    def poll(self, reserve: bool = True) -> Lease | None:
        """All that it needs, or None. With `reserve`, later requests may not take what would delay this one."""
        with self._pool._mutex:
            if self._over or self._pool.shortfall(self.need):
                self._drop_reservation()
                return None
            for _ in range(_TRIES_PER_POLL):
                snapshot = self._pool._store.read()
                wish, candidates = self._wish(snapshot)
                gpus = self._choose(wish, candidates, snapshot)
                if gpus is None:
                    break
                lease = replace(wish, gpus=tuple(map(_key, gpus)))
                if held := self._pool._store.take(lease, snapshot):
                    self.cancel()
                    return Lease(gpus, wish.share < 1, held)
            if len(wish.gpus) < wish.count:
                # It waits for foreign processes, which may stay for days and heed no reservation.
                self._drop_reservation()
            elif reserve or self._reservation:
                self._keep_reservation(wish, snapshot)
            return None

    def cancel(self) -> None:
        with self._pool._mutex:
            self._over = True
            self._drop_reservation()

    def blockers(self) -> str:
        """Who holds, or is ahead in the wait for, what this request needs."""
        with self._pool._mutex:
            if shortfall := self._pool.shortfall(self.need):
                return shortfall
            snapshot = self._pool._store.read()
            wish, candidates = self._wish(snapshot)
            lines = [
                f"{gpu.id} is in use outside hwmatrix by {', '.join(self._pool._foreign.on(gpu))}"
                for key, gpu in candidates.items()
                if key not in wish.gpus
            ]
            for verb, records in (("holds", snapshot.leases), ("is ahead for", self._reservations_ahead(snapshot))):
                rivals = (record for record in records if record.claim.competes_with(wish))
                lines += sorted(f"{record.holder()} {verb} {record.claim}" for record in rivals)
        more = [f"and {len(lines) - _BLOCKERS_SHOWN} more"] if len(lines) > _BLOCKERS_SHOWN else []
        return _printable("; ".join(lines[:_BLOCKERS_SHOWN] + more))

    def _wish(self, snapshot: Snapshot) -> tuple[Claim, dict[str, Gpu]]:
        """What it would wait for, and the GPUs that it could use, those with foreign processes too."""
        need, pool = self.need, self._pool
        usable = pool._usable(need) if need.least_gpus else []
        takes_all = need.gpus == "all" and usable and not usable[0].parent
        count = len(usable) if takes_all else need.least_gpus
        preferred = [gpu for gpu in usable if gpu.id not in need.avoid]
        wanted = [gpu for gpu in preferred if gpu.id in pool.wanted]
        enough = next((gpus for gpus in (wanted, preferred) if len(gpus) >= count), usable)
        candidates = {_key(gpu): gpu for gpu in enough}
        leased = {key for record in snapshot.leases for key in record.claim.gpus}
        obtainable = [key for key, gpu in candidates.items() if key in leased or not pool._foreign.on(gpu)]
        wish = Claim(
            holder=self.holder,
            run=pool.run_id,
            pid=os.getpid(),
            gpus=tuple(obtainable),
            count=count,
            share=1 if any(gpu.single_process for gpu in candidates.values()) else need.share,
            exclusive=need.exclusive,
            cpus=need.cpus or 0,
            memory=need.memory or 0,
        )
        return wish, candidates

    def _choose(self, wish: Claim, candidates: dict[str, Gpu], snapshot: Snapshot) -> list[Gpu] | None:
        machine = self._pool.machine
        leases = [record.claim for record in snapshot.leases]
        ahead = [record.claim for record in self._reservations_ahead(snapshot)]
        bookings = Bookings(leases, ahead, machine.cpus, machine.memory)
        if not bookings.fits(wish):
            return None
        free = [candidates[key] for key in bookings.free_gpus(wish)]
        free.sort(key=lambda gpu: gpu.id in self.need.avoid)
        preferred = [gpu for gpu in free if gpu.id not in self.need.avoid | self._pool.suspects]
        if len(preferred) >= wish.count:
            return closest(preferred, wish.count, machine.distance)
        return (preferred + [gpu for gpu in free if gpu not in preferred])[: wish.count]

    def _reservations_ahead(self, snapshot: Snapshot) -> list[Posted]:
        return [
            record for record in snapshot.reservations if self._ticket is None or record.claim.ticket < self._ticket
        ]

    def _keep_reservation(self, wish: Claim, snapshot: Snapshot) -> None:
        if self._ticket is None:
            # Behind every reservation in sight, since another machine's clock may be ahead of this one's.
            last = max((record.claim.ticket for record in snapshot.reservations), default=0)
            self._ticket = max(time.monotonic_ns(), last + 1)
        reservation = replace(wish, ticket=self._ticket)
        if self._reservation and self._reservation[0] == reservation:
            self._reservation[1].touch()
            return
        held = self._pool._store.keep_reservation(reservation)
        self._drop_reservation()
        self._reservation = (reservation, held)

    def _drop_reservation(self) -> None:
        if self._reservation:
            self._reservation[1].release()
            self._reservation = None


def _listing(gpus: Sequence[Gpu]) -> str:
    counts = Counter(gpu.hardware or gpu.model or "unreadable" for gpu in gpus)
    return ", ".join(f"{count} {name}" for name, count in counts.items()) or "no GPU"


def _key(gpu: Gpu) -> str:
    """What every run calls this GPU. An inventory may give an AMD GPU any id, but not any node."""
    return gpu.render or gpu.id


def _printable(text: str) -> str:
    """Other users write what is shown of them, so it must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
