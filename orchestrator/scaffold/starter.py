"""The matrix.yaml that `init` writes."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.scaffold.choices.conda import find_conda_file
from orchestrator.scaffold.choices.frameworks import framework_versions, pythons_for
from orchestrator.scaffold.choices.image import choose_dockerfile
from orchestrator.scaffold.choices.needs import NOT_FOR_TESTS
from orchestrator.scaffold.choices.package import Package, choose_package
from orchestrator.scaffold.choices.python import USUAL, choose_python, tested_pythons
from orchestrator.scaffold.draft import Section
from orchestrator.scaffold.instructions.find import find_instructions
from orchestrator.scaffold.machine import Machine
from orchestrator.scaffold.reading.declarations import Declarations, read_declarations
from orchestrator.scaffold.reading.layout import files_in, files_of_tests, list_files, packages_below
from orchestrator.scaffold.settings import package_settings
from orchestrator.source.checkout import repository_top
from orchestrator.spec.recipe import Recipe

_HEADER = "# `hwmatrix list` prints the cells, `hwmatrix run` runs them, and `hwmatrix check` finds mistakes here."


class Starter(NamedTuple):
    text: str
    #: What was guessed, a line each.
    guesses: list[str]


def starter_matrix(root: Path, recipes: Mapping[str, Recipe], machine: Machine) -> Starter:
    """A first matrix.yaml for the project at `root`."""
    project = _Project(root, recipes, machine)
    matrix = project.matrix()
    defaults, suites = project.settings()
    backend = Section()
    backend.add("backend", list(machine.backends), "the first that works on this machine" * (len(machine.backends) > 1))
    blocks = ["\n".join([_HEADER, *backend.lines()])]
    for name, section in (("matrix", matrix), ("defaults", defaults), ("suites", suites)):
        is_empty = all(entry.is_offer for entry in section)
        if section:
            blocks.append("\n".join([f"{'# ' * is_empty}{name}:", *section.lines("  ")]))
    return Starter("\n\n".join(blocks) + "\n", [*matrix.reasons(), *defaults.reasons(), *suites.reasons()])


class _Project:
    """Puts the choices for its packages together."""

    def __init__(self, root: Path, recipes: Mapping[str, Recipe], machine: Machine) -> None:
        self._root, self._recipes, self._machine = root, recipes, machine
        files = list_files(root)
        tested, self._neighbours = _packages(root, files)
        is_only = len(tested) == 1 and root.resolve() == repository_top(root.resolve())
        instructions = [find_instructions(each, is_only_package=is_only) for each in tested]
        self._instructions = instructions[0]
        self._conda = find_conda_file(root, files, self._instructions.conda_file)
        # An environment.yml may be for notebooks or docs, and what pip can set up needs no micromamba.
        declares = any(each.required or each.parts for each in tested)
        is_tested_without = self._instructions.are_complete and not self._instructions.uses_conda
        self._uses_conda = not is_tested_without and (machine.has_micromamba or not declares)
        conda = self._conda if self._uses_conda else None
        self._packages = [
            choose_package(root, each, files, recipes, its_own, conda)
            for each, its_own in zip(tested, instructions, strict=True)
        ]
        self._has_cuda = any(each.build and each.build.has_cuda for each in self._packages)
        declares_nothing = not (declares or conda or any(each.has_metadata for each in tested))
        self._dockerfile = choose_dockerfile(root, files, declares_nothing=declares_nothing, has_cuda=self._has_cuda)
        self._has_own_image = bool(self._dockerfile and self._dockerfile.reason and machine.has_containers)
        self._of_conda = conda.requirements if conda else []
        self._bounds = [each.python for each in tested]
        self._bounds += [str(each.specifier) for each in self._of_conda if each.name == "python"]
        self._together, self._apart = self._frameworks()
        self._python = self._choose_python()

    def _frameworks(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """Those that the tests need share an image. If they need none, the optional ones take turns."""
        needed = [*self._of_conda, *(each for package in self._packages for each in package.requirements())]
        locked = self._packages[0].locked_versions(choose_python(self._bounds) or USUAL)
        together = framework_versions(needed, self._recipes, locked, self._instructions.axes)
        if self._dockerfile and self._has_own_image:
            for name in together:
                if re.search("|".join([name, *self._recipes[name].aliases]), self._dockerfile.text):
                    together[name] = ["preinstalled"]
        optional: list[Requirement] = []
        for package in () if together else self._packages:
            parts = [part for part in package.declared.parts if not NOT_FOR_TESTS.search(part.name)]
            optional += [each for part in parts for each in part.requirements]
        return together, framework_versions(optional, self._recipes, {}, {})

    def _choose_python(self) -> str | None:
        if self._has_own_image:
            return None
        versions = self._together | self._apart
        wheels = [str(pythons_for(each[-1], self._recipes[name])) for name, each in versions.items()]
        return choose_python([*self._bounds, *wheels])

    def matrix(self) -> Section:
        matrix, origin = Section(), self._instructions.origin
        for name, versions in self._together.items():
            matrix.add(name, versions, "the project or its tests need it")
        if self._instructions.are_complete:
            matrix.add("framework", self._apart, f"optional, and {origin} tests without", is_offer=True)
        else:
            matrix.add("framework", self._apart, "optional, so one of these in each row")
        matrix.add("hardware", list(dict.fromkeys(["cpu", *self._machine.hardware])))
        if self._python:
            matrix.add("python", [self._python], "one that the project and its frameworks take")
        if (pythons := tested_pythons(self._instructions.axes)) != [self._python or USUAL]:
            matrix.add("python", pythons, "what the GitHub matrix tests", is_offer=True)
        return matrix

    def settings(self) -> tuple[Section, Section]:
        """The defaults and the suites. Of several packages, each has a suite with its own settings."""
        defaults, suites, root = Section(), Section(), self._root.resolve()
        top = repository_top(root) if any(map(_looks_above, self._packages)) else root
        if top != root:
            defaults.add("source", {"root": os.path.relpath(top, root)}, "the build reads from above this folder")
        self._add_base(defaults)
        for package in self._packages:
            settings = package_settings(
                package,
                top=top,
                frameworks={name: self._recipes[name] for name in self._together | self._apart},
                neighbours={name: folder for name, folder in self._neighbours.items() if folder != package.folder},
                machine=self._machine,
                has_own_image=self._has_own_image,
            )
            if len(self._packages) > 1:
                settings.add("run", package.tests.command, f"from {package.tests.origin}")
                suites.add(re.sub(r"[^A-Za-z0-9]+", "-", package.folder).strip("-") or "unit", settings)
            elif package.tests.command:
                defaults += settings
                suites.add("unit", package.tests.command, f"from {package.tests.origin}")
            else:
                defaults += settings
                suites.add("smoke", self._smoke_test(), "no tests were found; add `unit: python -m pytest tests`")
        return defaults, suites

    def _add_base(self, defaults: Section) -> None:
        if file := self._dockerfile:
            image = {"dockerfile": file.path} | ({"target": file.target} if file.target else {})
            reason = file.reason if self._has_own_image else None
            defaults.add("image", image, reason or "if the tests are to run in it", is_offer=not reason)
        elif self._has_cuda:
            reason = "the build has CUDA sources, and no built-in base has nvcc"
            defaults.add("image", "nvcr.io/nvidia/cuda:12.8.1-devel-ubuntu24.04", reason, is_offer=True)
        lacks_python = self._python not in (None, USUAL) and self._machine.has_one_python
        if self._conda and self._uses_conda:
            defaults.add("conda", self._conda.path, "installed by micromamba, which this machine needs")
        elif lacks_python and self._machine.has_micromamba:
            defaults.add("conda", ["python"], f"this machine's base has only Python {USUAL}")
        elif self._conda:
            defaults.add("conda", self._conda.path, "if the tests need it; it takes micromamba", is_offer=True)

    def _smoke_test(self) -> str:
        modules = filter(None, (self._recipes[name].module for name in self._together))
        return f'python -c "{"".join(f"import {module}; " for module in modules)}import sys; print(sys.version)"'


def _packages(root: Path, files: list[str]) -> tuple[list[Declarations], dict[str, str]]:
    """The packages to test, and by name the folder of each one below `root`."""
    own = read_declarations(root)
    folders = packages_below(root, files)
    tests = files_of_tests(files)
    has_own_tests = any(not name.startswith(tuple(f"{folder}/" for folder in folders)) for name in tests)
    if own.build is not None and (has_own_tests or not tests):
        return [own], {}
    below = {folder: read_declarations(root / folder) for folder in folders}
    tested = [each for folder, each in below.items() if files_of_tests(files_in(folder, files))]
    by_name: dict[str, str] = {canonicalize_name(each.name): folder for folder, each in below.items() if each.name}
    return ([own, *tested] if has_own_tests or not tested else tested), by_name


def _looks_above(package: Package) -> bool:
    return bool(package.build and package.build.looks_above) or bool(
        package.lock and package.lock.path.startswith("..")
    )
