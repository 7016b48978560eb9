"""Processes that compute on a GPU without a lease."""

import math
import os
import time
from pathlib import Path

from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.discovery.sysfs import read
from orchestrator.hardware.model import Gpu

#: Asking the driver is slow next to a poll, so an answer is kept this long.
REMEMBER_SECONDS = 0.5
# The MPS server stays on its GPU while it has no client. The kernel cuts names at 15 characters.
_IDLE_SERVICES = ("nvidia-cuda-mps",)


class ForeignProcesses:
    def __init__(self, machine: Machine) -> None:
        self._watchers = machine.watchers
        self._answers: dict[str, tuple[float, list[str]]] = {}

    def on(self, gpu: Gpu) -> list[str]:
        """Ask only of a GPU with no lease, since the driver's pid does not tell a cell's process from another."""
        if gpu.id not in self._watchers:
            return []
        asked, processes = self._answers.get(gpu.id, (-math.inf, []))
        if time.monotonic() - asked >= REMEMBER_SECONDS:
            names = {pid: read(Path(f"/proc/{pid}/comm")) for pid in self._watchers[gpu.id]() if pid != os.getpid()}
            processes = [
                f"{name or 'a process'} (pid {pid})" for pid, name in names.items() if name not in _IDLE_SERVICES
            ]
            self._answers[gpu.id] = (time.monotonic(), processes)
        return processes
