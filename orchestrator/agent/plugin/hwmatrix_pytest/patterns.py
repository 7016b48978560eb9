"""Patterns of test ids."""

from __future__ import annotations

import fnmatch
import functools
import re
from typing import Iterable


def matches(pattern: str, test_id: str) -> bool:
    """Only * and ? are special, and a pattern that matches a test also matches it with parameters."""
    # pytest-xdist's loadgroup mode adds "@group" to ids.
    test_id = re.sub(r"(::.*)@[^\]]*$", r"\1", test_id) if "@" in test_id else test_id
    path, separator, name = test_id.partition("::")
    expression = _compile(pattern)
    return bool(expression.match(test_id) or expression.match(path + separator + name.partition("[")[0]))


def selects(pattern: str, test_id: str) -> bool:
    """For --test, where a folder, a file or a class also stands for its tests."""
    if pattern == test_id or matches(pattern, test_id):
        return True
    return matches(f"{pattern}::*", test_id) or test_id.startswith(pattern.rstrip("/") + "/")


class Only:
    """The tests that a run is narrowed to, by patterns and by the ids of failed tests. Without either, all."""

    def __init__(self, patterns: Iterable[str], ids: Iterable[str]) -> None:
        self._patterns = tuple(patterns)
        self._ids = set(ids)
        self._files = {test_id.partition("::")[0] for test_id in self._ids}

    def __bool__(self) -> bool:
        return bool(self._patterns or self._ids)

    def has(self, test_id: str) -> bool:
        if self._ids and self._ids.isdisjoint(_with_parents(test_id)):
            return False
        return not self._patterns or any(selects(pattern, test_id) for pattern in self._patterns)

    def may_be_in(self, group: str) -> bool:
        """For a folder, file or class that could not be collected."""
        path = group.partition("::")[0]
        if path in ("", "."):
            return True
        starts = [re.split(r"[*?]", pattern)[0] for pattern in self._patterns]
        return _may_overlap(path, starts) and _may_overlap(path, list(self._files))


def _may_overlap(path: str, starts: list[str]) -> bool:
    return not starts or any(path.startswith(start) or start.startswith(path) for start in starts)


def _with_parents(test_id: str) -> list[str]:
    """What could not be collected is reported under one of these."""
    return [test_id, ".", *(test_id[: found.start()] for found in re.finditer("::|/", test_id))]


@functools.lru_cache(maxsize=None)
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
