"""How long a project's cells and tests took lately."""

from collections.abc import Sequence

from orchestrator.history.store.database import Database, as_json
from orchestrator.history.store.packing import members, unpack_set, unpack_times

_WHOLE = "(runs.args = '[]' AND results.narrowed_to = '[]')"
_OF_PROJECTS = "runs.project IN (SELECT value FROM json_each(:projects))"
#: Enough for every chunk of a cell, and for some narrowed runs since.
_MOST_RESULTS = 200


def cell_seconds(database: Database, projects: Sequence[int]) -> dict[str, float]:
    """By cell id, from the latest result that had all of the cell's tests, or else from the latest."""
    latest = f"""
        SELECT seconds FROM results JOIN runs ON runs.id = results.run
        WHERE cell = cells.id AND seconds IS NOT NULL AND chunk = '' AND {_OF_PROJECTS} AND {{}}
        ORDER BY results.started DESC, results.id DESC LIMIT 1
    """
    query = f"SELECT name, coalesce(({latest.format(_WHOLE)}), ({latest.format('1')})) FROM cells"
    rows = database.execute(query, {"projects": as_json(projects)})
    whole = {name: seconds for name, seconds in rows if seconds is not None}
    return whole | _sums_of_chunks(database, projects, "seconds")


def cell_gpu_seconds(database: Database, projects: Sequence[int]) -> dict[str, float]:
    """By cell id, from the latest result that had all of the cell's tests."""
    query = f"""
        SELECT name, (
            SELECT gpu_seconds / repeats FROM results JOIN runs ON runs.id = results.run
            WHERE cell = cells.id AND seconds IS NOT NULL AND chunk = '' AND {_OF_PROJECTS} AND {_WHOLE}
            ORDER BY results.started DESC, results.id DESC LIMIT 1
        ) FROM cells
    """
    rows = database.execute(query, {"projects": as_json(projects)})
    prices = dict(rows) | _sums_of_chunks(database, projects, "gpu_seconds / repeats")
    return {name: seconds for name, seconds in prices.items() if seconds}


def _sums_of_chunks(database: Database, projects: Sequence[int], measure: str) -> dict[str, float]:
    """For the cells that last ran in CI jobs, each of which left the result of one chunk."""
    query = f"""
        SELECT cells.name, chunk, {measure}, max(results.started) AS latest
        FROM results JOIN runs ON runs.id = results.run JOIN cells ON cells.id = cell
        WHERE cell IN (SELECT cell FROM results WHERE chunk != '')
            AND seconds IS NOT NULL AND {_OF_PROJECTS} AND {_WHOLE}
        GROUP BY cells.name, chunk ORDER BY latest
    """
    by_cell: dict[str, dict[str, float]] = {}
    for name, chunk, seconds, _ in database.execute(query, {"projects": as_json(projects)}):
        by_cell.setdefault(name, {})[chunk] = seconds or 0.0
    sums = {}
    for name, chunks in by_cell.items():
        count = list(chunks)[-1].partition("/")[2]
        of_the_latest_cut = [seconds for chunk, seconds in chunks.items() if chunk.endswith(f"/{count}")]
        if str(len(of_the_latest_cut)) == count:
            sums[name] = sum(of_the_latest_cut)
    return sums


def test_seconds(database: Database, projects: Sequence[int], cell: str, suite: str, hardware: str) -> dict[str, float]:
    """By test id. A cell that has no times gets those of one with its suite and hardware, or else with its suite."""
    nearest = database.execute(
        f"""
        SELECT cells.id FROM cells JOIN results ON results.cell = cells.id JOIN runs ON runs.id = results.run
        WHERE (cells.name = :cell OR suite = :suite) AND {_OF_PROJECTS}
            AND EXISTS (SELECT 1 FROM test_times WHERE result = results.id)
        ORDER BY NOT {_WHOLE}, cells.name != :cell, hardware != :hardware, results.started DESC, results.id DESC LIMIT 1
        """,
        {"projects": as_json(projects), "cell": cell, "suite": suite, "hardware": hardware},
    ).fetchone()
    if nearest is None:
        return {}
    by_number = _latest_times(database, projects, nearest[0])
    query = "SELECT id, name FROM tests WHERE id IN (SELECT value FROM json_each(?))"
    by_name: dict[str, float] = {}
    for number, name in database.execute(query, [as_json(list(by_number))]):
        by_name[name] = by_name.get(name, 0.0) + by_number[number]
    return by_name


def _latest_times(database: Database, projects: Sequence[int], cell: int) -> dict[int, float]:
    """Back to the last result that surely has every test. A skipped test takes no time."""
    rows = database.execute(
        f"""
        SELECT {_WHOLE} AND chunk = '' AND status IN ('passed', 'flaky'), ran.bits, skipped.bits, test_times.seconds
        FROM results JOIN runs ON runs.id = results.run JOIN test_times ON test_times.result = results.id
            JOIN test_sets AS ran ON ran.id = results.ran JOIN test_sets AS skipped ON skipped.id = results.skipped
        WHERE cell = :cell AND {_OF_PROJECTS} ORDER BY results.started DESC, results.id DESC LIMIT {_MOST_RESULTS}
        """,
        {"projects": as_json(projects), "cell": cell},
    )
    seconds: dict[int, float] = {}
    seen = 0
    for has_every_test, packed_ran, packed_skipped, times in rows:
        ran, skipped = unpack_set(packed_ran), unpack_set(packed_skipped)
        if (ran | skipped) & ~seen:
            older = dict.fromkeys(members(skipped), 0.0) | dict(zip(members(ran), unpack_times(times), strict=False))
            seconds = older | seconds
            seen |= ran | skipped
        if has_every_test:
            break
    return seconds
