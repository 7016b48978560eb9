"""Finds what `install` did with the files of the source: which it copied or changed, and where it built.

python install_traces.py LISTING SOURCE MARK, where the file MARK was written just before `install` began.
It prints JSON.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
import time
import zipfile
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from typing import Any, Iterable, Iterator

_SITE = re.compile(r".*/(?:site|dist)-packages/(?:[^/]+\.egg/)?(.+)", re.DOTALL)
_METADATA = re.compile(r"\.(dist|egg)-info/")
#: Content this short is the same in many files by chance.
_TELLING_BYTES = 16


def find_traces(listing: str, source: str, written: Iterable[str]) -> dict[str, Any]:
    """`listing` is a JSON file that gives each source file's size and hash."""
    with open(listing, encoding="ascii") as file:
        tracer = _Tracer(json.load(file), os.path.realpath(source))
    for path in written:
        with suppress(OSError, zipfile.BadZipFile):
            tracer.look_at(path)
    return tracer.traces()


class _Tracer:
    def __init__(self, files: dict[str, list[Any]], source: str) -> None:
        self._files = files
        self._source = os.path.join(source, "")
        self._by_size: dict[int, list[str]] = defaultdict(list)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for name, (size, *_) in files.items():
            self._by_size[size].append(name)
            self._by_name[os.path.basename(name)].append(name)
        self._taken = {name for name in files if not os.path.lexists(self._source + name)}
        self._packaged: set[str] = set()
        self._built: set[str] = set()

    def look_at(self, path: str) -> None:
        name = path[len(self._source) :] if path.startswith(self._source) else None
        if name in self._files:
            if not os.path.islink(path) and _hash(path) != self._files[name][1]:
                self._taken.add(name)
            return
        if "/__pycache__/" in path:
            return
        if name:
            self._built.update(folders_of(name))
        if os.path.islink(path):
            self._follow(path)
        elif path.endswith((".whl", ".egg")):
            with zipfile.ZipFile(path) as archive:
                for member in archive.namelist():
                    self._note(self._installed_as(member), member)
        else:
            self._note(self._originals(path), path)

    def traces(self) -> dict[str, Any]:
        taken = {name for name in self._taken if ".git" not in name.split("/")}  # Even `git describe` writes there.
        found = {"taken": taken, "packaged": self._packaged, "built": self._built}
        return {"ended": time.time(), **{name: sorted(paths) for name, paths in found.items()}}

    def _follow(self, link: str) -> None:
        """A tree of links shows edits, but no new files."""
        target = os.path.realpath(link)
        if target.startswith(self._source) and target[len(self._source) :] in self._files:
            self._packaged.update(folders_of(target[len(self._source) :]))

    def _originals(self, path: str) -> list[str]:
        """By its place where it may have been rewritten on the way, as a script's first line is; else by content."""
        site = _SITE.fullmatch(path)
        by_place = self._installed_as(site.group(1)) if site else []
        if os.path.basename(os.path.dirname(path)) == "bin":
            by_place += self._by_name.get(os.path.basename(path), [])
        size = os.path.getsize(path)
        alike = self._by_size.get(size, [])
        if size < _TELLING_BYTES:
            # Every package has an empty __init__.py, and those in site-packages are found by their place.
            alike = [name for name in alike if not site and _common_end(name, path) > (size == 0)]
        content = _hash(path) if alike else None
        same = [name for name in alike if self._files[name][1] == content]
        closest = max((_common_end(name, path) for name in same), default=0)
        return by_place + [name for name in same if _common_end(name, path) == closest]

    def _installed_as(self, module: str) -> list[str]:
        namesakes = self._by_name.get(os.path.basename(module), [])
        return [name for name in namesakes if f"/{name}".endswith(f"/{module}")]

    def _note(self, originals: list[str], copy: str) -> None:
        self._taken.update(originals)
        if not _METADATA.search(copy):
            self._packaged.update(folder for name in originals for folder in folders_of(name))


def folders_of(name: str) -> list[str]:
    """The folders that a relative path lies in, the outermost first."""
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def written_after(mark: str, top: str) -> Iterator[str]:
    """The files and links under `top` that are no older than the file `mark`. Mounts and caches are left out."""
    began = os.stat(mark).st_ctime_ns
    folders = [os.path.realpath(top)] if os.path.isdir(top) else []
    device = os.stat(top).st_dev if folders else None
    while folders:
        with suppress(OSError):
            for entry in list(os.scandir(folders.pop())):
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders += [entry.path] if status.st_dev == device else []
                    elif status.st_ctime_ns >= began and (entry.is_symlink() or entry.is_file()):
                        yield entry.path


def _common_end(one: str, other: str) -> int:
    """How many of their last parts two paths share."""
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")))
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _hash(path: str) -> str:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(1 << 20), b""):
            hashed.update(chunk)
    return hashed.hexdigest()


if __name__ == "__main__":
    json.dump(find_traces(sys.argv[1], sys.argv[2], written_after(sys.argv[3], "/")), sys.stdout)
