"""The engine's calls to a registry, with the credentials of Docker's own configuration."""

import base64
import warnings
from typing import Any

from docker import auth
from docker.errors import DockerException, NotFound

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.docker.engine.connection import Engine, follow, troubles, unless_stopped
from orchestrator.backends.docker.images import Image, made_image
from orchestrator.backends.docker.registry import podman_lookup
from orchestrator.errors import BackendError
from orchestrator.util.memo import Memo

# The SDK warns of a missing helper before it fails, and the failure is reported.
warnings.filterwarnings("ignore", "docker-credential-")


class Transfers:
    """Looks up, pulls and pushes single images."""

    def __init__(self, engine: Engine, context: BackendContext) -> None:
        self._engine = engine
        self._context = context
        self._logins: Memo[dict[str, str]] = Memo()

    def digest(self, reference: str) -> str | None:
        """Asks the registry, without pulling. None if it answers that it has no such image."""
        look_up = podman_lookup.look_up if self._engine.flavour.is_podman else _look_up
        with troubles(f"look up {reference}"):
            login = self._login(reference)
            return unless_stopped(self._context.stop, lambda: look_up(self._engine.api, reference, login))

    def pull(self, reference: str, log: Log) -> Image:
        self._stream("pull", reference, log)
        return made_image(self._engine, reference)

    def push(self, reference: str, log: Log) -> None:
        self._stream("push", reference, log)
        if self.digest(reference) is None:
            raise BackendError(f"the Docker engine broke off before {reference} was pushed", cause="engine")

    def _stream(self, verb: str, reference: str, log: Log) -> None:
        def events() -> Any:
            call = getattr(self._engine.api, verb)
            return call(reference, stream=True, decode=True, auth_config=self._login(reference))

        unless_stopped(self._context.stop, lambda: follow(f"{verb} {reference}", events, log))

    def _login(self, reference: str) -> dict[str, str]:
        host = auth.resolve_repository_name(reference)[0]
        login = self._logins.get(host, lambda: read_login(host))
        fields = {name.lower(): value for name, value in login.items()}
        if password := fields.get("password"):
            self._context.steps.conceal(password)
            self._context.steps.conceal(base64.b64encode(f"{fields.get('username')}:{password}".encode()).decode())
        self._context.steps.conceal(fields.get("identitytoken", ""))
        return login


def _look_up(api: Any, reference: str, login: dict[str, str]) -> str | None:
    try:
        return str(api.inspect_distribution(reference, login)["Descriptor"]["digest"])
    except NotFound:
        return None


def read_login(host: str, file: str | None = None) -> dict[str, str]:
    """From Docker's config.json, or from that file of the same format."""
    try:
        config = auth.load_config(file)
    except (DockerException, ValueError, TypeError, AttributeError):
        raise BackendError(f"a login in {file or 'config.json'} is damaged; log in again", cause="host") from None
    try:
        return dict(config.resolve_authconfig(host) or {})
    except (DockerException, ValueError, LookupError, TypeError):
        # Not the error's own text, which may quote a password that the helper printed.
        helper = f"docker-credential-{config.get_credential_store(host)}"
        raise BackendError(
            f"the credential helper {helper} is missing or fails for {host}; repair it, or remove it from "
            "Docker's config.json",
            cause="host",
        ) from None
