"""Runs jobs in containers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from docker.types import Mount as VolumeMount
from msgspec.structs import replace

from orchestrator.agent import inline_output
from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.api import Host, Runtime
from orchestrator.backends.caches import cache_name
from orchestrator.backends.cell_indexes import CellIndexes
from orchestrator.backends.checks import Check
from orchestrator.backends.command_line import PIP_VARIABLES, secret_values, time_limit
from orchestrator.backends.docker import archives, entrypoints, layout
from orchestrator.backends.docker.checks import check_access, check_disks, check_engine
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.engine.endpoint import is_remote
from orchestrator.backends.docker.engine.flavours import Flavour
from orchestrator.backends.docker.images import find_image
from orchestrator.backends.docker.runtime.arguments import create_arguments, run_line
from orchestrator.backends.docker.runtime.containers import Container, Containers
from orchestrator.backends.docker.runtime.devices import Access
from orchestrator.backends.docker.runtime.fallbacks import Fallbacks
from orchestrator.backends.docker.runtime.lease_store import EngineLeaseStore
from orchestrator.backends.docker.runtime.output import Output, bring_back_records
from orchestrator.backends.docker.runtime.probe import refusal_of_gpus
from orchestrator.backends.docker.volumes import create_volume, labelled_volume
from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.errors import BackendError, BackendUnavailable, Cancelled
from orchestrator.hardware.model import Gpu
from orchestrator.packages.indexes.settings import Files
from orchestrator.plan.cell import Mount
from orchestrator.util.memo import Memo


class DockerRuntime(Runtime):
    """Gives each job a container of its own, on Docker or Podman."""

    def __init__(self, context: BackendContext, engine: Engine, containers: Containers) -> None:
        self._context = context
        #: By where their output is to go.
        self._running: dict[Path, Container] = {}
        self._engine = engine
        self._containers = containers
        self._leases = EngineLeaseStore(engine, containers, context.run_id, remote=self.remote)
        self._fallbacks = Fallbacks(engine, context.steps.notice)
        self._probe = partial(refusal_of_gpus, engine, containers)
        self._indexes = CellIndexes(context)
        self._run_as_root: Memo[bool] = Memo()

    @property
    def remote(self) -> bool:
        return is_remote()

    def open(self) -> Host:
        try:
            self.clear_dead_runs()
            if not self.remote:
                self._warn_of_a_full_disk()
                return Host(lease_store=self._leases)
            info = self._engine.info
        except BackendError as error:
            raise BackendUnavailable(str(error)) from error
        return Host(info.get("NCPU"), info.get("MemTotal"), info.get("Architecture"), self._leases)

    def obstacle(self, gpus: Sequence[Gpu]) -> str | None:
        """What is only in doubt becomes a notice."""
        flavour = self._flavour()
        access = check_access(flavour, gpus, self._probe)
        for check in (*access, *check_disks(flavour, for_gpus=True)):
            if check.status == "warning":
                self._context.steps.notice(check.sentence)
        return next((check.sentence for check in access if check.status == "problem"), None)

    def checks(self, gpus: Sequence[Gpu]) -> list[Check]:
        flavour = self._flavour()
        disks = check_disks(flavour, for_gpus=bool(gpus))
        return [check_engine(flavour), *disks, *check_access(flavour, gpus, self._probe)]

    def _warn_of_a_full_disk(self) -> None:
        """It stops nothing, since the images may all be there."""
        for check in check_disks(self._flavour(), for_gpus=False):
            if check.status == "problem":
                self._context.steps.notice(check.sentence)

    def _flavour(self) -> Flavour:
        try:
            return self._engine.flavour
        except BackendError as error:
            raise BackendUnavailable(str(error)) from error

    def clear_dead_runs(self) -> None:
        self._containers.remove_orphans()

    def describe(self, job: Job) -> str:
        return run_line(create_arguments(job, job.environment.source, Access(), self._cache(job)), job.secrets)

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        if job.in_place:
            checkout = Mount(
                host=str((self._context.root / job.source_root).resolve()), path=job.environment.source, writable=True
            )
            job = replace(job, mounts=(checkout, *job.mounts))
        tail = entrypoints.Tail(log)
        ending = self._fallbacks.run(job.gpus, partial(self._run_with, job, tail, out))
        if ending.exit_code and tail.misses_a_program_or_module:
            self._point_out_the_entrypoint(job.environment)
        return ending

    def _point_out_the_entrypoint(self, environment: Environment) -> None:
        with suppress(BackendError):  # The job's own end is what counts.
            image = find_image(self._engine, environment.id)
            if image and (advice := entrypoints.advice(image)):
                self._context.steps.notice(advice)

    def _run_with(self, job: Job, log: Log, out: Path, access: Access) -> JobExit:
        output = Output(log, out)
        if cache := self._cache(job):
            create_volume(self._engine, cache)
        arguments = self._arguments(job, access)
        index_files = self._add_indexes(job, arguments)
        with self._containers.create(arguments, job.cell, interactive=job.interactive) as container:
            self._leases.confirm(job.cell)
            if index_files:
                with archives.packed(archives.file_members(index_files)) as archive:
                    container.put(layout.CONTEXT, archive)
            if job.files:
                _put_files(container, job.files)
            self._running[out] = container
            try:
                ending = container.run(log, time_limit(job), stderr=output.hear)
            except Cancelled:
                with suppress(BackendError):
                    self.copy_records(out, out)
                raise
            finally:
                del self._running[out]
            output.bring_back(container)
        return ending

    def first_node_address(self, job: Job) -> str | None:
        return super().first_node_address(job) if "host" in (job.network, job.docker.get("network_mode")) else None

    def end(self, out: Path) -> None:
        if container := self._running.get(out):
            container.terminate()

    def copy_records(self, out: Path, to: Path) -> None:
        if container := self._running.get(out):
            bring_back_records(container, to)

    def _arguments(self, job: Job, access: Access) -> dict[str, Any]:
        """Those that a dry run prints, and what only a real run needs."""
        arguments = create_arguments(job, job.environment.source, access, self._cache(job))
        env = arguments["environment"] = secret_values(job.secrets) | arguments["environment"]
        if job.network == "none" and not job.docker and self._runs_as_root(job.environment):
            # Halves the time to start, but leaves /etc/hosts empty, which the agent mends if it is root.
            arguments["network_disabled"] = True
            env["HWMATRIX_NO_HOSTS"] = "1"
        if not (job.interactive or arguments.get("tty")):  # A terminal has only one stream.
            env[inline_output.VARIABLE] = "1"
        return arguments

    def _cache(self, job: Job) -> VolumeMount | None:
        if job.cache is None:
            return None
        root = self._context.root
        return labelled_volume(layout.CACHE, cache_name(root, job.cache.key), "cache", layout.checkout(root))

    def _add_indexes(self, job: Job, arguments: dict[str, Any]) -> Files:
        """Gives the files that the variables name. They go into a volume that is removed with the container."""
        if not self._indexes.are_for(job):
            return {}
        env = self._indexes.env(layout.CONTEXT, own_network=job.network != "host")
        arguments["environment"] = PIP_VARIABLES | env | arguments["environment"]
        if self._indexes.files:
            arguments["mounts"] = [*arguments.get("mounts", ()), VolumeMount(layout.CONTEXT, None)]
        return self._indexes.files

    def _runs_as_root(self, environment: Environment) -> bool:
        def ask() -> bool:
            image = find_image(self._engine, environment.id)
            return image is not None and image.runs_as_root

        return self._run_as_root.get(environment.id, ask)

    def close(self) -> None:
        try:
            self._containers.remove_own()
        except BackendError as error:
            self._context.steps.notice(f"some containers may not have been removed; the next run removes them: {error}")
        self._leases.close()


def _put_files(container: Container, files: Mapping[str, bytes]) -> None:
    members = list(archives.file_members(dict(files)))
    for member, _ in members:
        member.mode = 0o777 if member.isdir() else 0o666  # For the image's user, whoever that is.
    with archives.packed(members) as archive:
        container.put(layout.OUT, archive)
