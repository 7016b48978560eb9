"""Asks git for the commits of GOOD..BAD."""

from pathlib import Path
from typing import NamedTuple

from orchestrator.bisect.graph import Graph
from orchestrator.errors import InputError
from orchestrator.source.commits import DEEPEN, is_shallow, merge_base, resolve
from orchestrator.util.git import run_git
from orchestrator.util.text import escape_line, shorten


class CommitRange(NamedTuple):
    root: Path
    good: str
    bad: str
    graph: Graph

    def title(self, commit: str) -> str:
        subject = run_git(self.root, "log", "-1", "--no-show-signature", "--format=%s", commit, "--") or b""
        return f"{commit[:12]} ({shorten(subject.decode(errors='replace').strip(), 72)})"


def parse_range(root: Path, text: str) -> CommitRange:
    good, dots, bad = text.partition("..")
    if not (good and dots) or bad.startswith("."):
        raise InputError(escape_line(f"--commits: '{text}' is not GOOD..BAD, such as v1.2..HEAD"))
    try:
        return open_range(root, good, bad or "HEAD")
    except InputError as error:
        raise InputError(f"--commits: {error}") from None


def open_range(root: Path, good_name: str, bad_name: str) -> CommitRange:
    if resolve(root, "HEAD") is None:
        raise InputError(f"{root} is not in a git repository that has commits")
    good, bad = _commit(root, good_name), _commit(root, bad_name)
    if good == bad:
        raise InputError(f"the good commit and the bad one are the same, {good[:12]}")
    listed = run_git(root, "rev-list", "--parents", bad, f"^{good}", "--") or b""
    graph = {commit: parents for commit, *parents in map(str.split, listed.decode().splitlines())}
    # Where a shallow clone ends, a commit seems to have no parents.
    if not all(graph.values()) and is_shallow(root):
        raise InputError(f"some commits between {good[:12]} and {bad[:12]} are missing; {DEEPEN}")
    base = merge_base(root, good, bad)
    if base == bad:
        raise InputError(
            f"the bad commit, {bad[:12]}, is older than the good one, {good[:12]}; the good one goes first"
        )
    if base != good:
        advice = f"start from {base[:12]}, their common ancestor" if base else "they have no history in common"
        raise InputError(f"the good commit, {good[:12]}, is no ancestor of the bad one, {bad[:12]}; {advice}")
    return CommitRange(root, good, bad, graph)


def _commit(root: Path, name: str) -> str:
    if commit := resolve(root, name):
        return commit
    advice = DEEPEN if is_shallow(root) else "check the name, or fetch it"
    raise InputError(escape_line(f"git knows no commit '{name}'; {advice}"))
