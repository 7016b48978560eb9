"""Takes each cell's result into the record, and stops the run when going on is pointless."""

from collections import Counter

from msgspec.structs import replace

from orchestrator.errors import Cause, Refusal
from orchestrator.judging.attempt_record import AttemptRecord, Setting
from orchestrator.judging.conclusion import conclude
from orchestrator.results.gpu_time import gpu_seconds
from orchestrator.results.record import FAILING, CellResult, Results
from orchestrator.results.store import Recorder
from orchestrator.run.session import RunSession

#: A run stops for one infrastructure cause at half its cells, but at no fewer and no more than these.
_FEWEST_TO_STOP, _MOST_TO_STOP = 5, 10


class ResultCollector:
    def __init__(self, session: RunSession, results: Results, recorder: Recorder) -> None:
        self._session = session
        self._results = results
        self._recorder = recorder
        self._positions = {cell.id: position for position, cell in enumerate(results.cells)}
        self._left = len(results.cells)
        self._ran = 0
        self._errors: Counter[Cause] = Counter()

    def so_far(self, cell_id: str) -> CellResult:
        return self._results.cells[self._positions[cell_id]]

    def refuse(self, cell_id: str, refusal: Refusal, setting: Setting | None = None) -> None:
        self.enter(conclude(self.so_far(cell_id), [AttemptRecord(refusal=refusal, setting=setting)]))

    def enter(self, result: CellResult) -> None:
        stop = self._session.stop
        blank = self.so_far(result.id)
        result = replace(result, source=blank.source, narrowed_to=blank.narrowed_to, required=blank.required)
        result.gpu_seconds = gpu_seconds(result)
        self._results.gpu_seconds = round(self._results.gpu_seconds + result.gpu_seconds, 3)
        self._results.cells[self._positions[result.id]] = result
        self._left -= 1
        self._recorder.changed()
        self._session.progress.finished(result)
        if self._recorder.error:
            stop.set()
        why = self._reason_to_stop(result)
        if why and self._left and not stop.is_set():
            stop.set()
            self._session.notice(f"stopped early: {why}")

    def _reason_to_stop(self, result: CellResult) -> str | None:
        if self._session.options.fail_fast and result.status in FAILING:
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
