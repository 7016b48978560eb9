"""A stack of layers comes to be here: it is found, pulled as far up as the registry has it, and built from there."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.bases import Bases, ChosenBase
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.images import Image, find_image, made_image, pulled_for
from orchestrator.backends.docker.registry.layers import Registry
from orchestrator.errors import NotBuilt
from orchestrator.plan.cell import Retry
from orchestrator.util import build_locks
from orchestrator.util.digests import digest
from orchestrator.util.memo import Memo


@dataclass(frozen=True)
class Layer:
    kind: str
    name: str
    label: str
    #: Given the parent, the name, the labels and a log.
    make: Callable[[Image, str, dict[str, str], Log], None]
    family: str = ""
    #: Whether an image of that name still serves, for a layer whose name cannot hold all that it depends on.
    serves: Callable[[Image], bool] | None = None

    def accepts(self, image: Image) -> bool:
        return self.serves is None or self.serves(image)

    @property
    def holds_source(self) -> bool:
        return self.kind in ("source", "install")


@dataclass(frozen=True)
class Stack:
    #: From the bottom up. The lowest is the base, or a pulled layer, which holds all that is under it.
    images: tuple[Image, ...]
    #: The labels that say which base it really stands on.
    ancestry: dict[str, str]
    #: How many of the planned layers it holds.
    height: int = 0

    @classmethod
    def pulled(cls, image: Image, height: int) -> "Stack":
        return cls((image,), {label: image.labels.get(label, "") for label in layout.ANCESTRY}, height)

    @property
    def top(self) -> Image:
        return self.images[-1]

    def with_labels(self, labels: dict[str, str]) -> "Stack":
        """As if its top had these, which the layers that are made on it really get."""
        return Stack((*self.images[:-1], self.top.with_labels(labels)), self.ancestry | labels, self.height)

    def plus(self, image: Image) -> "Stack":
        return Stack((*self.images, image), self.ancestry, self.height + 1)


class Stacks:
    def __init__(self, engine: Engine, context: BackendContext, bases: Bases, uses: build_locks.Uses) -> None:
        self._engine = engine
        self._context = context
        self._bases = bases
        self._uses = uses
        self._registry = Registry(engine, context)
        self._found: Memo[bool] = Memo()
        self._starts: Memo[Stack] = Memo()
        self._images: Memo[Image] = Memo()
        self.grown_families: set[str] = set()

    def get(self, base: ChosenBase, layers: Sequence[Layer], retry: Retry, on: Stack | None = None) -> Stack:
        """`on` takes the place of the base."""
        for layer in layers:
            self._uses.add(layer.name)
        stack = on or self._starts.get((layers[-1].name, base.from_recipe), lambda: self._start(base, layers, retry))
        stack = stack.with_labels({layout.ENTRYPOINT: "kept" if base.keeps_entrypoint else ""})
        for layer in layers[stack.height :]:
            self._uses.add(f"id {stack.top.id}")  # Another run's rebuild may take the name.
            ensure = functools.partial(self._ensure, layer, stack, retry)
            stack = stack.plus(self._images.get((layer.name, stack.top.id), ensure))
        self._uses.add(f"id {stack.top.id}")
        if stack.ancestry[layout.ORIGIN] == layout.STAND_IN:
            self._context.steps.notice(f"the recipes' base image cannot be pulled, so {layout.BOOTSTRAP_IMAGE} is used")
        return stack

    def without_building(self, base: ChosenBase, layers: Sequence[Layer], retry: Retry) -> Stack | None:
        here = self._here(base, layers)
        found = self._pull(base, layers, here, retry) or here
        return found if found and found.height == len(layers) else None

    def can_spare_base(self, base: ChosenBase, layers: Sequence[Layer], retry: Retry) -> bool:
        if self._found.get(layers[-1].name, lambda: bool(self._here(base, layers))):
            return True
        with self._registry.optional():
            return self._registry.usable and bool(self._registry.held([layer.name for layer in layers], retry))
        return False

    def push(self, base: ChosenBase, layers: Sequence[Layer], retry: Retry) -> dict[str, bool]:
        """By reference, whether each layer had to be pushed. Nothing is built or pulled if none has."""
        names, registry = [layer.name for layer in layers], self._registry
        pushed = dict.fromkeys(names, False)
        if self._context.looks_again or not registry.has_all(names, self._bases.origin(base), retry):
            images = self.get(base, layers, retry).images
            may_differ = {layer.name for layer in layers if layer.serves}
            pushed = {
                image.name: registry.push(image, retry, replacing=image.name in may_differ)
                for image in images
                if image.name in names
            }
        return {registry.reference(name): was_pushed for name, was_pushed in pushed.items()}

    def _start(self, base: ChosenBase, layers: Sequence[Layer], retry: Retry) -> Stack:
        here = self._here(base, layers)
        pulled = self._pull(base, layers, None if self._context.pull else here, retry)
        return pulled or here or self._on(base, self._bases.get(base, retry))

    def _on(self, base: ChosenBase, image: Image) -> Stack:
        origin = self._bases.origin(base) if image.name == base.name else layout.STAND_IN
        return Stack((image,), {layout.BASE: image.name, layout.BASE_ID: image.id, layout.ORIGIN: origin})

    def _here(self, base: ChosenBase, layers: Sequence[Layer]) -> Stack | None:
        """As much of it as is current, without asking any registry."""
        if self._context.looks_again:
            return None
        bottom = self._bases.here(base)
        stack = self._on(base, bottom) if bottom else None
        for below, layer in enumerate(layers):
            image = find_image(self._engine, layer.name)
            if image is None or not layer.accepts(image):
                continue
            if stack and stack.height == below and image.labels.get(layout.PARENT) == stack.top.id:
                stack = stack.plus(image)
            elif pulled_for(image.id) and not self._objection(base, layer, image):
                stack = Stack.pulled(image, below + 1)
        return stack

    def _pull(self, base: ChosenBase, layers: Sequence[Layer], here: Stack | None, retry: Retry) -> Stack | None:
        missing = list(layers[here.height if here else 0 :])
        if here and missing and missing[0].kind == "source":
            del missing[0]  # Quicker to make than to ask for, and missing after every edit.
        if not missing or not self._registry.usable:
            return None

        with self._registry.optional():
            held = self._registry.held([layer.name for layer in missing], retry)
            for layer in (layer for layer in reversed(missing) if layer.name in held):
                if held[layer.name] == layout.STAND_IN:
                    with suppress(NotBuilt):
                        self._bases.get(base, retry)  # It serves only where the real base cannot be had.
                objection = functools.partial(self._objection, base, layer)
                if image := self._registry.pull(layer.name, retry, objection):
                    self.grown_families |= {image.labels.get(layout.FAMILY, "")} - {""}
                    return Stack.pulled(image, layers.index(layer) + 1)
        return None

    def _objection(self, base: ChosenBase, layer: Layer, pulled: Image) -> str | None:
        """A name holds the base's name, not its content, so only the labels tell what an image stands on."""
        if not layer.accepts(pulled):
            return "holds copies of source files that have changed"
        origin = pulled.labels.get(layout.ORIGIN)
        if origin == layout.STAND_IN:
            serves = base.from_recipe and not find_image(self._engine, base.name)
            return (
                None if serves else f"was built on {layout.BOOTSTRAP_IMAGE}, and the real base image is now available"
            )
        if self._bases.origin(base) not in ("", origin):
            return f"was built on another {' or '.join(base.pulls)} than this machine has"
        return None

    def _ensure(self, layer: Layer, below: Stack, retry: Retry) -> Image:
        parent = below.top
        labels = below.ancestry | {
            layout.NAME: layer.name,
            layout.KIND: layer.kind,
            layout.PARENT: parent.id,
            layout.CHECKOUT: layout.checkout(self._context.root),
            layout.FAMILY: layer.family,
        }

        def current() -> Image | None:
            is_in_doubt = self._context.rebuild if layer.holds_source else self._context.looks_again
            image = None if is_in_doubt else find_image(self._engine, layer.name)
            is_on_parent = image is not None and image.labels.get(layout.PARENT) == parent.id
            return image if image and is_on_parent and layer.accepts(image) else None

        def build(log: Log) -> Image:
            with build_locks.building(layer.name, self._context.stop):
                if built_meanwhile := current():
                    return built_meanwhile
                layer.make(parent, layer.name, labels, log)
                self.grown_families |= {layer.family} - {""}
                return made_image(self._engine, layer.name)

        key, quick = f"{layer.name}-{digest(parent.id)[:6]}", layer.kind == "source"
        return current() or self._context.steps.once(key, layer.label, retry, build, quick=quick)
