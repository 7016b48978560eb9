"""What is tried again, and after what pause: a pull, a build step or a cell."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import tenacity

from orchestrator.causes.classify import Diagnosis, deserves_another_try, same_failure
from orchestrator.errors import Cancelled, Cause, Phase
from orchestrator.judging.attempt_record import AttemptRecord, Finding
from orchestrator.judging.kept_passes import fails_in_a_new_way
from orchestrator.plan.cell import Cell, Retry

T = TypeVar("T")

#: Seconds before the second try. Other causes gain nothing from a pause.
FIRST_PAUSE: dict[Cause, float] = {"network": 2.0, "engine": 1.0, "contention": 2.0, "device": 1.0}
LONGEST_PAUSE = 60.0
#: A build step that failed within this time is cheap enough to try again for no known reason.
SHORT_STEP_SECONDS = 120.0


class Again(NamedTuple):
    """A reason to try once more."""

    cause: Cause
    why: str
    #: Whether it is of use only on another machine.
    elsewhere: bool = False


def next_step(cell: Cell, so_far: Sequence[AttemptRecord]) -> Again | None:
    """Why the cell gets another attempt after these, or None if they settle it."""
    retry = cell.settings.retry
    if again := _within_the_budget(retry, so_far):
        return again
    # This happens at most once, since no later attempt leaves tests out.
    if finding := fails_in_a_new_way(so_far, retry):
        return Again(finding.cause, f"a new failure when only some tests ran, so all will run: {finding.evidence}")
    return None


def _within_the_budget(retry: Retry, so_far: Sequence[AttemptRecord]) -> Again | None:
    """Each failure must have a reason."""
    last = so_far[-1]
    if last.failure is None or len(so_far) >= retry.attempts:
        return None
    if last.failure.is_unexplained_start:
        starts = [Diagnosis(each.failure.cause, each.failure.evidence, known=False) for each in so_far if each.failure]
        return again_outside_tests(starts, "start", retry)
    reasons = []
    for finding in last.failure.each():
        reason = _reason_for(finding, last, retry)
        if reason is None:
            return None
        reasons.append(reason)
    return max(reasons, key=lambda again: (again.elsewhere, again.cause in FIRST_PAUSE))


def _reason_for(finding: Finding, record: AttemptRecord, retry: Retry) -> Again | None:
    why = f"{finding.cause}: {finding.evidence}"
    if finding.cause == "oom" and record.setting and record.setting.shared_gpu:
        return Again(finding.cause, f"{why} (next, alone on its GPU)")
    if record.is_flaky(finding):
        return Again(finding.cause, f"known to be flaky: {finding.evidence}")
    if retry.covers(finding.cause):
        return Again(finding.cause, why)
    if finding.cause == "host" and retry.causes is None:
        # What a machine lacks it will go on lacking, but another may have it.
        return Again(finding.cause, why, elsewhere=True)
    return None


def again_outside_tests(failures: Sequence[Diagnosis], phase: Phase, retry: Retry, seconds: float = 0) -> Again | None:
    """For a pull, a build step or a start: its `failures` so far, and how long the last try took."""
    *earlier, last = failures
    if retry.covers(last.cause):
        return Again(last.cause, f"{last.cause}: {last.evidence}")
    is_cheap = retry.causes is None and seconds <= SHORT_STEP_SECONDS
    if is_cheap and deserves_another_try(last, phase) and not any(same_failure(last, one) for one in earlier):
        return Again(last.cause, f"an unrecognised failure: {last.evidence}")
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
