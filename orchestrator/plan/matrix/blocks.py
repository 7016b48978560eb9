"""Checks the blocks of `matrix` and respells them, declaring their axes in the vocabulary."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.errors import Place, Problem, suggestion
from orchestrator.plan.matrix.idle_axes import installing_axis
from orchestrator.plan.matrix.packages import with_package_axes
from orchestrator.plan.matrix.vocabulary import HARDWARE_FACTS, SUITE_FACTS, Vocabulary, variable_for
from orchestrator.spec import model
from orchestrator.spec.conditions import Condition, Not, OneOf, all_of, is_run_time
from orchestrator.spec.types import Text
from orchestrator.spelling import misspelt_word

#: A value of None is an axis that the row lacks.
Values = dict[str, str | None]
_AXIS_NAME = re.compile(r"\w[\w.-]*")
#: Libraries whose names are one letter from a meaningful axis.
_NO_TYPOS = ("ipython",)


class Include(NamedTuple):
    """An entry of `include`."""

    values: Values
    place: Place | None


class Exclude(NamedTuple):
    """An entry of `exclude`, as a condition and as it was written."""

    condition: Condition
    text: str
    place: Place | None


class Block(NamedTuple):
    """One block of `matrix`, checked and respelt."""

    #: What the product is taken over. A value of `framework` is a name, with its version after a space if it has one.
    domains: dict[str, tuple[str | None, ...]]
    includes: tuple[Include, ...] = ()
    excludes: tuple[Exclude, ...] = ()
    place: Place | None = None

    def frameworks(self) -> list[str]:
        return [value.partition(" ")[0] for value in self.domains.get("framework", ()) if value]


def read_blocks(written: Sequence[model.Block], vocabulary: Vocabulary, problems: list[Problem]) -> list[Block]:
    written = [with_package_axes(block, vocabulary, problems) for block in written]
    reader = _BlockReader(vocabulary, problems)
    blocks = [
        Block(reader.domains(block), tuple(map(reader.include, block.include)), place=block.place) for block in written
    ]
    # Conditions are read once every axis is known.
    for index, source in enumerate(written):
        excludes = tuple(reader.exclude(entry, blocks[index]) for entry in source.exclude)
        blocks[index] = blocks[index]._replace(excludes=excludes)
    return blocks or [Block({})]


def mistyped_axes(vocabulary: Vocabulary, used: Collection[str]) -> Iterator[Problem]:
    """A plain axis that is spelt nearly like a meaningful one would quietly test something else."""
    meaningful = [name for name in (*vocabulary.axis_spellings, "include", "exclude") if name != "name"]
    for axis in vocabulary.axes:
        if not vocabulary.is_plain(axis) or axis in used or axis.lower() in _NO_TYPOS:
            continue
        if installing_axis(axis, vocabulary):
            continue  # A script may read it, so it earns only a warning.
        meant = misspelt_word(axis, meaningful)
        if meant and abs(len(meant) - len(axis)) <= 1:  # pytorch3d is a library too.
            message = f"unknown axis '{axis}'; did you mean '{meant}'? If not, use it as {{{{{axis}}}}} in a setting"
            yield Problem(message, vocabulary.axis_places[axis])


class _BlockReader:
    def __init__(self, vocabulary: Vocabulary, problems: list[Problem]) -> None:
        self.vocabulary = vocabulary
        self.problems = problems
        self.variables: dict[str, str] = {}

    def report(self, message: str, place: Place | None) -> None:
        self.problems.append(Problem(message, place))

    def declare_axis(self, name: str, place: Place | None) -> bool:
        if name in self.vocabulary.axes:
            return True
        if not _AXIS_NAME.fullmatch(name):
            self.report(f"'{name}' cannot name an axis; use letters, digits, '_', '-' and '.'", place)
        elif name in SUITE_FACTS:
            self.report(f"'{name}' is set by each suite, and cannot be an axis; rename the axis", place)
        elif (name in HARDWARE_FACTS and name != "hardware") or is_run_time(name):
            self.report(
                f"'{name}' is a name that hwmatrix defines for conditions, and cannot be an axis; rename the axis",
                place,
            )
        elif (twin := self.variables.setdefault(variable_for(name), name)) != name:
            self.report(f"the axes '{twin}' and '{name}' would both be {variable_for(name)}; rename one", place)
        else:
            self.vocabulary.axes[name] = {}
            self.vocabulary.axis_places[name] = place
        return name in self.vocabulary.axes

    def declare(self, name: str, written: Text) -> str:
        try:
            value = self.vocabulary.axis_value(name, written)
        except ValueError as error:
            self.report(str(error), written.place)
            return str(written)
        if self.declare_axis(name, written.place):
            self.vocabulary.axes[name].setdefault(value, written.place)
        if name == "framework":
            # The row gets this axis too, as `latest` if nothing gives a version.
            self.declare_axis(value, written.place)
        return value

    def domains(self, block: model.Block) -> dict[str, tuple[str | None, ...]]:
        domains: dict[str, tuple[str | None, ...]] = {}
        axes = {self.vocabulary.axis_name(key) for key in block.axes}
        for key, place in block.places.items():
            name = self.vocabulary.axis_name(key)
            values: Sequence[str | None]
            if key == "framework" and block.framework is not None:
                values = self.frameworks(block.framework, axes)
            elif key == "framework" and not self.problems:
                values = []
            elif key in block.axes and self.declare_axis(name, place):
                written = block.axes[Text(key)]
                values = [value if value is None else self.declare(name, value) for value in written]
            else:
                continue
            if all(value is None for value in values):
                self.report(f"the axis '{key}' has no values", place)
            if name in domains:
                self.report(f"'{key}' is another name for '{name}', which this block already has", place)
            domains[name] = tuple(dict.fromkeys(values))
        for listed in domains.get("framework", ()):
            if listed and None in domains.get(listed, ()):
                message = f"'framework' installs {listed}, so its axis cannot be null; write a version, or 'latest'"
                self.report(message, block.places["framework"])
        return domains

    def frameworks(self, written: Mapping[Text, Sequence[Text]] | Sequence[Text], axes: Collection[str]) -> list[str]:
        values = []
        for key in written:
            name = self.declare("framework", key)
            if not isinstance(written, Mapping):
                values.append(name)
                if name not in axes and name in self.vocabulary.recipes:
                    self.declare(name, Text.at("latest", key.place))
                continue
            if name in axes:
                self.report(f"'{key}' is both under 'framework' and an axis of its own; keep one", key.place)
            if not written[key]:
                self.report(f"'{key}' has no versions; write one, or 'latest'", key.place)
            versions = written[key] if name in self.vocabulary.recipes else ()
            values += [f"{name} {self.declare(name, version)}" for version in versions] or [name]
        return values

    def pairs(self, entry: model.RowEntry) -> list[tuple[str, Text | None, Place | None]]:
        pairs: list[tuple[str, Text | None, Place | None]] = []
        for key, value in entry.items():
            name = self.vocabulary.axis_name(key)
            if not isinstance(value, dict):
                pairs.append((name, value, key.place))
            elif name == "framework" and len(value) == 1:
                [(framework, version)] = value.items()
                pairs += [(name, framework, key.place), (self.vocabulary.axis_name(framework), version, key.place)]
            else:
                self.report(f"'{key}' takes one value here; if it starts with '{{{{', put it in quotes", key.place)
        names = [name for name, _, _ in pairs]
        for name, _, place in pairs:
            if names.count(name) > 1:
                self.report(f"this entry gives '{name}' twice", place)
        return pairs

    def include(self, entry: model.RowEntry) -> Include:
        values: Values = {}
        for name, value, place in self.pairs(entry):
            if self.declare_axis(name, place):
                values[name] = None if value is None else self.declare(name, value)
        return Include(values, next((key.place for key in entry), None))

    def exclude(self, entry: Text | model.RowEntry, block: Block) -> Exclude:
        axes = [*block.domains, *block.frameworks()]
        if isinstance(entry, Text):
            condition = self.vocabulary.condition(entry, self.problems, refuse=lambda name: self.unseen(name, axes))
            return Exclude(condition, str(entry), entry.place)
        parts: list[Condition] = []
        for name, written, place in self.pairs(entry):
            if name not in axes:
                self.report(f"exclude: '{name}' {self.not_an_axis(name, axes)}", place)
            elif written is None:
                parts.append(Not(OneOf.of(as_declared(name), list(self.vocabulary.axes.get(name, ())))))
            else:
                try:
                    parts.append(OneOf.of(as_declared(name), [self.vocabulary.term_value(name, "=", written)]))
                except ValueError as error:
                    self.report(str(error), written.place)
        if not entry:
            self.report("an empty entry of 'exclude' would remove every row", block.place)
        text = "{" + ", ".join(f"{key}: {'null' if value is None else value}" for key, value in entry.items()) + "}"
        return Exclude(all_of(parts), text, next((key.place for key in entry), None))

    def unseen(self, name: str, axes: Collection[str]) -> str | None:
        """Why an `exclude` condition cannot use a fact."""
        if name in (*axes, *HARDWARE_FACTS, "framework", *self.vocabulary.bundles, *self.vocabulary.recipes):
            return None
        return self.not_an_axis(name, axes)

    def not_an_axis(self, name: str, axes: Collection[str]) -> str:
        if name in SUITE_FACTS or is_run_time(name):
            return "is not known when rows are excluded; use a suite's 'when', or a rule with 'skip'"
        if name in (*HARDWARE_FACTS, "framework"):
            return f"is not an axis of this block; write a condition, '{name} = VALUE', in place of the mapping"
        return f"is not an axis of this block{suggestion(name, axes)}"


def as_declared(axis: str) -> str:
    """The fact `framework` has all that a row installs, but a mapping in `exclude` asks for the axis itself."""
    return "framework axis" if axis == "framework" else axis
