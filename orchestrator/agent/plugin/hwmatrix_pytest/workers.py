"""`workers`: has pytest-xdist start them, each with one GPU."""

from __future__ import annotations

import os
from typing import Any

import pytest

from . import protocol
from .session import read_job

_NO_XDIST = (
    "`workers` needs pytest-xdist, which this pytest has not loaded; add it to `pip` or to the image,"
    " and name it with `-p xdist.plugin` if plugins are not loaded by themselves"
)


def announce_workers(records: str, config: Any) -> None:
    """pytest-cov looks for workers in the first reading of the options, and breaks if they come later."""
    option = config.known_args_namespace
    count = _count_to_add(records, config, option)
    if count and hasattr(option, "numprocesses"):
        option.numprocesses = count


def ask_for_workers(records: str, config: Any) -> None:
    """Before xdist reads its options."""
    count = _count_to_add(records, config, config.option)
    if not count:
        return
    if not hasattr(config.option, "numprocesses"):
        protocol.Journal(os.path.join(records, protocol.AGENT_JOURNAL)).write("unfit", text=_NO_XDIST)
        raise pytest.UsageError(_NO_XDIST)
    config.option.numprocesses = count


def _count_to_add(records: str, config: Any, option: Any) -> int:
    """A command's own -n, `-p no:xdist` and a debugger all win."""
    workers = read_job(records).get("workers")
    if not workers or config.pluginmanager.is_blocked("xdist"):
        return 0
    if any(getattr(option, name, False) for name in ("usepdb", "trace", "help", "version", "collectonly", "tx")):
        return 0
    return int(workers["count"]) if getattr(option, "numprocesses", None) is None else 0


class Pinning:
    def __init__(self, workers: dict[str, Any]) -> None:
        self._count: int = workers["gpus"]
        self._variable: str = workers["variable"]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        """A worker has these variables before it imports anything, and so has the one that replaces it."""
        listed = os.environ.get(self._variable)
        gpus = listed.split(",") if listed is not None else [str(number) for number in range(self._count)]
        for number, spec in enumerate(specs):
            spec.env.update({self._variable: gpus[number % len(gpus)], "HWMATRIX_GPUS": "1"})
