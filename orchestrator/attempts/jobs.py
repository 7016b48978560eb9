"""A cell, an environment and some GPUs become a Job."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest import protocol
from orchestrator.backends.job import Cache, Environment, Instructions, Job, TestRule, Workers
from orchestrator.hardware.model import Gpu
from orchestrator.judging.attempt_record import Setting
from orchestrator.judging.proofs.environment import names_to_check
from orchestrator.judging.proofs.tests_ran import is_narrowed
from orchestrator.leases.pool import Need
from orchestrator.plan.cell import Cell, EnvChange, Verdict
from orchestrator.plan.matrix.vocabulary import variable_for
from orchestrator.plan.settings.variables import overlaid
from orchestrator.plan.verdicts import facts_at_run_time
from orchestrator.results.record import Device, Image
from orchestrator.util.digests import digest
from orchestrator.util.encoding import encode


def need_of(cell: Cell) -> Need:
    """Of a machine that runs all of its nodes."""
    settings, nodes = cell.settings, cell.settings.node_count
    return Need(
        hardware=cell.hardware.name,
        gpus="all" if settings.gpus == "all" else settings.gpus * nodes,
        exclusive=settings.exclusive,
        cpus=settings.cpus and settings.cpus * nodes,
        memory=settings.memory and settings.memory * nodes,
        nodes=nodes,
    )


def one_node_of(cell: Cell) -> Cell:
    return replace(cell, settings=replace(cell.settings, nodes=1)) if cell.settings.node_count > 1 else cell


def setting_of(backend: str, cell: Cell, environment: Environment, gpus: Sequence[Gpu]) -> Setting:
    """What the results say that a cell ran in and on."""
    image = Image(
        name=environment.name,
        id=environment.id,
        base=environment.base,
        base_id=environment.base_id,
        python=environment.python,
    )
    facts = facts_at_run_time(cell, environment.packages, gpus)
    return Setting(
        backend=backend,
        image=image,
        packages=environment.packages,
        facts={name: values for name, values in facts.items() if not name.startswith("pip.")} if gpus else None,
        devices=[Device(id=gpu.id, model=gpu.model, driver=gpu.driver, firmware=gpu.firmware) for gpu in gpus],
    )


def canaries_of(cell: Cell) -> tuple[str, ...]:
    return tuple(build.canary for build in cell.builds if build.canary)


def has_full_canary(cell: Cell) -> bool:
    """Whether its canaries, once passed, show that it can use its GPUs."""
    return bool(cell.settings.canary) or len(canaries_of(cell)) == len(cell.builds) > 0


def ranks_of(cell: Cell, gpus: Sequence[Gpu]) -> int | None:
    """On a node that has these GPUs."""
    settings = cell.settings
    if settings.ranks == "per-gpu":
        return max(1, len(gpus))
    return settings.ranks or (1 if settings.nodes and not settings.workers else None)


def _files(cell: Cell) -> dict[str, bytes]:
    files = {}
    if cell.for_baseline.goes_on and not ranks_of(cell, ()):  # Ranks wait for each other, so none may go on alone.
        files[f"{protocol.RECORDS}/{protocol.FOR_BASELINE}"] = encode(cell.for_baseline)
    if cell.only and cell.only.ids:
        files[f"{protocol.RECORDS}/{protocol.ONLY}"] = encode(cell.only.ids)
    return files


def _workers(cell: Cell, gpus: Sequence[Gpu]) -> Workers | None:
    wanted = cell.settings.workers
    count = len(gpus) if wanted == "per-gpu" else wanted or 0
    variable = "ROCR_VISIBLE_DEVICES" if cell.hardware.vendor == "amd" else "CUDA_VISIBLE_DEVICES"
    return Workers(count=count, gpus=len(gpus), variable=variable) if count > 1 else None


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
        workdir=settings.start_folder,
        source_root=settings.source.root,
        cache=Cache(_cache_key(cell), settings.cache) if settings.cache else None,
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
        files=_files(cell),
        instructions=Instructions(
            timeout=settings.timeout,
            canaries=canaries_of(cell) if canary and gpus else (),
            canary_commands=settings.canary if canary and gpus else (),
            versions=names_to_check(cell),
            narrowed=is_narrowed(cell, args),
            patterns=cell.only.patterns if cell.only else (),
            test_timeout=settings.test_timeout,
            workers=_workers(cell, gpus),
            chunk=cell.cut if cell.chunk else None,
            ranks=ranks_of(cell, gpus),
            launcher=settings.launcher,
            pin_ranks=settings.affinity == "launcher",
            artifacts=settings.artifacts,
            rules=tuple(TestRule(rule.kind, rule.reason, rule.tests) for rule in rules),
        ),
    )


def _cache_key(cell: Cell) -> str:
    """The image and the `docker` options decide which user writes the cache."""
    builds = [(build.framework, build.version, build.requirements, build.index) for build in cell.builds]
    return digest(builds, cell.toolkit, cell.hardware.name, cell.settings.image, cell.settings.docker.get("user"))


def _cpu_variables(cell: Cell, gpus: Sequence[Gpu]) -> dict[str, str]:
    """A limit on CPU time leaves all of the machine's CPUs in view, and programs would start a thread for each."""
    settings = cell.settings
    if not settings.cpus:
        return {}
    ranks = ranks_of(cell, gpus)
    workers = _workers(cell, gpus)
    share = max(1, math.ceil(settings.cpus) // (workers.count if workers else ranks or 1))
    return dict.fromkeys(("PYTEST_XDIST_AUTO_NUM_WORKERS", "OMP_NUM_THREADS", "PYTHON_CPU_COUNT"), str(share))


def _variables(cell: Cell, gpus: Sequence[Gpu]) -> dict[str, EnvChange]:
    values = {variable_for(name): ",".join(held) for name, held in cell.facts.items()}
    values.update(HWMATRIX_CELL=cell.id, HWMATRIX_GPUS=str(len(gpus)))
    values.update(_cpu_variables(cell, gpus))
    if cell.chunk:
        index, count = cell.chunk
        values.update(HWMATRIX_CHUNK=str(index), HWMATRIX_CHUNKS=str(count))
        values.update(GTEST_SHARD_INDEX=str(index - 1), GTEST_TOTAL_SHARDS=str(count))
    shares = _workers(cell, gpus) or (cell.settings.gpus != "all" and cell.settings.gpus < 1)
    for build in cell.builds:
        values.update(build.env)
        if gpus:
            values.update(build.gpu_env + (build.shared_gpu_env if shares else ()))
    return overlaid(values, cell.settings.env)
