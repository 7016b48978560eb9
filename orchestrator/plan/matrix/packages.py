"""The keys under `packages` become axes like any other, which the vocabulary knows to install something."""

import re
from collections.abc import Container, Mapping
from typing import TypeVar

from msgspec.structs import replace

from orchestrator.errors import Place, Problem
from orchestrator.plan.cell import normalised
from orchestrator.plan.matrix.vocabulary import Vocabulary
from orchestrator.spec import model
from orchestrator.spec.types import Text

T = TypeVar("T")
_KEY = Text("packages")


def with_package_axes(block: model.Block, vocabulary: Vocabulary, problems: list[Problem]) -> model.Block:
    """The block with no `packages`, in its own keys or in those of `include` and `exclude`."""
    lifter = _Lifter(vocabulary, problems)
    include = tuple(map(lifter.entry, block.include))
    exclude = tuple(entry if isinstance(entry, Text) else lifter.entry(entry) for entry in block.exclude)
    block = replace(block, include=include, exclude=exclude)
    if _KEY not in block.places:
        return block
    if not isinstance(block.packages, dict):
        return replace(block, axes=block.axes | {_KEY: block.packages})
    axes = lifter.axes(block.packages, block.axes)
    places: dict[str, Place] = {}
    for key, place in block.places.items():
        places |= {name: name.place or place for name in axes} if key == _KEY else {key: place}
    return replace(block, axes=block.axes | axes, places=places)


class _Lifter:
    def __init__(self, vocabulary: Vocabulary, problems: list[Problem]) -> None:
        self._vocabulary = vocabulary
        self._problems = problems

    def entry(self, entry: model.RowEntry) -> model.RowEntry:
        packages = entry.get(_KEY)
        if not isinstance(packages, dict):
            return entry
        others = {key: value for key, value in entry.items() if key != _KEY}
        return {**others, **self.axes(packages, others)}

    def axes(self, packages: Mapping[Text, T], beside: Container[str]) -> dict[Text, T]:
        axes = {}
        for name, versions in packages.items():
            if mistake := self._mistake(name, beside):
                self._problems.append(Problem(mistake, name.place))
            else:
                self._vocabulary.packages.add(str(name))
                axes[name] = versions
        return axes

    def _mistake(self, name: str, beside: Container[str]) -> str | None:
        if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII):
            return f"packages: '{name}' is not a package's name; write the name alone, and any extras in 'pip'"
        if axis := self._vocabulary.axis_spellings.get(normalised(name)):
            return f"packages: '{name}' has an axis of its own; write '{axis}:' beside 'packages'"
        if name in beside:
            return f"'{name}' is both under 'packages' and an axis of its own; keep one"
        return None
