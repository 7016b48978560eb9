import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.results import BF16, FRAMEWORKS, HARDWARE, cell, failed_test, nightly, results

from orchestrator.report.wording.summary import outline
from orchestrator.results.analysis.failures import distinct_failures
from orchestrator.results.analysis.shared_condition import PatternFinder
from orchestrator.results.record import TestResult
from orchestrator.spec.conditions import parse_condition


def pattern_of(run):
    failures = distinct_failures(run)
    return PatternFinder(run.cells, failures).find(failures[0])


def test_the_sentence_and_the_rule():
    (finding,) = outline(nightly()).findings
    assert finding.in_common == "test_encoder_bf16 fails in all 6 cells with `cc < 8.0`, and in none of the other 18."
    assert finding.rule == ['- when: "cc < 8.0"', f'  tests: ["{BF16}"]', '  xfail: "AssertionError: off by 0.2"']


@pytest.mark.parametrize(
    ("fails", "condition"),
    [
        (lambda name, version, card: card.startswith("navi"), "family = navi"),
        (lambda name, version, card: card in ("a100", "h100"), "cc >= 8.0"),
        (lambda name, version, card: card in ("mi300x", "navi21", "navi31"), "vendor = amd"),
        (lambda name, version, card: card != "cpu", "hardware != cpu"),
        (lambda name, version, card: name == "jax", "framework = jax"),
        (lambda name, version, card: version == "0.9.2", "jax < 0.10.2"),
        (lambda name, version, card: name == "jax" and card in ("v100", "t4"), "framework = jax and cc < 8.0"),
        (lambda name, version, card: card in ("cpu", "navi31"), "hardware = cpu,navi31"),
        (lambda name, version, card: name == "pytorch" or card in ("v100", "t4"), "cc < 8.0 or framework = pytorch"),
    ],
)
def test_the_shortest_condition_is_found(fails, condition):
    assert pattern_of(nightly(fails)).condition == condition


BLOCKS = st.tuples(st.sets(st.sampled_from(FRAMEWORKS), min_size=1), st.sets(st.sampled_from([*HARDWARE]), min_size=1))


@given(st.lists(BLOCKS, min_size=1, max_size=2))
def test_a_condition_separates_exactly_as_claimed(blocks):
    run = nightly(lambda *row: any(row[:2] in frameworks and row[2] in cards for frameworks, cards in blocks))
    if pattern := pattern_of(run):
        for text in (pattern.condition, *pattern.rivals):
            condition = parse_condition(text)
            assert [condition.holds(each.facts) for each in run.cells] == [
                each.status == "failed" for each in run.cells
            ]
        assert pattern.passing == sum(each.status == "passed" for each in run.cells)


def test_nothing_is_claimed_when_all_fail_or_twins_disagree():
    assert pattern_of(nightly(lambda *_: True)) is None
    twins = [cell(name, status, axes={"hardware": "cpu"}) for name, status in [("a", "failed"), ("b", "passed")]]
    assert pattern_of(results(*twins)) is None


def test_thin_evidence_is_called_so():
    (finding,) = outline(nightly(lambda name, version, card: name == "jax" and card == "cpu")).findings
    assert finding.in_common.endswith("The evidence is thin.")


def test_cells_with_no_test_report_and_no_facts():
    cells = [cell(v, "failed" if v < "2" else "passed", axes={"numpy": v}) for v in ("1.24", "1.26", "2.0", "2.2")]
    (finding,) = outline(results(*cells)).findings
    assert finding.rule == ['- when: "numpy < 2.0"', '  xfail: "failed"']


def test_cells_that_skip_the_test_or_fail_it_differently_are_not_called_passing():
    run = nightly()
    run.cells[0].tests[1] = TestResult(id=BF16, status="skipped")
    run.cells[3].tests[1], run.cells[3].status = failed_test(BF16, "KeyError: 'x'"), "failed"
    assert "none of the other 16 (not counting 1 cell with other trouble)" in outline(run).findings[0].in_common


def test_a_rival_explanation_is_named():
    run = nightly()
    for each in run.cells:
        each.facts["driver"] = ["470.1" if each.status == "failed" else "570.86"]
    assert pattern_of(run).rivals == ["driver < 570.86"]


@pytest.mark.parametrize(("status", "cause"), [("error", "device"), ("not-built", "config"), ("failed", "config")])
def test_no_rule_is_offered_for_what_no_verdict_excuses(status, cause):
    run = nightly()
    for each in run.cells:
        if each.status == "failed":
            each.status, each.cause = status, cause
    (finding,) = outline(run).findings
    assert "`cc < 8.0`" in finding.in_common
    assert finding.rule == []


def test_failures_are_grouped_by_test_and_error():
    def red(name, *failures):
        return cell(name, "failed", tests=[failed_test(*failure) for failure in failures])

    run = results(
        red("a", ("t1", "float16 at 0x7f00 is 1.5"), ("t2", "float16 at 0x7f00 is 3"), ("t3", "KeyError")),
        red("b", ("t1", "float16 at 0x7fab is 2e-05"), ("t2", "float16 at 0x1 is -4")),
        red("c", ("t1", "float32 at 0x7f00 is 1.5")),
    )
    groups = [(each.tests, [member.id for member in each.cells]) for each in distinct_failures(run)]
    assert groups == [(["t1", "t2"], ["a", "b"]), (["t3"], ["a"]), (["t1"], ["c"])]
