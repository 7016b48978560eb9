"""Finds a test runner that was started in the background, and that nothing waited for."""

from __future__ import annotations

import os
import time
from typing import Iterable

from .plugin.hwmatrix_pytest import protocol

_RUNNERS = ("pytest", "py.test", "unittest", "ctest")
#: PF_FORKNOEXEC, among the flags in /proc/PID/stat.
_ONLY_FORKED = 0x40
_TIME_TO_START = 0.2


def runner_among(pids: Iterable[int]) -> str | None:
    """Not a process that a runner forked, which has its command line, nor one that a test started."""
    give_up = time.monotonic() + _TIME_TO_START
    for pid in pids:
        try:
            # A shell may end before its last job has become the program that it names.
            while _is_only_forked(pid) and time.monotonic() < give_up:
                time.sleep(0.01)
            if _is_only_forked(pid) or protocol.NESTED_VARIABLE in _read(pid, "environ"):
                continue
            names = map(os.path.basename, _read(pid, "cmdline").split("\0")[:4])
        except OSError:
            continue  # It has just ended.
        runner = next((name for name in names if name in _RUNNERS), None)
        if runner:
            return runner
    return None


def _is_only_forked(pid: int) -> bool:
    return bool(int(_read(pid, "stat").rpartition(")")[2].split()[6]) & _ONLY_FORKED)


def _read(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", encoding="latin-1") as file:
        return file.read()
