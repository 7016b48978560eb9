"""The lines of a matrix.yaml, each with the reason for it."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

_WIDTH = 120


class Entry(NamedTuple):
    key: str
    #: A plain value, or a section of entries.
    value: "object | Section"
    #: What was guessed, and from what.
    reason: str = ""
    #: Whether it is written as a comment, for the user to take up.
    is_offer: bool = False


class Section(list[Entry]):
    def add(self, key: str, value: object, reason: str = "", *, is_offer: bool = False) -> None:
        """An empty value is left out."""
        if value:
            self.append(Entry(key, value, " ".join(reason.split()), is_offer))

    def lines(self, indent: str = "") -> Iterator[str]:
        for key, value, reason, is_offer in self:
            start = f"{indent}{'# ' if is_offer else ''}{_flow(key)}:"
            comment = f"  # {reason}" if reason else ""
            if isinstance(value, Section):
                yield start + comment
                yield from value.lines(f"{indent}  ")
            elif len(line := f"{start} {_flow(value)}") + len(comment) <= _WIDTH:
                yield line + comment
            elif len(line) <= _WIDTH or is_offer or not isinstance(value, list):
                yield from ([f"{indent}# {reason}"] if reason else []) + [line]
            else:
                yield start + comment
                yield from (f"{indent}  - {_flow(each)}" for each in value)

    def reasons(self, within: str = "") -> Iterator[str]:
        for key, value, reason, is_offer in self:
            if reason:
                yield f"{within}{key}{' (as a comment)' if is_offer else ''}: {reason}"
            if isinstance(value, Section):
                yield from value.reasons(f"{within}{key}.")


class _Dumper(yaml.SafeDumper):
    """matrix.yaml reads values as text, so 3.10 needs no quotes."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        if re.fullmatch(r"\d+\.\d+", data):
            return self.represent_scalar("tag:yaml.org,2002:float", data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=None if data.isprintable() else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def _flow(value: object) -> str:
    """On one line. `{{` in a project's own text is no template."""
    is_text = isinstance(value, str)
    text = yaml.dump(
        value, Dumper=_Dumper, default_flow_style=not is_text, width=math.inf, allow_unicode=True, sort_keys=False
    )
    return text.removesuffix("...\n").strip().replace("{{", "{{{{")
