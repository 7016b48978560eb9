"""What the builders of `venv` and `host` share: `install` and `prepare`, each in a tree of its own."""

import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.api import Builder
from orchestrator.backends.caches import cache_name, cache_scope
from orchestrator.backends.command_line import secret_values
from orchestrator.backends.job import Environment, Job, job_of
from orchestrator.backends.local import edits, prune, trees
from orchestrator.backends.local.inherited import build_variables
from orchestrator.backends.local.runtime import ProcessRuntime, file_errors_as_the_hosts, with_changes
from orchestrator.backends.local.trees import RECEIPT, Built
from orchestrator.errors import BackendError, NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.packages.indexes.settings import context_folder
from orchestrator.packages.installed import Installed
from orchestrator.packages.layers import Packages
from orchestrator.plan.cell import FrameworkBuild, Pins
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.source.git_history import git_history
from orchestrator.source.install_record import named_digest
from orchestrator.source.snapshot import original, source_top
from orchestrator.util import build_locks, paths
from orchestrator.util.digests import digest
from orchestrator.util.memo import Memo
from orchestrator.util.text import abbreviated_list


class TreeBuilder(Builder):
    """Subclasses provide the tree with the packages, and this puts `install` and `prepare` on it."""

    def __init__(self, context: BackendContext, runtime: ProcessRuntime) -> None:
        self._context = context
        self._runtime = runtime
        self._packages = Packages(context)
        self._sources = context.sources
        self._uses = build_locks.Uses()
        self._built: Memo[Built] = Memo()
        self._grown_families: set[str] = set()

    @abstractmethod
    def _name(self, spec: EnvironmentSpec, *, dry: bool) -> Path:
        """The tree with the packages."""

    @abstractmethod
    def _packages_for(self, spec: EnvironmentSpec, tree: Path) -> Built: ...

    @abstractmethod
    def _enforce_pins(self, spec: EnvironmentSpec, tree: Path, log: Log) -> None: ...

    def planned(self, spec: EnvironmentSpec) -> Environment:
        spec = self._packages.completed(spec)
        top, data = self._above(spec, self._name(spec, dry=True))
        source = top / "source" if spec.install else source_top(self._context.root, spec.source)
        return Environment(name=str(top), id=top.name, data=str(data / "data") if data else None, source=str(source))

    def build(self, spec: EnvironmentSpec) -> Environment:
        spec = self._packages.completed(spec)
        source = self._sources.of(spec.source)
        below = self._name(spec, dry=False)
        built = packages = self._packages_for(spec, below)
        top, data = self._above(spec, below)
        family = self._family(spec)
        if spec.install:
            install = partial(self._install, spec, job_of(spec.install, is_install=True), below, top)
            label = f"install layer for {spec.cell}"
            built = self._ensure(spec, top, label, packages.id, install, digest(family, spec.install.digest))
        if spec.install_from is not None:
            try:
                self._take_up_edits(spec, top)
            except OSError as error:
                raise NotBuilt(str(error), "host") from error
        environment = Environment(
            name=str(top),
            id=digest(built.id, source.digest),
            base=str(below),
            base_id=packages.id,
            python=built.inventory.python,
            packages=built.inventory.packages,
            before_install=packages.inventory.packages if spec.install else {},
            data=str(data / "data") if data else None,
            source=source.digest,
        )
        if data and spec.prepare:
            prepare = partial(self._prepare, replace(job_of(spec.prepare), environment=environment), data)
            label = f"data for {spec.suite}"
            self._ensure(spec, data, label, environment.id, prepare, digest(family, spec.prepare.digest))
        return environment

    def export(self, spec: EnvironmentSpec, environment: Environment, folder: Path) -> list[Path]:
        has_trees = Path(environment.name).exists() or environment.data
        return [trees.folder_of_all()] if has_trees else []

    def prune(self, root: Path | None) -> list[str]:
        return prune.prune(root)

    def close(self) -> None:
        prune.after_a_run(self._grown_families)
        self._uses.release()

    def _family(self, spec: EnvironmentSpec) -> str:
        """Shared by the trees that succeed one another as the source is edited."""
        packages = (spec.builds, spec.conda, spec.packages, spec.pip, spec.dependencies, spec.python)
        family = digest(str(self._context.root), self._runtime.name, packages, spec.source)
        return family if spec.pins == Pins() else digest(family, "pinned")  # So that they do not displace the others.

    def _inventory(self, tree: Path) -> Installed:
        return Installed.here(with_changes(dict(machine_settings().environ), self._runtime.activation(tree)))

    def _places_of_packages(self) -> list[str]:
        """Where `install` may put files outside its tree."""
        return []

    def _take_up_edits(self, spec: EnvironmentSpec, tree: Path) -> None:
        """Each attempt lays the current source on its own copy, so only the notices are left."""
        for notice in edits.record_in(tree).notices(self._sources.of(spec.source), spec.install_from or ()):
            self._context.steps.notice(notice)

    def _lineage(self, below: Path) -> str:
        """What the trees of `install` that can stand in for one another have in common."""
        return below.name

    def _named(self, spec: EnvironmentSpec, below: Path) -> str:
        if spec.install is None or spec.install_from is None:
            return ""
        named = named_digest(self._sources.of(spec.source), spec.install_from)
        return digest(self._lineage(below), named, spec.source, spec.install.digest, cache_scope())

    def _above(self, spec: EnvironmentSpec, top: Path) -> tuple[Path, Path | None]:
        """The trees of `install` and of `prepare`."""
        source = self._sources.of(spec.source).digest
        if spec.install:
            named = self._named(spec, top)
            earlier = edits.earlier_install(named, self._sources.of(spec.source)) if named else None
            top = earlier or trees.tree("install", top.name, source, spec.install.digest, *filter(None, [named]))
        if not spec.prepare:
            return top, None
        return top, trees.tree("data", top.name, source, spec.prepare.digest)

    def _still_serves(self, spec: EnvironmentSpec, tree: Path, built: Built, parent: str) -> bool:
        if built.named and not edits.still_serves(tree, self._sources.of(spec.source)):
            return False
        return self._stands_on(built, parent) and self._inherits_the_same(spec, tree, built)

    def _stands_on(self, built: Built, parent: str) -> bool:
        return built.parent == parent

    def _ensure(
        self, spec: EnvironmentSpec, tree: Path, label: str, parent: str, make: Callable[[Log], Built], family: str = ""
    ) -> Built:
        checkout = digest(str(original(self._context.root)))

        def current() -> Built | None:
            built = None if self._context.rebuild else trees.receipt(tree)
            return built if built and self._still_serves(spec, tree, built, parent) else None

        def build(log: Log) -> Built:
            with file_errors_as_the_hosts(), build_locks.building(str(tree), self._context.stop):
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
        steps, retry = self._context.steps, spec.retry
        return self._built.get(
            tree, lambda: current() or steps.once(f"{self._runtime.name}-{tree.name}", label, retry, build)
        )

    def _install(self, spec: EnvironmentSpec, job: Job, below: Path, tree: Path, log: Log) -> Built:
        if (below / "venv").exists():
            trees.mirror(below, tree, "venv")
        source = self._sources.of(spec.source)
        source.copy_to(tree / "source")
        cache = trees.caches() / cache_name(self._context.root, "install")
        self._uses.add(str(cache))
        cache.mkdir(parents=True, exist_ok=True)
        # Every tree has another path, which must not count for ccache.
        env = {"HWMATRIX_CACHE": str(cache), "CCACHE_BASEDIR": str(tree), "CCACHE_NOHASHDIR": "1"}
        named = self._named(spec, below)
        recording = edits.recording(tree, source, self._places_of_packages()) if named else nullcontext()
        with recording, self._linked_to_history(spec, tree / "source"):
            self._chore("install", job, tree, env, log, spec.builds)
        trees.remove(tree / "out")
        self._enforce_pins(spec, tree, log)
        variables = build_variables(job.commands, job.secrets)
        return Built(id="", inventory=self._inventory(tree), named=named, variables=variables)

    @contextmanager
    def _linked_to_history(self, spec: EnvironmentSpec, source: Path) -> Iterator[None]:
        with git_history(self._context.root, spec.source, self._sources.of(spec.source)) as history:
            if history:
                (source / ".git").write_bytes(b"gitdir: %s\n" % bytes(history))
            yield
            if history:
                trees.remove(source / ".git")

    def _prepare(self, job: Job, tree: Path, log: Log) -> Built:
        (tree / "data").mkdir()
        with self._runtime.workplace(job.environment) as folder:
            self._chore("prepare", job, folder, {}, log)
        trees.make_read_only(tree / "data")
        return Built(id="", variables=build_variables(job.commands, job.secrets))

    def _inherits_the_same(self, spec: EnvironmentSpec, tree: Path, built: Built) -> bool:
        """Whether the variables that its commands inherited are the same. A cluster's job takes what it is given."""
        is_job = original(self._context.root) != self._context.root and not self._context.for_other_machines
        step = spec.prepare if (tree / "data").is_dir() else spec.install
        if built.variables is None or step is None or is_job:
            return True
        differing = built.variables.items() ^ build_variables(step.commands, step.secrets).items()
        if differing:
            names = abbreviated_list(sorted({name for name, _ in differing}))
            self._context.steps.notice(
                f"`install` or `prepare` runs again, since these inherited variables have changed: {names}"
            )
        return not differing

    def _chore(
        self, what: str, job: Job, folder: Path, env: dict[str, str], log: Log, builds: tuple[FrameworkBuild, ...] = ()
    ) -> None:
        with context_folder(self._packages.context_files(None, secret_values(job.secrets))) as context:
            if any(build.companions for build in builds):
                env = env | self._packages.companion_variables(builds, self._inventory(folder).packages, str(context))
            code = self._runtime.launch(job, folder, self._packages.settings.process_env(context) | env, log).exit_code
        if code:
            raise BackendError(f"{what} failed with exit code {code}", exit_code=code)
