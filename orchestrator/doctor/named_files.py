"""Finds, without building anything, what the settings name in the project's files and a build would miss."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from orchestrator.errors import NotBuilt, Problem
from orchestrator.packages.declared.wanted import read_wanted
from orchestrator.packages.requirements import Requirements
from orchestrator.plan.cell import Settings
from orchestrator.plan.environment import environment_spec
from orchestrator.plan.planner import Planner
from orchestrator.plan.settings import templates
from orchestrator.project import Project
from orchestrator.source.checkout import repository_top
from orchestrator.spec.model import ImageEntry
from orchestrator.spec.types import Text
from orchestrator.util import globs
from orchestrator.util.git import ask_git


def missing_files(project: Project) -> Iterator[Problem]:
    """These are only warnings, since an earlier step of a pipeline may make the file."""
    planner, layers = project.planner, project.planner.rules.layers
    images = [layer.image for layer in layers if isinstance(layer.image, ImageEntry)]
    dockerfiles = [image.dockerfile for image in images if image.dockerfile]
    for name in _filled(dockerfiles, "image", planner, _dockerfile_of):
        if not os.path.isfile(project.root / name):
            yield Problem(f"image: '{name}' does not exist (looked for {project.root / name})", name.place)
    lines = [line for layer in layers for line in layer.pip]
    for line in _filled(lines, "pip", planner, lambda settings: settings.pip):
        try:
            Requirements([line], project.root)
        except NotBuilt as failure:
            yield Problem(str(failure), line.place)
        except (OSError, ValueError) as error:
            yield Problem(f"pip: cannot read '{line}': {error}", line.place)
    yield from _paths_that_name_nothing(project)
    yield from _dependency_mistakes(project, "conda", {"dependencies": None})
    yield from _dependency_mistakes(project, "dependencies", {"conda": ()})


def _paths_that_name_nothing(project: Project) -> Iterator[Problem]:
    """A typo, or a folder that has moved: changes to what was meant may then leave the suite out."""
    patterns = [pattern for suite in project.planner.rules.suites.values() for pattern in suite.written.paths]
    doubtful = [each for each in patterns if not each.startswith("!") and not os.path.lexists(project.root / each)]
    top = repository_top(project.root)
    names = ask_git(top, "ls-files", "--cached", "--others", "--exclude-standard") if doubtful else None
    if names is None:
        return
    files = [os.path.relpath(top / os.fsdecode(name), project.root) for name in names]
    for pattern in doubtful:
        if not any(globs.is_chosen(file, [pattern]) for file in files):
            yield Problem(f"paths: '{pattern}' matches no file, so no change to it can select the suite", pattern.place)


def _dependency_mistakes(project: Project, key: str, without: dict[str, Any]) -> Iterator[Problem]:
    """Those of one key, which `without` leaves alone in the environment."""
    planner = project.planner
    places = [layer.places[key] for layer in planner.rules.layers if getattr(layer, key)]
    if not places or planner.is_huge:
        return
    examples = {getattr(cell.settings, key): cell for cell in planner.everything.cells}
    messages = {}
    for cell in examples.values():
        try:
            read_wanted(dataclasses.replace(environment_spec(cell), pip=(), **without), project.root)
        except NotBuilt as failure:
            messages[str(failure)] = places[0]
    yield from (Problem(message, place) for message, place in messages.items())


def _dockerfile_of(settings: Settings) -> list[str]:
    return [settings.image.dockerfile] if settings.image and settings.image.dockerfile else []


def _filled(
    written: list[Text], key: str, planner: Planner, values_of: Callable[[Settings], Iterable[str]]
) -> Iterator[Text]:
    """A text with templates gives what cells make of it, and nothing in a matrix that is too large to list."""
    yield from (text for text in written if not templates.has_template(text))
    if (unfilled := list(filter(templates.has_template, written))) and not planner.is_huge:
        facts_by_value = {value: cell.facts for cell in planner.everything.cells for value in values_of(cell.settings)}
        for value, facts in facts_by_value.items():
            yield from (text for text in templates.fill(unfilled, key, facts, planner.vocabulary) if text == value)
