"""Before anything is built: which backend works here, and which cells can run on it."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator import backends
from orchestrator.backends.api import Backend, BackendUnavailable, BuildContext, MissingMount
from orchestrator.backends.sharing import SharedMachine
from orchestrator.errors import Cause, MachineError
from orchestrator.hardware.discovery.find import Machine, find_gpus
from orchestrator.leases.pool import Pool
from orchestrator.plan.cell import Cell
from orchestrator.plan.verdicts import in_force
from orchestrator.project import Project
from orchestrator.results.record import Status
from orchestrator.run.jobs import need_of, with_host_paths


class Settled(NamedTuple):
    """The result of a cell that does not get to run."""

    status: Status
    reason: str
    cause: Cause | None = None


@dataclass(frozen=True)
class Triage:
    backend: Backend
    machine: Machine
    pool: Pool
    runnable: list[Cell]
    settled: dict[str, Settled]


def triage(project: Project, cells: Sequence[Cell], names: Sequence[str], context: BuildContext, today: date) -> Triage:
    found: dict[str, Triage] = {}

    def runnable(backend: Backend) -> list[Cell]:
        found[backend.name] = _sort(project, cells, backend, context, today)
        return found[backend.name].runnable

    backend = open_first(names, context, runnable)
    if backend.remote:
        runnable(backend)  # Again, now that the size of its machine is known.
    return found[backend.name]


def open_first(names: Sequence[str], context: BuildContext, cells_for: Callable[[Backend], Sequence[Cell]]) -> Backend:
    """The first backend that works here. One with nothing to run is not even tried."""
    refusals: dict[str, str] = {}
    for name in names:
        with ExitStack() as unless_chosen:
            backend = unless_chosen.enter_context(closing(backends.create(name, context)))
            try:
                if cells := cells_for(backend):
                    backend.open(cells)
            except BackendUnavailable as refusal:
                refusals[name] = str(refusal)
                continue
            unless_chosen.pop_all()
        for refused, why in refusals.items():
            context.steps.notice(f"using the {name} backend instead of {refused}: {why}")
        return backend
    raise MachineError("\n".join(refusals.values()))


def _sort(project: Project, cells: Sequence[Cell], backend: Backend, context: BuildContext, today: date) -> Triage:
    needs_gpus = any(cell.settings.gpus for cell in cells)
    machine = find_gpus(project.catalog, os.environ, remote=backend.remote, ask_drivers=needs_gpus)
    ledger = None
    if isinstance(backend, SharedMachine):
        machine = replace(machine, cpus=machine.cpus or backend.cpus, memory=machine.memory or backend.memory)
        ledger = backend.ledger
    pool = Pool(machine, context.run_id, lambda _: backend.clear_dead_runs(), ledger)
    found = Triage(backend, machine, pool, [], {})
    for cell in cells:
        try:
            settled = _settle(cell, found, today)
            if settled is None:
                found.runnable.append(with_host_paths(cell, project.root, os.environ, must_exist=not backend.remote))
        except MissingMount as missing:
            settled = Settled("unavailable", str(missing))
        if settled:
            found.settled[cell.id] = settled
    return found


def _settle(cell: Cell, found: Triage, today: date) -> Settled | None:
    if skip := in_force(cell, today).skip:
        return Settled("skipped", skip.reason)
    need, vendor = need_of(cell), cell.hardware.vendor
    if shortfall := found.pool.shortfall(need):
        if found.pool.is_broken_for(need, vendor):
            return Settled("error", shortfall, "host" if vendor in found.machine.faults else "device")
        return Settled("unavailable", shortfall)
    if lack := found.backend.cannot_honour(cell):
        return Settled("unavailable", lack)
    return None
