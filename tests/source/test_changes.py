"""--changed against real git."""

import json
import subprocess

import pytest
from support.runs import write_matrix

from orchestrator.errors import InputError
from orchestrator.source.changes import change_since


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *map(str, words)], cwd=folder, check=True, capture_output=True)


def commit(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("a") as file:
            file.write(f"{name}\n")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "more")


def start_branch(folder, *files):
    git(folder, "init", "-b", "main")
    commit(folder, *files)
    git(folder, "checkout", "-b", "work")


def test_the_working_tree_is_compared_with_the_merge_base(tmp_path):
    start_branch(tmp_path, ".gitignore", "lib/same", "lib/old", "lib/gone", "lib/edited")
    git(tmp_path, "checkout", "main")
    commit(tmp_path, "lib/on main since")
    git(tmp_path, "checkout", "work")
    git(tmp_path, "mv", "lib/old", "lib/nëw")
    commit(tmp_path, "outside")
    (tmp_path / "lib/gone").unlink()
    for name in ("lib/edited", "lib/untracked", "lib/ignored"):
        (tmp_path / name).write_text("now")
    (tmp_path / ".git/info/exclude").write_text("ignored\n")
    files = change_since("main", tmp_path / "lib" / "matrix.yaml").files
    assert sorted(files) == ["../outside", "edited", "gone", "nëw", "old", "untracked"]


def test_what_cannot_be_compared_is_an_error_with_its_remedy(tmp_path):
    def message(folder, ref):
        with pytest.raises(InputError) as caught:
            change_since(ref, folder / "matrix.yaml")
        return str(caught.value)

    origin = tmp_path / "origin"
    origin.mkdir()
    assert "not in a git repository" in message(origin, "main")
    start_branch(origin, "a")
    commit(origin, "b")
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", origin.as_uri(), "shallow")
    git(tmp_path, "clone", origin, "whole")
    for ref in ("origin/main", "main"):
        assert "git fetch --unshallow" in message(tmp_path / "shallow", ref)
    assert "did you mean 'origin/main'" in message(tmp_path / "whole", "main")
    assert "no commit '--output=x'" in message(tmp_path / "whole", "--output=x")


def test_what_is_left_out_is_shown_and_never_passes(project):
    suites = {"a": {"run": "true", "paths": ["a"]}, "b": {"run": "false", "paths": ["b", "*.cuu"]}}
    write_matrix(project, suites)
    start_branch(project.root, "a/file", "b/file")
    changed = ("--changed", "main")
    assert "not selected: the suite a (cpu-a)" in project.hwmatrix("run", *changed, code=5).stderr
    project.hwmatrix("ci", "github", *changed, code=5)

    project.write("a/file", "edited")
    assert list(project.run("a", "b", *changed)) == ["cpu-a"]
    assert "not selected: the suite b (cpu-b), since nothing in its `paths`" in project.last.stdout
    assert "paths: '*.cuu' matches no file" in project.last.stdout
    assert project.results()["plan"]["not_selected"] == ["b"]
    listed = json.loads(project.hwmatrix("list", "--json", *changed).stdout)
    assert [left_out["cells"] for left_out in listed["not_selected"]] == [["cpu-b"]]
    [job] = json.loads(project.hwmatrix("ci", "github", *changed).stdout)["include"]
    assert job["select"].endswith(" cpu-a")

    project.write("setup.py", "")
    assert list(project.run(*changed, code=1)) == ["cpu-a", "cpu-b"]
    assert "setup.py has changed, and is in no suite's `paths`" in project.last.stdout
