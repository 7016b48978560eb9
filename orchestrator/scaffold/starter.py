"""The matrix.yaml that `init` writes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import get_args

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.scaffold.dependencies import read_dependencies
from orchestrator.scaffold.pipelines import render
from orchestrator.spec.recipe import PLACEHOLDER, Platform, Recipe, ends

_BEYOND_ANY_VERSION = "9999"
_PYTHONS = ("3.12", "3.13", "3.11", "3.10", "3.14", "3.9", "3.8")


def starter_matrix(root: Path, recipes: Mapping[str, Recipe], hardware: Sequence[str]) -> str:
    """The text of a first matrix.yaml for the project at `root`.

    Frameworks that the project requires share an image. If it requires none, its optional ones take turns.
    """
    project = read_dependencies(root)
    needed = [*project.with_own_extras(project.required), *project.for_tests()]
    together = _frameworks(project.required, recipes)
    optional = _frameworks([each for group in project.optional.values() for each in group], recipes)
    apart = {} if together else optional
    chosen = {name: recipes[name] for name in together | apart}
    others = [str(each) for each in needed if not _recipe_of(each, chosen)]
    imports = "".join(f"import {recipes[name].module}; " for name in together if recipes[name].module)
    is_package = project.build is not None
    takes_version_from_git = any(re.search("scm|vcs|versioneer", each) for each in project.build or ())
    return render(
        "matrix.yaml",
        together=together,
        apart=apart,
        hardware=list(dict.fromkeys(["cpu", *hardware])),
        python=_python(project.python, together | apart, recipes),
        pip=list(dict.fromkeys(project.index_options + others)) if others else [],
        install=is_package,
        needs_git=takes_version_from_git and (root / ".git").is_dir(),
        tests=_test_command(root, installed=is_package),
        smoke=f'python -c "{imports}import sys; print(sys.version)"',
    )


def _frameworks(requirements: Iterable[Requirement], recipes: Mapping[str, Recipe]) -> dict[str, str]:
    wanted: dict[str, SpecifierSet] = {}
    for requirement in requirements:
        if name := _recipe_of(requirement, recipes):
            wanted[name] = wanted.get(name, SpecifierSet()) & requirement.specifier
    return {name: _version(specifiers, recipes[name]) for name, specifiers in wanted.items()}


def _recipe_of(requirement: Requirement, recipes: Mapping[str, Recipe]) -> str | None:
    wanted = canonicalize_name(requirement.name)
    for name, recipe in recipes.items():
        if any(re.fullmatch(f"{pattern}(-cpu|-gpu)?", wanted) for pattern in _distributions(name, recipe)):
            return name
    return None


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
    named = [each.version.removesuffix(".*") for each in ordered if each.operator != "==="]
    return next((version for version in known + named if specifiers.contains(version)), "latest")


def _python(required: str, frameworks: Mapping[str, str], recipes: Mapping[str, Recipe]) -> str | None:
    """A Python that the project and its frameworks take; None where any usual one will do."""
    try:
        allowed = SpecifierSet(required)
    except InvalidSpecifier:
        allowed = SpecifierSet()
    for name, version in frameworks.items():
        releases = list(recipes[name].releases.items())
        if version == "latest":
            releases = releases[-1:]
        for span, release in releases:
            if release.python and (version == "latest" or _within(span).contains(version)):
                allowed &= _within(release.python)
    suitable = [python for python in _PYTHONS if allowed.contains(f"{python}.99")]
    return suitable[0] if suitable and not set(_PYTHONS[:4]) <= set(suitable) else None


def _within(span: str) -> SpecifierSet:
    first, last = ends(span)
    return SpecifierSet(f">={first}" + (f",<={last}.{_BEYOND_ANY_VERSION}" if last else ""))


def _test_command(root: Path, *, installed: bool) -> str | None:
    # `python -m` puts the checkout on the path, which a project that is not installed needs.
    pytest = "pytest" if installed else "python -m pytest"
    for folder in ("tests", "test"):
        if any((root / folder).rglob("*.py")):
            return f"{pytest} {folder}"
    patterns = (f"{depth}{name}" for depth in ("", "*/", "*/*/") for name in ("test_*.py", "*_test.py"))
    return pytest if any(any(root.glob(pattern)) for pattern in patterns) else None
