"""The run loop. One thread owns all the state, and other threads only post to its inbox."""

import heapq
import itertools
import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, TypeVar

from orchestrator.attempts.events import Progress
from orchestrator.attempts.work import Work
from orchestrator.errors import Cancelled, Refusal
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.run.executor import Executor
from orchestrator.run.retry import Again, next_step, pause_after
from orchestrator.util.text import abbreviated_list

T = TypeVar("T")
Inbox = queue.Queue[Callable[[], None]]
#: Gets all the attempts of one run of a cell, once there is to be no other.
Settled = Callable[[Sequence[AttemptRecord]], None]

#: A request to stop is noticed within this time.
_LONGEST_WAIT = 0.2
_HEARTBEAT_SECONDS = 60.0
_log = logging.getLogger(__name__)


class Clock:
    """Time as the loop sees it."""

    def now(self) -> float:
        return time.monotonic()

    def wait(self, inbox: Inbox, seconds: float) -> Callable[[], None] | None:
        """The next event, if one comes in time."""
        with suppress(queue.Empty):
            return inbox.get(timeout=max(0.0, seconds))
        return None


class _Paused(NamedTuple):
    due: float
    order: int
    work: Work
    settled: Settled


class Coordinator:
    """Submits attempts to an executor, and submits them again for as long as `next_step` says so."""

    def __init__(
        self,
        executor: Executor,
        stop: threading.Event,
        progress: Progress,
        *,
        clock: Clock | None = None,
        may_retry: Callable[[Again], bool] = lambda again: True,
    ) -> None:
        self._executor = executor
        self._stop = stop
        self._progress = progress
        self._clock = clock or Clock()
        self._may_retry = may_retry
        self._inbox: Inbox = queue.Queue()
        self._order = itertools.count()
        #: What is awaited, for the debug log.
        self._awaited: dict[int, object] = {}
        self._paused: list[_Paused] = []
        self._errors: list[Exception] = []
        self._has_cancelled = False
        self._last_heartbeat = self._clock.now()

    def when_done(self, what: object, future: "Future[T]", then: Callable[[T], None]) -> None:
        """`then` is called in the loop's thread."""
        number = next(self._order)
        self._awaited[number] = what

        def deliver() -> None:
            del self._awaited[number]
            then(future.result())

        future.add_done_callback(lambda _: self._inbox.put(deliver))

    def begin(self, work: Work, settled: Settled) -> None:
        if self._stop.is_set():
            settled([*work.earlier, AttemptRecord(refusal=Refusal("cancelled"))])
            return
        _log.debug("submitting %s", work)
        self.when_done(work, self._executor.submit(work), lambda records: self._answered(work, records, settled))

    def run(self, until: Callable[[], bool] = lambda: False) -> bool:
        """Gives whether everything was settled. An error stops the session, and is raised once the rest has ended."""
        seconds = 0.0
        while self._awaited or self._paused:
            self._take_events(seconds)
            self._begin_what_is_due()
            seconds = self._serve()
            self._heartbeat()
            if not self._stop.is_set() and until():
                break
        if self._errors:
            raise self._errors[0]
        return not (self._awaited or self._paused)

    def _answered(self, work: Work, records: Sequence[AttemptRecord], settled: Settled) -> None:
        _log.debug("%s gave %s", work, [record.refusal or record.failure or "no failure" for record in records])
        following = work.after(records)
        again = next_step(work.cell, following.earlier) if records else None
        if again is None or not self._can_retry(again, following):
            settled(following.earlier)
            return
        pause = pause_after(len(following.earlier), again, work.cell.settings.retry)
        if not self._stop.is_set():
            self._progress.retrying(work.name, again.why, pause)
        heapq.heappush(self._paused, _Paused(self._clock.now() + pause, next(self._order), following, settled))

    def _can_retry(self, again: Again, work: Work) -> bool:
        if not self._may_retry(again):
            return False
        with suppress(Cancelled):
            return not again.elsewhere or self._executor.has_other_machine(work)
        return False

    def _take_events(self, seconds: float) -> None:
        event = self._clock.wait(self._inbox, seconds)
        while event:
            try:
                event()
            except Exception as error:
                _log.debug("stopping for an error", exc_info=True)
                self._errors.append(error)
                self._stop.set()
            event = self._clock.wait(self._inbox, 0)

    def _begin_what_is_due(self) -> None:
        while self._paused and (self._stop.is_set() or self._paused[0].due <= self._clock.now()):
            paused = heapq.heappop(self._paused)
            self.begin(paused.work, paused.settled)

    def _serve(self) -> float:
        """Gives how long the loop may wait for an event."""
        waits = [_LONGEST_WAIT]
        if not self._stop.is_set():
            with suppress(Cancelled):
                wanted = self._executor.serve()
                waits += [] if wanted is None else [wanted]
        elif not self._has_cancelled:
            _log.debug("cancelling, with %d builds and attempts under way", len(self._awaited))
            self._has_cancelled = True
            self._executor.cancel()
        if self._paused:
            waits.append(self._paused[0].due - self._clock.now())
        return min(waits)

    def _heartbeat(self) -> None:
        if self._clock.now() - self._last_heartbeat < _HEARTBEAT_SECONDS:
            return
        self._last_heartbeat = self._clock.now()
        awaited = abbreviated_list([str(what) for what in self._awaited.values()], 20)
        _log.debug("still waiting for %s; %d retries are paused", awaited or "nothing", len(self._paused))
