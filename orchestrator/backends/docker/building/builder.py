"""Plans an environment's layers, and makes those that are missing."""

import dataclasses
import functools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.api import Builder
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building import bootstrap, prune
from orchestrator.backends.docker.building.bases import DEFAULT_PYTHON, Bases, ChosenBase
from orchestrator.backends.docker.building.data import PreparedData, volume_name
from orchestrator.backends.docker.building.layer_maker import LayerMaker
from orchestrator.backends.docker.building.recorded import find_recorded, has_recorded_versions
from orchestrator.backends.docker.building.source_layers import SourceLayers
from orchestrator.backends.docker.building.stacks import Layer, Stack, Stacks
from orchestrator.backends.docker.building.workshop import Workshop
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.images import Image
from orchestrator.backends.docker.registry import saved_images
from orchestrator.backends.docker.registry.layers import Registry, registry_address
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.backends.job import Environment
from orchestrator.errors import BackendError, BackendUnavailable, NotBuilt
from orchestrator.packages.freshness import age_notices
from orchestrator.packages.installed import Installed
from orchestrator.packages.layers import Packages
from orchestrator.plan.cell import Pins
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.util import build_locks
from orchestrator.util.digests import digest


class DockerBuilder(Builder):
    image_backend = "docker"

    def __init__(self, context: BackendContext, engine: Engine, containers: Containers) -> None:
        self._context = context
        self._engine = engine
        self._packages = Packages(context)
        workshop = self._workshop = Workshop(engine, containers, context, self._packages)
        self._bases = Bases(engine, context, self._packages)
        self._maker = LayerMaker(engine, context, workshop, self._packages)
        self._source_layers = SourceLayers(context, workshop, self._maker, self._packages)
        self._uses = build_locks.Uses()
        self._stacks = Stacks(engine, context, self._bases, self._uses)
        self._data = PreparedData(engine, context, workshop)

    def open(self, specs: Sequence[EnvironmentSpec]) -> None:
        try:
            self._bases.require(specs, self._needs_no_base)
        except BackendError as error:
            raise BackendUnavailable(str(error)) from error

    def planned(self, spec: EnvironmentSpec) -> Environment:
        chosen = self._bases.choose(spec)
        name = self._plan(spec, chosen, dry=True)[-1].name
        return Environment(
            name=name,
            id=name,
            data=volume_name(spec, name),
            source=layout.source_path(spec.source),
            keeps_entrypoint=chosen.keeps_entrypoint,
        )

    def build(self, spec: EnvironmentSpec) -> Environment:
        retry, whole = spec.retry, self._packages.completed(spec)
        try:
            recorded = self._recorded(spec)
            chosen = self._bases.choose(spec) if recorded else self._bases.resolve(spec)
            layers = self._plan(spec, chosen, dry=False, on=recorded.top.name if recorded else None)
            stack = self._stacks.get(chosen, layers, retry, on=recorded)
            image = stack.top
            notices = self._source_layers.notices(whole, image)
            data = self._data.get(spec, image)
        except BackendError as error:
            raise NotBuilt(str(error), error.cause or "engine") from error
        self._give_notices(spec, stack, notices)
        held = image.inventory or Installed()
        before_install = Installed.read(image.labels.get(layout.BEFORE_INSTALL, "") if whole.install else "")
        return Environment(
            name=image.name,
            id=image.id,
            base=stack.ancestry[layout.BASE],
            base_id=stack.ancestry[layout.BASE_ID],
            python=held.python,
            packages=held.packages,
            before_install=before_install.packages,
            data=data,
            keeps_entrypoint=chosen.keeps_entrypoint,
            source=layout.source_path(spec.source),
        )

    def planned_base(self, spec: EnvironmentSpec) -> ChosenBase:
        """Needs no engine."""
        return self._bases.choose(spec)

    def lasting_layers(self, spec: EnvironmentSpec, base: ChosenBase, *, dry: bool) -> list[Layer]:
        """All but a source layer on top, which every edit replaces. Needs no engine."""
        layers = self._plan(spec, base, dry=dry)
        return layers[:-1] if layers[-1].kind == "source" else layers

    def build_lasting(self, spec: EnvironmentSpec) -> Image:
        """The highest of those layers, or the base if there are none. Raises `NotBuilt`."""
        try:
            base = self._bases.resolve(spec)
            layers = self.lasting_layers(spec, base, dry=False)
            if not layers:
                return self._bases.get(base, spec.retry)
            stack = self._stacks.get(base, layers, spec.retry)
        except BackendError as error:
            raise NotBuilt(str(error), error.cause or "engine") from error
        self._give_notices(spec, stack)
        return stack.top

    def push(self, spec: EnvironmentSpec, *, source: bool) -> dict[str, bool]:
        try:
            chosen = self._bases.resolve(spec)
            layers = [layer for layer in self._plan(spec, chosen, dry=False) if source or not layer.holds_source]
            if not layers:
                return self._bases.push_alone(chosen, spec.retry)
            return self._bases.push(chosen, spec.retry) | self._stacks.push(chosen, layers, spec.retry)
        except BackendError as error:
            raise NotBuilt(str(error), error.cause or "engine") from error

    def export(self, spec: EnvironmentSpec, environment: Environment, folder: Path) -> list[Path]:
        # The registry is asked by planned names, which a recorded image's layers do not have.
        if registry_address() and not spec.pins.image:
            self.push(spec, source=True)
        else:
            saved_images.save(self._engine, environment, folder, self._context, spec.retry)
        self._data.export(spec, environment, folder)
        return []

    def publish(self, spec: EnvironmentSpec, environment: Environment) -> str:
        key, image = digest(environment.id, environment.data), functools.partial(self._data.in_one_image, environment)
        return Registry(self._engine, self._context).publish(key, environment.name, spec.retry, image)

    def restore(self, name: str, folder: Path) -> None:
        saved_images.load(self._engine, name, folder, self._context.stop)
        self._data.look_in(folder)

    def prune(self, root: Path | None) -> list[str]:
        return prune.prune(root)

    def close(self) -> None:
        with suppress(BackendError):
            if self._stacks.grown_families and not self._context.stop.is_set():
                prune.drop_superseded(self._engine, self._context.root, self._stacks.grown_families)
        self._uses.release()
        self._engine.close()

    def _give_notices(self, spec: EnvironmentSpec, stack: Stack, of_source: Sequence[str] = ()) -> None:
        notices = [*stack.top.notices, *of_source]
        if stack.ancestry[layout.ORIGIN] == layout.STAND_IN:
            notices += bootstrap.what_it_lacks(stack.top, spec.builds)
        made = {each.id: each.created for each in stack.images if each.inventory and _may_age(each, stack)}
        notices += age_notices(spec, self._packages.wanted(spec), made)
        for notice in notices:
            self._context.steps.notice(notice)

    def _needs_no_base(self, spec: EnvironmentSpec) -> bool:
        if not registry_address():
            return False
        with suppress(NotBuilt):
            chosen = self._bases.choose(spec)
            return self._stacks.can_spare_base(chosen, self._plan(spec, chosen, dry=False), spec.retry)
        return False

    def _recorded(self, spec: EnvironmentSpec) -> Stack | None:
        if spec.pins.image is None or self._context.rebuild:
            return None
        found = find_recorded(self._engine, spec.pins.image) or self._recorded_by_name(spec)
        self._context.steps.notice(
            f"using the recorded image's packages, {found.top.name}"
            if found
            else "the recorded image is not available, so it is built again from the recorded versions"
        )
        return found

    def _recorded_by_name(self, spec: EnvironmentSpec) -> Stack | None:
        """Here or in the registry, by the name that this checkout gives it, never by one from the results file."""
        base = self._bases.resolve(spec)
        as_then = dataclasses.replace(spec, pins=Pins(latest=spec.pins.recorded))
        layers = [layer for layer in self._plan(as_then, base, dry=False) if not layer.holds_source]
        found = self._stacks.without_building(base, layers, spec.retry) if layers else None
        serves = found and has_recorded_versions(found.top.inventory, spec.pins)
        return Stack((found.top,), found.ancestry) if found and serves else None

    def _plan(self, spec: EnvironmentSpec, base: ChosenBase, *, dry: bool, on: str | None = None) -> list[Layer]:
        """Names come from the base's and from declared inputs. `on` stands for the layers of packages."""
        spec = self._packages.completed(spec)
        python = spec.python or base.python
        tools = ("pytest",) if base.equipped else ()
        layers, below = [], on or base.key
        wanted = functools.partial(self._packages.layers, spec, tools=tools, python_is_sure=bool(python), dry=dry)
        for packages in () if on else wanted(python=python or DEFAULT_PYTHON):
            below = layout.image_name(packages.kind, below, packages.digest)
            make = functools.partial(self._maker.packages, spec, packages)
            layers.append(Layer(packages.kind, below, f"layer with {packages.label}", make))
        layers += self._source_layers.plan(spec, below)
        if base.keeps_entrypoint:
            layers[0] = self._with_a_trial_of_the_entrypoint(layers[0])
        return layers

    def _with_a_trial_of_the_entrypoint(self, layer: Layer) -> Layer:
        def make(parent: Image, name: str, labels: dict[str, str], log: Log) -> None:
            self._workshop.try_entrypoint(parent, log)
            layer.make(parent, name, labels, log)

        return dataclasses.replace(layer, make=make)


def _may_age(layer: Image, stack: Stack) -> bool:
    """Not the one with pytest alone, which all projects share. A layer at the bottom was pulled, and holds them all."""
    return layer.labels.get(layout.KIND) in ("conda", "framework", "packages") or layer is stack.images[0]
