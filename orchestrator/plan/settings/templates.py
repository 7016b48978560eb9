"""`{{name}}` in settings."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from string import Formatter
from typing import Any

from msgspec import Struct, structs

from orchestrator.errors import Place, Problem, suggestion
from orchestrator.plan.cell import Facts
from orchestrator.plan.matrix.vocabulary import Vocabulary
from orchestrator.spec.conditions import is_run_time
from orchestrator.spec.types import Text
from orchestrator.util.shell_quoting import Slot

COMMANDS = ("run", "install", "prepare", "canary")
_WITH_PATHS = (*COMMANDS, "env", "install_env", "artifacts")
#: The names that only the run can fill in, and the settings that may use each.
LEFT_FOR_THE_RUN = {"source": _WITH_PATHS, "out": _WITH_PATHS, "args": ("run",)}

# What does not start like a name, such as Docker's {{.Id}}, is not a template.
_TEMPLATE = re.compile(r"\{\{\{\{|\{\{\s*(\w[^{}\n]*?)\s*\}\}")
_ESCAPED_RUN_NAME = re.compile(r"\{\{\{\{(source|out|args)\}\}")


def texts_in(value: Any, place: Place | None = None) -> Iterator[Text]:
    found: list[Text] = []

    def note(text: Text) -> Text:
        found.append(text)
        return text

    map_texts(value, note, place)
    return iter(found)


def map_texts(value: Any, change: Callable[[Text], str], place: Place | None = None) -> Any:
    """A setting's value with each text changed. Text that does not know its place is at its key's."""
    if isinstance(value, str):
        return change(value if isinstance(value, Text) else Text.at(value, place))
    if isinstance(value, Place):
        return value
    if isinstance(value, (tuple, list)):
        return type(value)([map_texts(item, change, place) for item in value])
    if isinstance(value, dict):
        return {key: map_texts(item, change, getattr(key, "place", place)) for key, item in value.items()}
    if isinstance(value, Struct):
        return type(value)(**map_texts(structs.asdict(value), change, place))
    return value


def facts_in(value: Any, vocabulary: Vocabulary) -> list[str]:
    names = (match[1] for text in texts_in(value) for match in _TEMPLATE.finditer(text))
    return [vocabulary.axis_name(name) for name in names if name and name not in LEFT_FOR_THE_RUN]


def has_template(text: str) -> bool:
    return _TEMPLATE.search(text) is not None


def fill(value: Any, key: str, facts: Facts, vocabulary: Vocabulary) -> Any:
    """A fact that the cell lacks is empty, and one with several values is joined by commas."""

    def filled(text: Text) -> Text:
        form, names = _form(text, vocabulary)
        values = [",".join(facts.get(name, ())) for name in names]
        if key in COMMANDS:
            values = [_spelt(slot, value) for slot, value in zip(_slots(form), values, strict=True)]
        return Text.at(form.format(*values), text.place)

    return map_texts(value, filled)


@lru_cache(maxsize=1 << 12)
def _form(text: str, vocabulary: Vocabulary) -> tuple[str, list[str]]:
    """A format string and the facts for its fields, since one text may be filled in for every cell."""
    parts = _TEMPLATE.split(text)
    pieces, names = [parts[0]], []
    for name, after in zip(parts[1::2], parts[2::2], strict=True):
        if name is None or name in LEFT_FOR_THE_RUN:
            pieces[-1] += ("{{" if name is None else "{{" + name + "}}") + after
        else:
            names.append(vocabulary.axis_name(name))
            pieces.append(after)
    return "{}".join(piece.replace("{", "{{").replace("}", "}}") for piece in pieces), names


@lru_cache(maxsize=1 << 12)
def _slots(form: str) -> list[Slot]:
    """Where each field of a command's format string stands."""
    slots, before = [], ""
    for literal, field, _, _ in Formatter().parse(form):
        before += literal
        if field is not None:
            slots.append(Slot(before))
            before += "x"
    return slots


@lru_cache(maxsize=1 << 12)
def _spelt(slot: Slot, value: str) -> str:
    return slot.text(value)


def template_mistakes(value: Any, key: str, place: Place, vocabulary: Vocabulary) -> Iterator[Problem]:
    for text in texts_in(value, place):
        if escaped := _ESCAPED_RUN_NAME.search(text):
            yield Problem(f"'{escaped[0]}' would still be replaced; put a space before the name", text.place)
        for match in _TEMPLATE.finditer(text):
            if match[1] and (mistake := _name_mistake(match[1], key, vocabulary)):
                yield Problem(f"'{match[0]}' {mistake}", text.place)


def _name_mistake(written: str, key: str, vocabulary: Vocabulary) -> str | None:
    name = vocabulary.axis_name(written)
    if name in LEFT_FOR_THE_RUN:
        if name in vocabulary.axes:
            return f"could be hwmatrix's own or the axis '{name}'; rename the axis"
        allowed = LEFT_FOR_THE_RUN[name]
        return None if key in allowed else f"has no meaning in '{key}', only in {', '.join(allowed)}"
    if is_run_time(name):
        return "is known only at run time, so a setting cannot use it"
    if not vocabulary.is_planned(name):
        nearest = suggestion(name.removeprefix("matrix."), [*vocabulary.planned_names(), *LEFT_FOR_THE_RUN])
        return f"is not an axis or a fact{nearest} (for the text '{{{{', write '{{{{{{{{')"
    return None
