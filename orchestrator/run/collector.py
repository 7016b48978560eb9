"""Takes each cell's result into the record, and stops the run when going on is pointless."""

import threading
from collections import Counter
from collections.abc import Callable

from orchestrator.errors import Cause
from orchestrator.results.record import FAILING, CellResult, Results
from orchestrator.results.store import Recorder
from orchestrator.run.events import Progress

#: A run stops for one infrastructure cause at half its cells, but at no fewer and no more than these.
_FEWEST_TO_STOP, _MOST_TO_STOP = 5, 10


class ResultCollector:
    def __init__(
        self,
        results: Results,
        recorder: Recorder,
        progress: Progress,
        notice: Callable[[str], None],
        stop: threading.Event,
        *,
        fail_fast: bool,
    ) -> None:
        self._results = results
        self._recorder = recorder
        self._progress = progress
        self._notice = notice
        self._stop = stop
        self._fail_fast = fail_fast
        self._positions = {cell.id: position for position, cell in enumerate(results.cells)}
        self._left = len(results.cells)
        self._ran = 0
        self._errors: Counter[Cause] = Counter()
        self._lock = threading.Lock()

    def so_far(self, cell_id: str) -> CellResult:
        return self._results.cells[self._positions[cell_id]]

    def enter(self, result: CellResult) -> None:
        with self._lock:
            self._results.cells[self._positions[result.id]] = result
            self._left -= 1
            why = self._reason_to_stop(result)
        self._recorder.changed()
        self._progress.finished(result)
        if self._recorder.error:
            self._stop.set()
        if why and self._left and not self._stop.is_set():
            self._stop.set()
            self._notice(f"stopped early: {why}")

    def _reason_to_stop(self, result: CellResult) -> str | None:
        if self._fail_fast and result.status in FAILING:
            return f"{result.id} is {result.status}, and --fail-fast was given"
        self._ran += bool(result.attempts)
        if result.status != "error" or not result.attempts or result.cause is None:
            return None
        self._errors[result.cause] += 1
        count = self._errors[result.cause]
        enough = min(max(_FEWEST_TO_STOP, (self._ran + self._left) // 2 + 1), _MOST_TO_STOP)
        if count >= enough and count > self._ran / 2:
            return f"{count} of the first {self._ran} cells failed for one cause, {result.cause}: {result.reason}"
        return None
