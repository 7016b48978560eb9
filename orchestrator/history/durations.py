"""How long cells took, from a run's results or from a plain table."""

from pathlib import Path
from typing import Annotated

import msgspec

from orchestrator.errors import InputError, Place, Problem
from orchestrator.results import store

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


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
    return {cell.id: cell.attempts[-1].seconds for cell in store.load(path).cells if cell.attempts}
