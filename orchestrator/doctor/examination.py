"""Looks the machine over, and asks admission about each cell. It neither builds nor removes anything."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.attempts.events import Progress
from orchestrator.backends.api import Host
from orchestrator.backends.checks import Check, check_disk, from_sentence
from orchestrator.doctor.checks import check_gpus, check_index, check_locks
from orchestrator.errors import BackendUnavailable, Refusal
from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.discovery.find import find_gpus
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Hardware
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.project import Project
from orchestrator.run.admission import admit, old_driver
from orchestrator.run.executor import Findings
from orchestrator.run.options import RunOptions
from orchestrator.run.run import executor_type
from orchestrator.run.session import RunSession, backends_without_project, open_session
from orchestrator.run.sites import ThisMachine, any_site


class _Chosen(NamedTuple):
    """The backend that a run would use."""

    name: str
    works: bool
    machine: Machine
    checks: list[Check]


def examine(project: Project | None, names: Sequence[str], progress: Progress, executor: str | None = None) -> Findings:
    """For a cluster, this machine only builds."""
    if executor:
        names = executor_type(executor).usable(backends_without_project(progress, names))
    chosen = _choose_backend(project, names, progress)
    on_cluster = _examine_cluster(project, chosen, progress, executor) if executor else None
    findings = on_cluster or Findings([*chosen.checks, *check_gpus(chosen.machine, _catalog(project))], {})
    if project and not on_cluster:
        with open_session(project, RunOptions(backends=(chosen.name,)), progress) as session:
            _examine_cells(session, chosen, findings)
    root = project.root if project else Path.cwd()
    findings.checks.extend([check_locks(), check_disk(machine_settings().home, "caches"), check_index(root)])
    return findings


def _catalog(project: Project | None) -> Mapping[str, Hardware]:
    return project.catalog if project else load_catalog()


def _choose_backend(project: Project | None, names: Sequence[str], progress: Progress) -> _Chosen:
    discover = functools.partial(find_gpus, _catalog(project), machine_settings().environ)
    machine_behind = functools.cache(lambda remote: discover(remote=remote))
    checks = []
    for backend, fallback in zip(backends_without_project(progress, names), [*names[1:], None], strict=True):
        machine = machine_behind(backend.runtime.remote)
        try:
            checks += backend.runtime.checks([gpu for gpu in machine.gpus if not gpu.fault])
        except BackendUnavailable as why:
            if fallback:
                checks.append(from_sentence("engine", "warning", f"cells will run on {fallback}: {why}"))
            else:
                checks.append(from_sentence("engine", "problem", str(why)))
        else:
            return _Chosen(backend.name, True, machine, checks)
    return _Chosen(backend.name, False, machine, checks)


def _examine_cluster(project: Project | None, chosen: _Chosen, progress: Progress, executor: str) -> Findings | None:
    answers: dict[str, Cell | Refusal] = {}
    if project:
        with open_session(project, RunOptions(backends=(chosen.name,)), progress) as session:
            site = any_site(session, session.unopened_backend())
            answers = {cell.id: admit(cell, site) for cell in project.select().cells}
    admitted = [answer for answer in answers.values() if not isinstance(answer, Refusal)]
    found = executor_type(executor).examine(_catalog(project), admitted)
    if found is None:
        return None
    reasons = {}
    for cell_id, answer in answers.items():
        otherwise = _reason_of(answer) if isinstance(answer, Refusal) else found.reasons.get(cell_id)
        reasons[cell_id] = otherwise or (None if chosen.works else "there is no engine")
    return Findings([*chosen.checks, *found.checks], reasons)


def _reason_of(refusal: Refusal) -> str | None:
    return f"skipped: {refusal.reason}" if refusal.kind == "skipped" else refusal.reason


def _examine_cells(session: RunSession, chosen: _Chosen, findings: Findings) -> None:
    here = ThisMachine(session, needs_gpus=True, known=chosen.machine)
    site = here.site_to_run(session.unopened_backend(), Host() if chosen.works else None)
    old_drivers = {}
    for cell in session.project.select().cells:
        answer = admit(cell, site)
        if not isinstance(answer, Refusal):
            findings.reasons[cell.id] = None if chosen.works else "there is no engine"
            continue
        findings.reasons[cell.id] = _reason_of(answer)
        if answer.reason and answer.reason == old_driver(cell, site):
            old_drivers[answer.reason] = from_sentence("driver", "problem", answer.reason)
    findings.checks.extend(old_drivers.values())
