"""The run loop's retries, with a fake executor and clock."""

import logging
import signal
import threading
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from support.loop import ENVIRONMENT, Events, FakeClock, ScriptedExecutor, ended
from support.matrices import cells

from orchestrator.attempts.work import Work
from orchestrator.run.coordinator import Coordinator
from orchestrator.util.debug_log import debug_log
from orchestrator.util.secrets import Secrets


class Loop:
    """One cell for each script, on a100s."""

    def __init__(self, folder, scripts, retry="{}", **options):
        self.clock, self.stop, self.events = FakeClock(), threading.Event(), Events()
        self.executor = ScriptedExecutor(self.clock, scripts, **options)
        self.coordinator = Coordinator(self.executor, self.stop, self.events, clock=self.clock)
        #: By suite, in the order in which they were settled: each attempt's cause, or why it was not made.
        self.settled = {}
        suites = ", ".join(f"{name}: 'true'" for name in scripts)
        for cell in cells(folder, f"matrix: {{hardware: a100}}\ndefaults: {{retry: {retry}}}\nsuites: {{{suites}}}"):
            self.coordinator.begin(Work(cell, ENVIRONMENT), lambda records, cell=cell: self._settle(cell, records))

    def _settle(self, cell, records):
        assert cell.suite not in self.settled
        self.settled[cell.suite] = [
            record.refusal.kind if record.refusal else record.attempt.cause for record in records
        ]

    def run(self):
        assert self.coordinator.run()
        return self.settled

    def starts(self, suite):
        return [time for time, work in self.executor.started if work.cell.suite == suite]

    def stop_at(self, seconds):
        def never():
            if self.clock.now() >= seconds:
                self.stop.set()
            return False

        self.coordinator.run(until=never)


@pytest.mark.parametrize(
    ("causes", "retry", "made"),
    [
        ([None], "{}", 1),
        (["test", None], "{}", 1),
        (["timeout", None], "{}", 1),
        (["network", None], "{}", 2),
        (["engine", "device", None], "{}", 3),
        (["network", "test", None], "{}", 2),
        (["network"] * 9, "{}", 3),
        (["network"] * 9, "{attempts: 5}", 5),
        (["network", None], "{attempts: 1}", 1),
        (["network", None], "{causes: [timeout]}", 1),
        (["timeout", None], "{causes: [timeout]}", 2),
    ],
)
def test_a_cell_is_retried_by_cause_within_its_budget(tmp_path, causes, retry, made):
    assert Loop(tmp_path, {"unit": [ended(cause) for cause in causes]}, retry).run() == {"unit": causes[:made]}


def test_pauses_double_and_hold_up_no_other_cell(tmp_path):
    scripts = {"shaky": [ended("network"), ended("network"), ended()], "quick": [ended("engine"), ended()]}
    loop = Loop(tmp_path, scripts, "{wait: 20s}")
    assert list(loop.run()) == ["quick", "shaky"]
    first, second, third = loop.starts("shaky")
    assert 20 <= second - first - 10 <= 31
    assert 40 <= third - second - 10 <= 61
    assert [event[1:3] for event in loop.events.told if event[1] == "a100-quick"] == [
        ("a100-quick", "engine: a sign of engine")
    ]


def test_a_retry_avoids_the_gpu_that_failed_and_gets_one_alone_after_memory_ran_out(tmp_path):
    script = [ended("device", gpus=["GPU-1"]), ended("oom", shared_gpu=True), ended("oom"), ended()]
    loop = Loop(tmp_path, {"unit": script}, "{attempts: 9}")
    assert loop.run() == {"unit": ["device", "oom", "oom"]}
    assert [(set(work.need.avoid), work.need.whole) for _, work in loop.executor.started] == [
        (set(), False),
        ({"GPU-1"}, False),
        ({"GPU-1"}, True),
    ]


@pytest.mark.parametrize("machines", [1, 2])
def test_what_a_machine_lacks_is_tried_once_on_each_other(tmp_path, machines):
    assert Loop(tmp_path, {"unit": [ended("host")] * 3}, machines=machines).run() == {"unit": ["host"] * machines}


def test_an_attempt_that_cannot_be_made_leaves_the_last_one_standing(tmp_path):
    assert Loop(tmp_path, {"unit": [ended("device"), None]}).run() == {"unit": ["device"]}


def test_a_stop_ends_a_pause_at_once_and_keeps_the_earlier_attempts(tmp_path):
    loop = Loop(tmp_path, {"unit": [ended("network")]}, "{wait: 1h}")
    loop.stop_at(60)
    assert loop.settled == {"unit": ["network", "cancelled"]}
    assert loop.clock.now() < 61


def test_a_stop_cancels_what_runs_once(tmp_path):
    loop = Loop(tmp_path, {"one": [ended()], "two": [ended()]}, seconds=3600)
    loop.stop_at(5)
    assert loop.settled == {"one": ["cancelled"], "two": ["cancelled"]}
    assert loop.executor.cancellations == 1


def test_an_error_is_raised_only_after_the_other_cells_are_settled(tmp_path):
    loop = Loop(tmp_path, {"broken": [OSError("disk full")], "shaky": [ended("network")]})
    with pytest.raises(OSError, match="disk full"):
        loop.run()
    assert loop.settled == {"shaky": ["network", "cancelled"]}


def test_a_run_that_is_handed_over_cancels_nothing(tmp_path):
    loop = Loop(tmp_path, {"unit": [ended()]})
    assert not loop.coordinator.run(until=lambda: True)
    assert (loop.settled, loop.executor.cancellations) == ({}, 0)


def test_the_debug_log_says_each_minute_what_a_stuck_run_waits_for_and_masks_secrets(tmp_path):
    secrets = Secrets()
    secrets.add("hunter2-hunter2")
    with debug_log(tmp_path / "debug.log", secrets):
        Loop(tmp_path, {"unit": [ended()]}, seconds=200).run()
        logging.getLogger("orchestrator.anything").debug("the token is hunter2-\x1b[0mhunter2")
    text = (tmp_path / "debug.log").read_text()
    assert text.count("still waiting for a100-unit (attempt 1)") == 3
    assert "the token is" in text
    assert "hunter2" not in text


def test_a_signal_whose_handler_outlasts_the_loops_wait_still_cancels():
    stop, job, ends = threading.Event(), Future(), []
    executor = SimpleNamespace(serve=lambda: None, cancel=lambda: job.set_result("cancelled"))
    coordinator = Coordinator(executor, stop, Events())
    coordinator.when_done("a job", job, ends.append)
    ends_by_itself = threading.Timer(60, job.set_result, ["ran to its end"])

    def slow_handler(*_):
        time.sleep(0.3)
        stop.set()

    before = signal.signal(signal.SIGUSR1, slow_handler)
    try:
        ends_by_itself.start()
        threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
        coordinator.run()
    finally:
        ends_by_itself.cancel()
        signal.signal(signal.SIGUSR1, before)
    assert ends == ["cancelled"]
