"""Which files are the source, against real git."""

import os
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from support import needs
from support.results import results

from orchestrator.plan.cell import Source
from orchestrator.results.store import save
from orchestrator.source.gaps import gaps_in
from orchestrator.source.snapshot import Sources, list_source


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


def copied(root, source=Source(), visible=()):  # noqa: B008 - it is frozen
    """The folder of a cell's copy, and what the run would say is missing."""
    copy = Path(tempfile.mkdtemp(dir=root.parents[1]), "copy")
    with closing(Sources(root)) as sources:
        sources.of(source).copy_to(copy)
        return copy, list(gaps_in(sources.of(source), root, source, visible=visible))


def test_a_link_that_would_dangle_gives_way_to_what_it_leads_to(tmp_path):
    top, root = tmp_path / "top", tmp_path / "top/pkg"
    commit(top, ".gitignore", "common/tests/test_a.py", "common/tool.py", "pkg/own.py")
    fill(tmp_path, "top/common/tests/big.bin", "beside/b.py", "machine/c.py")
    (top / "common/tests/tool.py").symlink_to("../tool.py")
    followed = {"shared": "../common/tests", "absolute.py": root / "own.py", "round.py": "../pkg/own.py"}
    kept = {"inside.py": "own.py", "later": "build/lib", "up": "..", "data": str(tmp_path / "machine")}
    for name, target in (followed | kept | {"beside": "../../beside"}).items():
        (root / name).symlink_to(target)
    copy, gaps = copied(root)
    assert {path.name: os.readlink(path) for path in copy.iterdir() if path.is_symlink()} == kept
    assert sorted(os.listdir(copy / "shared")) == ["test_a.py", "tool.py"]
    assert all((copy / name).is_file() for name in ("shared/tool.py", "absolute.py", "round.py", "beside/b.py"))
    assert [gap.rpartition(": ")[2] for gap in gaps] == ["data, up"]
    assert copied(root, Source(exclude=("up",)), visible=[str(tmp_path)])[1] == []


def test_empty_folders_and_modes_are_kept_and_other_runs_output_is_not(tmp_path):
    root = tmp_path / "top/main"
    commit(root, "run.sh")
    (root / "run.sh").chmod(0o755)
    (root / ".gitignore").write_text("*.bin\n")
    for folder in ("out/deep/er", "out/ignored.bin"):
        (root / folder).mkdir(parents=True)
    fill(root, "merged/report.html")
    save(results(), root / "merged")
    assert list_source(root, Source()) == {".gitignore", "run.sh", "out/deep/er"}
    copy, gaps = copied(root)
    assert ((copy / "out/deep/er").is_dir(), os.access(copy / "run.sh", os.X_OK), gaps) == (True, True, [])
    git(root, "add", "merged")
    assert "merged/results.json" in list_source(root, Source())


def test_what_the_copy_lacks_is_named(tmp_path):
    commit(tmp_path / "library", "inner.py")
    top, root = tmp_path / "top", tmp_path / "top/pkg"
    commit(top, ".gitignore", "conftest.py", "pkg/tests/test_a.py")
    git(root, "submodule", "add", tmp_path / "library", "lib")
    git(root, "submodule", "deinit", "--force", "lib")
    (root / "model.onnx").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    fill(root, "tests/data/golden.bin", "tests/__pycache__/a.bin", "build/other.bin")
    gaps = copied(root)[1]
    assert [gap.rpartition(": ")[2] for gap in gaps[:3]] == ["lib", "model.onnx", "tests/data/golden.bin"]
    assert gaps[3].startswith("pytest would read ../conftest.py")
    (root / "pytest.ini").write_text("")
    assert copied(root, Source(include=("tests/data",), exclude=("lib", "*.onnx")))[1] == []
