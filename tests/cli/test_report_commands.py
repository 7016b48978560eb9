import json
import shutil

from support.results import BF16, cell, nightly, results, write_run

from orchestrator.results.record import Attempt, Device, Image, TestResult
from orchestrator.results.store import load, save


def job(project, name, *cells, **fields):
    return write_run(project.root / "artifacts" / name, results(*cells, **fields), log=f"{name}: {{id}}")


def ran(name, status="passed", **attempt):
    return cell(name, status, attempts=[Attempt(log="logs/1.log", **attempt)])


def logs(folder):
    return {each.id: [(folder / one.log).read_text() for one in each.attempts] for each in load(folder).cells}


def test_jobs_merge_into_a_folder_that_stands_alone_and_merges_again(project):
    job(project, "one", ran("a", "failed"), shard=(1, 2), started=1)
    job(project, "deep/two", ran("b"), shard=(2, 2), started=1)
    project.hwmatrix("report", "artifacts", "--out", "merged", code=1)
    shutil.rmtree(project.root / "artifacts")
    job(project, "again", ran("a"), shard=(1, 2), started=2)
    printed = project.hwmatrix("report", "merged", "artifacts", "--out", project.out, "--json").stdout
    shutil.rmtree(project.root)
    assert json.loads(printed) == project.results()
    assert logs(project.out) == {"a": ["one: a", "again: a"], "b": ["deep/two: b"]}
    assert {path.name for path in project.out.iterdir()} == {
        "results.json",
        "junit.xml",
        "report.html",
        "summary.md",
        "runs",
    }


def test_an_earlier_merge_does_not_hide_a_withheld_job(project):
    job(project, "one", ran("a"), shard=(1, 2))
    withheld = job(project, "two", ran("b"), shard=(2, 2))
    project.hwmatrix("report", ".", "--out", "merged")
    shutil.rmtree(withheld)
    assert "2/2 never reported" in project.hwmatrix("report", ".", "--out", "merged", code=3).stderr
    project.hwmatrix("report", "absent", "--out", "merged", code=2)
    assert {path.name for path in (project.root / "merged").iterdir()} == {"results.json", "runs"}


def test_without_out_nothing_is_written_and_logs_are_named_where_they_are(project):
    job(project, "one", ran("a", "failed"))
    job(project, "two", ran("b"))
    before = set(project.root.rglob("*"))
    assert "log:   artifacts/one/logs/1.log" in project.hwmatrix("report", "artifacts", code=1).stdout
    assert set(project.root.rglob("*")) == before


def test_a_folder_can_be_rendered_in_place_and_a_tests_own_results_file_is_left_alone(project):
    folder = job(project, "one", ran("a", artifacts=["out/results.json"]))
    project.write("artifacts/one/out/results.json", '{"accuracy": 0.9}')
    for _ in range(2):
        project.hwmatrix("report", folder, "--out", folder)
    assert logs(folder) == {"a": ["one: a"]}
    assert load(folder).cells[0].attempts[0].artifacts == ["out/results.json"]


def test_nothing_outside_the_results_folder_is_read(project):
    secret = project.write("secret", "s3cr3t-text")
    folder = project.root / "run"
    attempts = [Attempt(log=name, artifacts=[name]) for name in ("../secret", str(secret), "link")]
    save(results(cell("a", "failed", attempts=attempts, build_log="link")), folder)
    (folder / "link").symlink_to(secret)
    done = project.hwmatrix("report", folder, "--out", project.out, code=1, env={"GITHUB_ACTIONS": "true"})
    assert "s3cr3t" not in done.stdout + "".join(path.read_text() for path in project.out.rglob("*") if path.is_file())


def test_every_bad_argument_is_named_and_no_run_is_overwritten(project):
    project.write("cut/results.json", '{"format": 1, "cel')
    (project.root / "empty").mkdir()
    lines = project.hwmatrix("report", "cut", "empty", "absent", code=2).stderr.splitlines()
    assert [line.split(":")[0] for line in lines] == ["cut/results.json", "empty", "absent"]
    assert len(project.hwmatrix("diff", "cut", "absent", code=2).stderr.splitlines()) == 2
    one, two = job(project, "one", ran("a")), job(project, "two", ran("b"))
    assert "would be overwritten" in project.hwmatrix("report", one, "--out", two, code=2).stderr
    assert logs(two) == {"b": ["two: b"]}


def test_a_printed_rule_is_valid_and_reaches_the_failing_cells(project):
    run = nightly()
    run.cells[1].tests[1].failures[0].message = 'ValueError: "é" {{x}} \\ # 😀'
    for each in run.cells[2:]:
        each.tests[1].failures = each.tests[1].failures and run.cells[1].tests[1].failures
    printed = project.hwmatrix("report", write_run(project.out, run), code=1).stdout
    rule = printed.split("add to 'rules':\n")[1].split("\n\n")[0]
    project.write("matrix.yaml", f"matrix:\n  hardware: [cpu, v100, a100]\nsuites:\n  unit: pytest\nrules:\n{rule}\n")
    assert '"cc < 8.0"' in rule
    assert project.hwmatrix("check").stderr == ""


def test_diff_tells_what_broke_and_what_changed_with_it(project):
    old, new = nightly(lambda *row: row[2] == "t4"), nightly(lambda *row: row[2] == "v100")
    for run, numpy, driver in ((old, "1.26.4", "550.1"), (new, "2.0.0", "570.8")):
        run.source.commit = f"commit-{numpy}"
        run.cells[1].packages = {"numpy": numpy, "jax": "0.9.2", f"only-{driver}": "1"}
        run.cells[1].devices = [Device(id=f"GPU-{driver}", driver=driver, firmware="92")]
        run.cells[1].image = Image(name=numpy, base="debian:12", base_id=f"sha256:{driver}")
    old.cells[3].packages = {"numpy": "1.26.4"}
    new.cells[3] = cell(new.cells[3].id, "unavailable")
    new.cells[4].tests.append(TestResult(id="new", status="passed"))
    del new.cells[0]
    folders = [write_run(project.root / name, run) for name, run in (("old", old), ("new", new))]
    changes = json.loads(project.hwmatrix("diff", *folders, "--json").stdout)
    cells = {each["id"].removeprefix("jax0.9.2-").removesuffix("-unit"): each for each in changes["cells"]}
    assert [cells[name]["change"] for name in ("cpu", "v100", "t4", "a100")] == [
        "removed",
        "newly-failing",
        "fixed",
        "changed",
    ]
    assert [(each["id"], each["change"]) for each in cells["v100"]["tests"]] == [(BF16, "newly-failing")]
    assert [(each["id"], each["change"]) for each in cells["h100"]["tests"]] == [("new", "added")]
    assert [each["name"] for each in cells["v100"]["environment"]] == ["base image id", "driver"]
    assert cells["a100"]["packages"] == cells["a100"]["tests"] == cells["a100"]["environment"] == []
    assert changes["unchanged"] == 15
    text = project.hwmatrix("diff", *folders).stdout
    for line in ("commit: commit-1.26.4 -> commit-2.0.0", "Newly failing: 3 cells", "    numpy: 1.26.4 -> 2.0.0"):
        assert line in text.splitlines()
    assert "only-550.1: 1 -> (none)" in text
    assert project.hwmatrix("diff", folders[0], folders[0]).stdout == "0 cells changed, 24 did not.\n"
