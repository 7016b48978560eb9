"""Where the steps of an unfinished search left their results, so that the same command takes it up."""

import json
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.plan.cell import Pins
from orchestrator.results.record import CellResult
from orchestrator.results.store import load
from orchestrator.util import disk_cache
from orchestrator.util.digests import digest

#: After this, packages and drivers have too likely moved.
_KEPT_SECONDS = 7 * 86400


class Notes:
    def __init__(self, *question: object) -> None:
        """`question` is all that the steps' results depend on, but for the commit and the pins."""
        self._topic = f"bisections/{digest(ascii(question))}"

    def exist(self) -> bool:
        return disk_cache.recall(self._topic, "begun", within=_KEPT_SECONDS) is not None

    def remember(self, commit: str, pins: Pins, folder: Path) -> None:
        disk_cache.remember(self._topic, digest(commit, pins), json.dumps([str(folder), load(folder).run]))
        disk_cache.remember(self._topic, "begun", "")

    def recall(self, commit: str, pins: Pins) -> tuple[CellResult, Path] | None:
        """None also if the results have gone, or another run has written over them."""
        if note := disk_cache.recall(self._topic, digest(commit, pins), within=_KEPT_SECONDS):
            folder, run = json.loads(note)
            with suppress(InputError):
                results = load(Path(folder))
                if results.run == run:
                    return results.cells[0], Path(folder)
        return None

    def forget(self) -> None:
        disk_cache.forget(self._topic)
