"""The limits on a YAML file's depth and size, checked on its events before anything is built from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from orchestrator.errors import InputError, Place, Problem

MAX_DEPTH = 100
#: Both are counted with aliases expanded.
MAX_VALUES = 250_000
MAX_CHARACTERS = 32_000_000

QUOTE_IT = "put the whole value in quotes"
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"


class _Size(NamedTuple):
    """What an anchor stands for, with its own aliases expanded."""

    values: int
    characters: int
    depth: int


@dataclass
class _OpenCollection:
    anchor: str | None
    values_before: int
    characters_before: int
    #: How many levels it has so far, counting its own.
    depth: int = 1


def check_limits(events: Iterable[Any], name: str) -> None:
    """Refuses a file that is too deep or too large, since composing deep nesting would overflow the C stack."""
    counter = _Counter()
    for event in events:
        if problem := counter.add(event):
            raise InputError(Problem(problem, Place(name, event.start_mark.line + 1)))


class _Counter:
    def __init__(self) -> None:
        self._anchors: dict[str, _Size] = {}
        self._open: list[_OpenCollection] = []
        self._values = 0
        self._characters = 0

    def add(self, event: Any) -> str | None:
        """Counts one event, and says what is wrong if it is the one too many."""
        if isinstance(event, yaml.ScalarEvent):
            size = _Size(values=1, characters=len(event.value), depth=0)
            if event.anchor:
                self._anchors[event.anchor] = size
            return self._count(size) or _tag_problem(event.tag)
        if isinstance(event, yaml.CollectionStartEvent):
            self._open.append(_OpenCollection(event.anchor, self._values, self._characters))
            return self._count(_Size(values=1, characters=0, depth=0)) or _tag_problem(event.tag)
        if isinstance(event, yaml.CollectionEndEvent):
            self._close()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                return f"'*{event.anchor}' names no anchor that ends before it; if it is text, {QUOTE_IT}"
            return self._count(self._anchors[event.anchor])
        elif isinstance(event, yaml.DocumentStartEvent) and self._values:
            return "a second YAML document starts here; remove the '---' or what follows it"
        return None

    def _count(self, size: _Size) -> str | None:
        self._values += size.values
        self._characters += size.characters
        self._deepen(size.depth)
        if self._characters > MAX_CHARACTERS:
            return f"holds more than the limit of {MAX_CHARACTERS:,} characters, with its aliases expanded"
        if len(self._open) + size.depth > MAX_DEPTH:
            return TOO_DEEP
        if self._values > MAX_VALUES:
            return f"holds more than the limit of {MAX_VALUES:,} values, with its aliases expanded"
        return None

    def _close(self) -> None:
        closed = self._open.pop()
        self._deepen(closed.depth)
        if closed.anchor:
            values, characters = self._values - closed.values_before, self._characters - closed.characters_before
            self._anchors[closed.anchor] = _Size(values, characters, closed.depth)

    def _deepen(self, item_depth: int) -> None:
        if self._open:
            self._open[-1].depth = max(self._open[-1].depth, item_depth + 1)


def _tag_problem(tag: str | None) -> str | None:
    if tag and not tag.startswith("tag:yaml.org,2002:"):
        return f"YAML reads '{tag}' as a tag; {QUOTE_IT}"
    return None
