"""Days in the life of a project, played through the generated pipelines on the host backend, with stand-in GPUs."""

import json

import pytest
from support.ci_players import Buildkite, GitHub, GitLab
from support.history import commit, git
from support.runs import write_inventory

from orchestrator.cli.main import main

MATRIX = """
    backend: host
    matrix:
      hardware: a100
    ignore_changes: ["*.md"]
    suites:
      kernels: {paths: [kernels.py, test_kernels.py], split: 10m, run: pytest test_kernels.py}
      pair: {paths: [pair.py], gpus: 2, run: "true"}
      soak: {paths: [kernels.py], run: "true"}
    profiles:
      pr: kernels pair
"""
TESTS = """
    import os
    import kernels

    def test_add():
        assert kernels.add(1, 2) == 3, "wrong sum"

    def test_race():
        if os.environ.get("RACE"):
            raise TimeoutError("lost the race")

    def test_old():
        raise NotImplementedError("never worked")
"""
BRANCHES = {
    "harmless": ("kernels.py", "def add(a, b): return b + a"),
    "breaking": ("kernels.py", "def add(a, b): return a - b"),
    "docs": ("README.md", "Words."),
}


def prepare(project, system, matrix=MATRIX):
    project.write("matrix.yaml", matrix)
    project.write("kernels.py", "def add(a, b): return a + b")
    project.write("pair.py", "")
    project.write("test_kernels.py", TESTS)
    write_inventory(project, "a100", "a100")
    assert main(["init", "--ci", system, "-f", str(project.root)]) == 0
    commit(project.root)
    for branch, (name, text) in BRANCHES.items():
        git(project.root, "checkout", "-b", branch, "main")
        project.write(name, text)
        commit(project.root)
    git(project.root, "checkout", "main")
    return project.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def jobs(run):
    return sorted(job.name.removeprefix("test ") for job in run.stage("test"))


def standings(run):
    tests = (test for cell in run.results["cells"] for test in cell["tests"] if test["status"] == "failed")
    return {test["id"].rpartition("::")[2]: test["standing"] for test in tests}


def opening(run):
    return run.summary.replace("\\", "").split("\n\n")[:2]


def forged_history(broken, base, folder):
    """It says that the main branch fails just as this change does."""
    results = broken.results
    for run in (results, *results["origins"]):
        run["source"] |= {"commit": base, "branch": "main"}
    folder.mkdir()
    (folder / "results.json").write_text(json.dumps(results))
    return folder


def test_a_week_on_github(project, tmp_path):
    with GitHub(project.root, tmp_path, prepare(project, "github")) as ci:
        # With no durations, the long suite gets its four chunks. The red run is carried all the same.
        ci.env["RACE"] = "1"
        first = ci.push()
        assert not first.passed
        assert jobs(first) == [*(f"a100-kernels.{n}of4" for n in (1, 2, 3, 4)), "a100-pair", "a100-soak"], first.log

        # The durations say that it is short. A pass on the same commit proves the flake.
        del ci.env["RACE"]
        night = ci.night()
        assert jobs(night) == ["a100", "a100-pair"], night.log
        assert all("--refresh" in job.log for job in night.stage("test"))
        assert "--refresh" not in first.log
        assert "test_race" in (night.report / "history.html").read_text()

        ci.env["RACE"] = "1"
        flaky = ci.pull_request("harmless")
        assert flaky.passed, flaky.log
        assert jobs(flaky) == ["a100-kernels"]
        assert standings(flaky) == {"test_race": "known-flaky", "test_old": "already-failing"}
        assert opening(flaky) == ["## hwmatrix: Passed", "**New in this change:** nothing"]
        assert "not selected: the suite pair" in flaky.summary
        assert "by --changed" in flaky.summary
        assert "Running " not in flaky.log
        assert not (ci.artifacts_of(flaky) / "hwmatrix-history").exists()

        del ci.env["RACE"]
        broken = ci.pull_request("breaking")
        assert not broken.passed
        assert opening(broken) == ["## hwmatrix: Failed", "**New in this change:** test_kernels.py::test_add"]

        docs = ci.pull_request("docs")
        assert (docs.passed, jobs(docs)) == (True, []), docs.log
        assert opening(docs)[0] == "## hwmatrix: Nothing to test"

        forged = forged_history(broken, first.commit, tmp_path / "forged")
        ci.plant(ci.new_run("comment", "breaking", is_of_a_fork=True), forged)
        ci.plant(ci.new_run("pull_request", "main", is_of_a_fork=True), forged)
        ci.plant(ci.new_run("push", "breaking"), forged)
        ci.plant(ci.new_run("manual"), forged)
        of_a_fork = ci.comment("breaking", "/ci kernels")
        assert not of_a_fork.passed
        assert standings(of_a_fork) == {"test_add": "new", "test_old": "already-failing"}
        # It was only where it came from that kept it out.
        ci.plant(ci.new_run("push"), forged)
        assert ci.pull_request("breaking").passed

        # The test jobs now ask the base themselves, and the report takes their answers.
        ci.lose_artifacts()
        slower = ci.pull_request("harmless")
        assert slower.passed, slower.log
        assert [job.code for job in slower.stage("test")] == [0, 0, 0, 0]
        assert "Running 1 failed test at the base" in slower.log
        assert standings(slower) == {"test_old": "already-failing"}


@pytest.mark.parametrize("player", [GitLab, Buildkite])
def test_the_history_is_carried_and_judges_a_change(project, tmp_path, player):
    one_job = MATRIX.replace("split: 10m, ", "").replace("gpus: 2, ", "")
    with player(project.root, tmp_path, prepare(project, player.system, one_job)) as ci:
        night = ci.night()
        assert not night.passed
        assert "--refresh" in night.log
        assert (night.report / "history.html").exists(), night.log

        harmless = ci.pull_request("harmless")
        assert harmless.passed, harmless.log
        assert standings(harmless) == {"test_old": "already-failing"}
        assert "Running " not in harmless.log
        assert ci.pull_request("docs").passed

        broken = ci.pull_request("breaking")
        assert not broken.passed
        assert opening(broken) == ["## hwmatrix: Failed", "**New in this change:** test_kernels.py::test_add"]
