"""What a plain run in the checkout would see, or the project expects, and a cell's copy lacks."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from orchestrator.plan.cell import Source
from orchestrator.source import links
from orchestrator.source.checkout import repository_top
from orchestrator.source.snapshot import Entry, Snapshot, matches
from orchestrator.util.git import ask_git
from orchestrator.util.text import abbreviated_list

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_SIZES = range(100, 1024)
_OF_TESTS = re.compile(r"(.*/)?(tests?/.*|testing/.*|test_[^/]*\.py|[^/]*_test\.py|conftest\.py|\.?pytest\.(ini|toml))")
#: What running tests leaves behind.
_LEFT_BY_TOOLS = re.compile(r"(.*/)?(\.(?!pytest\.)[^/]*|__pycache__|[^/]*(~|\.(py[co]|log|swp|egg-info)))(/.*)?")
_PYTEST_SETTINGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


def gaps_in(snapshot: Snapshot, root: Path, source: Source, *, visible: Collection[str]) -> Iterator[str]:
    """A sentence for each kind. Cells see the machine's own paths under those in `visible`."""
    entries = snapshot.entries
    kinds = {
        "these links point outside the source, where cells cannot follow; add their targets to `mounts`": [
            entry.path for entry in entries if entry.link and _dangles_in_cells(root, entry, visible)
        ],
        "these submodules are empty; run 'git submodule update --init --recursive'": _empty_submodules(root, entries),
        "these files are only pointers of Git LFS; run 'git lfs pull'": [
            entry.path for entry in entries if _is_lfs_pointer(snapshot, entry)
        ],
        "git ignores these files among the tests, so cells do not get them; name them in `source.include`": (
            _ignored_among_tests(root, entries, source)
        ),
    }
    for sentence, names in kinds.items():
        if names:
            yield f"{sentence}, or put them in `source.exclude` if no test needs them: {abbreviated_list(names)}"
    if above := _pytest_files_above(root):
        yield (
            f"pytest would read {abbreviated_list(above)}, which is above the folder that cells get; "
            f"to include it, set `source.root`, for example to .."
        )


def _dangles_in_cells(root: Path, entry: Entry, visible: Collection[str]) -> bool:
    return links.leads_out(root, entry.path) and not any(Path(entry.link).is_relative_to(path) for path in visible)


def _is_lfs_pointer(snapshot: Snapshot, entry: Entry) -> bool:
    return entry.size in _LFS_POINTER_SIZES and next(snapshot.chunks(entry)).startswith(_LFS_POINTER)


def _empty_submodules(root: Path, entries: list[Entry]) -> list[str]:
    """git tracks no other folders."""
    folders = {entry.path for entry in entries if stat.S_ISDIR(entry.mode)}
    tracked = ask_git(root, "ls-files", "--cached", "--recurse-submodules") if folders else None
    return sorted(folders.intersection(map(os.fsdecode, tracked or ())))


def _ignored_among_tests(root: Path, entries: list[Entry], source: Source) -> list[str]:
    listed = ask_git(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory") or []
    names = [name for name in map(os.fsdecode, listed) if _OF_TESTS.fullmatch(name)]
    names = [name.rstrip("/") for name in names if not _LEFT_BY_TOOLS.fullmatch(name)]
    # git also lists a folder that is not itself ignored, beside the ignored things that are all it holds.
    holders = {str(Path(os.fsdecode(name)).parent) for name in listed}
    copied = {str(path) for entry in entries for path in _lineage(entry.path)} if names else set()
    excluded = set(matches(root, source.exclude)) if names else set()
    return [
        name for name in names if name not in copied and name not in holders and excluded.isdisjoint(_lineage(name))
    ]


def _lineage(name: str) -> list[str]:
    return [name, *map(str, Path(name).parents)]


def _pytest_files_above(root: Path) -> list[str]:
    """pytest looks no further up than the first folder with a file that can hold its settings."""
    top = repository_top(root)
    found: list[str] = []
    for folder in (root, *root.parents):
        present = [folder / name for name in _PYTEST_SETTINGS if (folder / name).is_file()]
        settings = [file for file in present if "pytest" in file.name or b"pytest" in file.read_bytes()]
        if folder != root:
            found += (os.path.relpath(file, root) for file in (*settings[:1], folder / "conftest.py") if file.is_file())
        if settings or folder == top:
            break
    return found
