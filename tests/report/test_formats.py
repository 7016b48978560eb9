import io
import json
import re
import subprocess
import sys
import tracemalloc
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml
from junitparser.xunit2 import JUnitXml as SurefireXml
from markdown_it import MarkdownIt
from support.results import BF16, HOSTILE, cell, failed_test, hostile, nightly, results, write_run

from orchestrator.report.files import write_reports
from orchestrator.report.github import publish
from orchestrator.report.junit import render_junit
from orchestrator.report.markdown import LIMIT, render_markdown
from orchestrator.report.terminal import print_summary
from orchestrator.report.wording.summary import outline
from orchestrator.results.merge import merge
from orchestrator.results.record import Attempt, Failure, Plan, TestResult
from orchestrator.util.text import print_json


def summary(run, folder):
    file = io.StringIO()
    print_summary(run, folder, file)
    return file.getvalue()


def junit(run):
    return b"".join(render_junit(run))


def table(text):
    return [re.split(r"\s{3,}", line) for line in text.strip("\n").split("\n\n")[0].splitlines()]


def commands(text):
    """The lines that GitHub's runner would obey."""
    return [line for line in re.split(r"[\r\n]", text) if line.lstrip().startswith("::") or "##[" in line]


@pytest.fixture(autouse=True)
def no_forced_colour(monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)


def test_the_summary_has_the_grid_and_each_failure_once(tmp_path):
    run = nightly()
    run.cells[1].repro += " -- -k " + "x" * 500
    text = summary(run, write_run(tmp_path, run))
    assert [row[:3] for row in table(text)] == [
        ["framework", "cpu", "v100"],
        ["jax 0.9.2", "✓ passed", "✗ failed"],
        ["jax 0.10.2", "✓ passed", "✗ failed"],
        ["pytorch 2.13.0", "✓ passed", "✗ failed"],
    ]
    narrowing = f"--test tests/test_encoder.py::test_encoder_bf16 --from {tmp_path}"
    assert re.findall("repro: (.*)", text) == [run.cells[1].repro.replace(" -- ", f" {narrowing} -- ")]
    assert f"log:   {tmp_path}/jax0.9.2-v100-unit/1/output.log\n" in text
    assert text.endswith("Failed: 24 cells (6 failed, 18 passed); 48 tests (6 failed, 42 passed); 1m 30s\n")


def test_other_axes_stand_in_and_a_square_shows_its_worst(tmp_path):
    rows = [("1", "x", "p", "passed"), ("1", "x", "q", "failed"), ("2", "x", "p", "passed"), ("10", "y", "p", "flaky")]
    run = results(*(cell(a + b + c, status, axes={"suite": b, "n": a, "m": c}) for a, b, c, status in rows))
    assert table(summary(run, tmp_path)) == [
        ["n", "x", "y"],
        ["1", "✗ 1/2 failed"],
        ["2", "✓ passed"],
        ["10", "≈ flaky"],
    ]


def test_a_wide_grid_goes_on_below(tmp_path):
    text = summary(results(*(cell(str(n), axes={"hardware": f"card{n}"}) for n in range(40))), tmp_path)
    assert max(map(len, text.splitlines())) <= 160
    assert text.count("✓ passed") == 40


def test_what_weakens_a_pass_is_said(tmp_path):
    run = results(
        cell("plain", judged_by="exit-code"),
        cell("old", cached=True),
        cell("gpu", attempts=[Attempt(gpus=["GPU-1"])]),
        cell("verified", attempts=[Attempt(gpus=["GPU-1"])], gpu_verified=True),
        cell("again", attempts=[Attempt(cause="network"), Attempt()]),
        *(cell(f"u{n}", "unavailable", reason="no a100 here") for n in range(3)),
        notices=["using venv"],
    )
    assert summary(run, tmp_path).split("\n\n")[1].splitlines() == [
        "Unavailable, 3 cells: no a100 here",
        "Passed after an earlier attempt failed: again",
        "Judged by exit code only, with no test report: plain",
        "Cached, not run again: old",
        "GPU not verified, since no canary computed on it: gpu",
        "Note: using venv",
    ]


def test_a_cause_outside_the_failed_test_is_shown_too(tmp_path):
    run = results(cell("a", "failed", cause="timeout", reason="over the limit of 60s", tests=[failed_test("t")]))
    assert "failed (timeout): t\n  AssertionError: boom\n  over the limit of 60s\n" in summary(run, tmp_path)


def test_a_long_message_shows_its_first_lines_and_none_passes_for_ours(tmp_path):
    message = "AssertionError: \nNot equal\n\nrepro: x\n::error::x\n" + "y" * 300 + "\nfifth\nsixth"
    text = summary(results(cell("a", "failed", tests=[failed_test("t", message)])), tmp_path)
    shown = ["AssertionError:", "| Not equal", "| repro: x", "| ::error::x", "| " + "y" * 159 + "…", "| fifth", "| …"]
    assert "".join(f"  {line}\n" for line in shown) + "  cells: a\n" in text
    assert commands(text) == []


def test_the_summary_obeys_nothing_in_the_results_and_fits_any_encoding(tmp_path):
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_summary(hostile(), tmp_path, file)
    text = file.buffer.getvalue().decode()
    assert "<img src=x" in text
    assert text.replace("\n", "").isprintable()
    assert commands(text) == []


def test_colour_is_for_terminals_or_on_request(tmp_path, monkeypatch):
    plain = summary(nightly(), tmp_path)
    monkeypatch.setenv("FORCE_COLOR", "1")
    coloured = summary(nightly(), tmp_path)
    assert coloured != plain
    assert re.sub(r"\x1b\[\d+m", "", coloured) == plain


def test_reports_import_no_heavy_library():
    code = (
        "import sys, orchestrator.cli.commands.report; print(*{'rich', 'jinja2', 'docker', 'yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_run_off_a_terminal_and_a_cluster_imports_the_code_for_neither():
    code = "import sys, orchestrator.cli.commands.run, orchestrator.report.watch as c\n"
    code += "with c.open_view(1): print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True, check=True).stdout.split()
    assert not {"rich", "jinja2", "orchestrator.executors.slurm"} & set(modules)


def test_output_is_written_without_being_held_whole(tmp_path):
    tests = [TestResult(id=f"test_{n}".rjust(400, "x"), status="passed") for n in range(40)]
    run = results(*(cell(str(n), tests=tests) for n in range(200)), cell("red", "failed", tests=[failed_test("t")]))
    with (tmp_path / "printed").open("w") as file:
        tracemalloc.start()
        try:
            write_reports(run, write_run(tmp_path, run))
            print_json(run, file)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert json.loads((tmp_path / "printed").read_text()) == json.loads((tmp_path / "results.json").read_text())
    assert peak < (tmp_path / "results.json").stat().st_size / 4


def test_junit_has_a_case_per_test_with_the_cell_as_its_class():
    xml = JUnitXml.fromstring(junit(nightly()))
    assert (xml.tests, xml.failures, xml.errors, xml.skipped) == (48, 6, 0, 0)
    failed = [case for suite in xml for case in suite if not case.is_passed]
    assert (len(failed), failed[0].classname, failed[0].name) == (6, "jax0.9.2-v100-unit", BF16)
    assert "hwmatrix repro jax0.9.2-v100-unit" in failed[0].result[0].text


def test_junit_keeps_earlier_attempts():
    failures = [Failure(message="first", detail="stack"), Failure(message="second", attempt=2)]
    tests = [
        TestResult(id="f", status="flaky", failures=failures[:1]),
        TestResult(id="r", status="failed", failures=failures),
    ]
    retried = cell("b", attempts=[Attempt(cause="network", evidence="503"), Attempt(exit_code=0)])
    xml = SurefireXml.fromstring(junit(results(cell("a", "failed", tests=tests), retried)))
    flaky, failed, whole = (case for suite in xml for case in suite)
    assert flaky.is_passed
    assert [(each.message, each.stack_trace) for each in flaky.flaky_failures()] == [("first", "stack")]
    assert (failed.result[0].message, [each.message for each in failed.rerun_failures()]) == ("second", ["first"])
    assert [(each.type, each.message) for each in whole.flaky_failures()] == [("network", "503")]


@pytest.mark.parametrize(
    ("subject", "counts"),
    [
        (cell(status="failed", tests=[TestResult(id="t", status="passed")]), (1, 0, 0)),
        (cell(status="not-built"), (0, 1, 0)),
        (cell(status="cancelled"), (0, 1, 0)),
        (cell(status="unavailable", required=True), (0, 1, 0)),
        (cell(status="unavailable"), (0, 0, 1)),
        (cell(status="quarantined", tests=[failed_test("t")]), (0, 0, 1)),
        (cell(tests=[TestResult(id="t", status="xfailed")]), (0, 0, 1)),
    ],
)
def test_junit_is_red_exactly_when_the_run_is(subject, counts):
    xml = JUnitXml.fromstring(junit(results(subject, cell("fine"))))
    assert (xml.failures, xml.errors, xml.skipped) == counts


@pytest.mark.parametrize("run", [merge([results(cell(), shard=(1, 2))]), results(cell(), complete=False), results()])
def test_junit_shows_what_was_not_tested(run):
    assert JUnitXml.fromstring(junit(run)).errors == 1


@given(st.text(st.characters(codec=None)) | st.just(HOSTILE))
def test_junit_is_well_formed_whatever_the_text(text):
    run = results(cell(text, "failed", axes={text: text}, tests=[failed_test(text, text, detail=text)]))
    (case,) = ElementTree.fromstring(junit(run)).iter("testcase")
    assert [child.tag for child in case] == ["failure"]
    assert case.get("name") == text or not text.isprintable()


def test_markup_stays_text_in_markdown():
    run = hostile()
    run.notices += ["- item", "1. item", "---", "_a_ __b__ ~~c~~ *d* `e`", "    code", "> quote"]
    page = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(render_markdown(run, outline(run)).decode())
    )
    ours = {
        "h2",
        "h3",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "ul",
        "li",
        "pre",
        "code",
        "details",
        "summary",
    }
    assert set(re.findall(r"<([^\s>/]+)", page)) == ours
    assert page.count("<th>") == 4
    for notice in ("- item", "1. item", "---", "_a_ __b__ ~~c~~ *d* `e`", "code"):
        assert f"<li>{notice}</li>" in page


def test_markdown_stays_within_a_mebibyte():
    cells = [cell(f"c{n}", axes={"x": f"é{n}", "y": f"é{n}"}) for n in range(800)]
    run = results(*cells, cell("red", "failed", reason="the evidence"))
    content = render_markdown(run, outline(run))
    assert len(content) <= LIMIT
    assert b"the evidence" in content
    assert b"did not fit" in content


def published(run, folder, **environ):
    file = io.StringIO()
    publish(run, folder, environ, file)
    return file.getvalue()


def test_nothing_is_published_off_github(tmp_path):
    assert published(nightly(), tmp_path, GITHUB_STEP_SUMMARY=str(tmp_path / "summary")) == ""
    assert not (tmp_path / "summary").exists()


def test_github_gets_groups_an_annotation_and_the_summary(tmp_path):
    run = nightly()
    run.plan = Plan(file="sub, dir/matrix.yaml")
    page = tmp_path / "summary"
    page.write_text("x" * (LIMIT - 1000))
    text = published(run, write_run(tmp_path, run), GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(page))
    assert "::group::✗ jax0.9.2-t4-unit: failed\nthe log of jax0.9.2-t4-unit\n::endgroup::\n" in text
    (annotation,) = [line for line in commands(text) if line.startswith("::error")]
    assert annotation.startswith(
        "::error file=sub%2C dir/tests/test_encoder.py,line=12,title=tests/test_encoder.py%3A%3Atest_encoder_bf16"
        "::AssertionError: off by 0.2%0A"
    )
    assert "x\n## hwmatrix: Failed" in page.read_text(encoding="utf-8")
    assert page.stat().st_size <= LIMIT


def test_test_output_issues_no_workflow_command(tmp_path):
    run = hostile()
    text = published(run, write_run(tmp_path, run, log=HOSTILE), GITHUB_ACTIONS="true")
    assert [re.match(r"::(\w+)", line)[1] for line in commands(text)] == ["group", "endgroup", "error", "error"]
    assert "##[" not in text


def test_an_unwritable_step_summary_is_only_a_warning(tmp_path):
    text = published(
        results(cell()), tmp_path, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(tmp_path / "no" / "file")
    )
    assert text.startswith("::warning::The step summary")
