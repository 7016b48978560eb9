"""All that a run was asked for is accounted for, and its folder shows this run and no other."""

import fcntl
import json
import os
import pwd
import subprocess
from xml.etree import ElementTree

import pytest
from support import needs
from support.matrices import load
from support.runs import write_inventory, write_matrix

from orchestrator import machine_settings
from orchestrator.cli.main import main
from orchestrator.run.cells import inputs

NOXFILE = "from orchestrator import register_sessions\nregister_sessions('matrix.yaml')"


@pytest.fixture
def run(project, monkeypatch):
    """In this process. It gives the exit code."""
    monkeypatch.chdir(project.root)

    def run(*words, out=project.out):
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)
        return main(["run", "--out", str(out), *words])

    return run


def is_red(folder):
    totals = ElementTree.parse(folder / "junit.xml").getroot().attrib
    return (totals["failures"], totals["errors"]) != ("0", "0")


def test_a_merge_knows_the_source_that_was_copied_and_what_narrowed_a_run(project, run, monkeypatch):
    write_matrix(project, {"a": "true", "b": "true"})
    runs = project.root / "runs"
    assert run("a", out=runs / "1") == 0
    project.write("new.py", "")
    monkeypatch.setenv("GTEST_FILTER", "Fast.*")
    assert run("b", out=runs / "2") == 0
    assert main(["report", str(runs)]) == 3
    assert run("a", out=runs / "3") == 0
    assert main(["report", str(runs)]) == 3
    monkeypatch.delenv("GTEST_FILTER")
    assert run("a", out=runs / "4") == 0
    assert main(["report", str(runs)]) == 0


def test_the_sessions_of_one_nox_call_add_up_and_the_next_call_starts_afresh(project):
    write_matrix(
        project, {"unit": "echo on {{hardware}}; test {{hardware}} != cpu"}, matrix={"hardware": ["cpu", "t4"]}
    )
    write_inventory(project, "t4")
    project.write("noxfile.py", NOXFILE)
    project.hwmatrix("-s", "cpu", "gpu", "gpu-t4", "--", "--out", project.out, module="nox", code=1)
    cells = project.results()["cells"]
    assert [(cell["status"], project.log(cell)) for cell in cells] == [("failed", "on cpu\n"), ("passed", "on t4\n")]
    assert is_red(project.out)
    project.hwmatrix("-s", "gpu", "--", "--out", project.out, module="nox")
    assert list(project.out.rglob("results.json")) == [project.out / "results.json"]
    assert not is_red(project.out)


@pytest.mark.parametrize("sessions", ["good none", "none good", "skipped good", "good skipped good"])
def test_a_nox_session_that_tests_nothing_leaves_the_shared_reports_red(project, run, sessions):
    write_matrix(
        project,
        {"good": "true", "none": "true", "skipped": "true"},
        rules=[{"when": "suite = skipped", "skip": "later"}],
    )
    of_a_session = ["good", "skipped", "-f", str(project.root / "matrix.yaml"), "--nox-call"]
    for name in sessions.split():
        run(*of_a_session, "1", "--within", name)
    assert is_red(project.out)
    assert "ran no test" in (project.out / "summary.md").read_text()
    assert main(["report", str(project.out)]) == 3
    assert run(*of_a_session, "2", "--within", "good") == 0
    assert not is_red(project.out)


def test_a_merge_does_not_pass_over_a_run_that_could_not_start(project, run):
    write_matrix(project, {"a": "true", "b": "false"})
    assert [run(name, out=project.out / name) for name in "ab"] == [0, 1]
    assert run("typo", out=project.out / "b") == 2
    assert main(["report", str(project.out)]) == 2


def test_earlier_reports_go_before_a_cell_starts_and_the_users_files_stay(project, run):
    write_matrix(project, {"first": "true", "look": f"cd '{project.out}'; ls | grep -E 'xml|html|md' && exit 1; true"})
    assert run("first") == 0
    (project.out / "notes.txt").write_text("mine")
    assert run("look") == 0
    assert (project.out / "notes.txt").read_text() == "mine"


def test_a_run_that_cannot_start_leaves_no_green_report(project, run):
    write_matrix(project, {"unit": "true"})
    assert run() == 0
    assert run("--dry-run") == 0
    assert not is_red(project.out)
    assert run("unti") == 2
    left = {path.name for path in project.out.iterdir()}
    assert left == {".gitignore", "cells", "debug.log", "results.earlier.json"}
    for name in ("results.json", "summary.md"):
        project.write(f"docs/{name}", "{}")
    assert run("unti", out="docs") == 2
    assert len(os.listdir("docs")) == 2


def test_a_folder_takes_one_run_at_a_time(project, run, capsys):
    write_matrix(project, {"unit": "true"})
    project.out.mkdir()
    descriptor = os.open(project.out, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert run() == 2
    os.close(descriptor)
    assert "another run is writing" in capsys.readouterr().err


def test_a_word_whose_cells_cannot_run_is_not_green_unless_only_their_gpu_is_missing(project, run):
    suites = {
        "lint": {"when": "hardware = cpu", "run": "true"},
        "data": {"mounts": ["/no/such:/data"], "run": "true"},
        "kernels": {"when": "hardware != cpu", "run": "true"},
    }
    write_matrix(project, suites, matrix={"hardware": ["cpu", "t4"]})
    write_inventory(project)
    assert run("lint", "kernels") == 0
    assert run("lint", "data") == 3
    assert is_red(project.out)
    write_inventory(project, "t4")
    assert run("--within", "vendor != cpu") == 3


def test_a_run_shows_the_warnings_of_check(project, run):
    write_matrix(project, {"unit": "true"}, matrix={"torch-version": ["2.1"]})
    assert run("2.1") == 0
    [notice] = json.loads((project.out / "results.json").read_text())["notices"]
    assert "'torch-version' installs nothing" in notice


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("cpu mi300x h100", ["'mi300x' selects no cell, since its rows were pruned", "'h100' selected no cell"]),
        ("hardware=cpu,t4", ["'hardware = t4' selected no cell"]),
        ("quick big", ["'big' selected no cell"]),
        ("", ["1 row of the selection cannot work"]),
        ("cpu and not h100", []),
    ],
)
def test_what_a_selection_did_not_reach_is_named(tmp_path, words, said):
    project = load(tmp_path, "matrix: {mxnet: 1.9.1, hardware: [cpu, mi300x]}\nprofiles: {quick: cpu t4, big: h100}")
    _, notices = project.accounted_for(project.select([words]), [words])
    assert [notice[: len(start)] for notice, start in zip(notices, said, strict=True)] == said


def test_a_pass_is_not_reused_under_other_variables(project, run, monkeypatch):
    write_matrix(project, {"unit": 'test "$MODE$GITHUB_REF" != bad'})
    assert run() == 0
    monkeypatch.setenv("TERM", "another")
    assert (run("--cached"), project.results()["cells"][0]["cached"]) == (0, True)
    for name in ("MODE", "GITHUB_REF"):
        monkeypatch.setenv(name, "bad")
        assert run("--cached") == 1
        monkeypatch.delenv(name)
        assert run() == 0


def test_a_mount_is_known_by_its_files(tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    before = inputs.state_of_mount(str(tmp_path))
    assert inputs.state_of_mount(str(tmp_path)) == before
    (tmp_path / "deep/golden").write_text("")
    assert inputs.state_of_mount(str(tmp_path)) not in (before, None)
    monkeypatch.setattr(inputs, "MOST_MOUNTED_FILES", 2)
    assert inputs.state_of_mount(str(tmp_path)) is None


def test_install_on_the_host_follows_the_source_and_the_variables(project, run, monkeypatch, tmp_path):
    site, count = tmp_path / "site", tmp_path / "count"
    project.write("build.sh", f'echo "$(cat state)$FLAVOUR" > {site}; printf x >> {count}')
    write_matrix(project, {"unit": f"grep -x good {site}"}, install="sh build.sh")
    codes = []
    for state in ("bad", "good", "good", "bad", "good"):
        project.write("state", state)
        codes.append(run())
    assert (codes, count.read_text()) == ([1, 0, 0, 1, 0], "xxxx")
    monkeypatch.setenv("FLAVOUR", "-debug")
    assert run() == 1
    assert "have changed: FLAVOUR" in project.results()["notices"][0]


def test_an_artifact_is_whole_or_is_named_as_masked(project, run, monkeypatch):
    files = "echo '[true]' > a.json; echo $TOKEN > b.txt; printf '\\0%s' $TOKEN > c.bin"
    write_matrix(project, {"unit": f'cd "$HWMATRIX_OUT"; {files}'}, pass_env=["CI", "TOKEN"])
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("TOKEN", "made-up-token")
    assert run() == 0
    [attempt] = project.results()["cells"][0]["attempts"]
    kept = {name.rpartition("/")[2]: (project.out / name).read_text() for name in attempt["artifacts"]}
    assert kept == {"a.json": "[true]\n", "b.txt": "***\n", "c.bin.masked": "\0***"}
    assert "b.txt of cpu-unit, c.bin.masked of cpu-unit" in (project.out / "summary.md").read_text().replace("\\", "")


def test_a_user_with_no_home_gets_a_private_one(monkeypatch, tmp_path):
    def nobody(uid):
        raise KeyError(uid)

    monkeypatch.setattr(pwd, "getpwuid", nobody)
    monkeypatch.setattr(machine_settings, "_TEMPORARY", tmp_path)
    monkeypatch.delenv("HOME", raising=False)
    home = machine_settings.MachineSettings({}).home
    assert (home.parent, home.stat().st_mode & 0o777) == (tmp_path, 0o700)
    home.rmdir()
    home.symlink_to(tmp_path)
    with pytest.raises(PermissionError, match="set HWMATRIX_HOME"):
        machine_settings.MachineSettings({}).home  # noqa: B018


def test_a_run_names_what_lies_above_its_source_until_the_source_starts_there(project, run):
    subprocess.run([needs.program("git"), "init", "--quiet"], check=True)
    project.write("conftest.py", "")
    for root, count in ((".", 1), ("..", 0)):
        project.write("pkg/matrix.yaml", f"backend: host\nsuites: {{unit: {{run: 'true', source: {{root: {root}}}}}}}")
        assert run("-f", "pkg") == 0
        assert ["would read ../conftest.py" in notice for notice in project.results()["notices"]] == [True] * count
