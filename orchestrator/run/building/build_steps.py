"""Pulls, builds and `prepare`: each done once for all the cells that need it, with a log and a retry budget."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from orchestrator.attempts.backend_errors import diagnose_build
from orchestrator.attempts.events import Progress
from orchestrator.backend_context import BUILD, Action, Log
from orchestrator.causes.classify import Diagnosis
from orchestrator.errors import BackendError, Cancelled, NotBuilt
from orchestrator.plan.cell import Retry
from orchestrator.run.retry import Again, again_outside_tests, with_retries
from orchestrator.util.logfile import LogFile
from orchestrator.util.secrets import Secrets

T = TypeVar("T")
_log = logging.getLogger(__name__)


class _Try(NamedTuple):
    value: Any = None
    failure: Diagnosis | None = None
    more: tuple[str, ...] = ()
    again: Again | None = None


class _ShownStep:
    """Shows one step as it goes, and each reason for its failure only once."""

    def __init__(self, progress: Progress, action: Action, label: str, quiet: bool) -> None:
        self._progress = progress
        self._action = action
        self._label = label
        self._quiet = quiet
        self._last_reason = ""

    def begin(self) -> None:
        self._progress.step_began(self._action, self._label)

    def output(self, text: bytes) -> None:
        self._progress.output(self._label, text)

    def retry(self, why: str, pause: float) -> None:
        self._progress.retrying(self._label, self._unless_told(why), pause)

    def end(self, seconds: float, failure: str | None) -> None:
        self._progress.step_ended(self._action, self._label, seconds, failure and self._unless_told(failure))

    def _unless_told(self, reason: str) -> str:
        _log.debug("%s: %s", self._label, reason)
        is_told = self._quiet or self._last_reason.endswith(reason)
        self._last_reason = reason
        return "" if is_told else reason


class BuildSteps:
    """The `Steps` of one command."""

    def __init__(self, folder: Path, secrets: Secrets, progress: Progress, stop: threading.Event, at_once: int) -> None:
        self.notices: list[str] = []
        self._folder = folder
        self.secrets = secrets
        self._progress = progress
        self._stop = stop
        self._results: dict[str, Future[Any]] = {}
        self._lock = threading.Lock()
        self._turns = _Turns(at_once)

    def once(
        self,
        key: str,
        label: str,
        retry: Retry,
        work: Callable[[Log], T],
        *,
        action: Action = BUILD,
        quick: bool = False,
        resumes: bool = False,
        quiet: bool = False,
    ) -> T:
        with self._lock:
            mine = key not in self._results
            result = self._results.setdefault(key, Future())
            number = len(self._results)
        if mine:
            log = self._folder / f"{number}-{re.sub(r'[^A-Za-z0-9.]+', '-', label)[:80]}.log"
            try:
                shown = _ShownStep(self._progress, action, self.secrets.mask_text(label), quiet)
                with nullcontext() if quick else self._turns.take():
                    result.set_result(self._do(shown, retry, work, log, resumes))
            except BaseException as error:
                result.set_exception(error)
        return cast(T, result.result())

    def notice(self, text: str) -> None:
        text = self.secrets.mask_text(text)
        with self._lock:
            if text in self.notices:
                return
            self.notices.append(text)
        self._progress.notice(text)

    def conceal(self, secret: str) -> None:
        self.secrets.add(secret)

    def _do(self, shown: _ShownStep, retry: Retry, work: Callable[[Log], T], path: Path, resumes: bool) -> T:
        failures: list[Diagnosis] = []

        def attempt() -> _Try:
            if self._stop.is_set():
                raise Cancelled
            began = time.monotonic()
            with LogFile(path, self.secrets, shown.output) as log:
                try:
                    return _Try(work(log.write))
                except BackendError as error:
                    failure, more = diagnose_build(error, log, retry)
                    failures.append(failure)
            seconds = 0.0 if resumes else time.monotonic() - began
            return _Try(failure=failure, more=more, again=again_outside_tests(failures, "image", retry, seconds))

        path.unlink(missing_ok=True)
        shown.begin()
        started = time.monotonic()
        failure: str | None = "stopped"
        try:
            tried = with_retries(attempt, lambda tried: tried.again, retry, self._stop, shown.retry)
            failure = tried.failure.evidence if tried.failure else None
        finally:
            shown.end(time.monotonic() - started, failure)
        if tried.failure:
            raise NotBuilt(tried.failure.evidence, tried.failure.cause, path, tried.more)
        return cast(T, tried.value)


class _Turns:
    """Lets a few in at once, the last to ask first: an image that is under way is finished before another is begun."""

    def __init__(self, at_once: int) -> None:
        self._free = at_once
        self._waiting: list[object] = []
        self._changed = threading.Condition()

    @contextmanager
    def take(self) -> Iterator[None]:
        me = object()
        with self._changed:
            self._waiting.append(me)
            self._changed.wait_for(lambda: self._free and self._waiting[-1] is me)
            self._waiting.pop()
            self._free -= 1
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify_all()
