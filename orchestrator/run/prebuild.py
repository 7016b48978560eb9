"""Environments ahead of a run, on a machine that need not have the cells' GPUs."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from msgspec.structs import replace

from orchestrator.backends.api import Backend, BackendUnavailable, BuildContext, MissingMount, NotBuilt
from orchestrator.backends.job import Environment
from orchestrator.errors import MachineError
from orchestrator.leases.pool import hold_run
from orchestrator.plan.cell import Cell
from orchestrator.run.admission import open_first
from orchestrator.run.jobs import with_host_paths
from orchestrator.run.scheduler import by_environment

T = TypeVar("T")


def prebuild(cells: Sequence[Cell], names: Sequence[str], context: BuildContext) -> dict[str, Environment | NotBuilt]:
    """By cell id. `prepare` is left to the run, since its data stays on the machine that makes it."""
    cells = [replace(cell, settings=replace(cell.settings, prepare=())) for cell in cells]
    with hold_run(context.run_id):
        backend = open_first(names, context, lambda backend: [c for c in cells if not backend.cannot_honour(c)])
        with closing(backend):
            return for_each(cells, backend, context, backend.provide)


def push(cells: Sequence[Cell], context: BuildContext, *, source: bool) -> dict[str, dict[str, bool] | NotBuilt]:
    """By cell id and then by reference, whether each layer had to be pushed."""
    from orchestrator.backends.docker.backend import DockerBackend

    cells = cells if source else [replace(cell, settings=replace(cell.settings, install=())) for cell in cells]
    with hold_run(context.run_id), closing(DockerBackend(context)) as backend:
        try:
            backend.open(cells)
        except BackendUnavailable as refusal:
            raise MachineError(str(refusal)) from refusal
        return for_each(cells, backend, context, lambda cell: backend.push(cell, source=source))


def for_each(
    cells: Sequence[Cell], backend: Backend, context: BuildContext, make: Callable[[Cell], T]
) -> dict[str, T | NotBuilt]:
    def outcome(cell: Cell) -> T | NotBuilt:
        if lack := backend.cannot_honour(cell):
            return NotBuilt(lack, "host")
        try:
            if cell.settings.install:
                cell = with_host_paths(cell, context.root, os.environ, must_exist=not backend.remote)
            return make(cell)
        except MissingMount as missing:
            return NotBuilt(str(missing), "host")
        except NotBuilt as failure:
            return failure

    with ThreadPoolExecutor(64) as pool:
        groups = pool.map(lambda group: {cell.id: outcome(cell) for cell in group}, by_environment(cells))
        return {cell: made for group in groups for cell, made in group.items()}
