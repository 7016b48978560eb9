"""The frameworks that requirements name, and their versions."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.spec.recipe import PLACEHOLDER, Platform, Recipe, ends

_BEYOND_ANY_VERSION = "9999"


def framework_versions(
    requirements: Iterable[Requirement],
    recipes: Mapping[str, Recipe],
    locked: Mapping[str, str],
    axes: Mapping[str, list[str]],
) -> dict[str, list[str]]:
    """Those of the workflow's `axes` that can be had, else the locked one, else the one that the bounds allow."""
    wanted: dict[str, list[Requirement]] = {}
    for requirement in requirements:
        if name := recipe_of(requirement, recipes):
            wanted.setdefault(name, []).append(requirement)
    versions = {}
    for name, named in wanted.items():
        bounds = SpecifierSet(",".join(str(each.specifier) for each in named))
        # The workflow's own pin is only that of one row.
        ranges = SpecifierSet(",".join(str(each) for each in bounds if each.operator not in ("==", "~=")))
        tested = [each for each in _tested(name, recipes[name], axes) if each == "latest" or ranges.contains(each)]
        in_the_lock = [locked[each] for each in (canonicalize_name(each.name) for each in named) if each in locked]
        versions[name] = tested or [
            in_the_lock[0].partition("+")[0] if in_the_lock else _version(bounds, recipes[name])
        ]
    return versions


def recipe_of(requirement: Requirement, recipes: Mapping[str, Recipe]) -> str | None:
    wanted = canonicalize_name(requirement.name)
    for name, recipe in recipes.items():
        if any(re.fullmatch(f"{pattern}(-cpu|-gpu)?", wanted) for pattern in _distributions(name, recipe)):
            return name
    return None


def is_for_every_row(requirement: Requirement, recipes: Mapping[str, Recipe]) -> bool:
    """Not if it names one build of a framework, such as `jax[cuda12]`, or a distribution that some rows do not use."""
    name = recipe_of(requirement, recipes)
    if name is None:
        return True
    has_one_name = len(set(_distributions(name, recipes[name]))) == 1
    return has_one_name and requirement.extras <= {"cpu"} and "+" not in str(requirement.specifier)


def pythons_for(version: str, recipe: Recipe) -> SpecifierSet:
    """`latest` is the newest for the cell's Python, so any release's will do."""
    spans = [(span, release.python) for span, release in recipe.releases.items() if release.python]
    if version != "latest":
        return next((_within(python) for span, python in spans if _within(span).contains(version)), SpecifierSet())
    if not spans:
        return SpecifierSet()
    return _within(f"{ends(spans[0][1])[0]}-{ends(spans[-1][1])[1] or _BEYOND_ANY_VERSION}")


def _tested(name: str, recipe: Recipe, axes: Mapping[str, list[str]]) -> Iterator[str]:
    for axis, values in axes.items():
        if re.sub(r"[-_]?(version|ver)$", "", axis.lower()) not in (name, *recipe.aliases):
            continue
        for value in values:
            found = re.fullmatch(r"(?:[a-z]*==)?(\d+\.\d+(?:\.\d+)?)(?:\.\*|\+\w+)?", value)
            if value in ("latest", "stable", name, *recipe.aliases):
                yield "latest"
            elif found and any(_within(span).contains(found[1]) for span in recipe.releases):
                yield found[1]


def _distributions(name: str, recipe: Recipe) -> Iterator[str]:
    """Patterns for the names under which the framework is published."""
    packages = [recipe.package or name, *(recipe.install_for(platform).package for platform in get_args(Platform))]
    for package in filter(None, packages):
        pieces = PLACEHOLDER.split(package.partition("[")[0])[::2]
        yield r"[\d-]+".join(re.escape(canonicalize_name(piece)) for piece in pieces)


def _version(specifiers: SpecifierSet, recipe: Recipe) -> str:
    """A pinned version, else `latest` if nothing bounds it, else the newest that the recipe knows within bounds."""
    ordered = sorted(specifiers, key=str)
    pins = [each.version for each in ordered if each.operator == "=="]
    if pins:
        return pins[0].removesuffix(".*").partition("+")[0]
    if specifiers.contains(_BEYOND_ANY_VERSION):
        return "latest"
    known = []
    for span in reversed(recipe.releases):
        first, last = ends(span)
        known += [last, first] if last else [first]
    if known and specifiers.contains(f"{known[0]}.{_BEYOND_ANY_VERSION}"):
        return "latest"  # The newest that the recipe knows may not be out yet.
    named = [each.version.removesuffix(".*") for each in ordered if each.operator != "==="]
    return next((version for version in known + named if specifiers.contains(version)), "latest")


def _within(span: str) -> SpecifierSet:
    first, last = ends(span)
    return SpecifierSet(f">={first}" + (f",<={last}.{_BEYOND_ANY_VERSION}" if last else ""))
