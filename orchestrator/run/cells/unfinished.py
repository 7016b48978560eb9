"""Keeps a cell's finished tests until it has ended, so that --failed can take up a run that was stopped."""

import threading
from collections.abc import Sequence

from orchestrator.history.project_history import History
from orchestrator.judging.attempt_record import JudgedTest
from orchestrator.judging.kept_passes import to_take_up


class Unfinished:
    """`key` stands for all of the cell's inputs. Its chunks call `keep` from their own threads."""

    def __init__(self, history: History, cell_id: str, key: str, *, takes_up: bool) -> None:
        self._history = history
        self._cell_id = cell_id
        self._key = key
        self._lock = threading.Lock()
        self._has_ended = False
        self.taken_up = self._tests = history.find_unfinished(cell_id, key) if takes_up else ()

    def keep(self, tests: Sequence[JudgedTest]) -> None:
        with self._lock:
            if tests and not self._has_ended:
                self._tests = to_take_up(self._tests, tests)
                self._history.keep_unfinished(self._cell_id, self._key, self._tests)

    def forget(self) -> None:
        with self._lock:
            self._has_ended = True
            self._tests = self.taken_up = ()
            self._history.forget_unfinished(self._cell_id)
