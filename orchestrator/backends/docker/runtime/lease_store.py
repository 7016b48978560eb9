"""Leases kept on the engine, for runs that share its machine but no lock directory.

A lease or reservation is an empty volume with its claim as a label. A run shows that it lives by replacing one more
volume, its heartbeat, every few seconds. Whoever watches a heartbeat stand still times that by their own clock, so no
two clocks are ever compared.
"""

import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Literal

import msgspec

from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.errors import BackendError
from orchestrator.leases.booking import Claim
from orchestrator.leases.lockdir import lock_dir_id, run_is_alive
from orchestrator.leases.store import Hold, LocalLeaseStore, Posted, Snapshot, user_name

LABEL = "hwmatrix.post"
HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 30.0
#: Waiting cells poll far more often than the engine should be asked.
FRESH_SECONDS = 0.5

#: Every release reads these words, in labels and in the volumes' names.
Kind = Literal["lease", "gate", "pulse"]
_LEASE: Kind = "lease"
_RESERVATION: Kind = "gate"
_HEARTBEAT: Kind = "pulse"


class LeaseRecord(msgspec.Struct, frozen=True):
    """The label of one volume. Other versions read it as JSON."""

    kind: Kind
    claim: Claim
    user: str
    locks: str
    remote: bool


class _Hold:
    def __init__(self, take_down: Callable[[], None], local: Hold | None) -> None:
        self._take_down = take_down
        self._local = local
        self.descriptors = local.descriptors if local else ()

    def touch(self) -> None:
        if self._local:
            self._local.touch()

    def release(self) -> None:
        self._take_down()
        if self._local:
            self._local.release()


class EngineLeaseStore:
    """Keeps leases on the engine. Runs on its own machine settle with each other in their lock directory too."""

    def __init__(self, engine: Engine, containers: Containers, run_id: str, *, remote: bool) -> None:
        self._engine = engine
        self._containers = containers
        self._run = run_id
        self._remote = remote
        self._local = None if remote else LocalLeaseStore(run_id, lambda _: containers.remove_orphans())
        self._own: dict[str, LeaseRecord] = {}
        #: Ours, given up, and perhaps still on the engine.
        self._litter: set[str] = set()
        #: Leases that the engine did not confirm, and why.
        self._unheard: dict[str, BackendError] = {}
        self._others: dict[str, LeaseRecord] = {}
        self._listed = -math.inf
        #: By run: the names of its records, and since when they have been just those.
        self._watched: dict[str, tuple[frozenset[str], float]] = {}
        self._abandoned: set[str] = set()
        self._heartbeat: threading.Thread | None = None
        self._closed = threading.Event()

    def read(self) -> Snapshot:
        if time.monotonic() - self._listed >= FRESH_SECONDS:
            with suppress(BackendError):  # `confirm` stops a cell whose lease the engine never heard of.
                self._refresh()
        snapshot = self._local.read() if self._local else Snapshot([], [], frozenset())
        records = dict(self._others)
        if not self._local:
            records |= self._own
        for name, record in records.items():
            user = record.user
            if name in self._abandoned:
                user += ", whose run no longer answers though its container is running"
            if record.kind == _LEASE:
                snapshot.leases.append(Posted(record.claim, user))
            elif record.kind == _RESERVATION:
                snapshot.reservations.append(Posted(record.claim, user))
        return snapshot._replace(seen=snapshot.seen.union(records))

    def take(self, lease: Claim, basis: Snapshot) -> Hold | None:
        """Publishes and then looks, as in the lock directory."""
        local = self._local.take(lease, basis) if self._local else None
        if self._local and not local:
            return None
        name = self._new(_LEASE, lease)
        hold = _Hold(lambda: self._take_down(name), local)
        try:
            self._publish(name)
            self._refresh()
        except BackendError as trouble:
            # The cell goes ahead as far as `confirm`, so that the engine's trouble is retried and reported as usual.
            self._unheard[name] = trouble
            return hold
        for other, record in self._others.items():
            is_new_lease = other not in basis.seen and record.kind == _LEASE
            if is_new_lease and record.claim.competes_with(lease):
                hold.release()
                return None
        return hold

    def keep_reservation(self, reservation: Claim) -> Hold:
        local = self._local.keep_reservation(reservation) if self._local else None
        name = self._new(_RESERVATION, reservation)
        with suppress(BackendError):  # It only makes the wait fair.
            self._publish(name)
        return _Hold(lambda: self._take_down(name), local)

    def confirm(self, holder: str) -> None:
        """Checks, just before a cell starts, that its lease stands: a run that was asleep may have lost it."""
        if self._remote:
            self._containers.remove_leftovers()
        for name, record in self._own.copy().items():
            if record.kind == _LEASE and record.claim.holder == holder:
                if name in self._unheard:
                    raise self._unheard[name]
                found = self._engine.find("check a lease", partial(self._engine.api.inspect_volume, name))
                if found is None and name in self._own:
                    raise BackendError(
                        "the cell's lease expired while this run could not reach the engine", cause="engine"
                    )

    def close(self) -> None:
        self._closed.set()
        if self._heartbeat:
            self._heartbeat.join()
        self._take_down(*self._own)

    def _new(self, kind: Kind, claim: Claim) -> str:
        name = f"hwmatrix-{kind}-{secrets.token_hex(8)}"
        self._own[name] = LeaseRecord(
            kind, claim, f"{user_name(os.getuid())}@{socket.gethostname()}", lock_dir_id(), self._remote
        )
        if self._heartbeat is None:
            self._heartbeat = threading.Thread(target=self._beat, daemon=True)
            self._heartbeat.start()
        return name

    def _publish(self, name: str) -> None:
        labels = {LABEL: msgspec.json.encode(self._own[name]).decode()}
        self._engine.call("post a lease", lambda: self._engine.api.create_volume(name, labels=labels))

    def _take_down(self, *names: str) -> None:
        for name in names:
            self._litter.add(name)
            self._own.pop(name, None)
        with suppress(BackendError):  # The next one tries again, and in the end they lapse.
            self._remove_litter()

    def _remove_litter(self) -> None:
        litter = self._litter.copy()
        if any("-lease-" in name for name in litter):
            self._containers.remove_leftovers()
        for name in litter:
            self._remove(name)
            self._litter.discard(name)

    def _remove(self, name: str) -> None:
        self._engine.find("remove a lease", lambda: self._engine.api.remove_volume(name))

    def _beat(self) -> None:
        last: list[str] = []
        while not self._closed.wait(HEARTBEAT_SECONDS):
            before, last = last, []
            if self._own.keys() - before:
                last.append(self._new(_HEARTBEAT, Claim(holder="", run=self._run)))
            with suppress(BackendError):
                for name in last:
                    self._publish(name)
            self._take_down(*before)

    def _list(self) -> dict[str, LeaseRecord]:
        listed = self._engine.call("list leases", lambda: self._engine.api.volumes(filters={"label": LABEL}))
        records = {}
        for volume in listed["Volumes"] or ():
            with suppress(msgspec.DecodeError):
                records[volume["Name"]] = msgspec.json.decode((volume["Labels"] or {}).get(LABEL, ""), type=LeaseRecord)
        return records

    def _refresh(self) -> None:
        by_run: dict[str, dict[str, LeaseRecord]] = {}
        try:
            for name, record in self._list().items():
                if record.claim.run != self._run:
                    by_run.setdefault(record.claim.run, {})[name] = record
        except BackendError:
            self._watched = {}  # Nobody could have shown a heartbeat meanwhile.
            raise
        finally:
            self._listed = time.monotonic()
        self._watched = {run: self._watched[run] for run in by_run if run in self._watched}
        self._abandoned = set()
        others = {}
        for run, records in by_run.items():
            for name in self._standing(run, records):
                others[name] = records[name]
        self._others = others

    def _standing(self, run: str, records: dict[str, LeaseRecord]) -> Iterable[str]:
        """Those of a run's records that this run must heed. Clears away what the run has left, if it is gone."""
        any_record = next(iter(records.values()))
        if any_record.locks == lock_dir_id() and not run_is_alive(run):
            self._containers.remove_orphans()
            kept = set()
        elif not (self._remote or any_record.remote):
            return ()
        elif self._is_silent(run, frozenset(records)):
            # Its owner may be asleep, and not dead, so a cell that still runs is left to finish.
            running = self._containers.cells_running(run)
            leases = {name: record.claim for name, record in records.items() if record.kind == _LEASE}
            kept = {name for name, claim in leases.items() if claim.holder in running}
            self._watched[run] = (frozenset(kept), self._watched[run][1])
            self._abandoned |= kept
        else:
            return records
        for name in records.keys() - kept:
            self._remove(name)
        return kept

    def _is_silent(self, run: str, names: frozenset[str]) -> bool:
        if run not in self._watched or self._watched[run][0] != names:
            self._watched[run] = (names, self._listed)
        return self._listed - self._watched[run][1] >= SILENCE_SECONDS
