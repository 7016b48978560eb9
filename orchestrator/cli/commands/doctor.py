"""hwmatrix doctor: looks, and neither builds nor removes anything."""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator import backends
from orchestrator.backends.api import Backend, MissingMount
from orchestrator.backends.docker.checks import ask_engine, check_engine, check_toolkit
from orchestrator.backends.docker.engine.endpoint import is_remote
from orchestrator.cli.running import backend_names, unopened_backend
from orchestrator.doctor.checks import Check, check_disk, check_gpus, check_index, check_locks, from_sentence
from orchestrator.errors import Exit
from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.discovery.find import Machine, find_gpus
from orchestrator.hardware.drivers import driver_problem
from orchestrator.leases.pool import Pool
from orchestrator.plan.cell import Cell
from orchestrator.project import Project, nearest_file, open_project
from orchestrator.run.jobs import need_of, with_host_paths
from orchestrator.util import paths
from orchestrator.util.text import abbreviated_list, counted, escape_line, print_json, print_lines

EXAMPLES = """\
examples:
  hwmatrix doctor                   the machine, and which cells of the nearest matrix.yaml can run on it
  hwmatrix doctor --backend venv    the same for a machine that is not meant to have containers

The exit code is 3 if there is a problem, and otherwise 0."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help=f"one of {', '.join(backends.NAMES)} (default: the file's, or docker)")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def execute(options: argparse.Namespace) -> int:
    file = options.file or nearest_file()
    project = open_project(file) if file else None
    catalog = project.catalog if project else load_catalog()
    backend, *fallbacks = backend_names(project, options)
    engine = ask_engine() if backend == "docker" else None
    checks: list[Check] = []
    stops: dict[str, str] = {}
    if isinstance(engine, str) and fallbacks:
        checks.append(from_sentence("engine", "warning", f"cells will run on {fallbacks[0]}: {engine}"))
        backend, engine = fallbacks[0], None
    remote = backend == "docker" and is_remote()
    machine = find_gpus(catalog, os.environ, remote=remote)
    if isinstance(engine, str):
        checks.append(from_sentence("engine", "problem", engine))
        stops = dict.fromkeys(("cpu", "nvidia", "amd"), "there is no engine")
    elif engine:
        checks += check_engine(engine)
        if nvidia := [gpu for gpu in machine.gpus if gpu.vendor == "nvidia" and not gpu.fault]:
            checks.append(toolkit := check_toolkit(engine, nvidia))
            stops = {"nvidia": toolkit.text} if toolkit.status == "problem" else {}
    cells = project.select().cells if project else ()
    checks += check_gpus(machine, catalog)
    old_drivers = dict.fromkeys(filter(None, (_old_driver(cell, machine) for cell in cells)))
    checks += (from_sentence("driver", "problem", problem) for problem in old_drivers)
    checks += (check_locks(), check_disk(paths.home(), "caches"), check_index(project.root if project else Path.cwd()))
    reasons = _reasons(project, cells, backend, machine, stops) if project else {}
    if options.json:
        found = {"checks": checks, "cells": [{"id": id, "reason": reason} for id, reason in reasons.items()]}
        print_json(found, sys.stdout)
    else:
        print_lines([escape_line(line) for line in _lines(checks, reasons if project else None)], sys.stdout)
    return Exit.MACHINE if any(check.status == "problem" for check in checks) else Exit.OK


def _reasons(
    project: Project, cells: tuple[Cell, ...], name: str, machine: Machine, stops: dict[str, str]
) -> dict[str, str | None]:
    """By cell, why it cannot run here. `stops` holds what stops all the cells of a vendor."""
    with unopened_backend(project, name) as backend:
        pool = Pool(machine)
        return {
            cell.id: pool.shortfall(need_of(cell))
            or stops.get(cell.hardware.vendor if cell.settings.gpus else "cpu")
            or _old_driver(cell, machine)
            or _unmet_setting(cell, backend, project.root)
            for cell in cells
        }


def _old_driver(cell: Cell, machine: Machine) -> str | None:
    gpus = [gpu for gpu in machine.gpus if cell.settings.gpus and gpu.hardware == cell.hardware.name and not gpu.fault]
    return next(filter(None, (driver_problem(build.min_driver, gpu) for build in cell.builds for gpu in gpus)), None)


def _unmet_setting(cell: Cell, backend: Backend, root: Path) -> str | None:
    try:
        with_host_paths(cell, root, os.environ, must_exist=not backend.remote)
    except MissingMount as missing:
        return backend.cannot_honour(cell) or str(missing)
    return backend.cannot_honour(cell)


def _lines(checks: Sequence[Check], reasons: dict[str, str | None] | None) -> Iterator[str]:
    for check in checks:
        yield f"{check.status:<8} {check.topic:<8} {check.text}"
        for position, line in enumerate((check.fix or "").splitlines()):
            # What follows a fix's first line is to be pasted, so it keeps its own indentation.
            yield line if position else f"{'':<8} {'fix':<8} {line}"
    yield ""
    if reasons is None:
        yield "There is no matrix.yaml here, so no cell was looked at."
        return
    by_reason: dict[str | None, list[str]] = defaultdict(list)
    for id, reason in reasons.items():
        by_reason[reason].append(id)
    runnable = by_reason.pop(None, [])
    examples = f": {abbreviated_list(runnable, 2)}" if runnable else ""
    yield f"{len(runnable):,} of {counted(len(reasons), 'cell')} can run here{examples}"
    for reason, ids in by_reason.items():
        yield f"{len(ids):,} cannot ({abbreviated_list(ids, 1)}): {reason}"
