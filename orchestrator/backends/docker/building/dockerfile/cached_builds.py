"""Dockerfiles that are built at every run, so that the builder's cache decides. The image is named by its content."""

import re
import uuid
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from orchestrator.backend_context import PULL, BackendContext, Log
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.dockerfile import api_builds, buildkit
from orchestrator.backends.docker.building.dockerfile.reading import Dockerfile
from orchestrator.backends.docker.building.dockerfile.request import BuildRequest
from orchestrator.backends.docker.engine.connection import Engine, unless_stopped
from orchestrator.backends.docker.images import Image, find_image, made_image
from orchestrator.backends.docker.registry.layers import Registry
from orchestrator.backends.docker.registry.transfers import Transfers
from orchestrator.errors import BackendError, NotBuilt
from orchestrator.packages.layers import Packages
from orchestrator.plan.cell import Retry
from orchestrator.util import build_locks, paths
from orchestrator.util.digests import digest
from orchestrator.util.disk_cache import recall, remember

#: What an image does to its containers. Labels are left out, since ours name the checkout.
_SETTINGS = ("Env", "User", "Entrypoint", "Cmd", "WorkingDir", "Volumes", "ExposedPorts", "StopSignal", "Healthcheck")
_LAST_BUILT = "dockerfiles"
#: In a copy of the project that is for other machines: the names that its Dockerfiles gave.
_SETTLED = ".hwmatrix/bases"
_FIRST_DOCKER_WITH_HERE_DOCUMENTS = (23, 0)


class CachedBuilds:
    """Its methods take a `key` for what the matrix file declares, since a copy of the project has other paths."""

    def __init__(self, engine: Engine, context: BackendContext, packages: Packages) -> None:
        self._engine = engine
        self._context = context
        self._packages = packages
        self._transfers = Transfers(engine, context)

    @cached_property
    def _buildx(self) -> list[str] | None:
        return buildkit.find_buildx()

    @cached_property
    def _registry(self) -> Registry:
        return Registry(self._engine, self._context)

    def takes(self, dockerfile: Dockerfile, *, from_recipe: bool) -> bool:
        """Otherwise it is named by our reading of it, which a recipe's needs, to have a stand-in."""
        if dockerfile.buildkit_syntax:
            return True
        return not from_recipe and not self._engine.flavour.is_podman and bool(self._buildx)

    def settled_name(self, key: str) -> str | None:
        """A cluster's nodes take the image that was built when the run was submitted."""
        note = self._note(key)
        return note.read_text() if note.is_file() else None

    def last_name(self, key: str, dockerfile: Dockerfile) -> str | None:
        """What its last build from this checkout gave. Needs no engine."""
        name = recall(_LAST_BUILT, self._in_this_checkout(key))
        return name if name and (dockerfile.buildkit_syntax or self._buildx) else None

    def build(self, key: str, dockerfile: Dockerfile, retry: Retry) -> str:
        """Gives the image's name. Raises `NotBuilt`."""
        if lack := self._lack(dockerfile):
            raise NotBuilt(f"{dockerfile.path.name} has {dockerfile.buildkit_syntax}, {lack}", "host")
        try:
            name = self._context.steps.once(f"base-{key}", "base image", retry, partial(self._build, dockerfile))
        except NotBuilt:
            if not (pushed := self._pull_as_pushed(dockerfile, retry)):
                raise
            name = pushed
        remember(_LAST_BUILT, self._in_this_checkout(key), name)
        if self._context.for_other_machines:
            paths.write_atomically(self._note(key), name.encode())
        return name

    def push(self, name: str, dockerfile: Dockerfile, retry: Retry) -> dict[str, bool]:
        """Other machines come to the same image, and so to the same layers, by taking this one as their cache."""
        built = made_image(self._engine, name).with_labels({layout.ORIGIN: name.partition(":")[2]})
        was_pushed = self._registry.push(Image(dockerfile.image, built.details), retry)
        return {self._registry.reference(dockerfile.image): was_pushed}

    def _lack(self, dockerfile: Dockerfile) -> str | None:
        flavour = self._engine.flavour
        if flavour.is_podman:
            return None
        if not self._buildx:
            return "which only BuildKit builds; install Docker's buildx plugin, and do not set DOCKER_BUILDKIT=0"
        names_its_syntax = re.search(rb"(?im)^\W*#\s*syntax\s*=", dockerfile.text)
        is_too_old = flavour.numbers < _FIRST_DOCKER_WITH_HERE_DOCUMENTS
        if dockerfile.has_here_document and is_too_old and not names_its_syntax:
            return f"which Docker {flavour.release} builds only if the first line is `# syntax=docker/dockerfile:1`"
        return None

    def _build(self, dockerfile: Dockerfile, log: Log) -> str:
        context, registry = self._context, self._registry
        request = BuildRequest(
            dockerfile=dockerfile,
            tag=f"hwmatrix-base:unnamed-{uuid.uuid4().hex[:16]}",
            labels={layout.KIND: "base", layout.CHECKOUT: layout.checkout(context.root)},
            proxies=proxies_for_builds(self._packages),
            from_scratch=context.rebuild,
            ignored=dockerfile.ignored(context.sources.outputs),
            cache_from=registry.reference(dockerfile.image) if registry.usable else None,
        )
        if self._buildx is None or self._engine.flavour.is_podman:
            unless_stopped(context.stop, lambda: api_builds.build_from_whole_context(self._engine, request, log))
            return self._name_by_content(request.tag)
        parents = buildkit.build(self._buildx, request, log, context.stop)
        if not registry.address:  # With one, BuildKit may have needed none of their layers.
            self._keep_here(parents, log)
        return self._name_by_content(request.tag)

    def _keep_here(self, parents: set[str], log: Log) -> None:
        """Or BuildKit would ask their registries at every run, and start over whenever a tag moves."""
        for parent in parents:
            with suppress(BackendError):
                if not find_image(self._engine, parent):
                    self._transfers.pull(parent, log)

    def _name_by_content(self, passing_name: str) -> str:
        """An image that has the name already keeps it, since layers know their parent by its id."""
        image, api = made_image(self._engine, passing_name), self._engine.api
        name = content_name(image)
        with build_locks.building(name, self._context.stop):
            if not find_image(self._engine, name):
                self._engine.call("tag an image", partial(api.tag, image.id, *name.split(":")))
        with suppress(BackendError):
            self._engine.find("remove a tag", partial(api.remove_image, passing_name, noprune=True))
        return name

    def _pull_as_pushed(self, dockerfile: Dockerfile, retry: Retry) -> str | None:
        """For a machine that reaches the team's registry and not the parents'. Only if our reading can vouch for it."""
        registry, steps = self._registry, self._context.steps
        if dockerfile.buildkit_syntax or not registry.usable:
            return None
        if all(find_image(self._engine, parent) for parent in dockerfile.parents):
            return None
        reference = registry.reference(dockerfile.image)

        def pull(log: Log) -> str:
            self._transfers.pull(reference, log)
            return self._name_by_content(reference)

        with registry.optional():
            if registry.held([dockerfile.image], retry):
                name = steps.once(f"pull-{dockerfile.image}", reference, retry, pull, action=PULL)
                steps.notice(f"{dockerfile.path.name} cannot be built here, so {reference} is used")
                return name
        return None

    def _note(self, key: str) -> Path:
        return self._context.root / _SETTLED / key

    def _in_this_checkout(self, key: str) -> str:
        return digest(layout.checkout(self._context.root), key)


def content_name(image: Image) -> str:
    settings = [image.config.get(setting) or None for setting in _SETTINGS]
    return layout.image_name("base", image.details["RootFS"].get("Layers"), settings)


def proxies_for_builds(packages: Packages) -> dict[str, str]:
    packages.context_files(None, {})  # Has the passwords in them masked.
    return {name: value for name, value in packages.settings.env("").items() if "_proxy" in name.lower()}
