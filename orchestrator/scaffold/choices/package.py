"""All that is chosen for one package of a project."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import NotBuilt
from orchestrator.packages.declared.lock import Lock, read_lock
from orchestrator.packages.declared.markers import holds
from orchestrator.plan.cell import Dependencies
from orchestrator.scaffold.choices.build import Build, choose_build
from orchestrator.scaffold.choices.conda import CondaFile
from orchestrator.scaffold.choices.needs import Needs, choose_needs
from orchestrator.scaffold.choices.python import USUAL
from orchestrator.scaffold.choices.tests import Tests, choose_tests
from orchestrator.scaffold.instructions.commands import Instructions
from orchestrator.scaffold.reading.declarations import Declarations
from orchestrator.scaffold.reading.layout import files_in
from orchestrator.source.checkout import repository_top
from orchestrator.spec.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Package:
    #: From the folder of matrix.yaml.
    folder: str
    declared: Declarations
    instructions: Instructions
    build: Build | None
    tests: Tests
    needs: Needs
    #: As the setting of that name; None if it has nothing for that setting to read.
    dependencies: Dependencies | None
    lock: Lock | None

    def requirements(self) -> list[Requirement]:
        """All that apply on this kind of machine."""
        every = [*self.needs.everything, *(self.build.packages if self.build else ())]
        return [each for each in every if holds(each.marker, USUAL) or holds(each.marker, "3.13")]

    def locked_versions(self, python: str) -> dict[str, str]:
        entries = self.lock.entries if self.lock else ()
        applying = [each for each in entries if not each.marker or holds(Marker(each.marker), python)]
        return {each.name: each.version for each in applying if each.version}


def choose_package(
    root: Path,
    declared: Declarations,
    files: list[str],
    recipes: Mapping[str, Recipe],
    instructions: Instructions,
    conda: CondaFile | None,
) -> Package:
    folder = os.path.relpath(declared.folder, root)
    files = files_in(folder, files)
    build = choose_build(declared, files, recipes)
    tests = choose_tests(declared.folder, files, instructions, installed=build is not None)
    for name, recipe in recipes.items():
        if {name, *recipe.aliases} & set(tests.arguments):  # The project's runner is told which ones to test.
            instructions.packages.append(Requirement(recipe.package or name))
    frameworks = {recipe.module: recipe.package or name for name, recipe in recipes.items() if recipe.module}
    from_conda: set[str] = {canonicalize_name(each.name) for each in conda.requirements} if conda else set()
    needs = choose_needs(declared, files, instructions, frameworks, from_conda)
    groups = tuple(part.name for part in needs.parts if part.kind == "group")
    extras = tuple(part.name for part in needs.parts if part.kind == "extra")
    dependencies = None
    if declared.has_metadata or groups:
        dependencies = Dependencies(project=folder, groups=groups, extras=extras)
    follows_lock = instructions.follows_lock or not instructions.are_complete
    return Package(
        folder=folder,
        declared=declared,
        instructions=instructions,
        build=build,
        tests=tests,
        needs=needs,
        dependencies=dependencies,
        lock=_lock(root, dependencies) if dependencies and follows_lock else None,
    )


def _lock(root: Path, chosen: Dependencies) -> Lock | None:
    """The package's own or its workspace's, if it has what was chosen."""
    folder = (root / chosen.project).resolve()
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(repository_top(root.resolve()))]
    candidates = [each / "uv.lock" for each in folders] + [
        folder / name for name in ("poetry.lock", "pdm.lock", "pylock.toml")
    ]
    for path in candidates:
        if path.is_file():
            with suppress(NotBuilt):
                return read_lock(root, chosen, os.path.relpath(path, root.resolve()))
    return None
