"""The settings that build one package and its test environment."""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.scaffold.choices.frameworks import is_for_every_row, recipe_of
from orchestrator.scaffold.choices.needs import LINTERS
from orchestrator.scaffold.choices.package import Package
from orchestrator.scaffold.draft import Section
from orchestrator.scaffold.machine import Machine
from orchestrator.scaffold.reading.documents import table
from orchestrator.spec.recipe import Recipe

#: Of a workflow's system packages: what the bases have, what tests do without, and what is named by Ubuntu's versions.
_NOT_FOR_APT = re.compile(
    r"gcc|g\+\+|git|ccache|python.*|sudo|which|gdb|lcov|pandoc|texlive.*|.*-\d[\d.]*(-dev)?|.*t64"
)


def package_settings(
    package: Package,
    *,
    top: Path,
    frameworks: Mapping[str, Recipe],
    neighbours: Mapping[str, str],
    machine: Machine,
    has_own_image: bool,
) -> Section:
    """The copy starts at `top`. `neighbours` has the folders of the project's other packages, by name."""
    section, build = Section(), package.build
    in_the_copy = os.path.relpath(package.declared.folder.resolve(), top)
    if package.folder != ".":
        section.add("workdir", in_the_copy, "the package's folder")
    if not has_own_image:
        _add_apt(section, package, machine)
    _add_dependencies(section, package)
    lines = _pip_lines(package, frameworks, neighbours, has_own_image=has_own_image)
    origin = package.instructions.origin if package.instructions.installs else "the project's files"
    section.add("pip", lines, f"from {origin} and the tests' imports")
    if build:
        section.add("install", build.command, build.reason)
        inputs = [each if each.startswith("*") else posixpath.join(in_the_copy, each) for each in build.inputs]
        section.add(
            "install_from", [posixpath.normpath(each) for each in inputs], "`install` runs again only when these change"
        )
    section.add("env", package.tests.variables, f"as in {package.instructions.origin}")
    return section


def _add_apt(section: Section, package: Package, machine: Machine) -> None:
    for_the_build = package.build.apt if package.build else []
    of_the_workflow = [name for name in package.instructions.apt if not _NOT_FOR_APT.fullmatch(name)]
    packages = list(dict.fromkeys(for_the_build + of_the_workflow))
    if not machine.has_containers:
        reason = "for containers; without them, install these on this machine"
        section.add("apt", packages, reason, is_offer=True)
    elif of_the_workflow:
        reason = f"from {package.instructions.origin}; Debian's names may differ from Ubuntu's"
        section.add("apt", packages, reason)
    else:
        section.add("apt", for_the_build, "what the build needs beside gcc and g++")


def _add_dependencies(section: Section, package: Package) -> None:
    chosen = package.dependencies
    if chosen is None:
        return
    mapping = {
        "project": chosen.project != "." and chosen.project,
        "groups": list(chosen.groups),
        "extras": list(chosen.extras),
        "lock": package.lock and package.lock.path,
    }
    instructions, reason = package.instructions, "what the project declares"
    if chosen.groups or chosen.extras:
        is_followed = instructions.extras or instructions.groups
        reason = f"as in {instructions.origin}" if is_followed else "chosen by name, as those for tests"
    section.add("dependencies", {key: value for key, value in mapping.items() if value} or True, reason)


def _pip_lines(
    package: Package, frameworks: Mapping[str, Recipe], neighbours: Mapping[str, str], *, has_own_image: bool
) -> list[str]:
    lines: list[str] = []
    copied: list[Requirement] = []
    for part in package.needs.parts:
        if part.kind == "file" and all(is_for_every_row(each, frameworks) for each in part.requirements):
            lines.append(f"-r {posixpath.normpath(posixpath.join(package.folder, part.name))}")
        elif part.kind in ("file", "listed"):
            lines += part.index_options
            listed = package.declared.with_own_extras(part.requirements)
            copied += [each for each in listed if not LINTERS.fullmatch(each.name)]
    copied += [*package.needs.packages, *(package.build.packages if package.build else ())]
    lines += [str(each) for each in copied if not recipe_of(each, frameworks) and str(each) != "pytest"]
    if has_own_image:
        lines.append("pytest")
    with_a_source = set(map(canonicalize_name, table(package.declared.tool, "uv", "sources")))
    needed = dict.fromkeys(canonicalize_name(each.name) for each in package.needs.everything)
    lines += [f"-e ./{neighbours[name]}" for name in needed if name in neighbours and name not in with_a_source]
    return list(dict.fromkeys(lines))
