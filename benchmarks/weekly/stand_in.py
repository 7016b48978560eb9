"""The conftest.py of the week's project. A test does no work: it logs how long it would take, and meets its fault.

$WEEK_JOB is a folder that outlasts retries and reruns. It has the job's `orders.json`, and gets `log.jsonl`.
"""

import json
import os
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

#: Only a commit with this file has broken tests, so that they pass when hwmatrix tries them at its base.
BREAKS = "docs/breaks.md"
ERRORS = {
    "broken": AssertionError("Tensor-likes are not close!"),
    "flake": AssertionError("the sample's frequencies are too far from the distribution"),
    "device": RuntimeError("CUDA error: uncorrectable ECC error encountered"),
    "network": ConnectionError("HTTPSConnectionPool(host='edge.urm.nvidia.com', port=443): Read timed out."),
}


class Process:
    """One start of pytest."""

    def __init__(self, folder: Path) -> None:
        self.seconds: dict[str, float] = {}
        self._orders = json.loads((folder / "orders.json").read_text())
        self._log = folder / "log.jsonl"
        earlier = map(json.loads, self._log.read_text().splitlines())
        self._past_faults = {test for test, _, fault in earlier if fault and fault != "broken"}
        self._warm_files: set[str] = set()
        self._has_lost_the_gpu = False

    def run(self, test: str, seconds: float, start_up: float, warm_up: float) -> None:
        if self._has_lost_the_gpu:
            raise ERRORS["device"].with_traceback(None)
        file = test.partition("::")[0]
        seconds += (0 if self._warm_files else start_up) + (0 if file in self._warm_files else warm_up)
        self._warm_files.add(file)
        self.seconds[test] = seconds
        time.sleep(seconds * self._orders["pace"])
        fault = None if test in self._past_faults else self._orders["faults"].get(test)
        if fault == "broken" and not Path(BREAKS).exists():
            fault = None
        with self._log.open("a") as log:
            print(json.dumps([test, seconds, fault]), file=log)
        self._has_lost_the_gpu = fault == "device"
        if fault:
            raise ERRORS[fault].with_traceback(None)


PROCESS = pytest.StashKey[Process]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[PROCESS] = Process(Path(os.environ["WEEK_JOB"]))


@pytest.fixture
def work(request: pytest.FixtureRequest) -> Callable[..., None]:
    return lambda *times: request.config.stash[PROCESS].run(request.node.nodeid, *times)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    report.duration = item.config.stash[PROCESS].seconds.get(item.nodeid, 0) if report.when == "call" else 0
    return report
