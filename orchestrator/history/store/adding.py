"""Puts results into the store, which is fed by nothing else. Adding twice is the same as adding once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.history.store.database import Database, as_json, insert, storable
from orchestrator.history.store.packing import pack_set, pack_times, test_set
from orchestrator.history.store.projects import ProjectKey, enter_project, find_projects
from orchestrator.history.tries import Error, Try, device_faults, is_troubled, tries_of
from orchestrator.results.chunks import attempts_by_chunk, seconds_in_one_piece
from orchestrator.results.combine import TestKey, by_key
from orchestrator.results.gpu_time import gpu_seconds
from orchestrator.results.identity import narrowing_words
from orchestrator.results.merge import own_results
from orchestrator.results.record import Attempt, CellResult, Checkout, Plan, Results, RunFacts
from orchestrator.util.text import shorten

_EXIT_CODES = range(-(1 << 31), 1 << 31)


class _Troubled(NamedTuple):
    id: int
    status: str
    tries: list[Try]


def runs_in(results: Results) -> Iterator[tuple[RunFacts, list[CellResult]]]:
    """Each run with its own results, as they were before any merge."""
    if not results.origins:
        yield results, results.cells
        return
    by_origin = defaultdict(list)
    for cell in results.cells:
        for result in own_results(cell):
            by_origin[result.origin].append(result)
    for origin in results.origins:
        yield origin, by_origin[origin.key]


def run_key(run: RunFacts) -> str:
    """The same in a run's own file, finished or not, and in every merged one."""
    return _key(run.run, run.host, float(run.started), run.commit, (run.plan or Plan()).file)


def source_key(run: RunFacts, cell: CellResult) -> str:
    """Equal for results that were given the same files. Where that cannot be known, it is the run's alone."""
    checkout = run.source or Checkout()
    if cell.source:
        return _key(checkout.commit, cell.source)
    if checkout.commit and (checkout.changed or not checkout.dirty):
        return _key(checkout.commit, checkout.changed)
    return run_key(run)


def args_key(run: RunFacts) -> str:
    return as_json(narrowing_words((run.plan or Plan()).args))


def _key(*values: object) -> str:
    return hashlib.sha256(as_json(values).encode()).hexdigest()[:20]


class Adder:
    """For one transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._test_ids: dict[TestKey, int] = {}

    def add(self, run: RunFacts, cells: Iterable[CellResult], here: ProjectKey | None = None) -> int:
        """Gives the number of results that were new. A run that names no repository is taken to be of `here`."""
        run_id = self._run(run, here)
        # A cell that was cancelled before it began says nothing.
        return sum(self._result(run_id, run, cell) for cell in cells if cell.attempts or cell.status != "cancelled")

    def _run(self, run: RunFacts, here: ProjectKey | None) -> int:
        for (known,) in self._database.execute("SELECT id FROM runs WHERE key = ?", [run_key(run)]):
            return int(known)
        project = ProjectKey.of(run)
        is_stray = not project.names_a_repository and not find_projects(self._database, project)
        if here and is_stray and here.file == project.file:
            project = here
        checkout = run.source or Checkout()
        return insert(
            self._database,
            "runs",
            key=run_key(run),
            project=enter_project(self._database, project),
            name=run.run,
            started=run.started,
            commit_hash=checkout.commit,
            branch=checkout.branch and storable(checkout.branch),
            dirty=checkout.dirty,
            args=args_key(run),
        )

    def _result(self, run_id: int, run: RunFacts, cell: CellResult) -> bool:
        suite, hardware = cell.axes.get("suite", ""), cell.axes.get("hardware", "cpu")
        identity = {
            "run": run_id,
            "cell": self._shared("cells", {"name": cell.id, "suite": suite, "hardware": hardware}),
            "chunk": "{}/{}".format(*cell.chunk) if cell.chunk else "",
            "narrowed_to": as_json(narrowing_words(cell.narrowed_to)),
        }
        if not self._make_room(identity, cell):
            return False
        seconds, skipped, troubled = self._sorted_tests(cell)
        is_measured = cell.attempts and cell.status not in ("error", "cancelled")
        result = insert(
            self._database,
            "results",
            **identity,
            started=run.started,
            status=cell.status,
            cause=cell.cause,
            reason=_one_reason(cell.reason),
            source=source_key(run, cell),
            packages=self._shared("package_sets", {"key": _key(cell.packages)}, versions=as_json(cell.packages)),
            repeats=_repeats(cell),
            seconds=seconds_in_one_piece(cell) if is_measured else None,
            gpu_seconds=gpu_seconds(cell),
            place=self._place(run, cell.attempts[-1] if len(attempts_by_chunk(cell)) == 1 else None),
            ran=self._test_set(list(seconds)),
            skipped=self._test_set(skipped),
        )
        if seconds:
            times = pack_times([seconds[test] for test in sorted(seconds)])
            insert(self._database, "test_times", result=result, seconds=times)
        faults = device_faults(cell)
        for number, attempt in enumerate(cell.attempts, 1):
            as_stored = replace(attempt, cause="device", evidence=faults[number]) if number in faults else attempt
            self._attempt(result, number, run, as_stored)
        for test in troubled:
            self._outcomes(result, test, run)
        return True

    def _make_room(self, identity: dict[str, object], cell: CellResult) -> bool:
        """Whether the result is new. Only one that was cut short gives way, as when a run is taken up again."""
        query = f"SELECT id, status FROM results WHERE {_all_equal(identity)}"
        for known, status in self._database.execute(query, identity).fetchall():
            if status != "cancelled" or cell.status == "cancelled":
                return False
            self._database.execute("DELETE FROM results WHERE id = ?", [known])
        return True

    def _sorted_tests(self, cell: CellResult) -> tuple[dict[int, float], list[int], list[_Troubled]]:
        """By id: the seconds of those that ran, those that did not, and those that ever failed."""
        seconds, skipped, troubled = {}, [], []
        for key, test in by_key([] if cell.cached else cell.tests).items():
            number = self._test(key)
            tries = tries_of(test, cell) if is_troubled(test) else []
            has_failed = any(each.errors for each in tries)
            if has_failed:
                troubled.append(_Troubled(number, test.status, tries))
            if has_failed or test.status in ("passed", "flaky"):
                seconds[number] = test.seconds
            else:
                skipped.append(number)
        return seconds, skipped, troubled

    def _attempt(self, result: int, number: int, run: RunFacts, attempt: Attempt) -> None:
        insert(
            self._database,
            "attempts",
            result=result,
            number=number,
            started=attempt.started or run.started,
            place=self._place(run, attempt),
            exit_code=attempt.exit_code if attempt.exit_code is not None and attempt.exit_code in _EXIT_CODES else None,
            cause=attempt.cause,
            evidence=_one_reason(attempt.evidence),
        )

    def _outcomes(self, result: int, test: _Troubled, run: RunFacts) -> None:
        for number, (attempt, errors) in enumerate(test.tries, 1):
            place = self._place(run, attempt)
            error_ids: list[int | None] = [self._error(error) for error in dict.fromkeys(errors)]
            rows = [(result, test.id, test.status, number, place, error) for error in error_ids or [None]]
            self._database.executemany("INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _test(self, key: TestKey) -> int:
        if key not in self._test_ids:
            self._test_ids[key] = self._shared("tests", {"name": storable(key[0]), "twin": key[1]})
        return self._test_ids[key]

    def _test_set(self, tests: list[int]) -> int:
        bits = pack_set(test_set(tests))
        return self._shared("test_sets", {"key": _key(bits.hex())}, bits=bits)

    def _error(self, error: Error) -> int:
        columns = {name: storable(text) for name, text in error._asdict().items()}
        return self._shared("errors", {"key": _key(columns)}, **columns)

    def _place(self, run: RunFacts, attempt: Attempt | None) -> int | None:
        if attempt is None:
            return None
        return self._shared("places", {"host": storable(attempt.node or run.host), "gpus": as_json(attempt.gpus)})

    def _shared(self, table: str, key: dict[str, object], **rest: object) -> int:
        """The id of the row with this key, which is made if there is none."""
        for (known,) in self._database.execute(f"SELECT id FROM {table} WHERE {_all_equal(key)}", key):
            return int(known)
        return insert(self._database, table, **key, **rest)


def _all_equal(columns: Iterable[str]) -> str:
    return " AND ".join(f"{name} = :{name}" for name in columns)


def _one_reason(text: str | None) -> str | None:
    return text and storable(shorten(text))


def _repeats(cell: CellResult) -> int:
    if cell.cached:
        return 0
    return max(1, min(cell.repeats.runs, len(cell.attempts))) if cell.repeats else 1
