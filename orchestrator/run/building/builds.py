"""Builds environments side by side, one for each group of cells that share it. No build holds a GPU."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from orchestrator.attempts.events import Progress
from orchestrator.backends.api import Builder
from orchestrator.backends.job import Environment
from orchestrator.errors import BackendUnavailable, Cancelled, InputError, MissingMount, NotBuilt, Refusal
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import EnvironmentSpec, environment_spec
from orchestrator.run.session import RunSession, backends_without_project, image_backends
from orchestrator.run.sites import ThisMachine, open_backend

T = TypeVar("T")
#: These threads mostly wait: `BuildSteps` decides how many steps go on at once.
_MOST_THREADS = 64


def by_environment(cells: Iterable[Cell]) -> dict[EnvironmentSpec, list[Cell]]:
    groups: dict[EnvironmentSpec, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(environment_spec(cell), []).append(cell)
    return groups


def start_builds(
    session: RunSession, cells: Iterable[Cell], make: Callable[[EnvironmentSpec, Sequence[Cell]], T]
) -> list[tuple[list[Cell], "Future[T | Refusal]"]]:
    """Calls `make` for each group, in threads that end with the session."""

    def made(spec: EnvironmentSpec, group: Sequence[Cell]) -> T | Refusal:
        if session.stop.is_set():
            return Refusal("cancelled")
        try:
            return make(spec, group)
        except Cancelled:
            return Refusal("cancelled")
        except MissingMount as missing:
            return Refusal("unavailable", str(missing))
        except NotBuilt as failure:
            log = os.path.relpath(failure.log, session.out) if failure.log else None
            return Refusal("not-built", str(failure), failure.cause, log, failure.more)

    threads = session.resources.enter_context(ThreadPoolExecutor(_MOST_THREADS, "build"))
    return [(group, threads.submit(made, spec, group)) for spec, group in by_environment(cells).items()]


def prebuild(session: RunSession, cells: Sequence[Cell]) -> dict[str, Environment | Refusal]:
    """By cell id. `prepare` is left to the run, since its data stays on the machine that makes it."""
    return _ahead_of_a_run(session, cells, lambda builder, spec: builder.build(spec))


def push(session: RunSession, cells: Sequence[Cell], *, source: bool) -> dict[str, dict[str, bool] | Refusal]:
    """By cell id and then by reference, whether each layer had to be pushed."""
    names = session.options.backends
    with_images = image_backends(session.unopened_backends())
    if not with_images:
        raise InputError(f"hwmatrix images push: the {names[0]} backend has no images; add --backend docker")
    session.options = dataclasses.replace(session.options, backends=with_images)
    if not source:
        cells = [replace(cell, settings=replace(cell.settings, install=())) for cell in cells]
    return _ahead_of_a_run(session, cells, lambda builder, spec: builder.push(spec, source=source))


def prune(root: Path | None, progress: Progress) -> list[str]:
    """Has every backend remove what is superseded for that checkout, or with None all that it made."""
    removed = []
    for backend in backends_without_project(progress):
        try:
            removed += backend.builder.prune(root)
        except BackendUnavailable as why:
            progress.notice(f"no images were pruned: {why}")
    return removed


def _ahead_of_a_run(
    session: RunSession, cells: Sequence[Cell], make: Callable[[Builder, EnvironmentSpec], T]
) -> dict[str, T | Refusal]:
    cells = [_without_data(cell) for cell in cells]
    machine = ThisMachine(session, needs_gpus=any(cell.settings.gpus for cell in cells))
    admitted = open_backend(session, cells, machine.site_to_build)
    outcomes: dict[str, T | Refusal] = dict(admitted.refusals)
    for group, made in start_builds(session, admitted.cells, lambda spec, _: make(admitted.backend.builder, spec)):
        outcomes.update((cell.id, made.result()) for cell in group)
    if session.stop.is_set():
        raise Cancelled
    return {cell.id: outcomes[cell.id] for cell in cells}


def _without_data(cell: Cell) -> Cell:
    """Mounts that only `prepare` and the tests read need not be on the machine that builds."""
    mounts = cell.settings.mounts if cell.settings.install else ()
    return replace(cell, settings=replace(cell.settings, prepare=(), mounts=mounts))
