"""What this machine remembers of a project's runs: durations, the last results, and passes that can be reused."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.machine_settings import machine_settings
from orchestrator.results.record import FAILING, CellResult
from orchestrator.util import paths


class _Pass(msgspec.Struct):
    key: str
    result: CellResult


class History:
    """All of it can be lost, so a folder that cannot be read or written never fails a run."""

    def __init__(self, matrix_file: Path) -> None:
        name = hashlib.sha256(bytes(matrix_file.resolve())).hexdigest()[:16]
        self._folder = machine_settings().home / "projects" / name

    def durations(self) -> dict[str, float]:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._folder / "durations.json").read_bytes(), type=dict[str, float])
        return {}

    def last_results(self) -> Path | None:
        with suppress(OSError):
            return Path((self._folder / "last").read_text(errors="surrogateescape"))
        return None

    def failed(self) -> set[str]:
        """In the last run that ended, or before it if it was stopped before it had a result for them."""
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._folder / "failed.json").read_bytes(), type=set[str])
        return set()

    def remember(self, cells: Sequence[CellResult], results_file: Path) -> None:
        if cells:
            self._write("failed.json", msgspec.json.encode(still_failing(cells, self.failed())))
        measured = {
            cell.id: cell.attempts[-1].seconds
            for cell in cells
            if cell.attempts and cell.status not in ("error", "cancelled")
        }
        self._write("durations.json", msgspec.json.encode({**self.durations(), **measured}))
        self._write("last", bytes(results_file))

    def find_pass(self, cell_id: str, key: str) -> CellResult | None:
        with suppress(OSError, msgspec.DecodeError):
            kept = msgspec.json.decode((self._folder / "passes" / cell_id).read_bytes(), type=_Pass)
            return kept.result if kept.key == key else None
        return None

    def keep_pass(self, result: CellResult, key: str) -> None:
        self._write(f"passes/{result.id}", msgspec.json.encode(_Pass(key, result)))

    def forget_pass(self, cell_id: str) -> None:
        with suppress(OSError):
            (self._folder / "passes" / cell_id).unlink()

    def _write(self, name: str, content: bytes) -> None:
        with suppress(OSError):
            paths.write_atomically(self._folder / name, content)


def still_failing(cells: Sequence[CellResult], before: Collection[str]) -> set[str]:
    return {cell.id for cell in cells if cell.status in FAILING or (cell.status == "cancelled" and cell.id in before)}
