"""What is tried again, and after what pause: a pull, a build step or a cell."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import tenacity

from orchestrator.errors import RETRIED_CAUSES, Cancelled, Cause
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.plan.cell import Cell, Retry

T = TypeVar("T")

#: Seconds before the second try. Other causes gain nothing from a pause.
FIRST_PAUSE: dict[Cause, float] = {"network": 2.0, "engine": 1.0, "contention": 2.0, "device": 1.0}
LONGEST_PAUSE = 60.0


class Again(NamedTuple):
    """A reason to try once more."""

    cause: Cause
    why: str
    #: Whether it is of use only on another machine.
    elsewhere: bool = False


def is_retried(cause: Cause, retry: Retry) -> bool:
    return cause in (RETRIED_CAUSES if retry.causes is None else retry.causes)


def next_step(cell: Cell, so_far: Sequence[AttemptRecord]) -> Again | None:
    """Why the cell gets another attempt after these, or None if they settle it."""
    retry, last = cell.settings.retry, so_far[-1]
    failure = last.failure
    if failure is None or len(so_far) >= retry.attempts:
        return None
    why = f"{failure.cause}: {failure.evidence}"
    if failure.cause == "oom" and last.setting and last.setting.shared_gpu:
        return Again(failure.cause, f"{why} (next, alone on its GPU)")
    if last.is_known_flake:
        return Again(failure.cause, f"known to be flaky: {failure.evidence}")
    if is_retried(failure.cause, retry):
        return Again(failure.cause, why)
    if failure.cause == "host" and retry.causes is None:
        # What a machine lacks it will go on lacking, but another may have it.
        return Again(failure.cause, why, elsewhere=True)
    return None


def pause_after(tries: int, again: Again, retry: Retry) -> float:
    """Seconds to wait, doubling with each try. Jitter only adds, so that `wait` is a pause that users can count on."""
    state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
    state.attempt_number = tries
    first = FIRST_PAUSE.get(again.cause, 0.0) if retry.wait is None else retry.wait
    backoff = tenacity.wait_exponential(multiplier=first, max=max(first, LONGEST_PAUSE))(state)
    return backoff + tenacity.wait_random(0, backoff / 2)(state)


def with_retries(
    work: Callable[[], T],
    again: Callable[[T], Again | None],
    retry: Retry,
    stop: threading.Event,
    announce: Callable[[str, float], None],
) -> T:
    """The last result of `work`, which is repeated while `again` gives a reason and the budget lasts."""

    def reason(state: tenacity.RetryCallState) -> Again:
        assert state.outcome is not None
        found = again(state.outcome.result())
        assert found is not None
        return found

    def sleep(seconds: float) -> None:
        if stop.wait(seconds):
            raise Cancelled

    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: again(result) is not None),
        stop=tenacity.stop_after_attempt(retry.attempts),
        wait=lambda state: pause_after(state.attempt_number, reason(state), retry),
        sleep=sleep,
        before_sleep=lambda state: announce(reason(state).why, state.upcoming_sleep),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(work)
