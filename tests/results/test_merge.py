import functools
import itertools
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from support.results import cell, failed_test, results

from orchestrator.report.junit import render_junit
from orchestrator.results.exit_code import exit_code, explain_exit
from orchestrator.results.merge import merge
from orchestrator.results.record import Attempt, Origin, Plan, TestResult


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


def narrowed(run, *args):
    run.plan.args = list(args)
    return run


def passed_test(id):
    return TestResult(id=id, status="passed")


def on(run, copy, *, key="whole", repository="ours", changed=None):
    """As a run records the source that its cells were given."""
    run.source.repository, run.source.copies, run.source.changed = [repository], {key: copy}, changed or {}
    for each in run.cells:
        each.source = copy
    return run


def verdict(*runs):
    """The exit code, which must not depend on how the runs are brought together, and which junit.xml must share."""
    merged = merge(runs)
    for order in itertools.permutations(runs):
        stepwise = functools.reduce(lambda so_far, run: merge([so_far, run]), order, merge(order[:1]))
        assert sorted(stepwise.cells, key=str) == sorted(merged.cells, key=str)
    totals = ElementTree.fromstring(b"".join(render_junit(merged))).attrib
    assert (totals["failures"] == totals["errors"] == "0") == (exit_code(merged) == 0)
    return exit_code(merged)


def test_a_narrowed_rerun_replaces_only_its_like():
    whole = results(cell("a", "failed", tests=[passed_test("fine"), failed_test("broken")]), started=1)
    rerun = narrowed(results(cell("a", tests=[passed_test("fine")]), started=2), "-k", "fine")
    assert verdict(whole, rerun) == 1
    assert {test.id: test.status for test in merge([whole, rerun]).cells[0].tests}["broken"] == "failed"
    assert verdict(narrowed(try_of("failed", 1), "-k", "t"), narrowed(try_of("passed", 2), "-k", "t")) == 0
    assert verdict(narrowed(try_of("failed", 1), "--slow"), try_of("passed", 2)) == 1
    assert verdict(try_of("failed", 1), narrowed(try_of("passed", 2), "-xvv", "--tb=short")) == 0


def test_a_narrowed_shard_fills_no_gap_among_whole_ones():
    assert verdict(shard(1, 2, started=1), narrowed(shard(2, 2, started=2), "-k", "one")) == 3
    assert verdict(narrowed(shard(1, 2, started=1), "--log=1"), narrowed(shard(2, 2, started=2), "--log=2")) == 0


def test_nor_does_one_that_inherited_its_narrowing():
    def part(index, *inherited, status="passed"):
        return results(cell(f"c{index}", status, narrowed_to=list(inherited)), shard=(index, 2), started=index)

    assert verdict(part(1), part(2, "-k", "one")) == 3
    assert verdict(merge([part(1), part(2, "GTEST_FILTER=A.*")])) == 3
    assert verdict(part(1), part(2, "-k", "one"), replace(part(2), started=3)) == 0
    assert verdict(part(1), part(2, "-n", "4")) == 0
    assert verdict(part(1, "-m", "gpu"), part(2, "-m", "gpu")) == 0
    assert verdict(part(1, status="skipped"), part(2, "-m", "gpu")) == 0


@pytest.mark.parametrize(
    ("rerun", "code"),
    [
        (cell("a", tests=[passed_test("t.py::one")]), 0),
        (cell("a", tests=[passed_test("t.py::one")], cached=True), 1),
        (cell("a", tests=[TestResult(id="t.py::one", status="skipped"), passed_test("other")]), 1),
        (cell("a", tests=[passed_test("other")]), 1),
        (cell("a", "skipped"), 1),
        (cell("a", "error", cause="host"), 1),
    ],
)
@pytest.mark.parametrize("failed", ["t.py::one", "t.py"])
def test_a_failure_stands_until_that_test_passes(failed, rerun, code):
    first = results(cell("a", "failed", tests=[failed_test(failed)]), cell("b"), started=1)
    assert verdict(first, results(rerun, started=2)) == code


def test_every_cell_must_be_green_on_the_newest_source():
    old, new = results(cell("b"), started=1), results(cell("a"), started=2, commit="c2")
    assert verdict(old, new) == 3
    assert "b has a result only for an older source (commit c1, not c2)" in explain_exit(merge([old, new]))
    assert verdict(old, new, results(cell("b"), started=3, commit="c2")) == 0
    assert verdict(old, new, results(cell("b", "unavailable"), started=3, commit="c2")) == 3
    assert verdict(old, narrowed(results(cell("b"), started=3, commit="c2"), "-k", "one")) == 3
    assert verdict(narrowed(try_of("failed", 1), "-k", "t"), try_of("passed", 2, commit="c2")) == 0


def test_the_source_is_what_was_copied_whatever_the_commit():
    first = on(results(cell("a"), started=1), "one")
    edited = on(results(cell("b"), started=2), "two", changed={"lib.py": "00"})
    assert verdict(first, edited) == 3
    assert "it differs in lib.py" in explain_exit(merge([first, edited]))
    assert verdict(first, on(results(cell("b"), started=2), "an ignored file changed")) == 3
    assert verdict(first, on(results(cell("b"), started=2, commit="reworded"), "one")) == 0
    assert verdict(first, on(results(cell("b"), started=2), "fewer files", key="narrow")) == 0
    assert verdict(first, on(results(cell("b"), started=2, commit="c2"), "fewer files", key="narrow")) == 3


def test_the_same_id_in_another_project_is_another_cell():
    core, plugin = try_of("failed", 1), try_of("passed", 2)
    core.plan.file, plugin.plan.file = "core/matrix.yaml", "plugin/matrix.yaml"
    assert verdict(core, plugin) == 1
    assert [each.id for each in merge([core, plugin]).cells] == ["core/matrix.yaml:a", "plugin/matrix.yaml:a"]
    theirs = on(try_of("passed", 2, commit="c2"), "two", repository="theirs")
    assert verdict(on(try_of("failed", 1), "one"), theirs) == 1
    assert verdict(on(try_of("passed", 1), "one"), theirs) == 0


def test_chunks_are_green_only_all_together():
    def chunk(index, status="passed", started=0):
        return results(cell("a", status, chunk=(index, 2)), started=started or index)

    assert verdict(chunk(1), chunk(2)) == 0
    assert verdict(chunk(1, "failed"), chunk(2)) == 1
    assert verdict(chunk(1, "failed"), chunk(2), chunk(1, started=3)) == 0
    assert "Chunk 1/2 of a never reported" in explain_exit(merge([chunk(2)]))


def test_a_failure_that_the_first_release_merged_away_comes_back():
    origins = [
        Origin(key="a" * 12, started=1, complete=True, plan=Plan()),
        Origin(key="b" * 12, started=2, complete=True, plan=Plan(args=["-k", "other"])),
    ]
    attempts = [Attempt(exit_code=1, cause="test", origin="a" * 12), Attempt(exit_code=0, origin="b" * 12)]
    merged = results(cell("a", "flaky", attempts=attempts, origin="b" * 12), origins=origins)
    assert verdict(merged) == 1
    origins[1].plan.args = []
    assert verdict(merged) == 0
