"""What `venv` and `host` share: `install`, `prepare`, and running a job in a private folder."""

import os
import shlex
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from orchestrator.backends.api import BackendError, BuildContext, Log, NotBuilt
from orchestrator.backends.build_commands import chore_digest, install_job, prepare_job
from orchestrator.backends.command_line import Places, launch, one_line, secret_values, time_limit
from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.backends.local import prune, trees
from orchestrator.backends.local.process import end_runs, run_process
from orchestrator.backends.local.trees import RECEIPT, Built
from orchestrator.backends.terminal import on_own_terminal
from orchestrator.errors import InputError
from orchestrator.hardware.devices import process_devices
from orchestrator.leases.pool import run_is_alive
from orchestrator.packages.indexes.settings import kit_folder
from orchestrator.packages.installed import Installed
from orchestrator.packages.layers import Packages
from orchestrator.plan.cell import Cell, Pins
from orchestrator.source.snapshot import Snapshot, Sources, original
from orchestrator.util import build_locks, paths
from orchestrator.util.digests import Memo, digest

_OF_AN_OUTER_CELL = ("HWMATRIX_JOB", "HWMATRIX_DATA")


class LocalBackend(ABC):
    name: str
    remote = False

    def __init__(self, context: BuildContext) -> None:
        self._context = context
        self._packages = Packages(context)
        self._sources = Sources(context)
        self._uses = build_locks.Uses()
        self._built: Memo[Built] = Memo()
        self._copied: Memo[None] = Memo()
        self._snapshots: dict[str, Snapshot] = {}
        self._grown_families: set[str] = set()

    @abstractmethod
    def _name(self, cell: Cell, *, dry: bool) -> Path:
        """The tree with the cell's packages."""

    @abstractmethod
    def _packages_for(self, cell: Cell, tree: Path) -> Built: ...

    @abstractmethod
    def _enforce_pins(self, cell: Cell, tree: Path, log: Log) -> None: ...

    @abstractmethod
    def _activation(self, tree: Path) -> dict[str, str | None]:
        """The variables under which commands find a tree's packages."""

    @abstractmethod
    def _inventory(self, tree: Path) -> Installed: ...

    def open(self, cells: Sequence[Cell]) -> None:
        self.clear_dead_runs()

    def clear_dead_runs(self) -> None:
        end_runs(lambda run: run != self._context.run_id and not run_is_alive(run))

    def cannot_honour(self, cell: Cell) -> str | None:
        lacking = [f"`{key}`" for key in ("image", "apt", "mounts", "docker") if getattr(cell.settings, key)]
        return (
            f"the {self.name} backend has no container, so it cannot honour {', '.join(lacking)}" if lacking else None
        )

    def describe(self, cell: Cell, make_job: Callable[[Environment], Job]) -> str:
        try:
            top, data = self._above(cell, self._name(cell, dry=True))
        except NotBuilt as error:
            raise InputError(f"{cell.id}: {error}") from error
        job = make_job(Environment(name=str(top), id=top.name, data=str(data / "data") if data else None))
        source = top / "source" if cell.settings.install else self._context.root
        out = paths.home() / "out" / cell.id
        places = Places(agent=str(paths.AGENT), source=str(source), out=str(out), data=job.environment.data)
        started = launch(job, places, in_container=False)
        env = self._activation(top) | started.env | process_devices(job.vendor, job.gpus)
        words = [word for name, value in env.items() if value is None for word in ("-u", name)]
        words += [f"{name}={value}" for name, value in env.items() if value is not None]
        return f"mkdir -p {shlex.quote(str(out))} && {one_line(['env', '-C', str(source), *words, *started.words])}"

    def provide(self, cell: Cell) -> Environment:
        settings = cell.settings
        if settings.cpus or settings.memory or settings.network == "none":
            self._context.steps.notice(f"the {self.name} backend cannot enforce `cpus`, `memory` or `network`")
        source = self._snapshots[self._sources.of(settings.source).digest] = self._sources.of(settings.source)
        below = self._name(cell, dry=False)
        built = packages = self._packages_for(cell, below)
        top, data = self._above(cell, below)
        family = digest(str(self._context.root), self.name, cell.builds, settings.pip, cell.python, settings.source)
        family = family if cell.pins == Pins() else digest(family, "pinned")  # So that they do not displace the others.
        if settings.install:
            built = self._ensure(
                cell,
                top,
                f"install layer for {cell.id}",
                packages.id,
                lambda log: self._install(cell, below, top, log),
                digest(family, settings.install),
            )
        environment = Environment(
            name=str(top),
            id=digest(built.id, source.digest),
            base=str(below),
            base_id=packages.id,
            python=built.inventory.python,
            packages=built.inventory.packages,
            source=source.digest,
        )
        if data:
            job = replace(prepare_job(cell), environment=replace(environment, data=str(data / "data")))
            self._ensure(
                cell,
                data,
                f"data for {cell.suite}",
                environment.id,
                lambda log: self._prepare(job, data, log),
                digest(family, chore_digest(job)),
            )
            environment = job.environment
        if cell.settings.gpus and cell.builds:
            self._copied.get(top, lambda: self._copy_ahead(environment))
        return environment

    def _copy_ahead(self, environment: Environment) -> None:
        """The first copy of a framework takes minutes, which should not be spent holding a GPU."""
        with suppress(OSError), self._workplace(environment):  # An attempt meets the same error, and reports it.
            pass

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        with _file_troubles(), self._workplace(job.environment) as folder:
            ending = self._launch(job, folder, dict(os.environ), log)
            trees.move_plain_files(folder / "out", out)
        return ending

    def close(self) -> None:
        with suppress(OSError):
            if self._grown_families:
                prune.drop_superseded(lambda built: built.family in self._grown_families, newest=2)
        self._uses.release()
        self._sources.close()

    def _above(self, cell: Cell, top: Path) -> tuple[Path, Path | None]:
        """The trees of `install` and of `prepare`."""
        source = self._sources.of(cell.settings.source).digest
        if cell.settings.install:
            top = trees.tree("install", top.name, source, chore_digest(install_job(cell)))
        if not cell.settings.prepare:
            return top, None
        return top, trees.tree("data", top.name, source, chore_digest(prepare_job(cell)))

    def _ensure(
        self, cell: Cell, tree: Path, label: str, parent: str, make: Callable[[Log], Built], family: str = ""
    ) -> Built:
        checkout = digest(str(original(self._context.root)))

        def current() -> Built | None:
            built = None if self._context.rebuild else trees.receipt(tree)
            return built if built and built.parent == parent else None

        def build(log: Log) -> Built:
            with _file_troubles(), build_locks.building(str(tree), self._context.stop):
                if built_meanwhile := current():
                    return built_meanwhile
                trees.discard(tree)
                tree.mkdir(parents=True)
                try:
                    built = replace(make(log), id=uuid.uuid4().hex, parent=parent, family=family, checkout=checkout)
                except BaseException:
                    trees.remove(tree)
                    raise
                paths.write_atomically(tree / RECEIPT, msgspec.json.encode(built))
                self._grown_families |= {family} - {""}
                return built

        self._uses.add(str(tree))
        steps, retry = self._context.steps, cell.settings.retry
        return self._built.get(tree, lambda: current() or steps.once(f"{self.name}-{tree.name}", label, retry, build))

    def _install(self, cell: Cell, below: Path, tree: Path, log: Log) -> Built:
        if (below / "venv").exists():
            trees.mirror(below, tree, "venv")
        self._sources.of(cell.settings.source).copy_to(tree / "source")
        cache = trees.install_caches() / digest(str(original(self._context.root)))
        self._uses.add(str(cache))
        cache.mkdir(parents=True, exist_ok=True)
        self._chore("install", install_job(cell), tree, {"HWMATRIX_CACHE": str(cache)}, log)
        trees.remove(tree / "out")
        self._enforce_pins(cell, tree, log)
        return Built(id="", inventory=self._inventory(tree))

    def _prepare(self, job: Job, tree: Path, log: Log) -> Built:
        (tree / "data").mkdir()
        with self._workplace(job.environment) as folder:
            self._chore("prepare", job, folder, {}, log)
        trees.make_read_only(tree / "data")
        return Built(id="")

    def _chore(self, what: str, job: Job, folder: Path, env: dict[str, str], log: Log) -> None:
        with kit_folder(self._packages.kit(None, secret_values(job.secrets))) as kit:
            code = self._launch(job, folder, self._packages.settings.process_env(kit) | env, log).exit_code
        if code:
            raise BackendError(f"{what} failed with exit code {code}", exit_code=code)

    @contextmanager
    def _workplace(self, environment: Environment) -> Iterator[Path]:
        top = Path(environment.name)
        has_venv = (top / "venv").exists()
        with trees.slot(str(environment.base) if has_venv else "") as folder:
            if has_venv:
                trees.mirror(top, folder, "venv")
            if (top / "source").exists():
                trees.mirror(top, folder, "source")
            else:
                self._snapshots[environment.source].copy_to(folder / "source")
            yield folder

    def _launch(self, job: Job, folder: Path, inherited: dict[str, str], log: Log) -> JobExit:
        source, out = self._context.root if job.in_place else folder / "source", folder / "out"
        out.mkdir()
        for name, content in job.files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
        places = Places(agent=str(paths.AGENT), source=str(source), out=str(out), data=job.environment.data)
        started = launch(job, places, in_container=False)
        changes = dict.fromkeys(_OF_AN_OUTER_CELL) | self._activation(folder) | started.env
        env = with_changes(inherited, changes | process_devices(job.vendor, job.gpus))
        with on_own_terminal(started.words) if job.interactive else nullcontext(list(started.words)) as words:
            return run_process(
                self._context,
                words,
                env,
                source,
                log,
                limit=time_limit(job),
                descriptors=job.lease_descriptors,
                cpuset=job.cpuset,
            )


def with_changes(env: dict[str, str], changes: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**env, **changes}.items() if value is not None}


@contextmanager
def _file_troubles() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackendError(str(error), cause="host") from error
