"""Runs jobs as plain processes, each in a private folder."""

import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.api import Host, Runtime
from orchestrator.backends.caches import cache_name
from orchestrator.backends.cell_indexes import CellIndexes
from orchestrator.backends.command_line import Places, launch, one_line, time_limit
from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.backends.local import edits, trees
from orchestrator.backends.local.process import end_runs, run_process
from orchestrator.backends.local.running_jobs import RunningJobs, make_out
from orchestrator.backends.terminal import on_own_terminal
from orchestrator.errors import BackendError
from orchestrator.hardware.devices import process_devices
from orchestrator.leases.pool import run_is_alive
from orchestrator.machine_settings import machine_settings
from orchestrator.packages.indexes.settings import context_folder
from orchestrator.plan.cell import Cell
from orchestrator.util import build_locks, paths
from orchestrator.util.memo import Memo

_OF_AN_OUTER_CELL = ("HWMATRIX_JOB", "HWMATRIX_DATA")

#: Gives the variables under which commands find a tree's packages. None unsets one.
Activation = Callable[[Path], dict[str, str | None]]


class ProcessRuntime(Runtime):
    inherits_variables = True

    def __init__(self, context: BackendContext, name: str, activation: Activation) -> None:
        self.name = name
        self.activation = activation
        self._context = context
        self._indexes = CellIndexes(context)
        self._uses = build_locks.Uses()
        self._copied: Memo[None] = Memo()
        self._jobs = RunningJobs()

    def open(self) -> Host:
        self.clear_dead_runs()
        return Host()

    def clear_dead_runs(self) -> None:
        end_runs(lambda run: run != self._context.run_id and not run_is_alive(run))

    def refusal(self, cell: Cell) -> str | None:
        lacking = [f"`{key}`" for key in ("image", "apt", "mounts", "docker") if getattr(cell.settings, key)]
        if not lacking:
            return None
        return f"the {self.name} backend has no container, so it cannot apply {', '.join(lacking)}"

    def describe(self, job: Job) -> str:
        environment = job.environment
        out = machine_settings().home / "out" / job.cell
        started = launch(job, self._places(job, Path(environment.source), out), in_container=False)
        env = self.activation(Path(environment.name)) | started.env | process_devices(job.vendor, job.gpus)
        unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
        assigned = [f"{name}={value}" for name, value in env.items() if value is not None]
        argv = ["env", "-C", started.folder, *unset, *assigned, *started.words]
        folders = filter(None, [out, self._cache(job)])
        return f"mkdir -p {shlex.join(map(str, folders))} && {one_line(argv)}"

    def _cache(self, job: Job) -> Path | None:
        return trees.caches() / cache_name(self._context.root, self.name, job.cache.key) if job.cache else None

    def _places(self, job: Job, source: Path, out: Path) -> Places:
        data, cache = job.environment.data, self._cache(job)
        return Places(
            agent=str(paths.AGENT), source=str(source), out=str(out), data=data, cache=str(cache) if cache else None
        )

    def warm_up(self, environment: Environment) -> None:
        """The first copy of a framework takes minutes."""

        def copy() -> None:
            with suppress(OSError), self.workplace(environment):  # A job meets the same error, and reports it.
                pass

        self._copied.get(environment.name, copy)

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        if job.cpus or job.memory or job.network == "none":
            self._context.steps.notice(f"the {self.name} backend cannot enforce `cpus`, `memory` or `network`")
        with file_errors_as_the_hosts(), self.workplace(job.environment) as folder, self._variables(job) as inherited:
            if cache := self._cache(job):
                self._uses.add(str(cache))
                cache.mkdir(parents=True, exist_ok=True)
            with self._jobs.running(folder / "out", out) as unwanted:
                return self.launch(job, folder, inherited, log, unwanted)

    def end(self, out: Path) -> None:
        self._jobs.end(out)

    def copy_records(self, out: Path, to: Path) -> None:
        self._jobs.copy_records(out, to)

    def close(self) -> None:
        self._uses.release()

    @contextmanager
    def _variables(self, job: Job) -> Iterator[dict[str, str]]:
        """The machine's, with its index settings in a form that both pip and uv obey."""
        environ = dict(machine_settings().environ)
        if not self._indexes.are_for(job):
            yield environ
            return
        with context_folder(self._indexes.files) as folder:
            yield environ | self._indexes.env(str(folder), own_network=False)

    @contextmanager
    def workplace(self, environment: Environment) -> Iterator[Path]:
        """A folder with a private copy of the source, and of the virtual environment if there is one."""
        top = Path(environment.name)
        has_venv = (top / "venv").exists()
        with trees.slot(str(environment.base) if has_venv else "") as folder:
            if has_venv:
                trees.mirror(top, folder, "venv")
            if (top / "source").exists():
                trees.mirror(top, folder, "source")
                edits.lay_on_copy(top, self._context.sources.with_digest(environment.source), folder)
            else:
                self._context.sources.with_digest(environment.source).copy_to(folder / "source")
            yield folder

    def launch(
        self, job: Job, folder: Path, inherited: dict[str, str], log: Log, unwanted: threading.Event | None = None
    ) -> JobExit:
        source = (self._context.root / job.source_root).resolve() if job.in_place else folder / "source"
        out = folder / "out"
        make_out(job, out)
        started = launch(job, self._places(job, source, out), in_container=False)
        changes = dict.fromkeys(_OF_AN_OUTER_CELL) | self.activation(folder) | started.env
        env = with_changes(inherited, changes | process_devices(job.vendor, job.gpus))
        with on_own_terminal(started.words) if job.interactive else nullcontext(list(started.words)) as words:
            return run_process(
                self._context,
                words,
                env,
                Path(started.folder),
                log,
                limit=time_limit(job),
                descriptors=job.lease_descriptors,
                cpuset=job.cpuset,
                unwanted=unwanted,
            )


def with_changes(env: dict[str, str], changes: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**env, **changes}.items() if value is not None}


@contextmanager
def file_errors_as_the_hosts() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackendError(str(error), cause="host") from error
