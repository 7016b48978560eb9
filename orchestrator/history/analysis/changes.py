"""What got slower, and which tests no longer run."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from orchestrator.history.store.database import Database
from orchestrator.history.store.loading import Part, StoredResult, with_test
from orchestrator.history.store.packing import has, members, unpack_times
from orchestrator.results.combine import TestKey

#: A change is told of for so many of the cell's runs.
_RUNS_COMPARED = 14
_FEWEST_BEFORE = 3
_SLOWER = 1.5
#: One slow run may be a busy machine, unless it is this much slower.
_MUCH_SLOWER = 3
_LEAST_SECONDS = 0.5


class Slowdown(NamedTuple):
    cell: str
    #: None is the cell as a whole.
    test: str | None
    before: float
    after: float
    since: StoredResult


class Vanished(NamedTuple):
    cell: str
    test: TestKey
    #: Whether it is still collected, but skipped.
    skipped: bool
    since: StoredResult
    #: Whether the cell has failed ever since, and so may have stopped before the test.
    is_unsure: bool


def _comparable(results: Sequence[StoredResult]) -> list[StoredResult]:
    ended = [each for each in results if each.is_whole and each.seconds is not None and each.cause in (None, "test")]
    return ended[-_RUNS_COMPARED:]


def vanished_tests(results: Sequence[StoredResult], names: Mapping[int, TestKey]) -> Iterator[Vanished]:
    runs = _comparable(results)
    gone = runs[-1].ran if runs else 0
    for position in reversed(range(len(runs) - 1)):
        later = runs[position + 1 :]
        is_unsure = all(result.status == "failed" for result in later)
        for number in members(runs[position].ran & ~gone & ~1):
            name = names[number][0]
            # An error in collecting a file is a test of that name, and goes when the file is mended.
            if "::" in name or not runs[position].fails(names[number]):
                skipped = has(runs[-1].skipped, number)
                yield Vanished(later[0].cell, names[number], skipped, later[0], is_unsure and not skipped)
        gone |= runs[position].ran


def slowdowns(database: Database, results: Sequence[StoredResult], names: Mapping[int, TestKey]) -> Iterator[Slowdown]:
    runs = _comparable(results)
    if len(runs) <= _FEWEST_BEFORE:
        return
    # A cell that fails may stop early.
    alike = [each for each in runs if each.status != "failed" or (runs[-1].status == "failed" and each.ran > 1)]
    if step := _step_up([(result, result.seconds or 0.0) for result in alike]):
        yield Slowdown(runs[-1].cell, None, *step)
    times = _Times(database)
    oldest = [times.by_test(run) for run in runs[:2]]
    for number, seconds in times.by_test(runs[-1]).items():
        # Most tests are as fast as they were, and for those the runs in between need not be read.
        if seconds < _LEAST_SECONDS or all(seconds < _SLOWER * then.get(number, 0.0) for then in oldest):
            continue
        test = names[number]
        passes = [run for run in with_test(runs, test) if test not in run.troubled]
        if step := _step_up([(run, times.of(run, number)) for run in passes]):
            yield Slowdown(runs[-1].cell, test[0], *step)


class _Times:
    """Reads the times of a result's tests when they are first needed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_part: dict[int, Sequence[float]] = {}

    def _in(self, part: Part) -> Sequence[float]:
        if part.id not in self._by_part:
            row = self._database.execute("SELECT seconds FROM test_times WHERE result = ?", [part.id]).fetchone()
            self._by_part[part.id] = unpack_times(row[0]) if row else ()
        return self._by_part[part.id]

    def of(self, result: StoredResult, number: int) -> float:
        part = next(part for part in result.parts if has(part.ran, number))
        tests_before = part.ran & ~1 & ((1 << number) - 1)
        return self._in(part)[tests_before.bit_count()]

    def by_test(self, result: StoredResult) -> dict[int, float]:
        seconds: dict[int, float] = {}
        for part in result.parts:
            seconds.update(zip(members(part.ran & ~1), self._in(part), strict=False))
        return seconds


def _step_up(series: list[tuple[StoredResult, float]]) -> tuple[float, float, StoredResult] | None:
    """The usual seconds before and after the earliest run since which every one has been slow."""
    seconds = [each for _, each in series]
    for start in range(_FEWEST_BEFORE, len(series)):
        before, after = median(seconds[:start]), seconds[start:]
        factor = _SLOWER if len(after) > 1 else _MUCH_SLOWER
        if min(after) >= max(factor * before, before + _LEAST_SECONDS):
            return before, median(after), series[start][0]
    return None
