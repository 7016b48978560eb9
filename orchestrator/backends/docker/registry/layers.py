"""Layers in HWMATRIX_REGISTRY. They share one repository, so there is one to create and one to grant rights on."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

from orchestrator.backend_context import LOOK_UP, PULL, PUSH, Action, BackendContext, Log
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.images import Image, made_image
from orchestrator.backends.docker.registry.transfers import Transfers
from orchestrator.errors import BackendError, InputError, NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Retry
from orchestrator.util import build_locks
from orchestrator.util.digests import digest
from orchestrator.util.disk_cache import remember

T = TypeVar("T")
#: Why a pulled image will not do here, or None.
Objection = Callable[[Image], str | None]

_HOST = r"(?:localhost|[\w-]+(?:\.[\w-]+)+|[\w-]+(?=:)|\[[0-9a-fA-F:]+\])(?::\d+)?"
_ADDRESS = re.compile(rf"{_HOST}(?:/[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*)*", re.ASCII)
_REFUSED = re.compile(r"unauthorized|denied|no basic auth|forbidden|authentication required", re.IGNORECASE)


def registry_address() -> str:
    """HWMATRIX_REGISTRY, checked. Empty if none is set."""
    address = machine_settings().registry
    if address and not _ADDRESS.fullmatch(address):
        # Not quoted, since it may hold a password.
        raise InputError(
            "HWMATRIX_REGISTRY: write a host and a lower-case path, such as registry.example.com/team, "
            "with no scheme, tag or password"
        )
    return address


def layer_reference(name: str, processor: str, origin: str = "") -> str:
    """A layer's name in the registry. It adds what content names leave out: the processor and the base's image."""
    parts = [*name.removeprefix("hwmatrix-").split(":"), "" if processor == "amd64" else processor, origin]
    return f"{registry_address()}/hwmatrix:{'-'.join(filter(None, parts))}"


class Registry:
    """Finds, pulls and pushes layers by their content names."""

    def __init__(self, engine: Engine, context: BackendContext) -> None:
        self.address = registry_address()
        self._engine = engine
        self._context = context
        self._transfers = Transfers(engine, context)
        self._given_up = False

    @property
    def usable(self) -> bool:
        return bool(self.address) and not self._given_up and not self._context.looks_again

    @contextmanager
    def optional(self) -> Iterator[None]:
        """A run can do without the registry. After one failure it says so, and waits for it no more."""
        try:
            yield
        except NotBuilt as error:
            is_first, self._given_up = not self._given_up, True
            if is_first:
                self._context.steps.notice(f"cannot pull from {self.address}, so images are built here: {error}")

    def reference(self, name: str, origin: str = "") -> str:
        return layer_reference(name, self._engine.version.get("Arch", ""), origin)

    def held(self, names: Sequence[str], retry: Retry) -> dict[str, str]:
        """Those that the registry has, each with `STAND_IN` if it is tagged as built on that, or else nothing."""

        def ask(log: Log) -> dict[str, str]:
            origins = {}
            for name in names:
                if held := self._digest(name):
                    is_stand_in = held == self._digest(name, layout.STAND_IN)
                    origins[name] = layout.STAND_IN if is_stand_in else ""
            return origins

        return self._step(LOOK_UP, f"held-{digest(names)}", f"the images in {self.address}", retry, ask)

    def pull(self, name: str, retry: Retry, objection: Objection) -> Image | None:
        """Pulls one layer. None, with a notice, if its labels show that it will not do."""
        reference = self.reference(name)

        def pull(log: Log) -> Image | None:
            with build_locks.building(reference, self._context.stop), self._untagged(reference):
                image = self._transfers.pull(reference, log)
                why = (
                    objection(image)
                    if image.labels.get(layout.NAME) == name
                    else "has labels that do not match its name"
                )
                if why:
                    self._context.steps.notice(f"{reference} is not used, since it {why}")
                    return None
                self._tag(image, name)
            remember(layout.PULLED, digest(image.id), layout.checkout(self._context.root))
            return made_image(self._engine, name)

        return self._step(PULL, f"pull-{name}", reference, retry, pull)

    def has_all(self, names: Sequence[str], origin: str, retry: Retry) -> bool:
        """Whether pushing these would change nothing."""

        def ask(log: Log) -> bool:
            return all(self._is_there(name, origin) for name in names)

        return self._step(LOOK_UP, f"has-{digest(names, origin)}", f"the images in {self.address}", retry, ask)

    def push(self, image: Image, retry: Retry, *, replacing: bool = False) -> bool:
        """Pushes one layer; False if it was there. A second tag tells its origin, so that later pushes need no pull."""
        origin = image.labels.get(layout.ORIGIN, "")

        def push(log: Log) -> bool:
            if not replacing and self._is_there(image.name, origin):
                return False
            with build_locks.building(self.reference(image.name), self._context.stop):
                for reference in dict.fromkeys((self.reference(image.name, origin), self.reference(image.name))):
                    self._tag(image, reference)
                    with self._untagged(reference):
                        self._transfers.push(reference, log)
            return True

        return self._step(PUSH, f"push-{image.name}", image.name, retry, push)

    def publish(self, key: str, label: str, retry: Retry, image: Callable[[], AbstractContextManager[Image]]) -> str:
        """Pushes one image under a tag of `key`, unless that is there, and gives its name by digest.

        A layer's own name would not do: another machine may have pushed other packages under it.
        """
        reference = f"{self.address}/hwmatrix:pod-{key}"

        def push(log: Log) -> str:
            held = None
            with suppress(BackendError):  # The push meets the same trouble, and says more of it.
                held = None if self._context.rebuild else self._transfers.digest(reference)
            if held is None:
                with build_locks.building(reference, self._context.stop), image() as made, self._untagged(reference):
                    self._tag(made, reference)
                    self._transfers.push(reference, log)
            return f"{self.address}/hwmatrix@{held or self._transfers.digest(reference)}"

        return self._step(PUSH, f"publish-{key}", label, retry, push)

    def _is_there(self, name: str, origin: str) -> bool:
        """What was built on the stand-in never displaces the real thing, and always gives way to it."""
        try:
            held = self._digest(name)
        except BackendError as error:
            if not _REFUSED.search(str(error)):
                raise
            return False  # Some registries say this of a repository that the first push creates.
        if held is None:
            return False
        is_stand_in = held == self._digest(name, layout.STAND_IN)
        if origin == layout.STAND_IN:
            return not (is_stand_in and self._context.looks_again)
        return not is_stand_in and not self._context.looks_again and held == self._digest(name, origin)

    def _digest(self, name: str, origin: str = "") -> str | None:
        return self._transfers.digest(self.reference(name, origin))

    def _step(self, action: Action, key: str, label: str, retry: Retry, work: Callable[[Log], T]) -> T:
        def explained(log: Log) -> T:
            try:
                return work(log)
            except BackendError as error:
                if error.cause or not (refusal := _REFUSED.search(str(error))):
                    raise
                log(f"{error}\n".encode())
                host = self.address.partition("/")[0]
                remedy = f"run `docker login {host}` as a user who has rights on {self.address}/hwmatrix"
                raise BackendError(f"{host} refused the login ({refusal[0]}); {remedy}", cause="host") from error

        return self._context.steps.once(
            key, label, retry, explained, action=action, quick=action is LOOK_UP, resumes=True
        )

    def _tag(self, image: Image, name: str) -> None:
        self._engine.call("tag an image", functools.partial(self._engine.api.tag, image.id, *name.rsplit(":", 1)))

    @contextmanager
    def _untagged(self, reference: str) -> Iterator[None]:
        """Only content names stay in the engine, since `prune` spares an image that has any other."""
        try:
            yield
        finally:
            with suppress(BackendError):
                self._engine.find("remove a tag", functools.partial(self._engine.api.remove_image, reference))
