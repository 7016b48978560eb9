"""A cell, an environment and some GPUs become a Job."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

from msgspec.structs import replace

from orchestrator.backends.api import MissingMount
from orchestrator.backends.job import Environment, Instructions, Job, TestRule
from orchestrator.backends.variables import overlaid
from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Need
from orchestrator.plan.cell import Cell, EnvChange, Verdict
from orchestrator.plan.matrix.vocabulary import variable_for


def need_of(cell: Cell) -> Need:
    settings = cell.settings
    return Need(
        hardware=cell.hardware.name,
        gpus=settings.gpus,
        exclusive=settings.exclusive,
        cpus=settings.cpus,
        memory=settings.memory,
    )


def with_host_paths(cell: Cell, root: Path, environ: Mapping[str, str], *, must_exist: bool) -> Cell:
    mounts = []
    for mount in cell.settings.mounts:
        try:
            host = Template(mount.host).substitute({name: value for name, value in environ.items() if value})
        except KeyError as unset:
            raise MissingMount(f"the mount {mount.host} needs the variable {unset.args[0]}, which is not set") from None
        except ValueError:
            host = mount.host
        path = os.path.normpath(root / os.path.expanduser(host))
        if must_exist and not os.path.exists(path):
            raise MissingMount(f"the mount {path} does not exist on this machine")
        mounts.append(replace(mount, host=path))
    return replace(cell, settings=replace(cell.settings, mounts=tuple(mounts))) if mounts else cell


def canaries_of(cell: Cell) -> tuple[str, ...]:
    return tuple(build.canary for build in cell.builds if build.canary)


def make_job(
    cell: Cell,
    environment: Environment,
    gpus: Sequence[Gpu],
    *,
    args: Sequence[str],
    rules: Sequence[Verdict],
    canary: bool,
) -> Job:
    settings = cell.settings
    near_cpus = ",".join(dict.fromkeys(gpu.cpus for gpu in gpus if gpu.cpus))
    return Job(
        cell=cell.id,
        environment=environment,
        commands=settings.run,
        args=tuple(args),
        env=_variables(cell, gpus),
        secrets=settings.pass_env,
        mounts=settings.mounts,
        vendor=cell.hardware.vendor,
        gpus=tuple(gpus),
        cpus=settings.cpus,
        cpuset=near_cpus if settings.affinity == "container" and near_cpus else None,
        memory=settings.memory,
        shm=settings.shm,
        network=settings.network,
        docker=settings.docker,
        instructions=Instructions(
            timeout=settings.timeout,
            canaries=canaries_of(cell) if canary and gpus else (),
            ranks=max(1, len(gpus)) if settings.ranks == "per-gpu" else settings.ranks,
            launcher=settings.launcher,
            pin_ranks=settings.affinity == "launcher",
            artifacts=settings.artifacts,
            rules=tuple(TestRule(rule.kind, rule.reason, rule.tests) for rule in rules),
        ),
    )


def _variables(cell: Cell, gpus: Sequence[Gpu]) -> dict[str, EnvChange]:
    values = {variable_for(name): ",".join(held) for name, held in cell.facts.items()}
    values.update(HWMATRIX_CELL=cell.id, HWMATRIX_GPUS=str(len(gpus)))
    shares = cell.settings.gpus != "all" and cell.settings.gpus < 1
    for build in cell.builds:
        values.update(build.env)
        if gpus:
            values.update(build.gpu_env + (build.shared_gpu_env if shares else ()))
    return overlaid(values, cell.settings.env)
