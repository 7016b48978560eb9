"""Stand-ins for the run loop's surroundings: time passes only when the loop waits, and attempts follow a script."""

import queue
from concurrent.futures import Future

from orchestrator.backends.job import Environment
from orchestrator.errors import Refusal, is_excusable
from orchestrator.judging.attempt_record import AttemptFailure, AttemptRecord, Setting
from orchestrator.results.record import Attempt
from orchestrator.run.coordinator import Clock
from orchestrator.run.executor import Executor

ENVIRONMENT = Environment(name="none", id="none")


def ended(cause=None, *, gpus=(), shared_gpu=False, **fields):
    """The record of an attempt that failed for that cause, or passed."""
    evidence = cause and f"a sign of {cause}"
    return AttemptRecord(
        attempt=Attempt(exit_code=1 if cause else 0, cause=cause, evidence=evidence, gpus=list(gpus)),
        failure=cause and AttemptFailure(cause, evidence, is_excusable(cause)),
        setting=Setting(shared_gpu=shared_gpu),
        **fields,
    )


class FakeClock(Clock):
    def __init__(self):
        self.seconds = 0.0

    def now(self):
        return self.seconds

    def wait(self, inbox, seconds):
        try:
            return inbox.get_nowait()
        except queue.Empty:
            self.seconds += max(0.0, seconds)
            assert self.seconds < 1e5, "the loop does not end"
            return None


class Events:
    """A `Progress` that keeps what it is told, as (method, *arguments)."""

    def __init__(self):
        self.told = []

    def __getattr__(self, name):
        return lambda *arguments: self.told.append((name, *arguments))


class ScriptedExecutor(Executor):
    """Answers each of a suite's attempts with the next of its records, or an exception, after `seconds`."""

    def __init__(self, clock, scripts, *, seconds=10, machines=1):
        self._clock = clock
        self._scripts = scripts
        self._seconds = seconds
        self._machines = machines
        self._running = []
        #: The time of each submission, with its work.
        self.started = []
        self.cancellations = 0

    def submit(self, work):
        answer = Future()
        self.started.append((self._clock.now(), work))
        self._running.append((self._clock.now() + self._seconds, work, answer))
        return answer

    def serve(self):
        while self._running and self._running[0][0] <= self._clock.now():
            _, work, answer = self._running.pop(0)
            outcome = self._scripts[work.cell.suite][work.number - 1]
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result([outcome] if outcome else [])
        return 0.125

    def cancel(self):
        self.cancellations += 1
        while self._running:
            self._running.pop()[2].set_result([AttemptRecord(refusal=Refusal("cancelled"))])

    def has_other_machine(self, work):
        return work.number <= self._machines
