"""The image at the bottom: found, pulled, built from a Dockerfile, or stood in for by the bootstrap image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from docker.credentials.errors import StoreError

from orchestrator.backends.docker import archives, layout
from orchestrator.backends.docker.building import dockerfiles
from orchestrator.backends.docker.building.dockerfiles import Dockerfile
from orchestrator.backends.docker.engine.connection import Engine, follow, unless_stopped
from orchestrator.backends.docker.images import Image, find_image, made_image
from orchestrator.backends.docker.registry.transfers import Transfers
from orchestrator.build_context import BuildContext, Log
from orchestrator.errors import BackendError, BackendUnavailable, NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.packages.layers import Packages
from orchestrator.plan.cell import Base, Retry
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.util import build_locks, paths
from orchestrator.util.digests import digest
from orchestrator.util.disk_cache import recall, remember
from orchestrator.util.memo import Memo

DEFAULT_PYTHON = "3.11"
_DEFAULT = Base(dockerfile="python/Dockerfile", builtin=True)
#: How long a registry that was out of reach is left alone, where the bootstrap image can stand in.
_REST_SECONDS = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class ChosenBase:
    name: str
    dockerfile: Dockerfile | None = None
    #: Whether it gets pytest, as every base but the cell's own does.
    equipped: bool = True
    from_recipe: bool = False
    #: Its Python, where that is known without looking inside.
    python: str | None = None

    @property
    def pulls(self) -> list[str]:
        return self.dockerfile.parents if self.dockerfile else [self.name]


class Bases:
    def __init__(self, engine: Engine, context: BuildContext, packages: Packages) -> None:
        self._engine = engine
        self._context = context
        self._packages = packages
        self._transfers = Transfers(engine, context)
        self._chosen: Memo[ChosenBase] = Memo()
        self._images: Memo[Image] = Memo()

    def choose(self, spec: EnvironmentSpec) -> ChosenBase:
        """Needs no engine."""
        own = spec.image
        if own is None and (name := machine_settings().base_image):
            return ChosenBase(name=name)
        base = own or next((build.base for build in spec.builds if build.base), _DEFAULT)
        python = (spec.python or DEFAULT_PYTHON) if base.builtin else None

        def choose() -> ChosenBase:
            dockerfile = None
            if base.dockerfile:
                root = paths.IMAGES if base.builtin else self._context.root
                args = {**({"PYTHON": python} if python else {}), **dict(base.args)}
                dockerfile = Dockerfile(root / base.dockerfile, root, args)
            name = dockerfile.image if dockerfile else str(base.name)
            return ChosenBase(name=name, dockerfile=dockerfile, equipped=not own, from_recipe=not own, python=python)

        return self._chosen.get((base, python, own is None), choose)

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
            f"no base image can be pulled ({failure}); `hwmatrix images bootstrap` makes one without a registry"
        )

    def get(self, base: ChosenBase, retry: Retry) -> Image:
        return self._images.get((base.name, base.from_recipe), lambda: self._get(base, retry))

    def here(self, base: ChosenBase) -> Image | None:
        """What `get` would give, if that takes neither a pull nor a build."""
        found = find_image(self._engine, base.name)
        if found and not (base.dockerfile and self._is_stale(found, base)):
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

            self._context.steps.once(f"find-{digest(name)}", f"connection to the registry of {name}", retry, ask)

    def _pull(self, name: str, retry: Retry) -> None:
        if not find_image(self._engine, name):
            self._context.steps.once(
                f"pull-{digest(name)}", f"local copy of {name}", retry, lambda log: self._transfers.pull(name, log)
            )

    def _build(self, base: ChosenBase, dockerfile: Dockerfile, retry: Retry) -> Image:
        labels = {
            layout.KIND: "base",
            layout.CHECKOUT: layout.checkout(self._context.root),
            layout.FAMILY: digest(self._parents(base)),
        }
        # The engine keeps these arguments out of the image's history.
        proxies = {name: value for name, value in self._packages.settings.env("").items() if "_proxy" in name.lower()}
        options: dict[str, object] = {"tag": base.name, "labels": labels, "network_mode": "host"}
        options["buildargs"] = proxies | dockerfile.args
        options |= {"dockerfile": dockerfiles.NAME, "forcerm": True, "rm": True, "nocache": self._context.rebuild}

        def build(log: Log) -> Image:
            self._packages.context_files(None, {})
            with (
                build_locks.building(base.name, self._context.stop),
                archives.packed(archives.file_members(dockerfile.files)) as context,
            ):
                try:
                    follow(
                        "build the Dockerfile",
                        lambda: self._engine.api.build(fileobj=context, custom_context=True, decode=True, **options),
                        log,
                    )
                except StoreError:  # The SDK asks the helper for every login that it has.
                    remedy = "mend it, or take it out of Docker's config.json"
                    raise BackendError(
                        f"Docker's credential helper is missing or fails; {remedy}", cause="host"
                    ) from None
            return made_image(self._engine, base.name)

        return self._context.steps.once(
            base.name, "base image", retry, lambda log: unless_stopped(self._context.stop, lambda: build(log))
        )
