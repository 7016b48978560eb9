"""Runs each job in a container of its own, on a private copy of the source."""

import os
import re
import shlex
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.api import Host, Runtime
from orchestrator.backends.apptainer import scratch
from orchestrator.backends.apptainer.container import Container, options
from orchestrator.backends.apptainer.converted import Converted, in_image
from orchestrator.backends.apptainer.program import PROGRAM, Apptainer
from orchestrator.backends.caches import cache_name
from orchestrator.backends.cell_indexes import CellIndexes
from orchestrator.backends.checks import Check, check_disk, from_sentence
from orchestrator.backends.command_line import (
    PIP_VARIABLES,
    launch,
    one_line,
    places_in_image,
    secret_values,
    time_limit,
)
from orchestrator.backends.docker import entrypoints, layout
from orchestrator.backends.job import Job, JobExit
from orchestrator.backends.local import trees
from orchestrator.backends.local.process import end_runs
from orchestrator.backends.local.running_jobs import RunningJobs, make_out
from orchestrator.backends.local.runtime import file_errors_as_the_hosts
from orchestrator.errors import MissingMount
from orchestrator.hardware.devices import process_devices
from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import run_is_alive
from orchestrator.machine_settings import machine_settings
from orchestrator.packages.indexes.settings import context_folder
from orchestrator.plan.cell import Cell, Mount
from orchestrator.util import build_locks, paths

_IN_MEMORY = (
    "Apptainer cannot lay a folder over an image here, so a cell can change only some megabytes of its image; "
    "for more, point APPTAINER_TMPDIR at a local disk, and under a setuid installation set APPTAINER_USERNS=1"
)


class ApptainerRuntime(Runtime):
    def __init__(self, context: BackendContext, apptainer: Apptainer, check_origin: Callable[[], Check]) -> None:
        self._context = context
        self._check_origin = check_origin
        self._apptainer = apptainer
        self._indexes = CellIndexes(context)
        self._jobs = RunningJobs()
        self._uses = build_locks.Uses()

    def refusal(self, cell: Cell) -> str | None:
        keys = ", ".join(cell.settings.docker)
        return f"the apptainer backend has no engine, so it cannot apply `docker` ({keys})" if keys else None

    def open(self) -> Host:
        if not self._apptainer.writes_to_disk:
            self._context.steps.notice(_IN_MEMORY)
        self.clear_dead_runs()
        return Host()

    def clear_dead_runs(self) -> None:
        end_runs(lambda run: run != self._context.run_id and not run_is_alive(run))
        scratch.clear_dead_runs()

    def checks(self, gpus: Sequence[Gpu]) -> list[Check]:
        checks = [] if self._apptainer.writes_to_disk else [from_sentence("engine", "warning", _IN_MEMORY)]
        works = Check("engine", "ok", f"Apptainer {self._apptainer.version()} starts containers")
        return [works, *checks, self._check_origin(), check_disk(scratch.on_this_node(), "containers")]

    def describe(self, job: Job) -> str:
        """It copies nothing, so it works in the checkout, or after `install` in the image's own source."""
        out, converted = machine_settings().home / "out" / job.cell, Converted(Path(job.environment.name).parent)
        container = self._container(job, out, self._checkout(job) if job.environment.snapshot else None)
        entrypoint = converted.image().entrypoint if job.environment.keeps_entrypoint and converted.is_whole else []
        unset = [word for name, value in container.env.items() if value is None for word in ("-u", name)]
        assigned = [f"{name}={value}" for name, value in container.env.items() if value is not None]
        words = [PROGRAM, "exec", "--writable-tmpfs", *options(container), job.environment.name]
        line = one_line([*words, "env", *unset, *assigned, *entrypoint, *container.command])
        secrets = [f'APPTAINERENV_{name}="${name}"' for name in job.secrets if re.fullmatch(r"\w+", name, re.ASCII)]
        folders = shlex.join(map(str, filter(None, [out, self._cache(job)])))
        return " ".join([f"mkdir -p {folders} &&", *secrets, line])

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        if job.cpus or job.memory or job.shm:
            self._context.steps.notice("the apptainer backend does not itself enforce `cpus`, `memory` or `shm`")
        with file_errors_as_the_hosts(), self._apptainer.scratch() as folder:
            if cache := self._cache(job):
                self._uses.add(str(cache))
                cache.mkdir(parents=True, exist_ok=True)
            with self._jobs.running(folder / "out", out) as unwanted:
                return self.launch(job, folder, log, unwanted)

    def launch(
        self, job: Job, folder: Path, log: Log, unwanted: threading.Event | None = None, *, writes_data: bool = False
    ) -> JobExit:
        """Runs it with all that is its own in that scratch folder."""
        if missing := next((mount.host for mount in job.mounts if not os.path.exists(mount.host)), None):
            raise MissingMount(f"the mount {missing} does not exist on this machine")
        converted = Converted(Path(job.environment.name).parent)
        image, source = converted.image(), self._checkout(job) if job.in_place else folder / "source"
        if not job.in_place:
            converted.copy_source(self._context.sources.with_digest(job.environment.snapshot), folder)
        make_out(job, folder / "out")
        container = self._with_indexes(job, self._container(job, folder / "out", source, writes_data), folder)
        shown = ["TERM"] if job.interactive else []
        container = replace(container, env={**secret_values([*shown, *job.secrets]), **container.env})
        tail = entrypoints.Tail(log)
        ending = self._apptainer.run(
            in_image(container, image),
            folder,
            tail,
            limit=time_limit(job),
            descriptors=job.lease_descriptors,
            cpuset=job.cpuset,
            interactive=job.interactive,
            unwanted=unwanted,
        )
        if ending.exit_code and tail.misses_a_program_or_module and (advice := entrypoints.advice(image)):
            self._context.steps.notice(advice)
        return ending

    def end(self, out: Path) -> None:
        self._jobs.end(out)

    def copy_records(self, out: Path, to: Path) -> None:
        self._jobs.copy_records(out, to)

    def close(self) -> None:
        self._uses.release()

    def _container(self, job: Job, out: Path, source: Path | None, writes_data: bool = False) -> Container:
        """All that a dry run prints too."""
        places = places_in_image(job)
        started = launch(job, places, in_container=True)
        own = [
            (paths.AGENT, places.agent, False),
            (source, places.source, True),
            (out, places.out, True),
            (job.environment.data, places.data, writes_data),
            (self._cache(job), places.cache, True),
        ]
        mounts = [Mount(host=str(host), path=path, writable=writable) for host, path, writable in own if host and path]
        keeps_entrypoint = job.environment.keeps_entrypoint
        return Container(
            image=Path(job.environment.name),
            command=entrypoints.in_folder(started.folder, started.words) if keeps_entrypoint else started.words,
            folder=started.folder,
            mounts=[*mounts, *job.mounts],
            env=started.env | process_devices(job.vendor, job.gpus),
            gpus=job.vendor if job.gpus else "cpu",
            has_network=job.network != "none",
        )

    def _with_indexes(self, job: Job, container: Container, folder: Path) -> Container:
        if not self._indexes.are_for(job):
            return container
        with context_folder(self._indexes.files) as links:
            files = shutil.copytree(links, folder / "context")
        return replace(
            container,
            mounts=[Mount(host=str(files), path=layout.CONTEXT), *container.mounts],
            env={**PIP_VARIABLES, **self._indexes.env(layout.CONTEXT, own_network=False), **container.env},
        )

    def _checkout(self, job: Job) -> Path:
        return (self._context.root / job.source_root).resolve()

    def _cache(self, job: Job) -> Path | None:
        return trees.caches() / cache_name(self._context.root, PROGRAM, job.cache.key) if job.cache else None
