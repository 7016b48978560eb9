"""Plans a cell's layers, makes those that are missing, and runs jobs on the top one."""

import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from orchestrator.agent import inline_output
from orchestrator.backends.api import BackendError, BackendUnavailable, BuildContext, Log, NotBuilt
from orchestrator.backends.build_commands import chore_digest, install_job, prepare_job
from orchestrator.backends.command_line import secret_values, time_limit
from orchestrator.backends.docker import archives, layout
from orchestrator.backends.docker.building import prune
from orchestrator.backends.docker.building.bases import DEFAULT_PYTHON, Bases, ChosenBase
from orchestrator.backends.docker.building.layer_maker import LayerMaker
from orchestrator.backends.docker.building.recorded import find_recorded, has_recorded_versions
from orchestrator.backends.docker.building.stacks import Layer, Stack, Stacks
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.engine.endpoint import is_remote
from orchestrator.backends.docker.images import Image
from orchestrator.backends.docker.registry.layers import registry_address
from orchestrator.backends.docker.runtime.arguments import create_arguments, run_line
from orchestrator.backends.docker.runtime.attach import attached
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.backends.docker.runtime.lease_store import EngineLeaseStore
from orchestrator.backends.docker.runtime.output import Output
from orchestrator.backends.job import Environment, Job, JobExit
from orchestrator.errors import InputError, MachineError
from orchestrator.hardware.devices import Route, choose_route
from orchestrator.packages.installed import Installed
from orchestrator.packages.layers import Packages
from orchestrator.plan.cell import Cell, Mount, Pins
from orchestrator.source.snapshot import Sources
from orchestrator.util import build_locks
from orchestrator.util.digests import Memo, digest


class DockerBackend:
    name = "docker"

    def __init__(self, context: BuildContext) -> None:
        self._context = context
        self._engine = Engine()
        self._containers = Containers(self._engine, context)
        self.ledger = EngineLeaseStore(self._engine, self._containers, context.run_id, remote=self.remote)
        self.cpus: int | None = None
        self.memory: int | None = None
        self._packages = Packages(context)
        self._sources = Sources(context)
        self._bases = Bases(self._engine, context, self._packages)
        self._builder = LayerMaker(self._engine, self._containers, context, self._packages)
        self._uses = build_locks.Uses()
        self._stacks = Stacks(self._engine, context, self._bases, self._uses)
        self._data: Memo[str] = Memo()
        self._run_as_root: set[str] = set()

    @property
    def remote(self) -> bool:
        return is_remote()

    def open(self, cells: Sequence[Cell]) -> None:
        try:
            self.clear_dead_runs()
            if self.remote:
                self.cpus, self.memory = self._engine.info.get("NCPU"), self._engine.info.get("MemTotal")
            self._bases.require(cells, self._needs_no_base)
        except BackendError as error:
            raise BackendUnavailable(str(error)) from error

    def clear_dead_runs(self) -> None:
        self._containers.remove_orphans()

    def cannot_honour(self, cell: Cell) -> str | None:
        return None

    def describe(self, cell: Cell, make_job: Callable[[Environment], Job]) -> str:
        try:
            name = self._plan(cell, self._bases.choose(cell), dry=True)[-1].name
        except NotBuilt as error:
            raise InputError(f"{cell.id}: {error}") from error
        job = make_job(Environment(name=name, id=name, data=self._data_name(cell, name)))
        return run_line(create_arguments(job, layout.source_path(cell.settings.source), "request"), job.secrets)

    def provide(self, cell: Cell) -> Environment:
        retry = cell.settings.retry
        try:
            chosen = self._bases.choose(cell)
            recorded = self._recorded(cell, chosen)
            layers = self._plan(cell, chosen, dry=False, on=recorded.top.name if recorded else None)
            stack = self._stacks.get(chosen, layers, retry, on=recorded)
            image = stack.top
            data = self._data_name(cell, image.name)
            if data:
                self._data.get((data, image.id), functools.partial(self._prepare, cell, image, data))
        except BackendError as error:
            raise NotBuilt(str(error), error.cause or "engine") from error
        for notice in image.notices:
            self._context.steps.notice(notice)
        if image.runs_as_root:
            self._run_as_root.add(image.id)
        held = image.inventory or Installed()
        return Environment(
            name=image.name,
            id=image.id,
            base=stack.ancestry[layout.BASE],
            base_id=stack.ancestry[layout.BASE_ID],
            python=held.python,
            packages=held.packages,
            data=data,
            source=layout.source_path(cell.settings.source),
        )

    def push(self, cell: Cell, *, source: bool) -> dict[str, bool]:
        """By reference, whether each of the cell's layers had to be pushed. Raises `NotBuilt`."""
        chosen = self._bases.choose(cell)
        layers = [layer for layer in self._plan(cell, chosen, dry=False) if source or not layer.holds_source]
        try:
            return self._stacks.push(chosen, layers, cell.settings.retry) if layers else {}
        except BackendError as error:
            raise NotBuilt(str(error), error.cause or "engine") from error

    def run(self, job: Job, log: Log, out: Path) -> JobExit:
        if job.in_place:
            checkout = Mount(host=str(self._context.root), path=job.environment.source, writable=True)
            job = replace(job, mounts=(checkout, *job.mounts))
        rootless = bool(job.gpus) and self._engine.is_rootless()
        arguments = create_arguments(job, job.environment.source, self._route(job), rootless=rootless)
        arguments |= {"tty": True, "stdin_open": True} if job.interactive else {}
        arguments["environment"] = secret_values(job.secrets) | arguments["environment"]
        arguments.setdefault("log_config", {"type": "json-file"})  # Other drivers may not be readable.
        if job.network == "none" and not job.docker and job.environment.id in self._run_as_root:
            # Halves the time to start, but leaves /etc/hosts empty, which the agent mends if it is root.
            arguments["network_disabled"] = True
            arguments["environment"]["HWMATRIX_NO_HOSTS"] = "1"
        if not arguments.get("tty"):  # A terminal has only one stream.
            arguments["environment"][inline_output.VARIABLE] = "1"
        output = Output(log, out)
        with self._containers.create(arguments, job.cell) as container:
            self.ledger.confirm(job.cell)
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

    def close(self) -> None:
        try:
            self._containers.remove_own()
        except BackendError as error:
            self._context.steps.notice(f"containers may be left, which the next run removes: {error}")
        with suppress(BackendError):
            if self._stacks.grown_families and not self._context.stop.is_set():
                prune.drop_superseded(self._engine, self._context.root, self._stacks.grown_families)
        self.ledger.close()
        self._uses.release()
        self._sources.close()
        self._engine.close()

    def _needs_no_base(self, cell: Cell) -> bool:
        if not registry_address():
            return False
        with suppress(NotBuilt):
            chosen = self._bases.choose(cell)
            return self._stacks.can_spare_base(chosen, self._plan(cell, chosen, dry=False), cell.settings.retry)
        return False

    def _route(self, job: Job) -> Route:
        if job.vendor != "nvidia" or not job.gpus:
            return "request"
        try:
            return choose_route(self._engine.info, self._engine.version)
        except MachineError as error:
            raise BackendError(str(error), cause="host") from error

    def _recorded(self, cell: Cell, base: ChosenBase) -> Stack | None:
        if cell.pins.image is None or self._context.rebuild:
            return None
        found = find_recorded(self._engine, cell.pins.image) or self._recorded_by_name(cell, base)
        self._context.steps.notice(
            f"using the recorded image's packages, {found.top.name}"
            if found
            else "the recorded image cannot be had, so it is built again from the recorded versions"
        )
        return found

    def _recorded_by_name(self, cell: Cell, base: ChosenBase) -> Stack | None:
        """Here or in the registry, by the name that this checkout gives it, never by one from the results file."""
        as_then = replace(cell, pins=Pins(latest=cell.pins.recorded))
        layers = [layer for layer in self._plan(as_then, base, dry=False) if not layer.holds_source]
        found = self._stacks.without_building(base, layers, cell.settings.retry) if layers else None
        return Stack((found.top,), found.ancestry) if found and has_recorded_versions(found.top, cell.pins) else None

    def _plan(self, cell: Cell, base: ChosenBase, *, dry: bool, on: str | None = None) -> list[Layer]:
        """Names come from declared inputs alone, so this needs no engine. `on` stands for the layers of packages."""
        source, agent = self._sources.of(cell.settings.source), self._sources.agent()
        python = cell.python or base.python
        tools = ("pytest",) if base.equipped else ()
        layers, below = [], on or base.name
        wanted = functools.partial(self._packages.layers, cell, tools=tools, python_is_sure=bool(python), dry=dry)
        for packages in () if on else wanted(python=python or DEFAULT_PYTHON):
            below = layout.image_name(packages.kind, below, packages.digest)
            make = functools.partial(self._builder.packages, cell, packages)
            layers.append(Layer(packages.kind, below, f"layer with {packages.label}", make))
        path = layout.source_path(cell.settings.source)
        family = digest(below, cell.settings.source)
        below = layout.image_name("source", below, source.digest, agent.digest, path)
        layers.append(
            Layer("source", below, "source layer", functools.partial(self._builder.source, source, agent, path), family)
        )
        if cell.settings.install:
            job = install_job(cell)
            name = layout.image_name("install", below, chore_digest(job))
            make = functools.partial(self._builder.install, job, path)
            label = f"install layer for {cell.id}"
            layers.append(Layer("install", name, label, make, digest(family, chore_digest(job))))
            for pins in self._packages.pin_layers(cell):
                name = layout.image_name("install", name, pins.digest)
                make = functools.partial(self._builder.packages, cell, pins)
                layers.append(
                    Layer("install", name, f"install layer with {pins.label}", make, digest(layers[-1].family))
                )
        return layers

    def _data_name(self, cell: Cell, image: str) -> str | None:
        if not cell.settings.prepare:
            return None
        job = prepare_job(cell)
        return f"hwmatrix-data-{digest(image, chore_digest(job), job.mounts)}"

    def _prepare(self, cell: Cell, image: Image, volume: str) -> str:
        """A volume's labels are fixed when it is made, so a second, empty one says that the first is complete."""
        engine, receipt = self._engine, f"{volume}-done"
        job = prepare_job(cell)
        labels = {layout.KIND: "data", layout.IMAGE: image.name, layout.PARENT: image.id}
        labels[layout.CHECKOUT] = layout.checkout(self._context.root)

        def is_done() -> bool:
            found = [
                engine.find("inspect a volume", functools.partial(engine.api.inspect_volume, name))
                for name in (receipt, volume)
            ]
            return not self._context.rebuild and all(found) and found[0]["Labels"].get(layout.PARENT) == image.id  # type: ignore[index]

        def prepare(log: Log) -> None:
            with build_locks.building(volume, self._context.stop):
                if not is_done():
                    for name in (receipt, volume):
                        engine.find("remove a volume", functools.partial(engine.api.remove_volume, name))
                    self._builder.prepare(job, layout.source_path(cell.settings.source), image, volume, log)
                    engine.call("create a volume", lambda: engine.api.create_volume(receipt, labels=labels))

        if not is_done():
            self._context.steps.once(volume, f"data for {cell.suite}", cell.settings.retry, prepare)
        return volume
