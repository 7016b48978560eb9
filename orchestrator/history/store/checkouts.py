"""What stays with one checkout: where its last results are, and which cells failed."""

import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.history.store.database import Database, as_json

#: Where the first release kept these, in a folder for each checkout.
_LAST, _FAILED, _DURATIONS = "last", "failed.json", "durations.json"


class Memory(msgspec.Struct):
    last_results: Path | None = None
    failed: set[str] = set()
    #: Those of the first release. They serve until the store has a result for the cell.
    durations: dict[str, float] = {}


def read_memory(database: Database, matrix_file: Path) -> Memory:
    query = "SELECT last_results, failed, durations FROM checkouts WHERE path = ?"
    for last, failed, durations in database.execute(query, [bytes(matrix_file)]):
        return Memory(Path(os.fsdecode(last)) if last else None, set(json.loads(failed)), json.loads(durations))
    return Memory()


def write_memory(database: Database, matrix_file: Path, memory: Memory) -> None:
    last = memory.last_results and bytes(memory.last_results)
    database.execute(
        "INSERT OR REPLACE INTO checkouts VALUES (?, ?, ?, ?)",
        [bytes(matrix_file), last, as_json(sorted(memory.failed)), as_json(memory.durations)],
    )


def with_side_files(memory: Memory, folder: Path) -> Memory:
    """They are removed once they are taken over, so any that exist are the newer."""
    with suppress(OSError):
        memory.last_results = Path(os.fsdecode((folder / _LAST).read_bytes()))
    with suppress(OSError, msgspec.DecodeError):
        memory.failed = msgspec.json.decode((folder / _FAILED).read_bytes(), type=set[str])
    with suppress(OSError, msgspec.DecodeError):
        memory.durations |= msgspec.json.decode((folder / _DURATIONS).read_bytes(), type=dict[str, float])
    return memory


def remove_side_files(folder: Path) -> None:
    for name in (_LAST, _FAILED, _DURATIONS):
        with suppress(OSError):
            (folder / name).unlink()
