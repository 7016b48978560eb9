"""Decides, before anything is built, whether a cell can run, and in what form."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from string import Template

from msgspec.structs import replace

from orchestrator.attempts.jobs import need_of
from orchestrator.errors import MissingMount, Refusal
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.drivers import is_too_old
from orchestrator.hardware.model import Gpu, Vendor
from orchestrator.leases.pool import Pool
from orchestrator.plan.cell import Cell, EnvChange
from orchestrator.plan.frameworks.processors import processor_problem
from orchestrator.plan.verdicts import in_force
from orchestrator.project import Project
from orchestrator.spec.versions import sort_key


@dataclass(frozen=True, kw_only=True)
class Site:
    """What is known of the place where cells are to run. What is not known rules nothing out."""

    project: Project
    today: date
    #: What mounts are relative to, and the variables that they may name.
    root: Path
    environ: Mapping[str, str]
    has_path: Callable[[str], bool] = lambda path: True
    #: Which of a cell's settings the backend cannot honour.
    lacks: Callable[[Cell], str | None] = lambda cell: None
    #: As `uname -m` names it.
    processor: str | None = None
    #: Its drivers decide the toolkit of a cell that names none.
    machine: Machine | None = None
    #: Set only if the cells are to run on that very machine.
    pool: Pool | None = None
    #: What keeps a vendor's GPUs from reaching any cell.
    obstacles: Mapping[Vendor, str] = field(default_factory=dict)


def admit(cell: Cell, site: Site) -> Cell | Refusal:
    """The cell as it is to run there, with a toolkit that the driver takes and this machine's values, or why not."""
    cell = _for_the_driver(cell, site)
    if skip := in_force(cell, site.today).skip:
        return Refusal("skipped", skip.reason)
    if site.pool and (missing := _missing_hardware(cell, site.pool)):
        return missing
    if lack := site.lacks(cell):
        return Refusal("unavailable", lack)
    try:
        cell = _with_host_paths(cell, site)
    except MissingMount as missing_mount:
        return Refusal("unavailable", str(missing_mount))
    cell = _with_forwarded_variables(_with_project_folder(cell, site), site)
    if mistake := _missing_folder(cell, site):
        return Refusal("not-built", mistake, "config")
    if fault := _fault_of_machine(cell, site):
        return Refusal("error", fault, "host")
    return cell


def old_driver(cell: Cell, site: Site) -> str | None:
    """Why the machine's driver cannot run the cell as it is planned, with the remedy."""
    gpu = _with_oldest_driver(cell, site)
    return site.project.driver_problem(cell, gpu) if gpu else None


def _with_oldest_driver(cell: Cell, site: Site) -> Gpu | None:
    if site.machine is None or not cell.settings.gpus:
        return None
    gpus = [gpu for gpu in site.machine.gpus if gpu.hardware == cell.hardware.name and gpu.driver and not gpu.fault]
    return min(gpus, key=lambda gpu: sort_key(gpu.driver or ""), default=None)


def _for_the_driver(cell: Cell, site: Site) -> Cell:
    gpu = _with_oldest_driver(cell, site)
    if gpu and gpu.driver and any(is_too_old(gpu.driver, build.min_driver) for build in cell.builds):
        return site.project.replanned(cell, gpu.driver) or cell
    return cell


def _missing_hardware(cell: Cell, pool: Pool) -> Refusal | None:
    need, vendor = need_of(cell), cell.hardware.vendor
    shortfall = pool.shortfall(need)
    if not shortfall:
        return None
    if pool.is_broken_for(need, vendor):
        return Refusal("error", shortfall, "host" if vendor in pool.machine.faults else "device")
    return Refusal("unavailable", shortfall)


def _fault_of_machine(cell: Cell, site: Site) -> str | None:
    if site.processor and (problem := processor_problem(cell, site.processor)):
        return problem
    if site.pool is None or not cell.settings.gpus:
        return None
    return old_driver(cell, site) or site.obstacles.get(cell.hardware.vendor)


def _with_project_folder(cell: Cell, site: Site) -> Cell:
    source = cell.settings.source
    if source.root == ".":
        return cell
    here = site.root.resolve()
    top = (here / source.root).resolve()
    source = replace(source, project=str(here.relative_to(top)) if here.is_relative_to(top) else ".")
    return replace(cell, settings=replace(cell.settings, source=source))


def _missing_folder(cell: Cell, site: Site) -> str | None:
    root, workdir = cell.settings.source.root, cell.settings.workdir
    if root != "." and not (site.root / root).is_dir():
        return f"source.root: there is no folder {(site.root / root).resolve()}"
    if workdir and not (site.root / root / workdir).is_dir():
        return f"workdir: there is no folder {workdir} in {(site.root / root).resolve()}, where the copy starts"
    return None


def _with_forwarded_variables(cell: Cell, site: Site) -> Cell:
    def filled(changes: Mapping[str, EnvChange]) -> dict[str, EnvChange]:
        return {name: with_value(change) if change.forwarded else change for name, change in changes.items()}

    def with_value(change: EnvChange) -> EnvChange:
        value = site.environ.get(change.forwarded or "")
        return replace(change, value=value and os.fsencode(value).decode(errors="replace"))

    settings = cell.settings
    if not any(change.forwarded for change in (*settings.env.values(), *settings.install_env.values())):
        return cell
    return replace(cell, settings=replace(settings, env=filled(settings.env), install_env=filled(settings.install_env)))


def _with_host_paths(cell: Cell, site: Site) -> Cell:
    mounts = []
    for mount in cell.settings.mounts:
        try:
            host = Template(mount.host).substitute({name: value for name, value in site.environ.items() if value})
        except KeyError as unset:
            raise MissingMount(f"the mount {mount.host} needs the variable {unset.args[0]}, which is not set") from None
        except ValueError:
            host = mount.host
        path = os.path.normpath(site.root / os.path.expanduser(host))
        if not site.has_path(path):
            raise MissingMount(f"the mount {path} does not exist on this machine")
        mounts.append(replace(mount, host=path))
    return replace(cell, settings=replace(cell.settings, mounts=tuple(mounts))) if mounts else cell
