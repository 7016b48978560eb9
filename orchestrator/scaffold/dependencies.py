"""What a Python project says that it needs, read without running any of it."""

import configparser
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from packaging.dependency_groups import DependencyGroupResolver
from packaging.errors import ExceptionGroup
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import InputError, Place, Problem
from orchestrator.packages.requirements import Requirements

_FOR_TESTS = re.compile(r"(?<![a-z])(tests?|testing)(?![a-z])")
_FOR_DEVELOPERS = re.compile(r"(?<![a-z])dev(?![a-z])")
_FILES = ("requirements*.txt", "*-requirements.txt", "requirements/*.txt", "test*/requirements*.txt")
_MAIN_FILES = ("requirements.txt", "requirements/base.txt", "requirements/main.txt", "requirements/common.txt")


class Dependencies(Struct):
    """What a project needs, gathered from all its files."""

    required: list[Requirement] = []
    #: Extras, dependency groups and further requirements files, by name.
    optional: dict[str, list[Requirement]] = {}
    #: Lines of requirements files that say where packages are found.
    index_options: list[str] = []
    python: str = ""
    name: str = ""
    #: What building it takes; None if it is not a package.
    build: list[str] | None = None

    def for_tests(self) -> list[Requirement]:
        """The groups named for tests, or else those for developers."""
        for pattern in (_FOR_TESTS, _FOR_DEVELOPERS):
            groups = [group for name, group in self.optional.items() if pattern.search(name.lower())]
            if groups:
                return self.with_own_extras(each for group in groups for each in group)
        return []

    def with_own_extras(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        """A project may require itself, as a short way to name its extras."""
        found, pending = [], list(requirements)
        seen: set[str] = set()
        for each in pending:
            if canonicalize_name(each.name) != canonicalize_name(self.name):
                found.append(each)
                continue
            for extra in sorted(each.extras - seen):
                seen.add(extra)
                pending += self.optional.get(extra, [])
        return found


class _Project(Struct, rename="kebab"):
    name: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    requires_python: str = ""


class _BuildSystem(Struct):
    requires: list[str] = []


class _Poetry(Struct):
    dependencies: dict[str, Any] = {}


class _Tool(Struct):
    poetry: _Poetry = msgspec.field(default_factory=_Poetry)


class _Pyproject(Struct, rename="kebab"):
    project: _Project = msgspec.field(default_factory=_Project)
    build_system: _BuildSystem | None = None
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: _Tool = msgspec.field(default_factory=_Tool)


def read_dependencies(root: Path) -> Dependencies:
    found = Dependencies(build=[] if (root / "setup.py").is_file() else None)
    readers = [(root / "pyproject.toml", _read_pyproject), (root / "setup.cfg", _read_setup_cfg)]
    readers += [(path, _read_requirements) for pattern in _FILES for path in sorted(root.glob(pattern))]
    problems = []
    for path, read in dict(readers).items():
        try:
            if path.is_file():
                read(path, path.relative_to(root).as_posix(), found)
        except (ValueError, OSError, msgspec.DecodeError, configparser.Error) as error:
            problems.append(Problem(f"{str(error).splitlines()[0]}; mend it, then run init again", Place(str(path))))
    if problems:
        raise InputError(*problems)
    return found


def _read_pyproject(path: Path, name: str, found: Dependencies) -> None:
    file = msgspec.toml.decode(path.read_bytes(), type=_Pyproject)
    found.name, found.python = file.project.name, file.project.requires_python
    found.required += map(Requirement, file.project.dependencies)
    for extra, texts in file.project.optional_dependencies.items():
        found.optional[extra] = list(map(Requirement, texts))
    for group, requirements in _resolved_groups(file.dependency_groups).items():
        found.optional.setdefault(group, []).extend(requirements)
    for package, wanted in file.tool.poetry.dependencies.items():
        if package != "python":
            # Poetry's ranges are a language of their own. An exact version is kept.
            exact = f"=={wanted}" if isinstance(wanted, str) and re.fullmatch(r"\d+(\.\d+)*", wanted) else ""
            optional = isinstance(wanted, dict) and wanted.get("optional")
            (found.optional.setdefault(name, []) if optional else found.required).append(Requirement(package + exact))
    if file.build_system or (file.project.name and (path.parent / "src").is_dir()):
        found.build = (file.build_system or _BuildSystem()).requires


def _resolved_groups(groups: dict[str, list[str | dict[str, str]]]) -> dict[str, tuple[Requirement, ...]]:
    """Each dependency group with those that it includes."""
    try:
        resolver = DependencyGroupResolver(groups)
        return {name: resolver.resolve(name) for name in groups}
    except ExceptionGroup as errors:
        raise ValueError(f"dependency-groups: {errors.exceptions[0]}") from None


def _read_setup_cfg(path: Path, name: str, found: Dependencies) -> None:
    file = configparser.ConfigParser(interpolation=None)
    file.read_string(path.read_text(encoding="utf-8-sig"), name)
    found.name = found.name or file.get("metadata", "name", fallback="")
    found.python = found.python or file.get("options", "python_requires", fallback="")
    found.required += _requirements(file.get("options", "install_requires", fallback="").splitlines())
    if file.has_section("options.extras_require"):
        for extra, text in file.items("options.extras_require"):
            found.optional.setdefault(extra, []).extend(_requirements(text.splitlines()))


def _read_requirements(path: Path, name: str, found: Dependencies) -> None:
    root = path.parents[name.count("/")]
    file = Requirements([f"-r ./{name}"], root, lenient=True)
    if name in _MAIN_FILES:
        found.required += _requirements(file.wanted)
        found.index_options += [line for line in file.sources if line.startswith(("--extra-index-url", "-f "))]
    else:
        found.optional.setdefault(name, []).extend(_requirements(file.wanted))


def _requirements(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        text = re.split(r"\s--|(?:^|\s)#", line)[0].strip()
        try:
            yield Requirement(text)
        except InvalidRequirement:
            if text and not text.startswith(("-", ".")):
                print(f"left out {text!r}, which is not a named requirement; add it to `pip`", file=sys.stderr)
