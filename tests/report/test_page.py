import pytest
from support.browser import drive
from support.results import BF16, HOSTILE, cell, failed_test, hostile, nightly, results, write_run

from orchestrator.report.files import write_reports
from orchestrator.results.gather import gather
from orchestrator.results.record import Rate, Repeats, TestResult

pytestmark = pytest.mark.browser


def page_of(run, folder, **options):
    write_reports(run, write_run(folder, run, **options))
    return folder / "report.html"


def test_a_reader_can_click_through_every_view(tmp_path):
    run = nightly()
    run.cells[0].tests += [TestResult(id=f"many[{number}]", status="passed") for number in range(60)]
    steps = """
      const background = () => page.getComputedStyle(page.document.body).backgroundColor;
      seen.themes = [background(), (click("button", "Light / dark"), background())];
      seen.firstRow = texts(".heat tbody tr:first-child > *").slice(0, 3);
      seen.finding = texts(".finding code");
      click(".heat button", "failed");
      seen.cell = texts("dialog[open] h2, dialog[open] .copyable pre, dialog[open] .log");
      click("dialog button", "Close");
      seen.open = all("dialog[open]").length;
      enter("Rows", "suite"); enter("Columns", "jax");
      seen.turned = texts(".heat tr > *");
      click(".heat button", "2/8");
      seen.listed = texts(".list .link").length;
      click("#filters button", "failed");
      seen.failed = texts(".list .link");
      click("#filters button", "Clear");
      click("nav button", "Tests");
      seen.tests = [texts(".marks tbody th").slice(0, 2), all(".marks tbody tr").length];
      click("main button", "Show more");
      seen.allTests = all(".marks tbody tr").length;
      enter("Find a cell or test", "ENCODER", "input"); enter("hardware", "t4");
      seen.marks = texts(".marks button");
      click("nav button", "Timeline");
      seen.lane = [texts(".lane > div")[0], all(".track button").length];
      seen.address = page.location.hash;
    """
    seen = drive(page_of(run, tmp_path), steps, "theme=light")
    assert len(set(seen.pop("themes"))) == 2
    assert {"view=timeline", "is.hardware=t4"} < set(seen.pop("address").split("&"))
    assert seen == {
        "firstRow": ["jax 0.9.2", "✓ passed", "✗ failed"],
        "finding": ["cc < 8.0"],
        "cell": ["jax0.9.2-v100-unit", "hwmatrix repro jax0.9.2-v100-unit", "the log of jax0.9.2-v100-unit\n"],
        "open": 0,
        "turned": ["", "0.9.2", "0.10.2", "-", "unit", *["✗ 2/8 failed"] * 3],
        "listed": 8,
        "failed": ["jax0.9.2-v100-unit", "jax0.9.2-t4-unit"],
        "tests": [[BF16, "6/24 failed"], 50],
        "allTests": 62,
        "marks": ["✗"] * 3,
        "lane": ["GPU-t4 · 61% busy", 3],
    }


def test_rates_and_nodes_outlast_a_merge_and_are_shown(tmp_path):
    earlier, run = nightly(), nightly()
    run.started += 1000
    del earlier.cells[1:], run.cells[1:]
    run.cells[0].repeats = Repeats(runs=20, rates=[Rate(test="t", failures=3, runs=20, low=0.05, high=0.36)])
    earlier.cells[0].attempts[0].node, run.cells[0].attempts[0].node = "node1", "node2"
    merged, folder = gather([write_run(tmp_path / "a", earlier), write_run(tmp_path / "b", run)], tmp_path / "merged")
    write_reports(merged, folder)
    steps = """
      click("nav button", "Timeline");
      seen.lanes = texts(".lane > div").filter((text) => text.includes("busy")).map((text) => text.split(" · ")[0]);
      click(".track button", "");
      seen.facts = texts("dialog[open] dd").slice(-2);
      seen.nodes = texts("dialog[open] summary").join().match(/on node\\d/g);
    """
    assert drive(folder / "report.html", steps) == {
        "lanes": ["node1 CPU", "node2 CPU"],
        "facts": ["20 runs", "t failed 3 of 20 runs (15%; 95% interval 5% to 36%)"],
        "nodes": ["on node1", "on node2"],
    }


def test_a_judged_change_begins_with_what_is_new(tmp_path):
    old, new = failed_test("test_old"), failed_test("test_new[<img>]")
    old.standing, new.standing = "already-failing", "new"
    run = results(cell("a", "failed", tests=[old, new]))
    assert drive(page_of(run, tmp_path), 'seen.lines = texts("header p").slice(0, 2);') == {
        "lines": ["New in this change: test_new[<img>]", "Already failing at the base: test_old"]
    }


def test_markup_stays_text_in_every_view(tmp_path):
    steps = """
      seen.views = ["Overview", "Tests", "Timeline", "Cells"].map((view) => {
        click("nav button", view);
        return [all("img").length, texts("main")[0].includes("<img src=x")];
      });
      click(".list .link", "<img");
      seen.dialog = [all("img").length, texts("dialog[open] .log")[0].includes("<img src=x")];
      seen.title = page.document.title;
    """
    seen = drive(page_of(hostile(), tmp_path, log=HOSTILE), steps)
    assert seen == {"views": [[0, True]] * 4, "dialog": [0, True], "title": "hwmatrix: Failed"}


def test_the_page_carries_only_the_end_of_a_long_log(tmp_path):
    run = nightly()
    del run.cells[2:]
    page = page_of(run, tmp_path, log="the-start\n" + "a line\n" * 200_000 + "the-end").read_text(encoding="utf-8")
    assert ("the-start" in page, page.count("the-end"), len(page) < 200_000) == (False, 2, True)
