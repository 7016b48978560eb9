"""The ends of the logs, for reports that carry them along."""

import os
from collections.abc import Iterator
from pathlib import Path

from orchestrator.results.record import FAILING, Results
from orchestrator.results.store import locate
from orchestrator.util.text import printable

# Bytes for one log, and for all the logs of the kind.
_TROUBLED = 64 * 1024, 3 * 1024 * 1024
_QUIET = 4 * 1024, 512 * 1024


class Tails:
    """Shares the room among a run's logs, of which those that show trouble get more. Each is read when asked for."""

    def __init__(self, results: Results, folder: Path) -> None:
        self._folder = folder
        troubled: dict[str | None, None] = {}
        quiet: dict[str | None, None] = {}
        for cell in results.cells:
            troubled[cell.build_log] = None
            for attempt in cell.attempts:
                (troubled if attempt.cause or cell.status in FAILING else quiet)[attempt.log] = None
        self._sizes: dict[str, int] = {}
        for names, (most, total) in ((quiet, _QUIET), (troubled, _TROUBLED)):
            size = min(most, total // max(len(names), 1))
            self._sizes.update((name, size) for name in names if name)

    def of(self, name: str | None) -> str | None:
        """By the path that the results give."""
        path = locate(self._folder, name)
        return _tail(path, self._sizes[name]) if name and path else None

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return ((name, text) for name in self._sizes if (text := self.of(name)) is not None)


def _tail(path: Path, size: int) -> str:
    try:
        with path.open("rb") as file:
            skipped = file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            text = printable(file.read(size).decode(errors="replace"))
    except OSError as error:
        return f"[this log cannot be read: {error.strerror}]"
    if not skipped:
        return text
    whole_lines = text.partition("\n")[2] or text
    return f"[only the end of this log is shown]\n{whole_lines}"
