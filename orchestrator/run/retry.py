"""The tenacity policy behind every retry: of a pull, a build or a cell."""

import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import tenacity

from orchestrator.backends.api import Cancelled
from orchestrator.errors import RETRIED_CAUSES, Cause
from orchestrator.plan.cell import Retry

T = TypeVar("T")

#: Seconds before the second try. Other causes gain nothing from a pause.
FIRST_PAUSE: dict[Cause, float] = {"network": 2.0, "engine": 1.0, "contention": 2.0, "device": 1.0}
LONGEST_PAUSE = 60.0


class Again(NamedTuple):
    """A reason to try once more."""

    cause: Cause
    why: str


def is_retried(cause: Cause, retry: Retry) -> bool:
    return cause in (RETRIED_CAUSES if retry.causes is None else retry.causes)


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

    def pause(state: tenacity.RetryCallState) -> float:
        first = FIRST_PAUSE.get(reason(state).cause, 0.0) if retry.wait is None else retry.wait
        backoff = tenacity.wait_exponential(multiplier=first, max=max(first, LONGEST_PAUSE))(state)
        # Jitter only adds, so that `wait` is a pause that users can count on.
        return backoff + tenacity.wait_random(0, backoff / 2)(state)

    def sleep(seconds: float) -> None:
        if stop.wait(seconds):
            raise Cancelled

    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: again(result) is not None),
        stop=tenacity.stop_after_attempt(retry.attempts),
        wait=pause,
        sleep=sleep,
        before_sleep=lambda state: announce(reason(state).why, state.upcoming_sleep),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(work)
