"""One project's pyproject.toml, as far as it speaks of dependencies."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field
from packaging.dependency_groups import DependencyGroupResolver
from packaging.errors import ExceptionGroup
from packaging.requirements import InvalidRequirement, Requirement

from orchestrator.errors import NotBuilt, suggestion
from orchestrator.plan.cell import normalised
from orchestrator.spec.document import text_of


class UvSource(Struct, frozen=True):
    """An entry of `[tool.uv.sources]`: where one dependency comes from, if not from the usual indexes."""

    git: str | None = None
    rev: str | None = None
    tag: str | None = None
    branch: str | None = None
    url: str | None = None
    subdirectory: str | None = None
    path: str | None = None
    workspace: bool = False
    index: str | None = None
    marker: str | None = None
    extra: str | None = None
    group: str | None = None


class UvIndex(Struct, frozen=True):
    url: str
    name: str | None = None
    explicit: bool = False
    default: bool = False
    format: str = "simple"


class _Workspace(Struct):
    members: list[str] = []


class _Uv(Struct, rename="kebab"):
    sources: dict[str, UvSource | list[UvSource]] = {}
    index: list[UvIndex] = []
    workspace: _Workspace | None = None
    dev_dependencies: list[str] = []


class _Tool(Struct):
    uv: _Uv = field(default_factory=_Uv)


class _Metadata(Struct, rename="kebab"):
    name: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class _BuildSystem(Struct):
    requires: list[str] = []


class _File(Struct, rename="kebab"):
    project: _Metadata | None = None
    build_system: _BuildSystem | None = None
    dependency_groups: dict[str, list[Any]] = {}
    tool: _Tool = field(default_factory=_Tool)


class Pyproject:
    """Reads it without running anything. A folder that has none declares nothing. Mistakes raise `NotBuilt`."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.folder = folder
        path = folder / "pyproject.toml"
        self._shown = os.path.relpath(path, root)
        try:
            text = text_of(path.read_bytes()) if path.is_file() else ""
            self._file = msgspec.toml.decode(text, type=_File)
        except (msgspec.DecodeError, OSError) as error:
            raise self._mistake(f"cannot be read: {error}") from None
        self._metadata = self._file.project or _Metadata()
        self.name = normalised(self._metadata.name)
        self.uv = self._file.tool.uv
        #: Whether pip could install the folder.
        self.is_package = bool(self._file.project or self._file.build_system) or (folder / "setup.py").is_file()

    def leaves_to_its_build(self, key: str) -> bool:
        """Whether only its build backend knows `dependencies` or `optional-dependencies`."""
        return key in self._metadata.dynamic if self._file.project else self.is_package

    def build_requirements(self) -> list[Requirement]:
        return self._parsed(self._file.build_system.requires if self._file.build_system else ["setuptools"])

    def required(self) -> list[Requirement]:
        return self._parsed(self._metadata.dependencies)

    def extra(self, name: str) -> list[Requirement]:
        extras = {normalised(written): texts for written, texts in self._metadata.optional_dependencies.items()}
        if name in extras:
            return self._parsed(extras[name])
        remedy = "; it is a group, so move it to `groups`" if name in self._groups() else suggestion(name, extras)
        raise self._mistake(f"has no extra '{name}'{remedy}")

    def group(self, name: str) -> list[Requirement]:
        """With the groups that it includes."""
        groups = self._groups()
        if name not in groups:
            is_extra = name in map(normalised, self._metadata.optional_dependencies)
            remedy = "; it is an extra, so move it to `extras`" if is_extra else suggestion(name, groups)
            raise self._mistake(f"has no dependency group '{name}'{remedy}")
        try:
            return list(DependencyGroupResolver(groups).resolve(name))
        except ExceptionGroup as errors:
            raise self._mistake(f"has a mistake in its groups: {_first_line(errors.exceptions[0])}") from None
        except (ValueError, TypeError) as error:
            raise self._mistake(f"has a mistake in its groups: {_first_line(error)}") from None

    def _groups(self) -> dict[str, list[Any]]:
        groups = {normalised(name): entries for name, entries in self._file.dependency_groups.items()}
        if self.uv.dev_dependencies:
            groups["dev"] = [*groups.get("dev", ()), *self.uv.dev_dependencies]
        return groups

    def _parsed(self, texts: list[str]) -> list[Requirement]:
        parsed = []
        for text in texts:
            try:
                parsed.append(Requirement(text))
            except InvalidRequirement as error:
                raise self._mistake(f"has '{text}', which is no requirement: {_first_line(error)}") from None
        return parsed

    def _mistake(self, text: str) -> NotBuilt:
        return NotBuilt(f"dependencies: {self._shown} {text}", "config")


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
