"""Copies the files that match a cell's `artifacts` into its output folder."""

from __future__ import annotations

import filecmp
import glob
import os
import shutil
from typing import Iterator

from .plugin.hwmatrix_pytest import protocol
from .processes import say


class Artifacts:
    """Made before the commands run, to tell the reports that they write from those that came with the source."""

    def __init__(self, patterns: list[str], out: str, journal: protocol.Journal) -> None:
        self._patterns = patterns
        self._out = os.path.realpath(out)
        self._journal = journal
        self._before = {path: _stamp(path) for pattern in patterns for path in self._matches(pattern)}

    def collect(self) -> None:
        paths: set[str] = set()
        for pattern in self._patterns:
            matched = list(self._matches(pattern))
            if not matched and not glob.glob(pattern, recursive=True):
                say(f"no file matches the artifact pattern {pattern!r}")
            paths.update(matched)
        for path in sorted(paths):
            try:
                self._copy(path)
            except OSError as error:
                self._journal.write("problem", text=f"the artifact {path} was not copied: {error.strerror or error}")

    def _matches(self, pattern: str) -> Iterator[str]:
        for match in glob.iglob(pattern, recursive=True):
            inside = (os.path.join(folder, name) for folder, _, names in os.walk(match) for name in names)
            for path in inside if os.path.isdir(match) else [match]:
                if os.path.isfile(path) and not _within(path, self._out):
                    yield os.path.abspath(path)

    def _copy(self, path: str) -> None:
        name = os.path.relpath(path)
        if name.split(os.sep)[0] in (os.pardir, protocol.RECORDS):
            name = path.lstrip(os.sep)
        while os.path.lexists(os.path.join(self._out, name)):
            if filecmp.cmp(path, os.path.join(self._out, name), shallow=False):
                break
            name = "{}-artifact{}".format(*os.path.splitext(name))
        target = os.path.join(self._out, name)
        if not _within(target, self._out):
            raise OSError("it is a link to somewhere outside the output folder")
        if self._before.get(path) == _stamp(path):
            self._journal.write("stale", path=name)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copyfile(path, target)


def _within(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(folder + os.sep)


def _stamp(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns, status.st_size
