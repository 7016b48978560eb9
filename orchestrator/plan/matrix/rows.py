"""The rows of one block: the product, less `exclude`, with `include`.

A point gives a value to each domain of the product. Everything that can remove a point is a Constraint on as few
domains as it needs, so that a product too large to walk through can still be searched and covered.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import product

from orchestrator.plan.cell import Facts
from orchestrator.plan.cover.space import Constraint, Space
from orchestrator.plan.facts import Axes, FactFinder
from orchestrator.plan.matrix.blocks import Block, Exclude, Include, as_declared
from orchestrator.plan.matrix.vocabulary import HARDWARE_FACTS, TOOLKITS
from orchestrator.spec.conditions import Condition, Not, all_of, any_of, conjuncts

Point = Mapping[str, str | None]
Domains = Mapping[str, Sequence[str | None]]

_QUICK_TO_WALK = 10_000


def constraint(domains: Iterable[str], allows: Callable[[Point], bool]) -> Constraint:
    """A constraint that asks `allows` about only those domains, and about each combination of them once."""
    names = tuple(sorted(domains))
    answers: dict[tuple[str | None, ...], bool] = {}

    def remembering(point: Point) -> bool:
        key = tuple(map(point.get, names))
        if (answer := answers.get(key)) is None:
            answer = answers[key] = allows(dict(zip(names, key, strict=True)))
        return answer

    return Constraint(names, remembering)


def narrowed(domains: Domains, constraints: Iterable[Constraint]) -> Domains:
    """The domains without the values that a constraint on one of them, or on none, rules out."""
    result = dict(domains)
    for each in constraints:
        if not each.axes and not each.allows({}):
            return {"": ()}
        if len(each.axes) == 1 and (name := each.axes[0]) in result:
            result[name] = [value for value in result[name] if each.allows({name: value})]
    return result


def size(domains: Domains) -> int:
    return math.prod(map(len, domains.values()))


def points(domains: Domains, constraints: Sequence[Constraint] = ()) -> Iterator[Point]:
    """Every point that the constraints allow, with the last domain changing fastest."""
    for values in product(*domains.values()):
        point = dict(zip(domains, values, strict=True))
        if not constraints or all(each.allows(point) for each in constraints):
            yield point


def find_point(domains: Domains, constraints: Sequence[Constraint]) -> Point | None:
    domains = narrowed(domains, constraints)
    if size(domains) <= _QUICK_TO_WALK:
        return next(points(domains, constraints), None)
    space = Space(domains, constraints)
    return None if space.example is None else space.decode(space.example)


class Rows:
    """A block's rows, and which of its domains decide each fact."""

    def __init__(self, block: Block, finder: FactFinder) -> None:
        self.block = block
        self.finder = finder
        self.domains = block.domains
        self._frameworks = frozenset(block.frameworks())
        self.own_axes = self._frameworks | set(self.domains)
        self._has_toolkit = not self.own_axes.isdisjoint(TOOLKITS.values())
        #: As on GitHub, a block with only `include` has no rows of its own.
        self.has_product = bool(self.domains) or not block.includes

    def original(self, point: Point) -> Axes:
        """The row that a point stands for, before `include`."""
        axes = {}
        for name, value in point.items():
            if value is None or name not in self.domains:
                continue
            axes[name] = value
            if name == "framework":
                axes[name], _, version = value.partition(" ")
                axes.setdefault(axes[name], version or "latest")
        return self._without_foreign_toolkits(axes) if self._has_toolkit else axes

    def row(self, point: Point) -> Axes:
        original = self.original(point)
        if not self.extensions:
            return original
        values: dict[str, str | None] = dict(original)
        for entry in self.extensions:
            if self._matches(entry, original) and not self._wrong_vendor(entry, values):
                values.update(entry.values)
        return self._without_foreign_toolkits(_completed(values))

    @cached_property
    def values(self) -> dict[str, list[str]]:
        """Each axis that the product's rows can have, `include`'s additions too, with its values."""
        rows: list[Point] = []
        for name, domain in self.domains.items():
            if name != "framework":
                rows += ({name: value} for value in domain)
        rows += (self.original({"framework": value}) for value in self.domains.get("framework", ()))
        rows += (_completed(entry.values) for entry in self.extensions)
        found: dict[str, dict[str, None]] = {}
        for row in rows:
            for name, value in row.items():
                if value is not None:
                    found.setdefault(name, {})[value] = None
        return {name: list(values) for name, values in found.items()}

    def values_at(self, axes: Axes, domains: Iterable[str]) -> dict[str, str | None]:
        """The reverse of `row`, though the values may lie outside the domains."""
        point = {name: axes.get(name) for name in domains}
        if "framework" in self.domains:
            installed = [name for name in self.block.frameworks() if name in axes]
            name = axes.get("framework") or next(iter(installed), "")
            # A name with no version stands for `latest`, unless an axis of that name gives the version.
            is_bare = name in self.domains["framework"] and (name in self.domains or axes.get(name) == "latest")
            point["framework"] = name if is_bare else f"{name} {axes.get(name)}"
        return point

    def point_of(self, axes: Axes) -> Point | None:
        """A point whose row may have these axes."""
        point = self.values_at(axes, self.domains)
        for name in TOOLKITS.values():
            if name in point and TOOLKITS.get(self.finder.vendor(point)) != name:
                point[name] = self.domains[name][0]
        inside = all(value in self.domains[name] for name, value in point.items())
        return point if inside and self.has_product else None

    def point_named(self, name: str) -> Point | None:
        named = constraint(self.domains_for_axes(["name"]), lambda point: self.row(point).get("name") == name)
        return find_point(self.domains, [named, *self.not_excluded])

    def may_lack(self, axis: str) -> bool:
        added = any(e.values.get(axis) and self.own_axes.isdisjoint(e.values) for e in self.extensions)
        in_product = self.has_product and None in self.domains.get(axis, (None,)) and not added
        return in_product or any(axis not in axes for axes, _ in self.included)

    def _without_foreign_toolkits(self, axes: Axes) -> Axes:
        for name in self.finder.foreign_toolkits(axes):
            del axes[name]
        return axes

    def _matches(self, entry: Include, original: Axes) -> bool:
        return all(original.get(name) == value for name, value in entry.values.items() if name in self.own_axes)

    def _wrong_vendor(self, entry: Include, row: Point) -> bool:
        return bool(self.finder.foreign_toolkits({"hardware": row.get("hardware"), **entry.values}))

    @cached_property
    def _sorted_includes(self) -> tuple[list[Include], list[Include]]:
        extensions: list[Include] = []
        new: list[Include] = []
        hardware_was_added = False
        for entry in self.block.includes:
            if self._extends_a_row(entry, hardware_was_added):
                extensions.append(entry)
                hardware_was_added |= bool(entry.values.get("hardware"))
            else:
                new.append(entry)
        return extensions, new

    @cached_property
    def extensions(self) -> list[Include]:
        """The entries of `include` that add values to original rows."""
        return [entry for entry in self._sorted_includes[0] if not self.own_axes.issuperset(entry.values)]

    @cached_property
    def included(self) -> list[tuple[Axes, Include]]:
        """The rows that `include` adds."""
        return [(_completed(entry.values), entry) for entry in self._sorted_includes[1]]

    def _extends_a_row(self, entry: Include, hardware_was_added: bool) -> bool:
        def has(name: str, point: Point) -> bool:
            return self.original(point).get(name) == entry.values[name]

        domains, wanted = dict(self.domains), []
        for name, value in entry.values.items():
            if name in self._plain_values:
                if value not in self._plain_values[name]:
                    return False
                domains[name] = (value,)
            elif name in self.own_axes:
                wanted.append(constraint(self._original_domains([name]), partial(has, name)))
        if "hardware" in self.domains or not hardware_was_added:
            vendor_domains = self._original_domains(["hardware"])
            wanted.append(constraint(vendor_domains, lambda point: not self._wrong_vendor(entry, point)))
        return self.has_product and find_point(domains, wanted + self.not_excluded) is not None

    @cached_property
    def _plain_values(self) -> dict[str, set[str | None]]:
        """For the domains whose values reach the row unchanged."""
        changed = {"framework", *self._frameworks, *TOOLKITS.values()}
        return {name: set(values) for name, values in self.domains.items() if name not in changed}

    @cached_property
    def not_excluded(self) -> list[Constraint]:
        return self._before_include(Not(any_of([entry.condition for entry in self.block.excludes])))

    def excluded_by(self, point: Point) -> Exclude | None:
        if all(each.allows(point) for each in self.not_excluded):
            return None
        facts = self._facts_before_include(point, self.finder.vocabulary.bundles)
        return next(entry for entry in self.block.excludes if entry.condition.holds(facts))

    def excludes_a_row(self, entry: Exclude) -> bool:
        return self.has_product and find_point(self.domains, self._before_include(entry.condition)) is not None

    def _before_include(self, condition: Condition) -> list[Constraint]:
        """Parts that read the same domains are one constraint, or a long `exclude` would be slow."""
        groups: dict[frozenset[str], list[Condition]] = {}
        for part in conjuncts(condition):
            groups.setdefault(frozenset(self.domains_for(part.names(), included=False)), []).append(part)
        return [self._on_originals(domains, all_of(parts)) for domains, parts in groups.items()]

    def _on_originals(self, domains: Iterable[str], condition: Condition) -> Constraint:
        bundles = condition.names().intersection(self.finder.vocabulary.bundles)
        return constraint(domains, lambda point: condition.holds(self._facts_before_include(point, bundles)))

    def _facts_before_include(self, point: Point, bundles: Collection[str]) -> Facts:
        axes = self.original(point)
        facts: Facts = self.finder.before_fitting(axes)
        if "framework" in axes:
            facts[as_declared("framework")] = (axes["framework"],)
        if bundles:
            facts |= {name: values for name, values in self.finder.of_row(axes).items() if name in bundles}
        return facts

    def domains_for(self, facts: Iterable[str], *, included: bool = True) -> set[str]:
        """The domains that decide some facts of a row, after `include` or before it."""
        vocabulary = self.finder.vocabulary
        axes: set[str] = set()
        for name in facts:
            chosen = included and name in TOOLKITS.values() and None in self.domains.get(name, (None,))
            if chosen or (name in vocabulary.bundles and name not in vocabulary.axes):
                axes.update(self.finder.platform_axes)
            elif name == "framework":
                axes.update(("framework", *vocabulary.recipes))
            else:
                axes.add("hardware" if name in HARDWARE_FACTS else name.removesuffix(" axis"))
        return self.domains_for_axes(axes) if included else self._original_domains(axes)

    def domains_for_axes(self, axes: Collection[str]) -> set[str]:
        needed = set(axes)
        if not needed.isdisjoint(self.finder.vocabulary.recipes):
            needed.update("framework" for entry in self.extensions if entry.values.get("framework") in axes)
        adding = [entry for entry in self.extensions if needed.intersection(entry.values) - self.own_axes]
        if not needed.union(*(entry.values for entry in adding)).isdisjoint(TOOLKITS.values()):
            needed.add("hardware")
            adding += [entry for entry in self.extensions if "hardware" in entry.values.keys() - self.own_axes]
        return self._original_domains(needed.union(*(entry.values for entry in adding)))

    def _original_domains(self, axes: Collection[str]) -> set[str]:
        needed = set(axes)
        if not needed.isdisjoint(self._frameworks):
            needed.add("framework")
        if not needed.isdisjoint(self.domains.keys() & TOOLKITS.values()):
            needed.add("hardware")
        return needed.intersection(self.domains)


def _completed(values: Point) -> Axes:
    axes = {name: value for name, value in values.items() if value is not None}
    if "framework" in axes:
        axes.setdefault(axes["framework"], "latest")
    return axes
