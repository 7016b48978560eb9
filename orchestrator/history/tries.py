"""What a cell's result says about a test: each time that it was tried, where, and with which errors."""

import functools
from collections import Counter
from typing import NamedTuple

from orchestrator.causes.classify import classify
from orchestrator.errors import MACHINE_CAUSES
from orchestrator.results.analysis.failures import last_failure
from orchestrator.results.record import Attempt, CellResult, Failure, TestResult

_LONGEST_MESSAGE = 4000
_LONGEST_STATEMENT = 300


class Error(NamedTuple):
    """As much of a failure as tells it from another. Line numbers move with every edit, so the code stands for them."""

    message: str
    file: str
    statement: str

    @classmethod
    def of(cls, failure: Failure) -> "Error":
        marked = [line[1:].strip() for line in failure.detail.splitlines() if line.startswith("> ")]
        statement = marked[-1][:_LONGEST_STATEMENT] if marked else ""
        return cls(failure.message[:_LONGEST_MESSAGE], failure.file or "", statement)


class Try(NamedTuple):
    #: None if the result has no attempts.
    attempt: Attempt | None
    #: Empty for a pass.
    errors: list[Error]


def is_troubled(test: TestResult) -> bool:
    return bool(test.failures) or test.status == "failed"


def tries_of(test: TestResult, cell: CellResult) -> list[Try]:
    """Oldest first, for a troubled test. A failure that was the machine's says nothing of the test, and is no try."""
    failures: dict[int, list[Error]] = {}
    for failure in test.failures or [last_failure(test)]:
        failures.setdefault(failure.attempt, []).append(Error.of(failure))
    passed_at_last = test.status in ("passed", "flaky")
    tries = []
    for number, errors in sorted(failures.items()):
        attempt = cell.attempts[number - 1] if 1 <= number <= len(cell.attempts) else None
        cause = attempt.cause if attempt else cell.cause
        if attempt and attempt.gpus and any(_is_device_fault(error.message) for error in errors):
            cause = "device"
        # Memory runs out on a shared GPU, and the test then gets a whole one.
        if cause not in MACHINE_CAUSES and not (cause == "oom" and passed_at_last):
            tries.append(Try(attempt, errors))
    passes = _passes_under_repeat(test, cell, failed_in=set(failures))
    if passed_at_last and not passes:
        own = [each for each in cell.attempts if not (test.chunk and each.chunk) or each.chunk[0] == test.chunk]
        return [*tries, Try(own[-1] if own else None, [])]
    return [*tries, *passes] if passed_at_last else [*passes, *tries]


def device_faults(cell: CellResult) -> dict[int, str]:
    """By attempt, those that a test met. The attempt's own cause may be another test's real failure."""
    if not any(attempt.gpus for attempt in cell.attempts):
        return {}
    failures = (failure for test in cell.tests for failure in test.failures)
    return {each.attempt: each.message for each in failures if _is_device_fault(each.message[:_LONGEST_MESSAGE])}


@functools.lru_cache(maxsize=4096)
def _is_device_fault(message: str) -> bool:
    return classify(message, failures=[message]).cause == "device"


def _passes_under_repeat(test: TestResult, cell: CellResult, failed_in: set[int]) -> list[Try]:
    """The rates say how often it passed on each GPU."""
    rates = [rate for rate in cell.repeats.rates if rate.test == test.id] if cell.repeats else []
    left = Counter({rate.gpu: rate.runs - rate.failures for rate in rates})
    passes = []
    for number, attempt in enumerate(cell.attempts, 1):
        gpus = ",".join(attempt.gpus) or None
        if number not in failed_in and left[gpus] > 0:
            left[gpus] -= 1
            passes.append(Try(attempt, []))
    return passes
