"""One run of pytest within a cell: its journal, its tests' keys, and the rules for them."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from typing import Any

from . import protocol
from .patterns import Only, matches


class Session:
    """Made from a description, which xdist can send to its workers."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description = description
        self.path: str = description["path"]
        records = os.path.dirname(self.path)
        job = read_job(records)
        self.source: str = job.get("source", os.getcwd())
        self.rules: list[dict[str, Any]] = job.get("rules", [])
        #: The distributions whose versions are to be recorded.
        self.versions: list[str] = job.get("versions", [])
        self.is_narrowed: bool = job.get("narrowed", False)
        self.chunk: dict[str, Any] | None = job.get("chunk")
        self._done = set(_read_json(os.path.join(records, protocol.DONE), []))
        for_baseline = _read_json(os.path.join(records, protocol.FOR_BASELINE), {})
        self.goes_on: bool = for_baseline.get("goes_on", False)
        self.only = Only(job.get("patterns", ()), _read_json(os.path.join(records, protocol.ONLY), ()))
        self.test_timeout: float | None = job.get("test_timeout")
        self.workers: dict[str, Any] | None = job.get("workers")
        self._rule_by_id: dict[str, int | None] = {}
        self.journal = protocol.Journal(self.path + ".jsonl")

    @staticmethod
    def describe(records: str) -> dict[str, Any]:
        command = int(os.environ.get(protocol.COMMAND_VARIABLE, 0))
        rank = int(os.environ.get(protocol.RANK_VARIABLE, 0))
        family = f"{protocol.SESSION_PREFIX}{command:04}-{rank:04}-"
        earlier: Counter[str] = Counter()
        for name in os.listdir(records):
            if name.startswith(family) and name.endswith(".jsonl"):
                earlier.update(_ids_if_over(os.path.join(records, name)))
        path = os.path.join(records, f"{family}{time.time_ns()}-{os.getpid()}")
        return {"path": path, "command": command, "rank": rank, "earlier": dict(earlier)}

    def key(self, test_id: str) -> str:
        """The command, how many of its earlier runs had this test, and the id.

        Runs that overlap do not count each other, so ranks that the user's own launcher starts share their keys.
        """
        return f"{self.description['command']}:{self.description['earlier'].get(test_id, 0)}:{test_id}"

    def is_done(self, test_id: str) -> bool:
        return self.key(test_id) in self._done

    def rule_index(self, test_id: str) -> int | None:
        if test_id not in self._rule_by_id:
            hits = (i for i, rule in enumerate(self.rules) if any(matches(p, test_id) for p in rule["patterns"]))
            self._rule_by_id[test_id] = next(hits, None)
        return self._rule_by_id[test_id]

    def reason(self, test_id: str, *kinds: str) -> str | None:
        """The reason of the test's rule, if that is of one of these kinds."""
        index = self.rule_index(test_id)
        return None if index is None or self.rules[index]["kind"] not in kinds else str(self.rules[index]["reason"])


def read_job(records: str) -> dict[str, Any]:
    """The agent's instructions for pytest."""
    return dict(_read_json(os.path.join(records, protocol.PYTEST_JOB), {}))


def _read_json(path: str, default: Any) -> Any:
    try:
        with open(path, encoding="utf-8") as file:
            return json.load(file)
    except FileNotFoundError:
        return default


def _ids_if_over(path: str) -> set[str]:
    ids = set()
    over = False
    with open(path, encoding="utf-8") as file:
        for line in file:
            try:
                event = json.loads(line)
            except ValueError:
                continue
            if event["event"] == "session":
                over = not os.path.exists(f"/proc/{event['pid']}")
            over = over or event["event"] == "end"
            if "id" in event:
                ids.add(event["id"])
    return ids if over else set()
