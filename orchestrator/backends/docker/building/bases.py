"""The image at the bottom: found, pulled, built from a Dockerfile, or stood in for by the bootstrap image."""

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.backend_context import LOOK_UP, PULL, BackendContext, Log
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.dockerfile import api_builds
from orchestrator.backends.docker.building.dockerfile.cached_builds import CachedBuilds, proxies_for_builds
from orchestrator.backends.docker.building.dockerfile.reading import Dockerfile
from orchestrator.backends.docker.building.dockerfile.request import BuildRequest
from orchestrator.backends.docker.engine.connection import Engine, unless_stopped
from orchestrator.backends.docker.images import Image, find_image, made_image
from orchestrator.backends.docker.registry.layers import Registry
from orchestrator.backends.docker.registry.transfers import Transfers
from orchestrator.errors import BackendError, BackendUnavailable, NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.packages.layers import Packages
from orchestrator.plan.cell import Base, Retry
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.source.snapshot import commit_of, original
from orchestrator.util import build_locks, paths
from orchestrator.util.digests import digest
from orchestrator.util.disk_cache import recall, remember
from orchestrator.util.memo import Memo

DEFAULT_PYTHON = "3.11"
_DEFAULT = Base(dockerfile="python/Dockerfile", builtin=True)
#: How long a registry that was out of reach is left alone, where the bootstrap image can stand in.
_REST_SECONDS = 24 * 3600
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})")


@dataclass(frozen=True, kw_only=True)
class ChosenBase:
    """The image that an environment stands on, and how to come by it."""

    name: str
    dockerfile: Dockerfile | None = None
    #: Whether it has been built already, and is named by its content.
    is_built: bool = False
    #: Whether it gets pytest, as every base but the cell's own does.
    equipped: bool = True
    from_recipe: bool = False
    #: Its Python, where that is known without looking inside.
    python: str | None = None
    keeps_entrypoint: bool = False

    @property
    def key(self) -> str:
        """What the names of the layers above take from it."""
        return f"{self.name} with its entrypoint" if self.keeps_entrypoint else self.name

    @property
    def pulls(self) -> list[str]:
        if self.is_built:
            return []
        return self.dockerfile.parents if self.dockerfile else [self.name]


class Bases:
    """Chooses each environment's base, and brings it here."""

    def __init__(self, engine: Engine, context: BackendContext, packages: Packages) -> None:
        self._engine = engine
        self._context = context
        self._packages = packages
        self._transfers = Transfers(engine, context)
        self._cached_builds = CachedBuilds(engine, context, packages)
        self._chosen: Memo[ChosenBase] = Memo()
        self._images: Memo[Image] = Memo()

    def choose(self, spec: EnvironmentSpec) -> ChosenBase:
        """Needs no engine, so where a build names the base, this has the name from the last one."""
        return self._choose(spec, may_build=False)

    def resolve(self, spec: EnvironmentSpec) -> ChosenBase:
        """Builds the base where that is what names it. Raises `NotBuilt`."""
        return self._choose(spec, may_build=True)

    def push(self, base: ChosenBase, retry: Retry) -> dict[str, bool]:
        """By reference, whether it had to be pushed. Most bases need not be, since their layers hold them."""
        if base.is_built and base.dockerfile:
            return self._cached_builds.push(base.name, base.dockerfile, retry)
        return {}

    def push_alone(self, base: ChosenBase, retry: Retry) -> dict[str, bool]:
        """With no layer on it, only a Dockerfile's image is pushed: a machine with no engine cannot build it."""
        if base.is_built or not base.dockerfile:
            return self.push(base, retry)
        registry, image = Registry(self._engine, self._context), self.get(base, retry)
        labelled = image.with_labels({layout.ORIGIN: self.origin(base)})
        return {registry.reference(base.name): registry.push(labelled, retry)}

    def _choose(self, spec: EnvironmentSpec, *, may_build: bool) -> ChosenBase:
        own = spec.image
        if own is None and (name := machine_settings().base_image):
            return ChosenBase(name=name)
        base = own or next((build.base for build in spec.builds if build.base), _DEFAULT)
        python = (spec.python or DEFAULT_PYTHON) if base.builtin else None

        def choose() -> ChosenBase:
            if base.name:
                chosen = ChosenBase(name=_expanded(base.name))
            elif python:
                args = {"PYTHON": python, **dict(base.args)}
                builtin = Dockerfile(paths.IMAGES / str(base.dockerfile), paths.IMAGES, args)
                chosen = ChosenBase(name=builtin.image, dockerfile=builtin)
            else:
                chosen = self._of_dockerfile(base, spec, may_build=may_build)
            return dataclasses.replace(
                chosen, equipped=not own, from_recipe=not own, python=python, keeps_entrypoint=base.entrypoint
            )

        return self._chosen.get((base, python, own is None, may_build), choose)

    def _of_dockerfile(self, base: Base, spec: EnvironmentSpec, *, may_build: bool) -> ChosenBase:
        builds, root, key = self._cached_builds, self._context.root, digest(base)
        if name := builds.settled_name(key):
            return ChosenBase(name=name, is_built=True)
        dockerfile = _read(base, root)
        if not may_build:
            name = builds.last_name(key, dockerfile)
        elif builds.takes(dockerfile, from_recipe=spec.image is None):
            # That copy has links in place of ignored files, of which a commit has none.
            if self._context.for_other_machines and not commit_of(root):
                dockerfile = _read(base, original(root))
            name = builds.build(key, dockerfile, spec.retry)
        return ChosenBase(name=name or dockerfile.image, dockerfile=dockerfile, is_built=bool(name))

    def require(self, specs: Sequence[EnvironmentSpec], spared: Callable[[EnvironmentSpec], bool]) -> None:
        """Raise `BackendUnavailable` if recipes' bases are needed and there is no way to any of them."""
        wanted = {}
        for spec in specs:
            try:
                base = self.choose(spec)
            except NotBuilt:
                continue  # It is reported as the cell's result.
            if base.from_recipe:
                wanted[base.name] = base, spec.retry
        if not wanted or any(find_image(self._engine, name) for name in (layout.BOOTSTRAP_IMAGE, *wanted)):
            return
        if any(map(spared, specs)):
            return
        failure = None
        for base, retry in wanted.values():
            try:
                self._reach(base, retry)
                return
            except NotBuilt as error:
                failure = error
                if error.cause != "config":
                    break
        raise BackendUnavailable(
            f"no base image can be pulled ({failure}); "
            f"to use containers without a registry, run `hwmatrix images bootstrap` once"
        )

    def get(self, base: ChosenBase, retry: Retry) -> Image:
        return self._images.get((base.name, base.from_recipe), lambda: self._get(base, retry))

    def here(self, base: ChosenBase) -> Image | None:
        """What `get` would give, if that takes neither a pull nor a build."""
        found = find_image(self._engine, base.name)
        if found and (base.is_built or not base.dockerfile or not self._is_stale(found, base)):
            return found
        resting = not self._context.rebuild and recall("unreachable", digest(base.pulls), within=_REST_SECONDS)
        return self._stand_in(base) if resting else None

    def origin(self, base: ChosenBase) -> str:
        """Which images the user's own base starts from here, alike on every engine. Empty if any will do."""
        images = [] if base.from_recipe else [find_image(self._engine, name) for name in base.pulls]
        layers = [image.details["RootFS"].get("Layers") for image in images if image]
        return digest(layers) if images and all(images) else ""

    def _get(self, base: ChosenBase, retry: Retry) -> Image:
        if found := self.here(base):
            return found
        if base.is_built:
            raise BackendError(f"the image {base.name}, which the Dockerfile gave, is not on this engine", cause="host")
        try:
            for name in base.pulls:
                self._pull(name, retry)
        except NotBuilt:
            if not (stand_in := self._stand_in(base)):
                raise
            remember("unreachable", digest(base.pulls), "yes")
            return stand_in
        return self._build(base, base.dockerfile, retry) if base.dockerfile else made_image(self._engine, base.name)

    def _stand_in(self, base: ChosenBase) -> Image | None:
        return find_image(self._engine, layout.BOOTSTRAP_IMAGE) if base.from_recipe else None

    def _parents(self, base: ChosenBase) -> list[str]:
        return [image.id for name in base.pulls if (image := find_image(self._engine, name))]

    def _is_stale(self, image: Image, base: ChosenBase) -> bool:
        parents = self._parents(base)
        changed = len(parents) == len(base.pulls) and image.labels.get(layout.FAMILY) != digest(parents)
        return self._context.rebuild or changed

    def _reach(self, base: ChosenBase, retry: Retry) -> None:
        """Asks the registry without pulling, which is left until the cell's turn."""
        for name in (name for name in base.pulls[:1] if not find_image(self._engine, name)):

            def ask(log: Log, name: str = name) -> None:
                if self._transfers.digest(name) is None:
                    raise BackendError(f"the registry has no image {name}", cause="config")

            self._context.steps.once(
                f"find-{digest(name)}", f"the image {name}", retry, ask, action=LOOK_UP, quiet=True
            )

    def _pull(self, name: str, retry: Retry) -> None:
        if not find_image(self._engine, name):
            self._context.steps.once(
                f"pull-{digest(name)}",
                name,
                retry,
                lambda log: self._transfers.pull(name, log),
                action=PULL,
                resumes=True,
            )

    def _build(self, base: ChosenBase, dockerfile: Dockerfile, retry: Retry) -> Image:
        labels = {
            layout.KIND: "base",
            layout.CHECKOUT: layout.checkout(self._context.root),
            layout.FAMILY: digest(self._parents(base)),
        }

        def build(log: Log) -> Image:
            request = BuildRequest(
                dockerfile=dockerfile,
                tag=base.name,
                labels=labels,
                proxies=proxies_for_builds(self._packages),
                from_scratch=self._context.rebuild,
            )
            with build_locks.building(base.name, self._context.stop):
                api_builds.build_from_copied_files(self._engine, request, log)
            return made_image(self._engine, base.name)

        return self._context.steps.once(
            base.name, "base image", retry, lambda log: unless_stopped(self._context.stop, lambda: build(log))
        )


def _read(base: Base, root: Path) -> Dockerfile:
    def placed(path: str) -> Path:
        """A copy of the project has nothing of what lies outside it."""
        return (original(root) if os.path.normpath(path).startswith("..") else root) / path

    context = placed(base.context) if base.context else None
    return Dockerfile(placed(str(base.dockerfile)), root, dict(base.args), target=base.target, context=context)


def _expanded(name: str) -> str:
    def value_of(found: re.Match[str]) -> str:
        variable, default = found[1] or found[2], found[3]
        value = machine_settings().environ.get(variable) or default
        if value is None:
            raise NotBuilt(f"image: {name} needs the variable {variable}, which is not set", "config")
        return value

    expanded = _VARIABLE.sub(value_of, name)
    if not re.fullmatch(r"\w[\w.:/@+-]*|\[.+", expanded):
        raise NotBuilt(f"image: {name} gives '{expanded}', which cannot name an image", "config")
    return expanded
