"""One quick pass over a file's YAML events, which holds it to the limits before anything costly is built."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from orchestrator.errors import InputError, Place, Problem

MAX_DEPTH = 100
#: Both are counted with aliases expanded.
MAX_VALUES = 250_000
MAX_CHARACTERS = 32_000_000

QUOTE_IT = "put the whole value in quotes"
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"


class Sketch(NamedTuple):
    """A file as text, lists and dicts, with nothing checked and merge keys unresolved."""

    content: Any
    values: int
    characters: int
    #: Where each top-level key stands, unless its value is a scalar.
    places: dict[str, Place]


def survey(events: Iterable[Any], name: str) -> Sketch:
    """Composing deep nesting would overflow the C stack. The loop is flat, since it runs half a million times."""
    anchors: dict[str, tuple[Any, int, int, int]] = {}  # content, values, characters, height
    outer: list[tuple[Any, ...]] = []  # for each open collection: its start, and the counts and items before it
    items: list[Any] = []
    places = {}
    values = characters = deepest = 0
    scalar = None

    def refusal(message: str) -> InputError:
        return InputError(Problem(message, Place(name, event.start_mark.line + 1)))

    for event in events:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            scalar = event
            items.append(event.value)
            values += 1
            characters += len(event.value)
            if event.anchor:
                anchors[event.anchor] = (event.value, 1, len(event.value), 0)
        elif kind is yaml.SequenceEndEvent or kind is yaml.MappingEndEvent:
            content = items if kind is yaml.SequenceEndEvent else _as_dict(items)
            anchor, values_before, characters_before, deepest_before, items = outer.pop()
            items.append(content)
            if anchor:
                anchors[anchor] = (
                    content,
                    values - values_before,
                    characters - characters_before,
                    deepest - len(outer),
                )
            if deepest_before > deepest:
                deepest = deepest_before
            continue
        elif kind is yaml.SequenceStartEvent or kind is yaml.MappingStartEvent:
            if len(outer) == 1 and scalar:
                places[scalar.value] = Place(name, scalar.start_mark.line + 1)
            outer.append((event.anchor, values, characters, deepest, items))
            items, values, deepest = [], values + 1, len(outer)
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise refusal(f"'*{event.anchor}' names no anchor that ends before it; if it is text, {QUOTE_IT}")
            if len(outer) == 1 and scalar:
                places[scalar.value] = Place(name, scalar.start_mark.line + 1)
            content, more_values, more_characters, height = anchors[event.anchor]
            items.append(content)
            values, characters = values + more_values, characters + more_characters
            deepest = max(deepest, len(outer) + height)
            if characters > MAX_CHARACTERS:
                raise refusal(f"holds more than the limit of {MAX_CHARACTERS:,} characters, with its aliases expanded")
        elif kind is yaml.DocumentStartEvent and items:
            raise refusal("a second YAML document starts here; remove the '---' or what follows it")
        else:
            continue
        if deepest > MAX_DEPTH:
            raise refusal(TOO_DEEP)
        if values > MAX_VALUES:
            raise refusal(f"holds more than the limit of {MAX_VALUES:,} values, with its aliases expanded")
        if kind is not yaml.AliasEvent and event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise refusal(f"YAML reads '{event.tag}' as a tag; {QUOTE_IT}")
    return Sketch(items[0] if items else None, values, characters, places)


def _as_dict(items: list[Any]) -> dict[str, Any]:
    pairs = iter(items)
    return {key: value for key, value in zip(pairs, pairs, strict=True) if type(key) is str}
