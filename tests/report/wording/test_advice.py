"""What reports and `diff` make of cards, hosts, parameters and lone failures."""

import io

import pytest
from support.results import cell, failed_test, results

from orchestrator.report.difference import print_difference
from orchestrator.report.wording.summary import outline
from orchestrator.results.analysis.diff import compare
from orchestrator.results.combine import worst_of
from orchestrator.results.record import Attempt, TestResult

CONV = "tests/test_conv.py::test_conv"
TYPES = ("float16", "float32", "bfloat16", "int8")


def ran(layout, n, gpu, fails, node=None, hardware="a100", tests=None):
    tests = tests or [failed_test(CONV) if fails else TestResult(id=CONV, status="passed")]
    attempt = Attempt(exit_code=int(fails), cause="test" if fails else None, gpus=[gpu] if gpu else [], node=node)
    fields = {"axes": {"layout": layout, "n": n, "hardware": hardware}, "attempts": [attempt], "cause": attempt.cause}
    return cell(f"{layout}-{n}", "failed" if fails else "passed", tests=tests, **fields)


def nhwc_fails(on, passes_on, nodes=(None, None)):
    failing = [ran("nhwc", n, gpu, True, nodes[0]) for n, gpu in zip("abc", on, strict=True)]
    return results(*failing, *(ran("nchw", n, gpu, False, nodes[1]) for n, gpu in zip("abc", passes_on, strict=True)))


def diff(old, new):
    print_difference(compare(old, new), text := io.StringIO())
    return text.getvalue().splitlines()


def test_a_card_that_explains_as_well_as_an_axis_is_named_and_no_rule_is_offered():
    (finding,) = outline(nhwc_fails(["GPU-1"] * 3, ["GPU-0"] * 3)).findings
    assert "`layout = nhwc`" in finding.in_common
    assert "every failure was on the card GPU-1, and no pass was" in finding.in_common
    assert (finding.rule, finding.sites) == ([], ["GPU-1"])


@pytest.mark.parametrize(("on", "passes_on"), [("112", "000"), ("111", "001")])
def test_a_failure_elsewhere_or_a_pass_clears_the_card(on, passes_on):
    (finding,) = outline(nhwc_fails([f"GPU-{n}" for n in on], [f"GPU-{n}" for n in passes_on])).findings
    assert "card" not in finding.in_common
    assert finding.rule[0] == '- when: "layout = nhwc"'


def test_a_card_is_named_where_no_axis_fits():
    run = nhwc_fails(["GPU-1"] * 3, ["GPU-0"] * 3)
    for each in run.cells:
        each.axes = {}
    assert outline(run).findings[0].in_common.startswith("Every failure was on the card GPU-1,")


def test_device_nodes_of_different_hosts_are_different_cards():
    (finding,) = outline(nhwc_fails(["renderD128"] * 3, ["renderD128"] * 3, ("n1", "n2"))).findings
    assert "the card renderD128 of n1" in finding.in_common


def test_a_host_holds_back_a_rule_unless_that_is_on_its_kind_of_hardware():
    run = nhwc_fails(["GPU-1", "GPU-2", "GPU-3"], ["GPU-0"] * 3, ("n1", "n2"))
    (finding,) = outline(run).findings
    assert "the host n1" in finding.in_common
    assert finding.rule == []
    for each in run.cells:
        each.axes = {"hardware": "t4" if each.status == "failed" else "a100"}
    assert outline(run).findings[0].rule[0] == '- when: "hardware = t4"'


def test_a_single_failing_cell_gets_repeat_and_no_condition():
    run = results(ran("nhwc", "a", "GPU-1", True), ran("nchw", "a", "GPU-0", False))
    run.cells[0].repro += " --backend venv -- -k conv"
    (finding,) = outline(run).findings
    assert finding.in_common.endswith("`hwmatrix run nhwc-a --backend venv --repeat 20 -- -k conv`")
    assert "layout" not in finding.in_common
    assert finding.rule == []


@pytest.mark.parametrize(("failures", "is_the_card"), [((0, 1, 0, 1), True), ((0, 1, 0, 0), False)])
def test_repeats_show_whether_it_is_the_card(failures, is_the_card):
    runs = [ran("nhwc", "a", f"GPU-{n % 2}", bool(fails)) for n, fails in enumerate(failures)]
    (finding,) = outline(results(worst_of(runs, 4))).findings
    assert finding.in_common == ("Every failure was on the card GPU-1, and no pass was." if is_the_card else None)


@pytest.mark.parametrize("line", ["flaky: 4 of 60 runs failed", "unknown: GPU-0 is suspect, since it failed"])
def test_what_history_explains_gets_no_xfail_and_no_repeat(line):
    run = nhwc_fails(["GPU-0", "GPU-1", "GPU-2"], ["GPU-0"] * 3)
    run.cells[0].tests[0].history = line
    assert outline(run).findings[0].rule == []
    assert outline(results(run.cells[0])).findings[0].in_common is None


def by_type(messages):
    return [failed_test(f"{CONV}[{name}]", message, file="tests/test_conv.py", line=7) for name, message in messages]


def test_one_assertion_is_one_failure_whatever_its_parameters():
    tests = by_type(
        zip(TYPES, ["assert 'a' == 'b'", "assert [] == [1]", "assert None", "AssertionError: x"], strict=True)
    )
    new = results(ran("nhwc", "a", "GPU-1", True, tests=tests), ran("nhwc", "b", "GPU-1", True, tests=tests[:2]))
    (finding,) = outline(new).findings
    assert (len(finding.tests), len(finding.cells)) == (4, 2)

    old = results(ran("nhwc", "a", "GPU-0", False, tests=[TestResult(id=each.id, status="passed") for each in tests]))
    assert diff(old, results(new.cells[0]))[2:5] == [
        f"    newly failing: {CONV}[float16] and 3 more (passed -> failed)",
        "      assert 'a' == 'b'",
        "    card: GPU-0 -> GPU-1",
    ]


def test_different_errors_of_one_line_stay_apart():
    messages = [f"RuntimeError: not implemented for {name}" for name in TYPES[:3]] + ["RuntimeError: out of bounds"]
    run = results(ran("nhwc", "a", None, True, tests=by_type(zip(TYPES, messages, strict=True))))
    assert [len(finding.tests) for finding in outline(run).findings] == [3, 1]


def test_diff_ignores_another_card_alone_and_tells_another_error():
    assert diff(*(results(ran("nhwc", "a", gpu, True)) for gpu in ("GPU-0", "GPU-1"))) == [
        "0 cells changed, 1 did not."
    ]
    old, new = (
        results(ran("nhwc", "a", None, True, tests=[failed_test(CONV, why)])) for why in ("assert 0", "KeyError")
    )
    assert f"    failing in another way: {CONV} (still failed)" in diff(old, new)
