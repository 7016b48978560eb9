"""How long cells took, from a run's results or from a plain table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from orchestrator.errors import InputError, Place, Problem
from orchestrator.plan.cell import Cell
from orchestrator.results import store
from orchestrator.results.chunks import seconds_in_one_piece

_MOST_SECONDS = 1e9
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=_MOST_SECONDS)]


def read_durations(path: Path) -> dict[str, float]:
    """Seconds by cell id."""
    try:
        if not path.is_dir():
            table = msgspec.json.decode(path.read_bytes())
            if not (isinstance(table, dict) and isinstance(table.get("cells"), list)):
                return msgspec.convert(table, dict[str, _Seconds])
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        remedy = 'give a results.json, or JSON like {"cell id": seconds}'
        raise InputError(Problem(f"{reason}; {remedy}", Place(str(path)))) from None
    return {cell.id: seconds_in_one_piece(cell) for cell in store.load(path).cells if cell.attempts}


def read_test_durations(path: Path, cells: Sequence[Cell]) -> dict[str, dict[str, float]]:
    """By cell and test id, from what `read_durations` has read. A cell with no tests there gets those of its like."""
    try:
        timed = [result for result in store.load(path).cells if result.tests]
    except InputError:
        return {}  # A plain table has no tests.
    by_id = {result.id: result for result in timed}
    by_kind = {(result.axes.get("suite"), result.axes.get("hardware")): result for result in timed}
    found: dict[str, dict[str, float]] = {}
    for cell in cells:
        if result := by_id.get(cell.id) or by_kind.get((cell.suite, cell.axes.get("hardware"))):
            seconds = found[cell.id] = {}
            for test in result.tests:
                seconds[test.id] = seconds.get(test.id, 0.0) + min(max(0.0, test.seconds), _MOST_SECONDS)
    return found
