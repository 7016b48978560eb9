"""Which of the things that a package declares its tests need."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.scaffold.instructions.commands import ALL, DEFAULT, Instructions
from orchestrator.scaffold.reading.declarations import Declarations, Part, named_requirements, requirements_file
from orchestrator.scaffold.reading.documents import table, texts
from orchestrator.scaffold.reading.imports import DISTRIBUTIONS, imported_modules
from orchestrator.scaffold.reading.layout import files_of_tests, folder_of_tests
from orchestrator.scaffold.reading.pytest_settings import read_pytest_settings

_FOR_TESTS = re.compile(r"(?i)(?<![a-z])(tests?|testing)(?![a-z])")
_FOR_DEVELOPERS = re.compile(r"(?i)(?<![a-z])(dev|develop(ment)?)(?![a-z])")
NOT_FOR_TESTS = re.compile(
    r"(?i)(?<![a-z])(docs?|documentation|lint(ing)?|style|quality|format|typing|types?|mypy|release|bench\w*)(?![a-z])"
)
_FOR_OTHER_MACHINES = re.compile(r"(?i)(?<![a-z])(gpu|cuda|cu\d+|rocm|tpu|nightly|min\w*|oldest)(?![a-z])")
LINTERS = re.compile(r"ruff|black|isort|flake8.*|pylint.*|mypy|pytype|pyright|pre-commit|towncrier|types-.*")
#: What else a CI job installs for its other steps.
_TOOLS = re.compile(
    r"pip|wheel|uv|build|twine|poetry.*|pdm|hatch|flit|tox.*|nox|codecov|coveralls|coverage|pytest-github-.*"
)
_MOST_FILES_READ = 500


@dataclass(frozen=True)
class Needs:
    """What goes into a cell beside the package's own requirements."""

    parts: list[Part]
    #: What no part brings.
    packages: list[Requirement]
    #: All of it, the package's own requirements too.
    everything: list[Requirement]


def choose_needs(
    project: Declarations, files: list[str], instructions: Instructions, known: Mapping[str, str], provided: set[str]
) -> Needs:
    """`known` has distributions by module, beside the well-known ones. `provided` are those that conda brings."""
    parts = _parts(project, instructions)
    brought = project.with_own_extras([*project.required, *(each for part in parts for each in part.requirements)])
    has = provided | {canonicalize_name(each.name) for each in brought} | {canonicalize_name(project.name)}
    packages: dict[str, Requirement] = {}
    for each in project.with_own_extras(instructions.packages):
        name = canonicalize_name(each.name)
        if not (_TOOLS.fullmatch(name) or LINTERS.fullmatch(name)) and (name not in has or each.specifier):
            packages[name] = each  # As with pip, the later one wins.
    plugins = named_requirements(read_pytest_settings(project.folder).plugins)
    for each in (*plugins, *_imported(project, files, DISTRIBUTIONS | dict(known))):
        if (
            canonicalize_name(each.name).removesuffix("-headless") not in has
            and canonicalize_name(each.name) not in has
        ):
            packages.setdefault(canonicalize_name(each.name), each)
    return Needs(parts, list(packages.values()), [*brought, *packages.values()])


def _parts(project: Declarations, instructions: Instructions) -> list[Part]:
    named = list(_named_by(instructions, project))
    chosen = [part for part in project.parts if (part.kind, part.name) == ("listed", "main")]
    if not project.required and not any(part.kind == "file" for part in named):
        chosen += [part for part in project.parts if part.is_main]
    if not (instructions.tests and named) or all(part.is_main for part in named):
        named += _named_for_tests(project)
    distinct = {(part.kind, part.name): part for part in chosen + named}
    return list(distinct.values())


def _named_for_tests(project: Declarations) -> list[Part]:
    """Or else those for developers."""
    usual = [part for part in project.parts if not _FOR_OTHER_MACHINES.search(part.name)]
    usual = [part for part in usual if not NOT_FOR_TESTS.search(part.name)]
    for pattern in (_FOR_TESTS, _FOR_DEVELOPERS):
        if parts := [part for part in usual if pattern.search(part.name)]:
            return parts
    return []


def _named_by(instructions: Instructions, project: Declarations) -> Iterator[Part]:
    extras = set(map(canonicalize_name, instructions.extras))
    groups = set(map(canonicalize_name, instructions.groups))
    if DEFAULT in groups:
        groups |= set(map(canonicalize_name, _default_groups(project)))
    for part in project.parts:
        names = {"extra": extras, "file": set()}.get(part.kind, groups)
        by_name = canonicalize_name(part.name) in names
        with_all = ALL in names and not _FOR_OTHER_MACHINES.search(part.name)
        if (by_name or with_all) and (_FOR_TESTS.search(part.name) or not NOT_FOR_TESTS.search(part.name)):
            yield part
    for path in filter(os.path.isfile, instructions.files):
        name = os.path.relpath(path, project.folder.resolve())
        if _FOR_TESTS.search(name) or not NOT_FOR_TESTS.search(name):
            yield requirements_file(name, project.folder)


def _default_groups(project: Declarations) -> list[str]:
    of_poetry = table(project.tool, "poetry", "group")
    names = [name for name in of_poetry if not table(of_poetry, name).get("optional")]
    names += table(project.tool, "pdm", "dev-dependencies")
    of_uv = table(project.tool, "uv").get("default-groups", ["dev"])
    return names + ([ALL] if of_uv == "all" else texts(of_uv))


def _imported(project: Declarations, files: list[str], known: Mapping[str, str]) -> Iterator[Requirement]:
    """What the tests import, if the project declares it somewhere or it is well known."""
    folder = folder_of_tests(files) or "."
    tests = [name for name in files_of_tests(files) if PurePosixPath(name).is_relative_to(folder)]
    folders = {PurePosixPath(name).parent for name in tests}
    tests += [name for name in files if name.endswith("conftest.py") and PurePosixPath(name).parent in folders]
    modules = {module for name in tests[-_MOST_FILES_READ:] for module in imported_modules(project.folder / name)}
    own = {name.removeprefix("src/").partition("/")[0].removesuffix(".py") for name in files}
    declared = {canonicalize_name(each.name): each for part in project.parts for each in part.requirements}
    for module in sorted(modules - own):
        name = canonicalize_name(known.get(module, module))
        if name in declared:
            yield declared[name]
        elif module in known:
            yield Requirement(name)
