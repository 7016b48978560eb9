"""Gathers what admission needs to know, and picks the first backend that works."""

import dataclasses
import functools
import logging
import os
import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.backend_context import BackendContext
from orchestrator.backends.api import Backend, Host, create_backend
from orchestrator.errors import BackendUnavailable, MachineError, Refusal
from orchestrator.hardware.discovery.find import find_gpus
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Vendor
from orchestrator.leases.pool import Pool
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import environment_spec
from orchestrator.run.admission import Site, admit
from orchestrator.run.session import RunSession

_log = logging.getLogger(__name__)

#: Describes the site as a backend sees it. The host is None until the backend has been opened.
SiteFinder = Callable[[Backend, Host | None], Site]


class Admitted(NamedTuple):
    """An open backend, with the cells that are to run on it, and by id why the others are not."""

    backend: Backend
    site: Site
    cells: list[Cell]
    refusals: dict[str, Refusal]
    #: The frozen copy of the project that cells get their source from, if not from the checkout.
    copy: Path | None = None


def any_site(session: RunSession, backend: Backend | None = None, host: Host | None = None) -> Site:
    """For cells that are to run somewhere else, on environments that this machine builds."""
    site = Site(project=session.project, today=session.today, root=session.checkout, environ=machine_settings().environ)
    if backend is None:
        return site

    def lacks(cell: Cell) -> str | None:
        return backend.runtime.refusal(cell) or backend.builder.refusal(environment_spec(cell))

    processor = (host.processor or platform.machine()) if host else None
    return dataclasses.replace(site, lacks=lacks, processor=processor)


class ThisMachine:
    """The machine on which a backend's jobs run. Its GPUs are looked for once, and only if some cell needs one."""

    def __init__(self, session: RunSession, *, needs_gpus: bool, known: Machine | None = None) -> None:
        self._session = session
        self._needs_gpus = needs_gpus
        discover = functools.partial(find_gpus, session.project.catalog, machine_settings().environ)
        self.gpus = functools.cache(lambda remote: known or discover(remote=remote, ask_drivers=needs_gpus))

    def site_to_build(self, backend: Backend, host: Host | None = None) -> Site:
        """Cells get the toolkit that they would run with here, but need no hardware."""
        return dataclasses.replace(any_site(self._session, backend, host), machine=self.gpus(backend.runtime.remote))

    def site_to_run(self, backend: Backend, host: Host | None = None) -> Site:
        runtime, site = backend.runtime, self.site_to_build(backend, host)
        machine: Machine = self.gpus(runtime.remote)
        if host:
            machine = replace(machine, cpus=machine.cpus or host.cpus, memory=machine.memory or host.memory)
        store, wanted = host.lease_store if host else None, self._session.options.wanted_gpus
        return dataclasses.replace(
            site,
            has_path=site.has_path if runtime.remote else os.path.exists,
            pool=Pool(machine, self._session.run_id, lambda _: runtime.clear_dead_runs(), store, wanted),
            obstacles=_obstacles(backend, machine) if host and self._needs_gpus else {},
        )


def _obstacles(backend: Backend, machine: Machine) -> dict[Vendor, str]:
    obstacles = {}
    for vendor in {gpu.vendor for gpu in machine.gpus if not gpu.fault}:
        sound = [gpu for gpu in machine.gpus if gpu.vendor == vendor and not gpu.fault]
        if obstacle := backend.runtime.obstacle(sound):
            obstacles[vendor] = obstacle
    return obstacles


def open_backend(
    session: RunSession, cells: Sequence[Cell], find_site: SiteFinder, context: BackendContext | None = None
) -> Admitted:
    """The first of the session's backends that works, which is closed with the session."""
    session.hold()
    context = context or session.context()
    unavailable: dict[str, str] = {}
    for name in session.options.backends:
        with ExitStack() as unless_chosen:
            backend = unless_chosen.enter_context(closing(create_backend(name, context)))
            try:
                admitted = _open(backend, cells, find_site, needs_builder=not session.options.prebuilt)
            except BackendUnavailable as why:
                unavailable[name] = str(why)
                continue
            session.resources.push(unless_chosen.pop_all())
        for other, reason in unavailable.items():
            session.notice_with_reason(f"using the {name} backend instead of {other}", reason)
        _log.debug("the %s backend admits %d of %d cells", name, len(admitted.cells), len(cells))
        _point_out_other_toolkits(session, cells, admitted.cells)
        return admitted
    raise MachineError("\n".join(unavailable.values()))


def _open(backend: Backend, cells: Sequence[Cell], find_site: SiteFinder, *, needs_builder: bool) -> Admitted:
    """A backend with nothing to run is not even tried, so cells are admitted before it is opened and again after."""
    admitted = _admit_all(backend, cells, find_site(backend, None))
    if admitted.cells:
        admitted = _admit_all(backend, cells, find_site(backend, backend.runtime.open()))
    if admitted.cells and needs_builder:
        backend.builder.open(list(dict.fromkeys(map(environment_spec, admitted.cells))))
    return admitted


def _admit_all(backend: Backend, cells: Sequence[Cell], site: Site) -> Admitted:
    admitted = Admitted(backend, site, [], {})
    for cell in cells:
        answer = admit(cell, site)
        if isinstance(answer, Refusal):
            admitted.refusals[cell.id] = answer
        else:
            admitted.cells.append(answer)
    return admitted


def _point_out_other_toolkits(session: RunSession, planned: Sequence[Cell], admitted: Sequence[Cell]) -> None:
    toolkits = {cell.id: cell.toolkit for cell in planned}
    for cell in admitted:
        if cell.toolkit != toolkits[cell.id]:
            name = cell.hardware.name
            session.notice(
                f"the driver here is too old for CUDA {toolkits[cell.id]}, so cells on {name} that name no `cuda` get"
                f" {cell.toolkit}; to get the same on every machine, write `hardware: {{{name}: {{driver: VERSION}}}}`"
            )
