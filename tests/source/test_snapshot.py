"""Which files are the source, against real git."""

import subprocess

from support import needs

from orchestrator.plan.cell import Source
from orchestrator.source.snapshot import list_source


def git(folder, *words):
    settings = ["-c", "user.name=a", "-c", "user.email=a@localhost", "-c", "protocol.file.allow=always"]
    subprocess.run([needs.program("git"), *settings, *map(str, words)], cwd=folder, check=True, capture_output=True)


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("*.bin\n")


def commit(folder, *names):
    fill(folder, *names)
    for words in (["init"], ["add", "."], ["commit", "-m", "files"]):
        git(folder, *words)


def test_git_with_a_submodule_and_a_worktree(tmp_path):
    root = tmp_path / "main"
    commit(tmp_path / "library", "inner.py")
    commit(root, ".gitignore", "a.py", "docs/page.md")
    git(root, "worktree", "add", tmp_path / "tree")
    git(root, "submodule", "add", tmp_path / "library", "lib")
    fill(root, "new.py", "lib/new.py", "model.bin", ".nox/x", ".hwmatrix/x", "results/x")
    usual = {".gitignore", ".gitmodules", "a.py", "docs/page.md", "new.py", "lib/inner.py", "lib/new.py"}
    assert list_source(root, Source(), [root / "results"]) == usual
    chosen = list_source(root, Source(include=("*.bin", ".git"), exclude=("docs", "results")))
    assert {name for name in chosen if not name.startswith(".git/")} == usual - {"docs/page.md"} | {"model.bin"}
    assert ".git/HEAD" in chosen
    assert list_source(tmp_path / "tree", Source()) == {".gitignore", "a.py", "docs/page.md"}


def test_no_git_and_narrowing(tmp_path):
    fill(tmp_path, "a.py", "tests/b.py", "env/pyvenv.cfg", "tests/__pycache__/b.pyc", ".hwmatrix/x")
    assert list_source(tmp_path, Source()) == {"a.py", "tests/b.py"}
    assert list_source(tmp_path, Source(include=("tests/b.py",), exclude=("*",))) == {"tests/b.py"}
