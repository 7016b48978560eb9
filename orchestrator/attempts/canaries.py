"""Remembers on which GPUs a canary has passed, so that it need not run for every cell."""

import threading
from collections.abc import Collection, Sequence

from orchestrator.attempts.jobs import canaries_of
from orchestrator.attempts.work import Work
from orchestrator.hardware.model import Gpu


class ProvenGpus:
    def __init__(self) -> None:
        self._proven: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def covers(self, work: Work, gpus: Sequence[Gpu]) -> bool:
        setup = _setup(work)
        return all((setup, gpu.id) in self._proven for gpu in gpus)

    def add(self, work: Work, gpus: Sequence[Gpu]) -> None:
        setup = _setup(work)
        with self._lock:
            self._proven.update((setup, gpu.id) for gpu in gpus)

    def forget(self, gpu_ids: Collection[str]) -> None:
        with self._lock:
            self._proven = {(setup, gpu) for setup, gpu in self._proven if gpu not in gpu_ids}


def _setup(work: Work) -> str:
    """A cell's own settings can hide the GPU as well as its image can."""
    settings = work.cell.settings
    canaries = canaries_of(work.cell) + settings.canary
    return repr((work.environment.id, settings.env, settings.mounts, settings.docker, canaries))
