"""Stored results as values. Tests and errors go by name, so that the results of two stores can be compared."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.errors import MACHINE_CAUSES
from orchestrator.history.store.database import Database, as_json
from orchestrator.history.store.packing import TestSet, has, unpack_set
from orchestrator.history.tries import Error
from orchestrator.results.analysis.machines import is_worldwide
from orchestrator.results.combine import WORST_FIRST, TestKey
from orchestrator.results.record import Status

#: Stands for the cell itself, where it passed, or failed with no test to blame. No test has its id, 0.
WHOLE_CELL: TestKey = ("", -1)
_FAILED_ALONE = ("failed", "not-built", "xfailed", "quarantined")
_WANTED = "results.started >= :since AND (:projects IS NULL OR project IN (SELECT value FROM json_each(:projects)))"


class Card(NamedTuple):
    id: str
    #: Empty for an id that is the same on every host. CI machines change their names, and keep their cards.
    host: str


def cards_at(host: str, gpus: str) -> tuple[Card, ...]:
    """From a row of `places`."""
    return tuple(Card(gpu, "" if is_worldwide(gpu) else host) for gpu in json.loads(gpus))


class StoredRun(NamedTuple):
    key: str
    project: int
    started: float
    commit: str | None
    branch: str | None
    dirty: bool
    args: str


class StoredTry(NamedTuple):
    cards: tuple[Card, ...]
    #: Empty for a pass.
    errors: tuple[Error, ...]


class Trouble(NamedTuple):
    """A test that failed at least once in a result."""

    status: str
    tries: list[StoredTry]

    @property
    def stands(self) -> bool:
        """Whether it failed in the end, excused by a rule or not."""
        return self.status not in ("passed", "flaky")

    @property
    def failures(self) -> int:
        return sum(bool(each.errors) for each in self.tries)

    @property
    def errors(self) -> list[Error]:
        return [error for each in self.tries for error in each.errors]


class Part(NamedTuple):
    """A chunk, or all of a cell that was not split."""

    id: int
    ran: TestSet
    cards: tuple[Card, ...]


@dataclass(slots=True, eq=False)
class StoredResult:
    """One run's result for a cell, with all of its chunks."""

    run: StoredRun
    cell: str
    suite: str
    hardware: str
    narrowed_to: str
    status: Status
    cause: str | None
    reason: str | None
    source: str
    #: As JSON.
    packages: str
    repeats: int
    chunks: int
    numbers: Mapping[TestKey, int]
    seconds: float | None = 0.0
    gpu_seconds: float = 0.0
    ran: TestSet = 0
    skipped: TestSet = 0
    parts: list[Part] = field(default_factory=list)
    #: Of all its attempts.
    cards: set[Card] = field(default_factory=set)
    troubled: dict[TestKey, Trouble] = field(default_factory=dict)

    @property
    def setting(self) -> tuple[str, str, str, str]:
        """Results with the same one should have the same outcomes."""
        return self.source, self.packages, self.run.args, self.narrowed_to

    @property
    def is_whole(self) -> bool:
        """Whether it was asked to run every test of the cell, and did run."""
        return self.run.args == self.narrowed_to == "[]" and len(self.parts) == self.chunks and self.repeats > 0

    def has(self, test: TestKey) -> bool:
        return test in self.numbers and has(self.ran, self.numbers[test])

    def tries(self, test: TestKey) -> list[StoredTry]:
        if test in self.troubled:
            return self.troubled[test].tries
        cards = next((part.cards for part in self.parts if has(part.ran, self.numbers[test])), ())
        return [StoredTry(cards, ())] * self.repeats

    def passed(self, test: TestKey) -> bool:
        """In any of its tries, for a test that it has."""
        return test not in self.troubled or self.troubled[test].failures < len(self.troubled[test].tries)

    def fails(self, test: TestKey) -> bool:
        return test in self.troubled and self.troubled[test].stands


def with_test(results: Sequence[StoredResult], test: TestKey) -> list[StoredResult]:
    """Those in which it ran. Results of one store number it alike, so it is looked up once for them."""
    found, numbers, bit = [], None, 0
    for result in results:
        if result.numbers is not numbers:
            numbers = result.numbers
            bit = 1 << numbers[test] if test in numbers else 0
        if result.ran & bit:
            found.append(result)
    return found


def load_results(database: Database, projects: Sequence[int] | None, since: float = -1e12) -> list[StoredResult]:
    """Oldest first. With no `projects`, those of all."""
    return _Loader(database, {"projects": None if projects is None else as_json(projects), "since": since}).results()


class _Loader:
    def __init__(self, database: Database, wanted: dict[str, object]) -> None:
        self._database = database
        self._wanted = wanted
        self._keys = {
            number: (name, twin) for number, name, twin in database.execute("SELECT id, name, twin FROM tests")
        }
        self._numbers = {key: number for number, key in self._keys.items()} | {WHOLE_CELL: 0}
        self._cards = {place: cards_at(host, gpus) for place, host, gpus in database.execute("SELECT * FROM places")}
        self._test_set = functools.cache(lambda number: unpack_set(self._value("bits", "test_sets", number)))
        self._packages = functools.cache(lambda number: self._value("versions", "package_sets", number))

    def _value(self, column: str, table: str, number: int) -> Any:
        return self._database.execute(f"SELECT {column} FROM {table} WHERE id = ?", [number]).fetchone()[0]

    def results(self) -> list[StoredResult]:
        query = "SELECT id, key, project, started, commit_hash, branch, dirty, args FROM runs"
        runs = {number: StoredRun(*columns) for number, *columns in self._database.execute(query)}
        rows = self._database.execute(
            f"""
            SELECT results.id, run, cells.name, suite, hardware, narrowed_to, status, cause, reason, source, packages,
                repeats, chunk, seconds, gpu_seconds, place, ran, skipped
            FROM results JOIN runs ON runs.id = run JOIN cells ON cells.id = cell
            WHERE {_WANTED} ORDER BY results.started, results.id
            """,
            self._wanted,
        )
        joined: dict[tuple[int, str, str], StoredResult] = {}
        by_part = {}
        for part, run, cell, suite, hardware, narrowed_to, status, cause, reason, source, packages, *rest in rows:
            repeats, chunk, seconds, gpu_seconds, place, ran, skipped = rest
            result = by_part[part] = joined.setdefault(
                (run, cell, narrowed_to),
                StoredResult(
                    run=runs[run],
                    cell=cell,
                    suite=suite,
                    hardware=hardware,
                    narrowed_to=narrowed_to,
                    status=status,
                    cause=cause,
                    reason=reason,
                    source=source,
                    packages=self._packages(packages),
                    repeats=repeats,
                    chunks=int(chunk.partition("/")[2] or 1),
                    numbers=self._numbers,
                ),
            )
            if WORST_FIRST.index(status) < WORST_FIRST.index(result.status):
                result.status, result.cause, result.reason = status, cause, reason
            result.seconds = None if seconds is None or result.seconds is None else result.seconds + seconds
            result.gpu_seconds += gpu_seconds
            result.ran |= self._test_set(ran)
            result.skipped |= self._test_set(skipped)
            result.parts.append(Part(part, self._test_set(ran), self._cards.get(place, ())))
        self._add_cards(by_part)
        self._add_outcomes(by_part)
        for result in joined.values():
            _add_whole_cell(result)
        return list(joined.values())

    def _add_cards(self, by_part: dict[int, StoredResult]) -> None:
        query = "SELECT result, place FROM attempts WHERE result >= ?"
        for part, place in self._database.execute(query, [min(by_part, default=None)]):
            if part in by_part:
                by_part[part].cards.update(self._cards[place])

    def _add_outcomes(self, by_part: dict[int, StoredResult]) -> None:
        rows = self._database.execute(
            f"""
            SELECT result, test, outcomes.status, try, outcomes.place, message, errors.file, statement
            FROM results JOIN runs ON runs.id = run CROSS JOIN outcomes ON result = results.id
                LEFT JOIN errors ON errors.id = error
            WHERE {_WANTED} ORDER BY outcomes.rowid
            """,
            self._wanted,
        )
        previous = None
        for part, test, status, number, place, message, file, statement in rows:
            troubled, key = by_part[part].troubled, self._keys[test]
            if key not in troubled or not troubled[key].stands:
                troubled[key] = Trouble(status, troubled[key].tries if key in troubled else [])
            tries = troubled[key].tries
            errors: tuple[Error, ...] = () if message is None else (Error(message, file, statement),)
            if previous == (part, test, number):
                errors = tries.pop().errors + errors
            tries.append(StoredTry(self._cards.get(place, ()), errors))
            previous = part, test, number


def _add_whole_cell(result: StoredResult) -> None:
    is_narrowed = not result.run.args == result.narrowed_to == "[]"
    if is_narrowed or not result.repeats or any(trouble.stands for trouble in result.troubled.values()):
        return
    if result.status in _FAILED_ALONE and result.cause not in MACHINE_CAUSES:
        error = Error(f"{result.status} ({result.cause}): {result.reason}", "", "")
        result.troubled[WHOLE_CELL] = Trouble(result.status, [StoredTry(result.parts[-1].cards, (error,))])
    elif result.status not in ("passed", "flaky"):
        return
    result.ran |= 1
    result.parts[-1] = result.parts[-1]._replace(ran=result.parts[-1].ran | 1)
