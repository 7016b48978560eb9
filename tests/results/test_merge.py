import itertools

import pytest
from support.results import cell, failed_test, results

from orchestrator.results.exit_code import exit_code, explain_exit
from orchestrator.results.merge import merge
from orchestrator.results.record import Attempt, TestResult


def shard(index, count=3, **fields):
    return results(cell(f"cell-{index}"), shard=(index, count), **fields)


def try_of(status, started, **fields):
    """A run of one cell, with one attempt."""
    test = failed_test("t", f"failed at {started}") if status == "failed" else TestResult(id="t", status="passed")
    return results(cell("a", status, attempts=[Attempt(log=f"{started}.log")], tests=[test]), started=started, **fields)


def test_all_shards_make_a_whole():
    merged = merge([shard(3), shard(1), shard(2)])
    assert (exit_code(merged), merged.complete, merged.notices, len(merged.cells)) == (0, True, [], 3)
    assert (merged.plan.shard, merged.plan.digest, merged.source.commit) == (None, "plan-1", "c1")


def test_missing_shards_are_named_until_they_come():
    partial = merge([shard(2), shard(2)])
    assert (exit_code(partial), partial.complete) == (3, False)
    assert "1/3, 3/3 never reported" in explain_exit(partial)
    assert exit_code(merge([partial])) == 3
    whole = merge([partial, merge([shard(1), shard(3)])])
    assert (exit_code(whole), whole.notices) == (0, [])


def test_a_missing_shard_is_named_beside_a_failure():
    merged = merge([results(cell(status="failed"), shard=(1, 2))])
    assert exit_code(merged) == 1
    assert "2/2 never reported" in merged.notices[0]


@pytest.mark.parametrize("stranger", [{"digest": "plan-2"}, {"commit": "c2"}, {"count": 4}])
def test_a_part_of_something_else_fills_no_gap(stranger):
    merged = merge([shard(1), shard(2), shard(3, **stranger)])
    assert exit_code(merged) == 3
    assert "3/3 of plan plan-1 at commit c1" in explain_exit(merged)


def test_a_rerun_replaces_the_result_and_keeps_the_attempts_however_it_is_merged():
    runs = [try_of("failed", 1), try_of("failed", 2), try_of("passed", 3)]
    flat = merge(runs)
    (joined,) = flat.cells
    assert joined.status == "passed"
    assert [attempt.log for attempt in joined.attempts] == ["1.log", "2.log", "3.log"]
    assert [(each.attempt, each.message) for each in joined.tests[0].failures] == [
        (1, "failed at 1"),
        (2, "failed at 2"),
    ]
    for a, b, c in itertools.permutations(runs):
        assert merge([a, b, c]) == merge([merge([a, b]), c]) == merge([merge([a, b]), merge([b, c]), a]) == flat


def test_a_later_failure_replaces_a_pass():
    (joined,) = merge([try_of("failed", 2), try_of("passed", 1)]).cells
    assert (joined.status, joined.tests[0].failures[0].attempt) == ("failed", 2)


def test_of_runs_with_no_time_the_one_given_last_stands():
    assert merge([try_of("failed", 0), try_of("passed", 0)]).cells[0].status == "passed"


@pytest.mark.parametrize(
    ("earlier", "later", "stands"),
    [
        ("failed", "cancelled", "failed"),
        ("passed", "unavailable", "passed"),
        ("cancelled", "unavailable", "cancelled"),
        ("unavailable", "passed", "passed"),
        ("passed", "error", "error"),
    ],
)
def test_not_running_replaces_nothing(earlier, later, stands):
    (joined,) = merge([try_of(earlier, 1), try_of(later, 2)]).cells
    assert joined.status == stands
    assert joined.attempts[-1].log == ("1.log" if stands == earlier else "2.log")


def test_a_pass_on_an_older_commit_does_not_stand_in_for_a_cancelled_cell():
    merged = merge([try_of("passed", 1), try_of("cancelled", 2, commit="c2")])
    assert exit_code(merged) == 3
    assert merged.notices == ["These results mix 2 commits: c1, c2."]


def test_a_test_fixed_by_a_commit_is_not_made_to_look_flaky():
    (joined,) = merge([try_of("failed", 1), try_of("passed", 2, commit="c2")]).cells
    assert (len(joined.attempts), joined.tests[0].failures) == (2, [])


def test_a_cell_that_any_job_required_stays_required():
    runs = [results(cell(status="unavailable", required=started == 1), started=started) for started in (1, 2)]
    assert exit_code(merge([*runs, results(cell("b"))])) == 3


@pytest.mark.parametrize("ending", [{"complete": False}, {"interrupted": True}])
def test_an_unfinished_run_is_3_until_it_is_run_again(ending):
    unfinished = try_of("passed", 1, **ending)
    assert exit_code(merge([unfinished])) == 3
    assert exit_code(merge([unfinished, try_of("passed", 2)])) == 0


def test_time_between_runs_is_not_counted():
    spans = [(100, 10), (105, 10), (106, 1), (5000, 3)]
    assert merge([results(started=started, seconds=seconds) for started, seconds in spans]).seconds == 18
