"""Questions about commits. One that git cannot answer, as in a shallow clone, gets None or nothing."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from orchestrator.util.git import ask_git, run_git

DEEPEN = "a shallow clone needs 'git fetch --unshallow', or `fetch-depth: 0`"
_MOST_ANCESTORS = 20_000
#: A results file may name anything as its commit, and git would take some names for options.
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def _words(folder: Path, *question: str, stdin: bytes = b"") -> list[str]:
    """A partial clone would otherwise ask its remote for each commit that it lacks."""
    return (
        (run_git(folder, *question, stdin=stdin, variables={"GIT_NO_LAZY_FETCH": "1"}) or b"")
        .decode(errors="replace")
        .split()
    )


def resolve(folder: Path, ref: str) -> str | None:
    return next(iter(_words(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")), None)


def branch_named(folder: Path, ref: str) -> str | None:
    """Without the remote's name. None if the ref is no branch."""
    for name in _words(folder, "rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", ref):
        if match := re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", name):
            return match[1]
    return None


def merge_base(folder: Path, one: str, other: str) -> str | None:
    if not (_HASH.fullmatch(one) and _HASH.fullmatch(other)):
        return None
    return next(iter(_words(folder, "merge-base", one, other)), None)


def ancestors(folder: Path, *commits: str) -> list[str]:
    """Newest first, with the commits themselves. Only first parents count: where the branch itself has been."""
    options = ("--first-parent", "--date-order", f"--max-count={_MOST_ANCESTORS}")
    return _listed(folder, commits, *options)


def known_commits(folder: Path, commits: Iterable[str]) -> set[str]:
    return set(_listed(folder, commits, "--no-walk"))


def _listed(folder: Path, commits: Iterable[str], *options: str) -> list[str]:
    lines = "".join(f"{commit}\n" for commit in commits if _HASH.fullmatch(commit))
    return _words(folder, "rev-list", *options, "--ignore-missing", "--stdin", stdin=lines.encode()) if lines else []


def files_in(top: Path, commit: str) -> set[str] | None:
    return _paths(top, "ls-tree", "-r", "--name-only", commit) if _HASH.fullmatch(commit) else None


def files_changed(top: Path, old: str, new: str) -> set[str] | None:
    if not (_HASH.fullmatch(old) and _HASH.fullmatch(new)):
        return None
    return _paths(top, "diff-tree", "-r", "--name-only", "--no-renames", old, new)


def uncommitted_files(top: Path) -> set[str] | None:
    """Edited, deleted, or new and not ignored. Unlike `git diff`, this leaves the index as it is."""
    lines = _paths(top, "status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    return None if lines is None else {line[len("XY ") :] for line in lines}


def is_shallow(folder: Path) -> bool:
    return _words(folder, "rev-parse", "--is-shallow-repository") == ["true"]


def _paths(top: Path, *question: str) -> set[str] | None:
    names = ask_git(top, *question)
    return None if names is None else set(map(os.fsdecode, names))
