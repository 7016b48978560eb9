"""What a Python project says that it needs."""

import configparser
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from packaging.dependency_groups import DependencyGroupResolver
from packaging.errors import ExceptionGroup
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import InputError, Place, Problem
from orchestrator.packages.requirements import Requirements
from orchestrator.scaffold.reading import poetry
from orchestrator.scaffold.reading.documents import read_ini, read_toml, table, texts
from orchestrator.scaffold.reading.setup_py import read_setup

_FILES = ("*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt")
_MAIN_FILES = re.compile(r"requirements(/(base|main|common|runtime))?\.txt")
#: `dependencies` takes extras and groups, and `pip` files. What another tool's table lists has to be copied.
Kind = Literal["extra", "group", "file", "listed"]


class Part(Struct):
    """Requirements that go by a name."""

    kind: Kind
    name: str
    requirements: list[Requirement]
    #: Of a file: the lines that say where packages are found.
    index_options: list[str] = []

    @property
    def is_main(self) -> bool:
        return self.kind == "file" and bool(_MAIN_FILES.fullmatch(self.name))


class Declarations(Struct):
    """What a project needs, gathered from all its files."""

    folder: Path
    name: str = ""
    required: list[Requirement] = []
    parts: list[Part] = []
    python: str = ""
    #: Whether the `dependencies` setting can read it.
    has_metadata: bool = False
    #: What building it takes; None if it is not a package.
    build: list[Requirement] | None = None
    #: The `[tool]` table of pyproject.toml.
    tool: dict[str, Any] = {}

    def part(self, name: str, *kinds: Kind) -> Part | None:
        named = (part for part in self.parts if canonicalize_name(part.name) == canonicalize_name(name))
        return next((part for part in named if part.kind in kinds), None)

    def with_own_extras(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        """A project may require itself, as a short way to name its extras."""
        found, pending = [], list(requirements)
        seen: set[str] = set()
        for each in pending:
            if canonicalize_name(each.name) != canonicalize_name(self.name):
                found.append(each)
                continue
            for name in sorted(each.extras - seen):
                seen.add(name)
                if extra := self.part(name, "extra"):
                    pending += extra.requirements
        return found


class _Project(Struct, rename="kebab"):
    name: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    requires_python: str = ""


class _BuildSystem(Struct):
    requires: list[str] = []


class _Pyproject(Struct, rename="kebab"):
    project: _Project | None = None
    build_system: _BuildSystem | None = None
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: dict[str, Any] = {}


def read_declarations(folder: Path) -> Declarations:
    """Raises `InputError` for a file that its own tools could not read either."""
    found = Declarations(folder)
    readers: dict[Path, Callable[[Path, Declarations], None]] = {
        folder / "pyproject.toml": _read_pyproject,
        folder / "setup.cfg": _read_setup_cfg,
        folder / "setup.py": _read_setup_py,
    }
    readers |= {path: _read_requirements for pattern in _FILES for path in sorted(folder.glob(pattern))}
    problems = []
    for path, read in readers.items():
        try:
            if path.is_file():
                read(path, found)
        except (ValueError, OSError, msgspec.DecodeError, configparser.Error) as error:
            problems.append(Problem(f"{str(error).splitlines()[0]}; correct it, then run init again", Place(str(path))))
    if problems:
        raise InputError(*problems)
    return found


def requirements_file(name: str, folder: Path) -> Part:
    file = Requirements([f"-r ./{name}"], folder, lenient=True)
    options = [line for line in file.sources if line.startswith(("--extra-index-url", "-f "))]
    return Part("file", name, list(named_requirements(file.wanted)), options)


def named_requirements(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement):
            yield Requirement(re.split(r"\s--|(?:^|\s)#", line)[0].strip())


def _read_pyproject(path: Path, found: Declarations) -> None:
    file = msgspec.convert(read_toml(path), _Pyproject)
    project, found.tool = file.project or _Project(), file.tool
    found.name, found.python = project.name, project.requires_python
    found.has_metadata = bool(file.project or file.build_system)
    found.required += map(Requirement, project.dependencies)
    for extra, lines in project.optional_dependencies.items():
        found.parts.append(Part("extra", extra, list(map(Requirement, lines))))
    groups = file.dependency_groups
    if older := texts(table(file.tool, "uv").get("dev-dependencies")):
        groups["dev"] = [*groups.get("dev", ()), *older]
    found.parts += _resolved_groups(groups)
    if file.build_system:
        found.build = list(named_requirements(file.build_system.requires))
    elif project.name and _has_own_package(path.parent, project.name):
        found.build = []
    _read_poetry(table(file.tool, "poetry"), found)
    _read_other_tools(found)


def _has_own_package(folder: Path, name: str) -> bool:
    return (folder / "src").is_dir() or (folder / canonicalize_name(name).replace("-", "_") / "__init__.py").is_file()


def _resolved_groups(groups: dict[str, list[str | dict[str, str]]]) -> list[Part]:
    """Each dependency group with those that it includes."""
    try:
        resolver = DependencyGroupResolver(groups)
        return [Part("group", name, list(resolver.resolve(name))) for name in groups]
    except ExceptionGroup as errors:
        raise ValueError(f"dependency-groups: {errors.exceptions[0]}") from None


def _read_poetry(settings: dict[str, Any], found: Declarations) -> None:
    main = table(settings, "dependencies")
    found.name = found.name or str(settings.get("name", ""))
    found.python = found.python or poetry.specifiers(str(main.get("python", "")))
    required = list(named_requirements(poetry.requirements(main)))
    if settings and (found.build is None or settings.get("package-mode") is False):
        found.build = None  # So there is no build to ask.
        found.has_metadata = bool(found.required) or any(part.kind == "group" for part in found.parts)
        found.parts.append(Part("listed", "main", required))
    else:
        found.required += required
    for extra, names in table(settings, "extras").items():
        optional = poetry.requirements({name: main.get(name, "*") for name in texts(names)}, optional=True)
        found.parts.append(Part("extra", extra, list(named_requirements(optional))))
    groups = {name: table(settings, "group", name, "dependencies") for name in table(settings, "group")}
    groups["dev"] = table(settings, "dev-dependencies") | groups.get("dev", {})
    for name, entries in groups.items():
        _add_listed(found, name, poetry.requirements(entries))


def _read_other_tools(found: Declarations) -> None:
    for name, lines in table(found.tool, "pdm", "dev-dependencies").items():
        _add_listed(found, name, texts(lines))
    for name in table(found.tool, "hatch", "envs"):
        environment = table(found.tool, "hatch", "envs", name)
        lines = texts(environment.get("dependencies")) + texts(environment.get("extra-dependencies"))
        if features := texts(environment.get("features")):
            lines.append(f"{found.name}[{','.join(features)}]")
        _add_listed(found, name, lines)


def _read_setup_cfg(path: Path, found: Declarations) -> None:
    file = read_ini(path)
    found.name = found.name or file.get("metadata", "name", fallback="")
    found.python = found.python or file.get("options", "python_requires", fallback="")
    required = list(named_requirements(file.get("options", "install_requires", fallback="").splitlines()))
    if found.has_metadata or path.with_name("setup.py").is_file():
        found.required += required
        kind: Kind = "extra"
    else:
        found.parts.append(Part("listed", "main", required))
        kind = "listed"
    if file.has_section("options.extras_require"):
        for extra, text in file.items("options.extras_require"):
            found.parts.append(Part(kind, extra, list(named_requirements(text.splitlines()))))


def _read_setup_py(path: Path, found: Declarations) -> None:
    setup = read_setup(path)
    found.has_metadata = True
    found.name, found.python = found.name or setup.name, found.python or setup.python
    found.build = [*(found.build or ()), *named_requirements(setup.build)]
    found.required += named_requirements(setup.required)
    found.parts += [Part("extra", name, list(named_requirements(lines))) for name, lines in setup.extras.items()]
    _add_listed(found, "tests_require", setup.for_tests)


def _read_requirements(path: Path, found: Declarations) -> None:
    found.parts.append(requirements_file(path.relative_to(found.folder).as_posix(), found.folder))


def _add_listed(found: Declarations, name: str, lines: Iterable[str]) -> None:
    if requirements := list(named_requirements(lines)):
        found.parts.append(Part("listed", name, requirements))
