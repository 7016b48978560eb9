"""`hwmatrix bisect` over the commits of small repositories."""

import json
from contextlib import closing

import pytest
from support.history import commit, git
from support.runs import write_matrix

from orchestrator.cli.main import main
from orchestrator.plan.cell import Source
from orchestrator.source.from_commit import project_at
from orchestrator.source.git_history import git_history
from orchestrator.source.snapshot import Sources

#: Notes the commit's state in $STATE/tried, and then acts on it.
CHECK = """
    read state <state; echo "$state" >>"$STATE/tried"
    case $state in
    bad*) echo "AssertionError: wrong sum"; exit 1;;
    other*) echo "KeyError: 'x'"; exit 1;;
    once*) [ "$(grep -c once "$STATE/tried")" -gt 1 ] || { echo "AssertionError: wrong sum"; exit 1; };;
    third*) [ $(($(grep -c "$state" "$STATE/tried") % 3)) -gt 0 ] || { echo "AssertionError: wrong sum"; exit 1; };;
    stop*) [ ! -e "$STATE/outage" ] || { echo "Temporary failure in name resolution"; exit 1; };;
    esac
    """


@pytest.fixture
def state(project, tmp_path):
    project.env["STATE"] = tmp_path
    project.write("check.sh", CHECK)
    write_matrix(project, {"unit": "sh check.sh"}, retry={"attempts": 1})
    return tmp_path


def history(project, *states):
    hashes = []
    for name in states:
        project.write("state", name + "\n")
        hashes.append(commit(project.root, name))
    return hashes


def bisect(project, good, bad, *more, **options):
    return project.hwmatrix("bisect", "unit", "--commits", f"{good}..{bad}", *more, **options)


def test_goes_into_a_merge_past_other_failures_and_leaves_the_checkout_alone(project, state):
    install = 'echo >>"$STATE/installs"; sh build.sh'
    settings = {"install": install, "install_from": ["build.sh"], "retry": {"attempts": 1}}
    write_matrix(project, {"unit": "sh check.sh"}, backend="venv", **settings)
    project.write("build.sh", "true")
    [good] = history(project, "good0")
    git(project.root, "checkout", "-b", "side")
    _, culprit, _ = history(project, "good1", "bad2", "other3")
    project.write("build.sh", "false")
    history(project, "bad4")
    project.write("build.sh", "true")
    history(project, "bad5")
    git(project.root, "checkout", "main")
    project.write("README", "")
    commit(project.root)
    git(project.root, "merge", "side")
    project.write("state", "good, and not committed")
    before = git(project.root, "status", "--porcelain"), git(project.root, "reflog")

    *lines, last = bisect(project, good, "").stdout.splitlines()

    assert last == culprit
    assert any("(other3): fails in another way: KeyError" in line for line in lines)
    assert any("(bad4): does not build" in line for line in lines)
    assert (state / "tried").read_text().split()[-2:] == ["bad2", "good1"]
    assert (state / "installs").read_text() == "\n\n"  # Once for each build.sh.
    assert (git(project.root, "status", "--porcelain"), git(project.root, "reflog")) == before


def test_a_chance_failure_is_not_confirmed_and_repeat_finds_a_flake(project, state):
    good, _, bad = history(project, "good0", "once1", "bad2")
    assert "did not fail a second time" in bisect(project, good, bad, code=1).stderr

    good, flaky, bad = history(project, "good3", "third4", "third5")
    answer = json.loads(bisect(project, good, bad, "--repeat", "3", "-j", "1", "--json").stdout)
    assert (answer["last_good"], answer["first_bad"]) == (good, flaky)
    assert json.loads((project.root / answer["results"] / "results.json").read_text())["source"]["commit"] == flaky


def test_an_interrupted_search_is_taken_up(project, state):
    good, _, bad = history(project, "good0", "stop1", "bad2")
    (state / "outage").touch()
    bisect(project, good, bad, code=3)
    (state / "outage").unlink()
    (state / "tried").unlink()

    assert bisect(project, good, bad).stdout.splitlines()[-1] == bad
    assert (state / "tried").read_text().split() == ["stop1", "bad2", "stop1"]


def test_a_monorepo_whose_matrix_file_is_newer_than_its_commits(project, state):
    (project.root / "matrix.yaml").unlink()
    good, culprit, bad = history(project, "good0", "bad1", "bad2")
    project.write(
        "ci/matrix.yaml", "backend: host\ndefaults: {source: {root: ..}, workdir: .}\nsuites: {unit: sh check.sh}"
    )

    assert bisect(project, good, bad, "-f", "ci").stdout.splitlines()[-1] == culprit


def test_a_version_from_git_is_that_of_the_commit(project):
    project.write("setup.py", "# git describe")
    [old, _] = history(project, "good0", "good1")
    with (
        project_at(project.root, old) as root,
        closing(Sources(root)) as sources,
        git_history(root, Source(), sources.of(Source())) as folder,
    ):
        assert git(folder, f"--git-dir={folder}", "rev-parse", "HEAD") == old


def test_on_slurm(project, state, cluster):
    project.write("check.sh", 'test -n "$SLURM_JOB_ID" || exit 0' + CHECK.replace("\n    ", "\n"))
    good, culprit = history(project, "good0", "bad1")
    history(project, "good2")

    assert bisect(project, good, culprit, "--on", "slurm").stdout.splitlines()[-1] == culprit


def test_two_runs_tell_the_source_from_the_packages(project, state, index):
    index.publish("gear", "1.0")
    write_matrix(project, {"unit": "sh check.sh && python -c 'import gear'"}, backend="venv", pip="gear")
    history(project, "good0")
    project.hwmatrix("run", "--out", state / "monday")
    index.publish("gear", "1.1")
    [culprit] = history(project, "bad1")
    project.hwmatrix("run", "--rebuild", "--out", state / "tuesday", code=1)
    index.publish("gear", "1.2", code="raise SystemExit('gone')")
    history(project, "good2")
    project.hwmatrix("run", "--rebuild", "--out", state / "wednesday", code=1)
    history(project, "other3")

    for night, answer in (("tuesday", culprit), ("wednesday", "gear==1.2")):
        said = project.hwmatrix("bisect", "unit", "--good", state / "monday", "--bad", state / night)
        assert said.stdout.splitlines()[-1] == answer


def test_ranges_that_cannot_be_searched(project, state, tmp_path, monkeypatch, capsys):
    def refusal(*words):
        assert main(["bisect", "unit", *words]) == 2
        return capsys.readouterr().err

    monkeypatch.chdir(project.root)
    assert "not in a git repository" in refusal("--commits", "a..b")
    old, _, new = history(project, "good0", "good1", "bad2")
    assert "is not GOOD..BAD" in refusal("--commits", old)
    assert "knows no commit 'v9'" in refusal("--commits", "v9..HEAD")
    assert "the good one goes first" in refusal("--commits", f"{new}..{old}")
    assert "cannot go with --good" in refusal("--commits", f"{old}..", "--good", "1")
    assert "say what to search" in refusal()

    git(tmp_path, "clone", "--depth=1", project.root.as_uri(), "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    assert "--unshallow" in refusal("--commits", f"{old}..HEAD")
    git(tmp_path / "shallow", "fetch", "--depth=1", "origin", old)
    assert "are missing" in refusal("--commits", f"{old}..HEAD")
