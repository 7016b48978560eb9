"""YAML to typed values. Scalars are text until a field's type says otherwise, and every mistake is collected."""

import math
import operator
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from yaml import MappingNode, Node, ScalarNode, SequenceNode, YAMLError
from yaml.constructor import SafeConstructor

from orchestrator.errors import InputError, Place, Problem, suggestion
from orchestrator.spec.document import compose
from orchestrator.spec.types import OTHER_KEYS, Field, Shape, Text, fields_of, shape_of
from orchestrator.spec.yaml_limits import QUOTE_IT

T = TypeVar("T")

_INVALID: Any = object()
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SCALARS = {bool: "true or false", int: "a whole number", float: "a number", date: "a date such as 2027-03-31"}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_TAG = "tag:yaml.org,2002:"


def read_yaml(path: Path, type: type[T]) -> T:
    value, problems = read_leniently(path, type)
    if problems:
        raise InputError(*in_file_order(problems))
    return value


def read_leniently(path: Path, type: type[T]) -> tuple[T, list[Problem]]:
    """The value without its faulty parts, so that the caller can look for more mistakes in the rest."""
    name = display_name(path)
    node = compose(path, name)
    if node is None or _is_null(node):
        raise InputError(Problem("the file is empty", Place(name, 1)))
    reader = _Reader(name)
    value = reader.read(node, shape_of(type), "the file", top=True)
    if value is _INVALID:
        raise InputError(*in_file_order(reader.problems))
    return value, reader.problems


def display_name(path: Path) -> str:
    """How messages name a file: relative, if it is under the current folder."""
    with suppress(ValueError, OSError):
        return str(path.relative_to(os.getcwd()))
    return str(path)


def in_file_order(problems: list[Problem]) -> list[Problem]:
    def position(problem: Problem) -> tuple[str, int]:
        return (problem.place.file, problem.place.line or 0) if problem.place else ("", -1)

    return sorted(problems, key=position)


def _is_null(node: Node) -> bool:
    return bool(node.tag == _TAG + "null")


def _expected(shape: Shape) -> str:
    match shape.kind:
        case "union":
            return " or ".join(dict.fromkeys(_expected(member) for member in shape.args if member.kind != "null"))
        case "literal":
            return " or ".join(map(str, shape.args))
        case "list":
            return f"{_expected(shape.args[0])}, or a list of such"
        case "dict" | "struct":
            return "a mapping"
    return _SCALARS.get(shape.type, "text")


def _suits(node: Node, shape: Shape) -> bool:
    """Whether the node has the right form, whatever it holds."""
    if shape.kind == "union":
        return any(_suits(node, member) for member in shape.args)
    if shape.kind == "any":
        return True
    if _is_null(node):
        return shape.kind == "null"
    if isinstance(node, SequenceNode):
        return shape.kind == "list"
    if shape.kind == "list":
        return _suits(node, shape.args[0])
    return shape.kind in (("dict", "struct") if isinstance(node, MappingNode) else ("scalar", "literal"))


def _remedy_for_key(key: str, fields: Mapping[str, Field]) -> str:
    if "\N{NO-BREAK SPACE}" in key:
        return "; retype its no-break space as a plain one"
    homes = [f"'{name}'" for name, field in fields.items() if _has_key(field.shape, key)]
    return f"; it belongs under {' or '.join(homes)}" if homes else suggestion(key, fields)


def _has_key(shape: Shape, key: str) -> bool:
    if shape.kind == "struct":
        return key in fields_of(shape.type)
    return shape.kind in ("union", "list", "dict") and any(_has_key(part, key) for part in shape.args)


def _convert(text: str, kind: type) -> Any:
    if kind is bool:
        return _BOOLEANS[text.lower()]
    if kind is date:
        return date.fromisoformat(text)
    value = kind(text)
    if kind is float and not math.isfinite(value):
        raise ValueError(text)
    return value


class _Reader:
    def __init__(self, file: str) -> None:
        self.file = file
        self.problems: list[Problem] = []

    def place(self, node: Node) -> Place:
        return Place(self.file, node.start_mark.line + 1)

    def refuse(self, node: Node, message: str) -> Any:
        self.problems.append(Problem(message, self.place(node)))
        return _INVALID

    def read(self, node: Node, shape: Shape, label: str, *, top: bool = False) -> Any:
        if shape.kind == "union":
            return self.union(node, shape, label)
        if not _suits(node, shape):
            return self.refuse_form(node, shape, label)
        match shape.kind:
            case "null":
                return None
            case "any":
                return self.untyped(node, shape, label)
            case "list":
                return self.items(node, shape, label)
            case "dict":
                return self.mapping(self.entries(node), shape)
            case "struct":
                return self.struct(node, shape.type, label, top)
        return self.scalar(node, shape, label)

    def refuse_form(self, node: Node, shape: Shape, label: str) -> Any:
        if _is_null(node):
            return self.refuse(node, f"{label} has no value; it takes {_expected(shape)}")
        found = f"'{node.value}'" if isinstance(node, ScalarNode) else "a list"
        if isinstance(node, MappingNode):
            found = f"a mapping; if it is text with '{{{{' or ': ' in it, {QUOTE_IT}"
        return self.refuse(node, f"{label} takes {_expected(shape)}, not {found}")

    def union(self, node: Node, shape: Shape, label: str) -> Any:
        """The first member that reads cleanly, or else the one with the fewest mistakes."""
        members = [member for member in shape.args if _suits(node, member)]
        if not members:
            return self.refuse_form(node, shape, label)
        if shape.notes:
            members = [member._replace(notes=member.notes + shape.notes) for member in members]
        if len(members) == 1:
            return self.read(node, members[0], label)
        attempts = []
        for member in members:
            trial = _Reader(self.file)
            value = trial.read(node, member, label)
            if not trial.problems:
                return value
            attempts.append((trial.problems, value))
        problems, value = min(attempts, key=lambda attempt: len(attempt[0]))
        self.problems += problems
        return value

    def scalar(self, node: Node, shape: Shape, label: str) -> Any:
        text: str = node.value
        if "\0" in text:
            return self.refuse(node, f"{label} holds a NUL character")
        if shape.kind == "literal":
            choices = {str(choice): choice for choice in shape.args}
            if text in choices:
                return choices[text]
            return self.refuse(node, f"{label} cannot be '{text}'{suggestion(text, choices)}")
        if shape.type is Text:
            return Text.at(text, self.place(node))
        try:
            value = _convert(text, shape.type)
        except (KeyError, ValueError):
            return self.refuse(node, f"{label} takes {_expected(shape)}, not '{text}'")
        for bound, words in _BOUNDS.items() if shape.notes else ():
            if (limit := shape.meta(bound)) is not None and not getattr(operator, bound)(value, limit):
                return self.refuse(node, f"{label} must be {words} {limit}, not {text}")
        if (pattern := shape.meta("pattern")) and not re.search(pattern, text):
            return self.refuse(node, f"{label} cannot be '{text}'; it must match {pattern}")
        return value

    def untyped(self, node: Node, shape: Shape, label: str) -> Any:
        if isinstance(node, MappingNode):
            return self.mapping(self.entries(node), Shape("dict", dict, (shape_of(str), shape)))
        if isinstance(node, SequenceNode):
            return self.items(node, Shape("list", list, (shape,)), label)
        # YAML 1.1 would read the user 1000:10 as a number in base 60.
        if node.tag.removeprefix(_TAG) in ("null", "bool", "int", "float") and ":" not in node.value:
            with suppress(YAMLError, ValueError, LookupError):
                return SafeConstructor().construct_object(node)
        return node.value

    def items(self, node: Node, shape: Shape, label: str) -> Any:
        nodes = node.value if isinstance(node, SequenceNode) else [node]
        if isinstance(node, SequenceNode) and node.flow_style:
            nodes = self.without_split_values(nodes)
        shapes = shape.args * len(nodes) if len(shape.args) == 1 else shape.args
        if len(shapes) != len(nodes):
            return self.refuse(node, f"{label} takes a list of {len(shapes)}")
        values = [self.read(item, item_shape, label) for item, item_shape in zip(nodes, shapes, strict=True)]
        valid = [value for value in values if value is not _INVALID]
        return shape.type(valid) if valid or not values else _INVALID

    def without_split_values(self, nodes: list[Node]) -> list[Node]:
        """Refuses `[numpy>=1,<2]` and `[pytest -k a,b]`, which YAML reads as two items each."""
        kept = nodes[:1]
        for left, right in pairwise(nodes):
            plain = isinstance(left, ScalarNode) and isinstance(right, ScalarNode) and not (left.style or right.style)
            touching = left.end_mark.index + 1 == right.start_mark.index
            bound = plain and right.value.startswith(("<", "=", "~=")) and re.search("[<>=]", left.value)
            if bound or (plain and touching and " " in left.value):
                self.refuse(left, f"inside [], the comma splits '{left.value},{right.value}' in two; {QUOTE_IT}")
            else:
                kept.append(right)
        return kept

    def entries(self, node: Node) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys and values, with merge keys resolved."""
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self.refuse(key, f"YAML reads a value that starts with '{{{{' as a mapping; {QUOTE_IT}")
            elif key.tag == _TAG + "merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        self.refuse(key, "'<<' takes a mapping or a list of mappings, such as *anchor")
                        continue
                    for name, entry in self.entries(source).items():
                        merged.setdefault(name, entry)
            elif key.value in own:
                self.refuse(key, f"duplicate key '{key.value}', first on line {self.place(own[key.value][0]).line}")
            else:
                own[key.value] = (key, value)
        return merged | own

    def mapping(self, entries: dict[str, tuple[Node, Node]], shape: Shape) -> dict[Any, Any]:
        result = {}
        for name, (key_node, node) in entries.items():
            key = self.scalar(key_node, shape.args[0], "a key")
            if self.check_split_key(entries, key_node):
                continue
            value = self.read(node, shape.args[1], f"'{name}'")
            if key is not _INVALID and value is not _INVALID:
                result[key] = value
        return result

    def check_split_key(self, entries: dict[str, tuple[Node, Node]], key: Node) -> bool:
        """Refuses `{A: x,y}`, which YAML reads as A and a key y with no value."""
        own = entries[key.value][1]
        has_colon = own.start_mark.index > key.end_mark.index
        if has_colon or not _is_null(own):
            return False
        for _, value in entries.values():
            before = value.end_mark.line == key.start_mark.line and value.end_mark.index < key.start_mark.index
            if before and isinstance(value, ScalarNode) and key.start_mark.index - value.end_mark.index <= 2:
                self.refuse(key, f"inside {{}}, the comma splits '{value.value},{key.value}' in two; {QUOTE_IT}")
                return True
        return False

    def struct(self, node: Node, struct: Any, label: str, top: bool) -> Any:
        fields = fields_of(struct)
        entries = self.entries(node)
        values: dict[str, Any] = {}
        others = {}
        for key, (key_node, value_node) in entries.items():
            if field := fields.get(key):
                # `rules:` with nothing under it is no rules.
                if not (_is_null(value_node) and field.shape.kind in ("list", "dict") and not field.required):
                    values[field.name] = self.read(value_node, field.shape, f"'{key}'")
            elif OTHER_KEYS in fields:
                others[key] = (key_node, value_node)
            elif not (top and key.startswith("x-")) and not self.check_split_key(entries, key_node):
                self.refuse(key_node, f"unknown key '{key}'{_remedy_for_key(key, fields)}")
        if others:
            values[fields[OTHER_KEYS].name] = self.mapping(others, fields[OTHER_KEYS].shape)
        for key, field in fields.items():
            if field.required and field.name not in values:
                values[field.name] = self.refuse(node, f"{label} lacks the key '{key}'")
        if any(field.required and values[field.name] is _INVALID for field in fields.values()):
            return _INVALID
        if "place" in struct.__struct_fields__:
            values["place"] = self.place(node)
        if "places" in struct.__struct_fields__:
            values["places"] = {key: self.place(key_node) for key, (key_node, _) in entries.items()}
        try:
            return struct(**{name: value for name, value in values.items() if value is not _INVALID})
        except ValueError as error:
            return self.refuse(node, str(error))
