import threading

import pytest

from orchestrator.causes.classify import Diagnosis
from orchestrator.errors import Cancelled
from orchestrator.plan.cell import Retry
from orchestrator.run.retry import SHORT_STEP_SECONDS, Again, again_outside_tests, with_retries


class NeverStops(threading.Event):
    def wait(self, timeout=None):
        return False


def pauses(cause, retry):
    seen = []
    with_retries(lambda: None, lambda _: Again(cause, ""), retry, NeverStops(), lambda _, pause: seen.append(pause))
    return seen


def test_pauses_double_with_jitter_up_to_a_minute():
    seen = pauses("network", Retry(attempts=8))
    floors = [2, 4, 8, 16, 32, 60, 60]
    assert all(floor <= pause <= floor * 1.5 for floor, pause in zip(floors, seen, strict=True))
    assert seen != floors


def test_a_flake_is_tried_again_at_once_unless_the_file_asks_for_a_pause():
    assert pauses("test", Retry()) == [0, 0]
    assert pauses("test", Retry(wait=5))[0] >= 5


def test_a_stop_ends_the_pause():
    stop = threading.Event()
    with pytest.raises(Cancelled):
        with_retries(lambda: None, lambda _: Again("network", ""), Retry(wait=3600), stop, lambda *_: stop.set())


def test_only_a_short_step_is_tried_again_for_no_known_reason():
    odd = [Diagnosis("config", "the frobnicator gave up", known=False)]
    assert again_outside_tests(odd, "image", Retry(), SHORT_STEP_SECONDS)
    assert not again_outside_tests(odd, "image", Retry(), SHORT_STEP_SECONDS + 1)
    assert again_outside_tests([Diagnosis("network", "reset")], "image", Retry(), 3600)
