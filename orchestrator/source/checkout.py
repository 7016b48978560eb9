"""Which commit a run tested, and how the working tree differed from it."""

import hashlib
import os
import re
from pathlib import Path

from orchestrator.machine_settings import machine_settings
from orchestrator.results.record import Checkout
from orchestrator.util.digests import digest, file_digest
from orchestrator.util.disk_cache import recall, remember
from orchestrator.util.git import ask_git

MOST_CHANGES = 500
#: CI systems check out a commit, and name its branch in one of these.
_BRANCH_VARIABLES = ("GITHUB_REF_NAME", "CI_COMMIT_REF_NAME", "BUILDKITE_BRANCH")


def repository_top(root: Path) -> Path:
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def path_in_repository(file: Path) -> str:
    return os.path.relpath(file, repository_top(file.parent))


def describe_checkout(root: Path) -> Checkout:
    top = repository_top(root)
    commit = None
    branch = next(filter(None, map(machine_settings().environ.get, _BRANCH_VARIABLES)), None)
    changed = []
    for line in ask_git(top, "status", "--porcelain=v2", "--branch", "--no-renames", "-uall") or []:
        if line.startswith(b"# branch.oid ") and b"(" not in line:
            commit = line.split()[-1].decode()
        elif line.startswith(b"# branch.head ") and not line.endswith(b" (detached)"):
            branch = line.split()[-1].decode(errors="replace")
        elif fields := {b"1": 8, b"u": 10, b"?": 1}.get(line[:1]):
            changed.append(line.split(b" ", fields)[-1])
    changed = [name for name in changed if top / os.fsdecode(name) not in machine_settings().own_paths]
    digests = {name.decode(errors="replace"): change_digest(top / os.fsdecode(name)) for name in changed[:MOST_CHANGES]}
    return Checkout(
        commit=commit,
        dirty=bool(changed),
        changed=digests,
        repository=marks_of_repository(top),
        first_commit=_first_commit(top) if commit else None,
        branch=branch if commit else None,
    )


def _first_commit(top: Path) -> str | None:
    """Finding it walks the whole history, so it is noted, and later only looked up."""
    key = digest(os.fsencode(top))
    noted = recall("first-commits", key)
    question = ("log", "--first-parent", "--max-parents=0", "--no-show-signature", "--format=%H %D")
    roots = (noted and ask_git(top, *question, noted, "--")) or ask_git(top, *question, "HEAD", "--")
    if not roots:
        return None
    first, *decorations = roots[0].decode(errors="replace").replace(",", "").split()
    if "grafted" in decorations:
        return None
    if first != noted:
        remember("first-commits", key, first)
    return first


def marks_of_repository(top: Path) -> list[str]:
    """Any two clones share one, even shallow ones and those of forks. The last is the most widely shared."""
    remote = os.fsdecode(b"".join(ask_git(top, "config", "--get", "remote.origin.url") or [])).removeprefix("file://")
    marks = [os.fsencode(top.resolve())]
    if os.path.isabs(remote):
        marks.append(os.fsencode(Path(remote.removesuffix("/.git")).resolve()))
    elif remote:
        marks.append(os.fsencode(re.split("[/:]", remote.rstrip("/"))[-1].removesuffix(".git").lower()))
    else:
        marks += [first.strip() for first in ask_git(top, "log", "--max-parents=0", "--format=%H") or []]
    return [digest(mark) for mark in marks]


def change_digest(path: Path) -> str | None:
    """None for a deleted file. What cannot be read, such as a submodule, counts as empty."""
    if not os.path.lexists(path):
        return None
    return file_digest(path) if path.is_file() and os.access(path, os.R_OK) else hashlib.sha256().hexdigest()
