"""Leases kept on the engine, for runs that share its machine but no lock directory.

A lease or gate is an empty volume with its claim as a label. A run shows that it lives by replacing one more volume,
its pulse, every few seconds. Whoever watches a pulse stand still times that by their own clock, so no two clocks
are ever compared.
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

from orchestrator.backends.api import BackendError
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.leases.booking import Claim
from orchestrator.leases.lockdir import lock_dir_id, run_is_alive
from orchestrator.leases.store import Hold, LocalLeaseStore, Posted, Snapshot, user_name

LABEL = "hwmatrix.post"
PULSE_SECONDS = 5.0
SILENCE_SECONDS = 30.0
#: Waiting cells poll far more often than the engine should be asked.
FRESH_SECONDS = 0.5

Kind = Literal["lease", "gate", "pulse"]


class LeaseRecord(msgspec.Struct, frozen=True):
    """Other versions read it as JSON."""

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
    """Runs on the engine's own machine settle with each other in their lock directory, and with remote ones here."""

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
        #: By run: the names of its posts, and since when they have been just those.
        self._watched: dict[str, tuple[frozenset[str], float]] = {}
        self._abandoned: set[str] = set()
        self._pulse: threading.Thread | None = None
        self._closed = threading.Event()

    def read(self) -> Snapshot:
        if time.monotonic() - self._listed >= FRESH_SECONDS:
            with suppress(BackendError):  # `confirm` stops a cell whose lease the engine never heard of.
                self._refresh()
        snapshot = self._local.read() if self._local else Snapshot([], [], frozenset())
        posts = self._others | ({} if self._local else self._own)
        for name, post in posts.items():
            if post.kind != "pulse":
                user = post.user + (", silent but its container runs" if name in self._abandoned else "")
                (snapshot.leases if post.kind == "lease" else snapshot.gates).append(Posted(post.claim, user))
        return snapshot._replace(seen=snapshot.seen.union(posts))

    def take(self, lease: Claim, basis: Snapshot) -> Hold | None:
        """Publishes and then looks, as in the lock directory."""
        local = self._local.take(lease, basis) if self._local else None
        if self._local and not local:
            return None
        name = self._new("lease", lease)
        hold = _Hold(lambda: self._take_down(name), local)
        try:
            self._publish(name)
            self._refresh()
        except BackendError as trouble:
            # The cell goes ahead as far as `confirm`, so that the engine's trouble is retried and reported as usual.
            self._unheard[name] = trouble
            return hold
        news = (post for name, post in self._others.items() if name not in basis.seen and post.kind == "lease")
        if any(post.claim.competes_with(lease) for post in news):
            hold.release()
            return None
        return hold

    def keep_gate(self, gate: Claim) -> Hold:
        local = self._local.keep_gate(gate) if self._local else None
        name = self._new("gate", gate)
        with suppress(BackendError):  # It only makes the wait fair.
            self._publish(name)
        return _Hold(lambda: self._take_down(name), local)

    def confirm(self, holder: str) -> None:
        """Between making a cell's container and starting it, since a run that was asleep may have lost its leases."""
        if self._remote:
            self._containers.remove_leftovers()
        for name, post in self._own.copy().items():
            if post.kind == "lease" and post.claim.holder == holder:
                if name in self._unheard:
                    raise self._unheard[name]
                found = self._engine.find("check a lease", partial(self._engine.api.inspect_volume, name))
                if found is None and name in self._own:
                    raise BackendError("the cell's lease lapsed while this run was out of touch", cause="engine")

    def close(self) -> None:
        self._closed.set()
        if self._pulse:
            self._pulse.join()
        self._take_down(*self._own)

    def _new(self, kind: Kind, claim: Claim) -> str:
        name = f"hwmatrix-{kind}-{secrets.token_hex(8)}"
        self._own[name] = LeaseRecord(
            kind, claim, f"{user_name(os.getuid())}@{socket.gethostname()}", lock_dir_id(), self._remote
        )
        if self._pulse is None:
            self._pulse = threading.Thread(target=self._beat, daemon=True)
            self._pulse.start()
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
        while not self._closed.wait(PULSE_SECONDS):
            before, is_needed = last, bool(self._own.keys() - last)
            last = [self._new("pulse", Claim(holder="", run=self._run))] if is_needed else []
            with suppress(BackendError):
                for name in last:
                    self._publish(name)
            self._take_down(*before)

    def _list(self) -> dict[str, LeaseRecord]:
        listed = self._engine.call("list leases", lambda: self._engine.api.volumes(filters={"label": LABEL}))
        posts = {}
        for volume in listed["Volumes"] or ():
            with suppress(msgspec.DecodeError):
                posts[volume["Name"]] = msgspec.json.decode((volume["Labels"] or {}).get(LABEL, ""), type=LeaseRecord)
        return posts

    def _refresh(self) -> None:
        by_run: dict[str, dict[str, LeaseRecord]] = {}
        try:
            for name, post in self._list().items():
                if post.claim.run != self._run:
                    by_run.setdefault(post.claim.run, {})[name] = post
        except BackendError:
            self._watched = {}  # Nobody could have shown a pulse meanwhile.
            raise
        finally:
            self._listed = time.monotonic()
        self._watched = {run: self._watched[run] for run in by_run if run in self._watched}
        self._abandoned = set()
        self._others = {name: posts[name] for run, posts in by_run.items() for name in self._standing(run, posts)}

    def _standing(self, run: str, posts: dict[str, LeaseRecord]) -> Iterable[str]:
        """Those of a run's posts that this run must heed. Clears away what the run has left, if it is gone."""
        any_post = next(iter(posts.values()))
        if any_post.locks == lock_dir_id() and not run_is_alive(run):
            self._containers.remove_orphans()
            kept = set()
        elif not (self._remote or any_post.remote):
            return ()
        elif self._is_silent(run, frozenset(posts)):
            # Its owner may be asleep, and not dead, so a cell that still runs is left to finish.
            running = self._containers.cells_running(run)
            kept = {name for name, post in posts.items() if post.kind == "lease" and post.claim.holder in running}
            self._watched[run] = (frozenset(kept), self._watched[run][1])
            self._abandoned |= kept
        else:
            return posts
        for name in posts.keys() - kept:
            self._remove(name)
        return kept

    def _is_silent(self, run: str, names: frozenset[str]) -> bool:
        if run not in self._watched or self._watched[run][0] != names:
            self._watched[run] = (names, self._listed)
        return self._listed - self._watched[run][1] >= SILENCE_SECONDS
