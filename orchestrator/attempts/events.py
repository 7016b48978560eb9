"""What a run tells whoever is watching. Every method is called from many threads."""

import logging
from typing import Protocol

from orchestrator.backend_context import Action
from orchestrator.results.record import CellResult

_log = logging.getLogger(__name__)


class Progress(Protocol):
    """Shows a run as it goes."""

    def step_began(self, action: Action, label: str) -> None: ...

    def step_ended(self, action: Action, label: str, seconds: float, failure: str | None) -> None:
        """`failure` is empty if the step failed for a reason that is told elsewhere."""

    def waiting(self, cell: str, blockers: str) -> None: ...

    def running(self, cell: str, gpus: list[str]) -> None: ...

    def output(self, cell: str, text: bytes) -> None: ...

    def retrying(self, name: str, why: str, pause: float) -> None: ...

    def chunk_ended(self, name: str, result: CellResult) -> None: ...

    def finished(self, result: CellResult) -> None: ...

    def notice(self, text: str) -> None: ...


class LoggedProgress:
    """Passes events on, and puts them in the debug log."""

    def __init__(self, shown: Progress) -> None:
        self._shown = shown
        self._blockers: dict[str, str] = {}

    def step_began(self, action: Action, label: str) -> None:
        _log.debug("%s %s", action.doing, label)
        self._shown.step_began(action, label)

    def step_ended(self, action: Action, label: str, seconds: float, failure: str | None) -> None:
        _log.debug("%s: %s after %.1f s", label, action.done if failure is None else "failed", seconds)
        self._shown.step_ended(action, label, seconds, failure)

    def waiting(self, cell: str, blockers: str) -> None:
        if self._blockers.get(cell) != blockers:
            self._blockers[cell] = blockers
            _log.debug("%s waits: %s", cell, blockers)
        self._shown.waiting(cell, blockers)

    def running(self, cell: str, gpus: list[str]) -> None:
        self._blockers.pop(cell, None)
        _log.debug("%s runs on %s", cell, ", ".join(gpus) or "the CPU")
        self._shown.running(cell, gpus)

    def output(self, cell: str, text: bytes) -> None:
        self._shown.output(cell, text)

    def retrying(self, name: str, why: str, pause: float) -> None:
        _log.debug("retrying %s in %.1f s after %s", name, pause, why)
        self._shown.retrying(name, why, pause)

    def chunk_ended(self, name: str, result: CellResult) -> None:
        _log.debug("%s is %s, with %s", name, result.status, result.share)
        self._shown.chunk_ended(name, result)

    def finished(self, result: CellResult) -> None:
        _log.debug("%s is %s%s", result.id, result.status, f": {result.reason}" if result.reason else "")
        self._shown.finished(result)

    def notice(self, text: str) -> None:
        _log.debug("note: %s", text)
        self._shown.notice(text)
