"""Runs jobs in containers."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from orchestrator.agent import inline_output
from orchestrator.backends.api import Host, Runtime
from orchestrator.backends.checks import Check
from orchestrator.backends.command_line import secret_values, time_limit
from orchestrator.backends.docker import archives, layout
from orchestrator.backends.docker.checks import EngineFacts, check_engine, check_toolkit
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.engine.endpoint import is_remote
from orchestrator.backends.docker.images import find_image
from orchestrator.backends.docker.runtime.arguments import create_arguments, run_line
from orchestrator.backends.docker.runtime.attach import attached
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.backends.docker.runtime.lease_store import EngineLeaseStore
from orchestrator.backends.docker.runtime.output import Output
from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.build_context import BuildContext, Log
from orchestrator.errors import BackendError, BackendUnavailable, MachineError
from orchestrator.hardware.devices import Route, choose_route
from orchestrator.hardware.model import Gpu
from orchestrator.plan.cell import Mount
from orchestrator.util.memo import Memo


class DockerRuntime(Runtime):
    def __init__(self, context: BuildContext, engine: Engine, containers: Containers) -> None:
        self._context = context
        self._engine = engine
        self._containers = containers
        self._leases = EngineLeaseStore(engine, containers, context.run_id, remote=self.remote)
        self._run_as_root: Memo[bool] = Memo()

    @property
    def remote(self) -> bool:
        return is_remote()

    def open(self) -> Host:
        try:
            self.clear_dead_runs()
            if not self.remote:
                return Host(lease_store=self._leases)
            info = self._engine.info
        except BackendError as error:
            raise BackendUnavailable(str(error)) from error
        return Host(info.get("NCPU"), info.get("MemTotal"), info.get("Architecture"), self._leases)

    def obstacle(self, gpus: Sequence[Gpu]) -> str | None:
        if gpus[0].vendor != "nvidia":
            return None
        toolkit = check_toolkit(self._facts(), gpus)
        return "; ".join(filter(None, [toolkit.text, toolkit.fix])) if toolkit.status == "problem" else None

    def checks(self, gpus: Sequence[Gpu]) -> list[Check]:
        facts = self._facts()
        nvidia = [gpu for gpu in gpus if gpu.vendor == "nvidia"]
        return [*check_engine(facts), *([check_toolkit(facts, nvidia)] if nvidia else [])]

    def _facts(self) -> EngineFacts:
        try:
            return EngineFacts(self._engine.info, self._engine.version)
        except BackendError as error:
            raise BackendUnavailable(str(error)) from error

    def clear_dead_runs(self) -> None:
        self._containers.remove_orphans()

    def describe(self, job: Job) -> str:
        return run_line(create_arguments(job, job.environment.source, "request"), job.secrets)

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        if job.in_place:
            checkout = Mount(host=str(self._context.root), path=job.environment.source, writable=True)
            job = replace(job, mounts=(checkout, *job.mounts))
        rootless = bool(job.gpus) and self._engine.is_rootless()
        arguments = create_arguments(job, job.environment.source, self._route(job), rootless=rootless)
        arguments |= {"tty": True, "stdin_open": True} if job.interactive else {}
        arguments["environment"] = secret_values(job.secrets) | arguments["environment"]
        arguments.setdefault("log_config", {"type": "json-file"})  # Other drivers may not be readable.
        if job.network == "none" and not job.docker and self._runs_as_root(job.environment):
            # Halves the time to start, but leaves /etc/hosts empty, which the agent mends if it is root.
            arguments["network_disabled"] = True
            arguments["environment"]["HWMATRIX_NO_HOSTS"] = "1"
        if not arguments.get("tty"):  # A terminal has only one stream.
            arguments["environment"][inline_output.VARIABLE] = "1"
        output = Output(log, out)
        with self._containers.create(arguments, job.cell) as container:
            self._leases.confirm(job.cell)
            if job.files:
                members = list(archives.file_members(dict(job.files)))
                for member, _ in members:
                    member.mode = 0o777 if member.isdir() else 0o666  # For the image's user, whoever that is.
                with archives.packed(members) as archive:
                    container.put(layout.OUT, archive)
            with attached(self._engine, container.name) if job.interactive else nullcontext():
                ending = container.run(log, time_limit(job), stderr=output.hear)
            output.bring_back(container)
        return ending

    def _route(self, job: Job) -> Route:
        if job.vendor != "nvidia" or not job.gpus:
            return "request"
        try:
            return choose_route(self._engine.info, self._engine.version)
        except MachineError as error:
            raise BackendError(str(error), cause="host") from error

    def _runs_as_root(self, environment: Environment) -> bool:
        def ask() -> bool:
            image = find_image(self._engine, environment.id)
            return image is not None and image.runs_as_root

        return self._run_as_root.get(environment.id, ask)

    def close(self) -> None:
        try:
            self._containers.remove_own()
        except BackendError as error:
            self._context.steps.notice(f"containers may be left, which the next run removes: {error}")
        self._leases.close()
