"""Where the image to convert comes from: an engine, which builds it if need be, or else a registry."""

import dataclasses
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from orchestrator.backend_context import LOOK_UP, BackendContext
from orchestrator.backends.apptainer.converted import is_installed
from orchestrator.backends.apptainer.registry import PROCESSOR, Listed, look_up
from orchestrator.backends.checks import Check, from_sentence
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building import bootstrap
from orchestrator.backends.docker.building.bases import ChosenBase
from orchestrator.backends.docker.building.builder import DockerBuilder
from orchestrator.backends.docker.building.dockerfile.cached_builds import content_name
from orchestrator.backends.docker.engine.connection import Engine, unless_stopped
from orchestrator.backends.docker.images import Image
from orchestrator.backends.docker.registry import saved_images
from orchestrator.backends.docker.registry.layers import layer_reference, registry_address
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.errors import BackendUnavailable, NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Retry
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.util.digests import digest

_ARCHIVE = "image.tar"


@dataclass(frozen=True)
class Origin:
    """An image, and how Apptainer gets it."""

    image: Image
    uri: str
    env: Mapping[str, str] = field(default_factory=dict)
    #: Given the folder that `uri` is relative to, puts there what it names.
    stage: Callable[[Path], None] = lambda folder: None


class Origins:
    def __init__(self, context: BackendContext) -> None:
        self._context = context
        self._engine = Engine()
        self._docker = DockerBuilder(context, self._engine, Containers(self._engine, context))

    @cached_property
    def lack_of_engine(self) -> str | None:
        try:
            _ = self._engine.version
        except BackendUnavailable as why:
            return str(why).partition("; ")[0]
        return None

    def open(self, specs: Sequence[EnvironmentSpec]) -> None:
        if not self.lack_of_engine:
            self._docker.open(specs)
        elif not registry_address() and not any(spec.image and spec.image.name for spec in specs):
            raise BackendUnavailable(self._nowhere())

    def check(self) -> Check:
        if not self.lack_of_engine:
            return Check("images", "ok", "built by the Docker engine, and then converted")
        if address := registry_address():
            return Check("images", "ok", f"there is no engine, so they must have been pushed to {address}")
        return from_sentence("images", "warning", self._nowhere())

    def close(self) -> None:
        self._docker.close()

    def keeps_entrypoint(self, spec: EnvironmentSpec) -> bool:
        return self._docker.planned_base(spec).keeps_entrypoint

    def planned_name(self, spec: EnvironmentSpec, *, dry: bool) -> str:
        """From declared inputs alone, and never from what a Dockerfile gave when it was last built here."""
        base = self._docker.planned_base(spec)
        declared = dataclasses.replace(base, name=base.dockerfile.image) if base.dockerfile else base
        return self._name_on(declared, spec, dry=dry)

    def built(self, spec: EnvironmentSpec) -> Origin:
        """Raises `NotBuilt`."""
        image = self._docker.build_lasting(spec)

        def save(folder: Path) -> None:
            unless_stopped(self._context.stop, lambda: saved_images.write(self._engine, [image.id], folder / _ARCHIVE))

        # Not `docker-daemon:`, which knows nothing of contexts or ssh, and so might ask another engine.
        return Origin(self._as_used(image, spec), f"docker-archive:{_ARCHIVE}", stage=save)

    def pushed(self, spec: EnvironmentSpec) -> Origin | None:
        """None if it is in no registry. Raises `NotBuilt` if that cannot be told."""
        for base in self._bases(spec):
            name = self._name_on(base, spec, dry=False)
            # A Dockerfile's image is pushed under the name that its inputs give.
            as_pushed = base.dockerfile.image if base.dockerfile and name == base.name else name
            if listed := self._look_up(as_pushed, spec.retry):
                image = Image(name, listed.details)
                return Origin(self._as_used(image, spec), listed.uri, listed.env)
        return None

    def notices(self, spec: EnvironmentSpec, image: Image) -> Iterator[str]:
        """For an image that no engine has seen here."""
        if self._context.looks_again:
            yield "there is no engine to build images again, so they are used as they were pushed"
        yield from image.notices
        if image.labels.get(layout.ORIGIN) == layout.STAND_IN:
            yield f"the registry's images were built on {layout.BOOTSTRAP_IMAGE}, and not on the recipes' base"
            yield from bootstrap.what_it_lacks(image, spec.builds)
        dockerfile = self._docker.planned_base(spec).dockerfile
        if dockerfile and dockerfile.buildkit_syntax:
            yield (
                f"{dockerfile.path.name} has {dockerfile.buildkit_syntax}, so without an engine a change to a file "
                "that it reads may go unseen; push the image again after one"
            )

    def missing(self, spec: EnvironmentSpec, what: str = "is not there") -> NotBuilt:
        """Says how to come by the image."""
        name = self.planned_name(spec, dry=False)
        if not layout.is_layer_name(name):
            return NotBuilt(f"no registry has the image {name} for {PROCESSOR}, and {self.lack_of_engine}", "config")
        if not registry_address():
            return NotBuilt(self._nowhere(), "host")
        settings = {"HWMATRIX_REGISTRY": registry_address(), "HWMATRIX_BASE_IMAGE": machine_settings().base_image}
        words = [f"{variable}={shlex.quote(value)}" for variable, value in settings.items() if value]
        source = ["--source"] if is_installed(name) else []
        command = " ".join([*words, shlex.join(["hwmatrix", "images", "push", *source, spec.cell])])
        return NotBuilt(
            f"{layer_reference(name, PROCESSOR)} {what}, and there is no engine here to build it; "
            f"on a machine with Docker and the same source, run `{command}`",
            "config",
        )

    def _nowhere(self) -> str:
        return (
            f"Apptainer needs images from an engine or a registry, and {self.lack_of_engine}; "
            "set HWMATRIX_REGISTRY to where `hwmatrix images push` has put them"
        )

    def _name_on(self, base: ChosenBase, spec: EnvironmentSpec, *, dry: bool) -> str:
        layers = self._docker.lasting_layers(spec, base, dry=dry)
        return layers[-1].name if layers else base.name

    def _bases(self, spec: EnvironmentSpec) -> Iterator[ChosenBase]:
        """The names that the base may have had where it was pushed. BuildKit's images go by their content."""
        base = self._docker.planned_base(spec)
        if base.dockerfile is None or base.python:
            yield base
            return
        if listed := self._look_up(base.dockerfile.image, spec.retry):
            yield dataclasses.replace(base, name=content_name(Image(base.name, listed.details)))
        yield dataclasses.replace(base, name=base.dockerfile.image)

    def _look_up(self, name: str, retry: Retry) -> Listed | None:
        if layout.is_layer_name(name) and not registry_address():
            return None
        reference, context = layer_reference(name, PROCESSOR) if layout.is_layer_name(name) else name, self._context
        ask = partial(unless_stopped, context.stop, partial(look_up, reference, context.steps))
        key, label = f"look-up-{digest(reference)}", f"the image {reference}"
        return context.steps.once(key, label, retry, lambda log: ask(), action=LOOK_UP, quick=True, resumes=True)

    def _as_used(self, image: Image, spec: EnvironmentSpec) -> Image:
        """A base has no label that says whether its entrypoint is kept."""
        return image.with_labels({layout.ENTRYPOINT: "kept" if self.keeps_entrypoint(spec) else ""})
