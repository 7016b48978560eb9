"""Which runs answer a failure, for --failed and --failed-tests."""

import pytest
from support.results import cell, failed_test, results

from orchestrator.history.open_failures import OpenFailure, open_after
from orchestrator.results import record
from orchestrator.results.merge import merge

BOTH = OpenFailure(frozenset("xy"))
WHOLE = OpenFailure()
SOME = ["-k", "some"]
RERUN = [f"{record.ONLY_FAILED_TESTS}=digest"]


def run(status, words=(), passed="", failed=""):
    tests = [*(record.TestResult(id=name, status="passed") for name in passed), *map(failed_test, failed)]
    return results(cell("a", status, tests=tests), plan=record.Plan(args=list(words)))


@pytest.mark.parametrize(
    ("before", "ran", "after"),
    [
        (BOTH, run("passed", passed="z"), None),
        (BOTH, run("passed", ["-x", "-v"], passed="z"), None),
        (BOTH, run("failed", failed="z"), OpenFailure(frozenset("z"))),
        (BOTH, run("passed", SOME, passed="z"), BOTH),
        (BOTH, run("skipped", SOME), BOTH),
        (BOTH, run("unavailable"), BOTH),
        (BOTH, run("passed", SOME, passed="x"), OpenFailure(frozenset("y"))),
        (BOTH, run("passed", SOME, passed="xy"), None),
        (BOTH, run("failed", SOME, failed="z"), OpenFailure(frozenset("xyz"))),
        (BOTH, run("failed", RERUN, failed="x"), BOTH),
        (BOTH, run("passed", RERUN, passed="xy"), None),
        (WHOLE, run("passed", SOME, passed="z"), WHOLE),
        (WHOLE, run("failed", SOME, failed="z"), WHOLE),
        (OpenFailure(narrowing=tuple(SOME)), run("passed", SOME), None),
    ],
)
def test_what_a_run_leaves_open(before, ran, after):
    expected = {"left-out": WHOLE} | ({"a": after} if after else {})
    assert open_after(ran, {"a": before, "left-out": WHOLE}) == expected
    assert open_after(ran, expected) == expected
    assert open_after(merge([ran]), {"a": before, "left-out": WHOLE}) == expected
