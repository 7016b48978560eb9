"""The source as `install` saw it: whether that `install` still serves, and what to lay on top of it."""

import json
import re
import stat
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from orchestrator.source.snapshot import Entry, Snapshot
from orchestrator.util import globs
from orchestrator.util.digests import digest

#: By path: the size, the hash of the content, the type, and whether it is executable.
Listing = dict[str, list[Any]]
_READ_BY_BUILDS = re.compile(
    r".*\.(c|cc|cpp|cxx|h|hh|hpp|cu|cuh|hip|pyx|pxd|rs|f|f90|cmake)"
    r"|(.*/)?(setup\.py|setup\.cfg|pyproject\.toml|CMakeLists\.txt|meson\.build|Cargo\.toml|Cargo\.lock)",
    re.DOTALL,
)


def listing_of(source: Snapshot) -> Listing:
    return {
        entry.path: [entry.size, entry.content, stat.S_IFMT(entry.mode), bool(entry.mode & stat.S_IXUSR)]
        for entry in source.entries
    }


def named_digest(source: Snapshot, install_from: Sequence[str]) -> str:
    """Stands for the files that `install_from` names."""
    named = {path: facts for path, facts in listing_of(source).items() if globs.is_chosen(path, install_from)}
    return digest(json.dumps(named))


class Overlay(NamedTuple):
    """What turns the tree that `install` left into the current source. The removals come first."""

    removed: list[str]
    entries: list[Entry]
    #: Files whose path is now a folder's, and the reverse.
    displaced: list[str]

    @property
    def cleared(self) -> list[str]:
        """All that must be out of the way before the entries are written."""
        return [*self.removed, *self.displaced, *(entry.path for entry in self.entries if not stat.S_ISDIR(entry.mode))]


@dataclass(frozen=True)
class InstallRecord:
    """Kept beside what `install` made."""

    files: Listing
    ended: float = 0
    #: The files that it copied, changed or removed. None if nobody could look, so that all of them count.
    taken: list[str] | None = None
    #: The folders that it copied from, where it would have taken a new file too.
    packaged: Sequence[str] = ()
    #: The folders that hold something which it built.
    built: Sequence[str] = ()

    @classmethod
    def of(cls, source: Snapshot, traces: Mapping[str, Any]) -> "InstallRecord":
        return cls(listing_of(source), **traces)

    @classmethod
    def read(cls, text: str | bytes) -> "InstallRecord":
        return cls(**json.loads(text))

    def text(self) -> str:
        """By `json`, which takes a file's name that is not UTF-8."""
        return json.dumps(vars(self))

    def outdated_by(self, source: Snapshot) -> str | None:
        """A file that `install_from` does not name, but for which `install` must run again."""
        now = listing_of(source)
        for path in self.files if self.taken is None else self.taken:
            if now.get(path) != self.files[path]:
                return path
        new = sorted(now.keys() - self.files.keys())
        known = _folders(self.files) if new else set()
        return next((path for path in new if self._would_be_taken(path, known)), None)

    def _would_be_taken(self, path: str, known_folders: set[str]) -> bool:
        if self.taken is None:
            return True
        nearest = next((folder for folder in _parents(path) if folder in known_folders), None)
        if nearest is None:
            is_new_package = path.endswith("/__init__.py")
            return is_new_package and bool(self.packaged)
        return nearest in self.packaged

    def overlay(self, source: Snapshot, laid: Listing | None = None) -> Overlay:
        """`laid` is what the tree holds, if that is no longer what `install` saw."""
        then, now = self.files if laid is None else laid, listing_of(source)
        gone = then.keys() - now.keys()
        staying = _folders(now).union(self.built, now) if gone else set()
        files = {entry.path for entry in source.entries if not stat.S_ISDIR(entry.mode)}
        removed = set()
        for path in gone:
            # A whole folder goes, or its bytecode would keep it importable as a namespace package.
            outermost = next((each for each in [*reversed(_parents(path)), path] if each not in staying), None)
            if outermost and files.isdisjoint(_parents(path)):
                removed.add(outermost)
        # Make, and Python's bytecode with its whole seconds, must see that these are newer than what was built.
        newer = max(time.time(), int(self.ended) + 1)
        changed = [entry._replace(mtime=newer) for entry in source.entries if then.get(entry.path) != now[entry.path]]
        displaced = (gone & _folders(now)) | (files & _folders(then)) if gone else set()
        return Overlay(sorted(removed), changed, sorted(displaced))

    def notices(self, source: Snapshot, install_from: Sequence[str]) -> list[str]:
        """Signs that `install_from` names less than its writer meant."""
        now = listing_of(source)
        notices = [
            f"install_from: '{pattern}' matches no file of the source"
            for pattern in install_from
            if not pattern.startswith("!") and not any(globs.is_chosen(path, [pattern]) for path in now)
        ]
        changed = sorted(path for path in now.keys() | self.files.keys() if now.get(path) != self.files.get(path))
        unnamed = [path for path in changed if _READ_BY_BUILDS.fullmatch(path)]
        if first := next((path for path in unnamed if not globs.last_match(path, install_from)), None):
            notices.append(
                f"{first} has changed since `install` ran, and `install_from` does not name it, so nothing was "
                f"rebuilt; add it there, or add '!{first}' if `install` does not read it"
            )
        return notices


def _parents(path: str) -> list[str]:
    """The nearest first."""
    return [str(parent) for parent in PurePosixPath(path).parents][:-1]


def _folders(files: Listing) -> set[str]:
    return {folder for path in files for folder in _parents(path)}
