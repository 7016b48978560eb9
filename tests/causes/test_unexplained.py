"""One more try for what no pattern knows, outside the tests."""

import pytest

from orchestrator.causes.classify import Diagnosis, classify, deserves_another_try, gravest, same_failure
from orchestrator.errors import RETRIED_CAUSES


def traceback(exception):
    return f'Traceback (most recent call last):\n  File "setup.py", line 3, in main\n    go()\n{exception}\n'


def is_tried_again(log, phase, exit_code=1):
    found = classify(log, phase=phase, exit_code=exit_code)
    return found.cause in RETRIED_CAUSES or deserves_another_try(found, phase)


@pytest.mark.parametrize("log", ["", "the gears slipped", traceback("RuntimeError: the gears slipped")])
def test_only_outside_the_tests(log):
    assert not classify(log, exit_code=1).known
    assert [is_tried_again(log, phase) for phase in ("image", "start", "test")] == [True, True, False]


@pytest.mark.parametrize(
    ("log", "exit_code"),
    [
        ("manifest unknown", 1),
        ("write /layer: no space left on device", 1),
        ("kernel.cu(12): error: identifier is undefined", 2),
        (traceback("NameError: name 'vresion' is not defined"), 1),
        ("", 127),
        ("", 139),
    ],
)
def test_a_failure_that_is_known_to_last_gets_none(log, exit_code):
    assert not is_tried_again(log, "image", exit_code)


@pytest.mark.parametrize("phase", ["image", "start", "test"])
@pytest.mark.parametrize(
    "log",
    [
        traceback("AssertionError: 1 != 2"),
        traceback("AssertionError"),
        "FAILED test_a.py::test_text - assert 'TLS handshake timeout' == ''\n1 failed in 0.1s",
        "sum.cc:9: Failure\nExpected equality of these values:\n  3\n  4\n[  FAILED  ] Sum.Small",
        "--- FAIL: TestSum (0.00s)\n    sum_test.go:9: 3, want 4",
        "check: a.c:3: main: Assertion `sum == 4' failed.",
        "GPU 1: uncorrectable ECC error\nresults differ at index 7",
    ],
)
def test_a_failed_comparison_gets_none_even_in_a_build_step(log, phase):
    assert not is_tried_again(log, phase)


def test_a_users_pattern_makes_a_failure_known():
    found = classify("the gears slipped", phase="image", patterns=[("gears", "config")])
    assert not deserves_another_try(found, "image")


def test_a_known_failure_speaks_for_an_unknown_one():
    known = Diagnosis("config", "manifest unknown")
    assert gravest([Diagnosis("config", "no idea", known=False), known]) == known


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("worker 4312 gave up after 950ms", "worker 77 gave up after 1m2.5s"),
        ("cannot read /tmp/pip-req-build-k2_xw9ab/a.txt", "cannot read /tmp/pip-req-build-zzqhrmvt/a.txt"),
        ("cannot read /tmp/tmpab_c3xyz/a.txt", "cannot read /tmp/tmpqwertyui/a.txt"),
        ("container 0f3a9c1be2d4 is odd", "container bb17e0a45cfd is odd"),
        ("ref k3j2h1g0f9e8d7c6b5a4zyxwv is odd", "ref q1w2e3r4t5y6u7i8o9p0asdfg is odd"),
        ("<Job at 0x7f3ab0> is odd", "<Job at 0x55de1c>  is odd"),
    ],
)
def test_the_same_failure_but_for_what_changes_between_tries(one, other):
    assert same_failure(Diagnosis("config", one), Diagnosis("config", other))


def test_other_words_or_another_cause_are_another_failure():
    first = Diagnosis("config", "cannot read /tmp/tmpab_c3xyz/a.txt")
    assert not same_failure(first, Diagnosis("config", "cannot read /tmp/tmpab_c3xyz/b.txt"))
    assert not same_failure(first, Diagnosis("config", "cannot write /tmp/tmpab_c3xyz/a.txt"))
    assert not same_failure(first, first._replace(cause="host"))
