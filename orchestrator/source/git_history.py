"""A small repository for `install`, where a project takes its version from git. It is no part of the source."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.plan.cell import Source
from orchestrator.source.snapshot import Snapshot, commit_of, original
from orchestrator.util.git import run_git

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_ASKS_GIT = re.compile(
    rb"setuptools[-_]scm|use_scm_version|hatch-vcs|versioneer|versioningit|dunamai|dynamic-versioning"
    rb"""|setuptools[-_]git[-_]versioning|\bpbr\b|source *= *["'](scm|vcs)|git["', ]+(describe|rev-parse)"""
)


@contextmanager
def git_history(root: Path, settings: Source, source: Snapshot) -> Iterator[Path | None]:
    """A git folder with the checkout's commits and tags, and the files of its last commit. None if none is called for.

    It has none of the checkout's settings, which may hold a CI system's token.
    """
    if not _is_wanted(source):
        yield None
        return
    checkout = original(root) / settings.root
    with tempfile.TemporaryDirectory(prefix="hwmatrix-") as folder:
        yield Path(folder) if _fill(Path(folder), checkout, commit_of(root) or "HEAD") else None


def _is_wanted(source: Snapshot) -> bool:
    if any(entry.path.partition("/")[0] == ".git" for entry in source.entries):
        return False
    build_files = (entry for entry in source.entries if entry.path.rpartition("/")[2] in _BUILD_FILES)
    return any(_ASKS_GIT.search(b"".join(source.chunks(entry))) for entry in build_files)


def _fill(folder: Path, checkout: Path, tip: str) -> bool:
    commits = run_git(checkout, "rev-list", tip, "--")
    if not commits:
        return False
    head = commits.split()[0]
    files = run_git(checkout, "rev-list", "--objects", "--missing=allow-any", f"{tip}^{{tree}}", "--") or b""
    tags = run_git(checkout, "for-each-ref", f"--merged={tip}", "--format=%(objectname) %(refname)", "refs/tags") or b""
    branch = (run_git(checkout, "symbolic-ref", tip) or b"").strip()
    for name in ("objects/pack", "refs"):
        (folder / name).mkdir(parents=True)
    (folder / "config").write_text("[core]\nrepositoryformatversion = 0\nbare = false\n")
    (folder / "HEAD").write_bytes((b"ref: " + branch if branch else head) + b"\n")
    (folder / "packed-refs").write_bytes((b"%s %s\n" % (head, branch) if branch else b"") + tags)
    shallow = checkout / (run_git(checkout, "rev-parse", "--git-path", "shallow") or b"").decode().strip()
    if shallow.is_file():
        (folder / "shallow").write_bytes(shallow.read_bytes())
    pack = run_git(checkout, "pack-objects", "--stdout", "--quiet", stdin=commits + files + tags)
    own = f"--git-dir={folder}"
    return bool(pack and run_git(folder, own, "index-pack", "--stdin", stdin=pack)) and (
        run_git(folder, own, "read-tree", "HEAD") is not None
    )
