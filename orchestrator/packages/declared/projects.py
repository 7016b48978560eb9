"""Turns what projects declare into lines of a requirements file."""

import json
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import Requirement

from orchestrator.errors import NotBuilt
from orchestrator.packages.declared.markers import both, holds
from orchestrator.packages.declared.pyproject import Pyproject, UvIndex, UvSource
from orchestrator.packages.requirements import SourceFolder, local_path
from orchestrator.plan.cell import Dependencies, normalised

#: How the names of a framework's builds differ.
_OF_ONE_BUILD = re.compile(r"-(cpu|gpu|rocm|cu\d+|cuda\d+x)$")


class Projects:
    """Gathers a project's dependencies, and those of the other folders of source that it leads to."""

    def __init__(self, root: Path, top: Path, of_the_row: Collection[str], frameworks: Collection[str]) -> None:
        """A workspace is looked for up to `top`. The packages `of_the_row` ignore the sources that a project gives.

        `frameworks` are the distributions of the row's builds.
        """
        self._root = root
        self._top = top
        self._of_the_row = of_the_row
        self._frameworks = frameworks
        self.lines: list[str] = []
        #: Folders that are installed themselves, once the source is there.
        self.folders: list[SourceFolder] = []
        #: The main project, if its build has to be asked for dependencies, and the extras to ask for.
        self.to_ask: Pyproject | None = None
        self.extras_to_ask: set[str] = set()
        self._by_name: dict[str, Pyproject] = {}
        self._main: Pyproject | None = None
        #: The main project and its workspace's root, whose `[tool.uv]` tables count in that order.
        self._configs: list[Pyproject] = []
        self._chosen = Dependencies()
        self._tied: list[tuple[Requirement, UvIndex]] = []
        self._done: set[tuple[Path, str, str]] = set()

    def add(self, chosen: Dependencies | None, folders: Iterable[SourceFolder]) -> None:
        """The `dependencies` setting and the folders in `pip`, together, since one may need another."""
        listed = [(self._known(self._root / folder.path), folder) for folder in folders]
        if chosen:
            self._add_main(chosen)
        for project, folder in listed:
            self.folders.append(folder)
            self._add_parts(project, ("", *folder.extras), folder.marker)

    def tied_to_indexes(self) -> str:
        """A requirements file cannot keep a package to one index, so uv is given a pyproject.toml that does."""
        if not self._tied:
            return ""
        requirements = json.dumps([str(requirement) for requirement, _ in self._tied])
        lines = ["[project]", 'name = "hwmatrix-tied"', 'version = "0"', f"dependencies = {requirements}"]
        lines.append("[tool.uv.sources]")
        sources = {normalised(requirement.name): index.name for requirement, index in self._tied}
        lines += [f"{name} = {{index = {json.dumps(index)}}}" for name, index in sources.items()]
        for index in dict.fromkeys(index for _, index in self._tied):
            lines += ["[[tool.uv.index]]", "explicit = true"]
            lines += [f"{key} = {json.dumps(getattr(index, key))}" for key in ("name", "url", "format")]
        return "\n".join(lines)

    def _known(self, folder: Path) -> Pyproject:
        project = Pyproject(Path(os.path.normpath(folder)), self._root)
        return self._by_name.setdefault(project.name, project) if project.name else project

    def _add_main(self, chosen: Dependencies) -> None:
        self._chosen = chosen
        self._main = main = self._known(self._root / chosen.project)
        self._configs = [main, *self._workspace_above(main)]
        self.lines += [self._index_line(config, index) for config, index in self._indexes() if not index.explicit]
        self._add_parts(main, ("", *chosen.extras), None)
        for group in chosen.groups:
            for requirement in main.group(group):
                self._add_requirement(requirement, None)

    def _workspace_above(self, project: Pyproject) -> list[Pyproject]:
        if project.uv.workspace:
            return []
        folders = [folder for folder in project.folder.resolve().parents if folder.is_relative_to(self._top)]
        above = (Pyproject(folder, self._root) for folder in folders)
        return [parent for parent in above if parent.uv.workspace][:1]

    def _add_parts(self, project: Pyproject, parts: Iterable[str], marker: Marker | None) -> None:
        """A part is an extra, or "" for what the project always needs."""
        for part in map(normalised, parts):
            if (project.folder, part, "") in self._done or (project.folder, part, str(marker or "")) in self._done:
                continue
            self._done.add((project.folder, part, str(marker or "")))
            if not project.leaves_to_its_build("optional-dependencies" if part else "dependencies"):
                for requirement in project.extra(part) if part else project.required():
                    self._add_requirement(requirement, marker)
            elif project is self._main:  # Of any other folder, pip finds them out as it installs it.
                self.to_ask = project
                self.extras_to_ask |= {part} - {""}

    def _add_requirement(self, requirement: Requirement, outer: Marker | None) -> None:
        name = self._as_the_row_has_it(normalised(requirement.name))
        if name != normalised(requirement.name):
            requirement.name, requirement.extras = name, set()
        if outer is None or str(outer) != str(requirement.marker):
            requirement.marker = both(outer, requirement.marker)
        config, source = self._source_of(name)
        if name not in self._by_name and config and (folder := self._folder_of(name, config, source)):
            self._by_name[name] = self._known(folder)
            self.folders.append(SourceFolder.at(folder, self._root, editable=True, marker=requirement.marker))
        if name in self._by_name:
            self._add_parts(self._by_name[name], ("", *sorted(requirement.extras)), requirement.marker)
            return
        if config and source.index:
            self._tie(requirement, source.index)
        elif config and (place := self._place_of(config, source)):
            requirement.specifier, requirement.url = Requirement(name).specifier, place
        self.lines.append(str(requirement))

    def _as_the_row_has_it(self, name: str) -> str:
        """`tensorflow` would overwrite the files of the row's `tensorflow-cpu`, and with any release."""
        alike = (each for each in self._frameworks if _OF_ONE_BUILD.sub("", each) == _OF_ONE_BUILD.sub("", name))
        return next(alike, name)

    def _source_of(self, name: str) -> tuple[Pyproject | None, UvSource]:
        for config in () if name in self._of_the_row else self._configs:
            entries = {normalised(key): value for key, value in config.uv.sources.items()}.get(name, [])
            for source in entries if isinstance(entries, list) else [entries]:
                if self._applies(source):
                    return config, source
        return None, UvSource()

    def _applies(self, source: UvSource) -> bool:
        if source.extra and normalised(source.extra) not in self._chosen.extras:
            return False
        if source.group and normalised(source.group) not in self._chosen.groups:
            return False
        try:
            return holds(Marker(source.marker) if source.marker else None)
        except InvalidMarker:
            raise NotBuilt(f"dependencies: '{source.marker}' in tool.uv.sources is no marker", "config") from None

    def _folder_of(self, name: str, config: Pyproject, source: UvSource) -> Path | None:
        if source.path and (folder := local_path(source.path, config.folder)).is_dir():
            return folder
        if not source.workspace:
            return None
        top = self._configs[-1]
        patterns = top.uv.workspace.members if top.uv.workspace else []
        for folder in (top.folder, *(found for pattern in patterns for found in sorted(top.folder.glob(pattern)))):
            if Pyproject(folder, self._root).name == name:
                return folder
        raise NotBuilt(f"dependencies: '{name}' is to come from the workspace, which has no such member", "config")

    def _place_of(self, config: Pyproject, source: UvSource) -> str | None:
        """What follows the `@` of a requirement."""
        if source.path:
            return self._located(config, source.path)
        place = source.url
        if source.git:
            revision = source.rev or source.tag or source.branch
            place = f"git+{source.git.removeprefix('git+')}" + (f"@{revision}" if revision else "")
        return f"{place}#subdirectory={source.subdirectory}" if place and source.subdirectory else place

    def _indexes(self) -> list[tuple[Pyproject, UvIndex]]:
        return [(config, index) for config in self._configs for index in config.uv.index]

    def _index_line(self, config: Pyproject, index: UvIndex) -> str:
        option = "--index-url" if index.default else "--extra-index-url"
        return f"{'-f' if index.format == 'flat' else option} {self._located(config, index.url)}"

    def _tie(self, requirement: Requirement, index_name: str) -> None:
        for config, index in self._indexes():
            if index.name != index_name:
                continue
            if "://" in index.url:
                self._tied.append((requirement, index))
            else:
                self.lines.append(self._index_line(config, index))
            return
        missing = f"'{requirement.name}' is to come from the index '{index_name}', which is not defined"
        raise NotBuilt(f"dependencies: {missing}", "config")

    def _located(self, config: Pyproject, place: str) -> str:
        return place if "://" in place else f"./{os.path.relpath(config.folder / place, self._root)}"
