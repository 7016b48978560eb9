"""Notices a rank whose pytest has failed, though its process goes on and the other ranks wait for it in vain."""

from __future__ import annotations

import glob
import json
import os
import time
from contextlib import suppress
from typing import Any, Callable

from .plugin.hwmatrix_pytest import protocol
from .processes import say

#: Takes a kind of news and all of it that this node has, and gives that of all the nodes.
Share = Callable[[str, "list[Any]"], "list[Any]"]

#: Seconds: for a pytest that has failed to exit, and for the other ranks to leave a test that has failed on one.
_TO_EXIT, _TO_FOLLOW = 10.0, 30.0
_LOOK_EVERY = 0.5


class _Pytest:
    """Follows one journal as it grows."""

    def __init__(self, path: str, excusing_rules: set[int]) -> None:
        self._path, self._read, self._excusing_rules = path, 0, excusing_rules
        self._keys: dict[str, str] = {}
        self._failing: set[str] = set()
        self.rank = self._pid = 0
        #: The key of the test that it is in, and since when.
        self.running: tuple[str, float] | None = None
        #: The keys of those that have failed.
        self.failed: list[str] = []
        self._failed_at: float | None = None

    def catch_up(self) -> None:
        with suppress(OSError), open(self._path, "rb") as file:
            file.seek(self._read)
            for line in file.read().split(b"\n")[:-1]:
                self._read += len(line) + 1
                with suppress(ValueError, LookupError, TypeError):
                    self._take(json.loads(line))

    @property
    def cannot_exit(self) -> bool:
        """JAX, for one, waits at its exit for all the other ranks."""
        has_waited = self._failed_at is not None and time.monotonic() - self._failed_at > _TO_EXIT
        return has_waited and os.path.exists(f"/proc/{self._pid}")

    def _take(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind == "session":
            self.rank, self._pid = event["rank"], event["pid"]
        elif kind == "test" and event["rule"] not in self._excusing_rules:
            self._keys[event["id"]] = event["key"]
        elif kind == "start":
            self.running = self._keys[event["id"]], time.monotonic()
        elif kind == "report" and event["outcome"] == "failed":
            self._failing.add(self._keys[event["id"]])
        elif kind == "finish":
            self.running = None
            self.failed += self._failing & {self._keys[event["id"]]}
        elif kind == "end":
            self._failed_at = time.monotonic() if self.failed and event["exit_status"] else None


class Deadlocks:
    """For one command, on one node."""

    def __init__(self, records: str, command: int, rules: list[dict[str, Any]], journal: protocol.Journal) -> None:
        self._journals = os.path.join(glob.escape(records), f"{protocol.SESSION_PREFIX}{command:04}-*.jsonl")
        self._excusing_rules = {place for place, rule in enumerate(rules) if rule["kind"] in ("xfail", "quarantine")}
        self._journal = journal
        self._pytests: dict[str, _Pytest] = {}
        #: By the key of a test: the first rank on which it failed, and when that was heard of.
        self._failures: dict[str, tuple[int, float]] = {}
        self._looked_at = time.monotonic()
        #: This node's ranks that are to count as having failed.
        self.given_up: list[int] = []

    def look(self, own_ranks: range, share: Share) -> None:
        if time.monotonic() - self._looked_at < _LOOK_EVERY:
            return
        self._looked_at = time.monotonic()
        pytests = self._read_journals()
        for rank, key in share("failed", [(each.rank, key) for each in pytests for key in each.failed]):
            self._failures.setdefault(key, (rank, time.monotonic()))
        for rank, key in share("stranded", [found for each in pytests for found in self._stranded(each)]):
            if rank in own_ranks:
                self._give_up(rank, key, f"failed a test that another rank was still in {_TO_FOLLOW:g} s later")
        for each in pytests:
            if each.cannot_exit:
                self._give_up(each.rank, "", f"had not exited {_TO_EXIT:g} s after its pytest failed")

    def _read_journals(self) -> list[_Pytest]:
        for path in glob.glob(self._journals):
            self._pytests.setdefault(path, _Pytest(path, self._excusing_rules)).catch_up()
        return list(self._pytests.values())

    def _stranded(self, pytest: _Pytest) -> list[tuple[int, str]]:
        """The rank that has left it behind, and in which test."""
        if pytest.running is None or pytest.running[0] not in self._failures:
            return []
        key, since = pytest.running
        rank, heard_at = self._failures[key]
        return [(rank, key)] if time.monotonic() - max(since, heard_at) > _TO_FOLLOW else []

    def _give_up(self, rank: int, key: str, why: str) -> None:
        if rank not in self.given_up:
            self.given_up.append(rank)
            self._journal.write("given-up", rank=rank, key=key)
            say(f"rank {rank} {why}")
