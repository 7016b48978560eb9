"""Every lease and reservation on this machine, whichever run or user they belong to."""

import pwd
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol

import msgspec

from orchestrator.leases.booking import Claim
from orchestrator.leases.lockdir import Entry, Held, LockDirectory

# Every release reads these files, so their names stay.
_LEASE = "lease-"
_RESERVATION = "gate-"
#: A reservation that is no longer polled, as in a run stopped by Ctrl-Z, holds nobody back after this long.
RESERVATION_LAPSE_SECONDS = 3.0


class Posted(NamedTuple):
    """A lease or reservation as others see it."""

    claim: Claim
    user: str

    def holder(self) -> str:
        return f"{self.claim.holder} ({self.user}, pid {self.claim.pid})"


class Snapshot(NamedTuple):
    """What a store held at one moment."""

    leases: list[Posted]
    reservations: list[Posted]
    #: The name of every lease file that was accounted for.
    seen: frozenset[str]


class Hold(Protocol):
    """A lease or reservation of ours."""

    @property
    def descriptors(self) -> tuple[int, ...]: ...

    def touch(self) -> None: ...

    def release(self) -> None: ...


class LeaseStore(Protocol):
    """Where runs publish their leases and reservations, and see each other's."""

    def read(self) -> Snapshot: ...

    def take(self, lease: Claim, basis: Snapshot) -> Hold | None:
        """None if a rival lease may have been taken since `basis`."""

    def keep_reservation(self, reservation: Claim) -> Hold: ...


class LocalLeaseStore:
    """Keeps leases in the lock directory, for the runs of one machine."""

    def __init__(self, run_id: str, on_dead_run: Callable[[str], None] | None) -> None:
        self._directory = LockDirectory()
        self._on_dead_run = on_dead_run
        self._cleared = {"", run_id}

    def read(self) -> Snapshot:
        """Clears up after dead runs on the way, since what they held counts as free from here on."""
        names = self._directory.names((_LEASE, _RESERVATION))
        snapshot = Snapshot([], [], frozenset(names))
        for entry in filter(None, map(self._directory.read, names)):
            claim = _decode(entry)
            is_lease = entry.name.startswith(_LEASE)
            stands = entry.alive or (is_lease and claim is not None and self._outlasts_lock(claim))
            if not stands:
                self._directory.discard(entry.name)
            elif claim and is_lease:
                snapshot.leases.append(Posted(claim, user_name(entry.uid)))
            elif claim and abs(time.time() - entry.modified) < RESERVATION_LAPSE_SECONDS:
                snapshot.reservations.append(Posted(claim, user_name(entry.uid)))
        return snapshot

    def take(self, lease: Claim, basis: Snapshot) -> Held | None:
        """Each taker publishes and then looks, so of two at once at least one sees the other and steps back."""
        held = self._directory.publish(_LEASE, msgspec.json.encode(lease))
        if basis.seen.issuperset(name for name in self._directory.names(_LEASE) if name != held.path.name):
            return held
        held.release()
        return None

    def keep_reservation(self, reservation: Claim) -> Held:
        return self._directory.publish(_RESERVATION, msgspec.json.encode(reservation))

    def _outlasts_lock(self, lease: Claim) -> bool:
        """Whether a lease that lost its lock still counts: it does until its run is dead and has been cleared up."""
        if lease.run in self._cleared:
            return False
        # A dying process drops its locks one by one.
        if self._directory.run_is_alive(lease.run):
            return True
        if self._on_dead_run:
            self._on_dead_run(lease.run)
        self._cleared.add(lease.run)
        return False


@cache
def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def _decode(entry: Entry) -> Claim | None:
    try:
        return msgspec.json.decode(entry.content, type=Claim)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
