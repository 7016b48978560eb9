"""The engine's calls to a registry, with the credentials of Docker's own configuration."""

import base64
import warnings
from typing import Any

from docker import auth
from docker.errors import DockerException, NotFound

from orchestrator.backends.api import BackendError, BuildContext, Log
from orchestrator.backends.docker.engine.connection import Engine, follow, troubles, unless_stopped
from orchestrator.backends.docker.images import Image, made_image
from orchestrator.util.digests import Memo

# The SDK warns of a missing helper before it fails, and the failure is reported.
warnings.filterwarnings("ignore", "docker-credential-")


class Transfers:
    def __init__(self, engine: Engine, context: BuildContext) -> None:
        self._engine = engine
        self._context = context
        self._logins: Memo[dict[str, str]] = Memo()

    def digest(self, reference: str) -> str | None:
        """None if the registry answers that it has no such image."""
        with troubles(f"look up {reference}"):
            login = self._login(reference)
            try:
                found = unless_stopped(
                    self._context.stop, lambda: self._engine.api.inspect_distribution(reference, login)
                )
            except NotFound as error:
                if error.explanation == "Not Found" and self._engine.is_podman():  # The call itself is unknown.
                    remedy = "use Docker, or unset HWMATRIX_REGISTRY"
                    raise BackendError(
                        f"this Podman cannot ask a registry what it holds; {remedy}", cause="host"
                    ) from error
                return None
        return str(found["Descriptor"]["digest"])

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
        login = self._logins.get(host, lambda: _read_login(host))
        fields = {name.lower(): value for name, value in login.items()}
        if password := fields.get("password"):
            self._context.steps.conceal(password)
            self._context.steps.conceal(base64.b64encode(f"{fields.get('username')}:{password}".encode()).decode())
        self._context.steps.conceal(fields.get("identitytoken", ""))
        return login


def _read_login(host: str) -> dict[str, str]:
    config = auth.load_config()
    try:
        return dict(config.resolve_authconfig(host) or {})
    except (DockerException, ValueError, LookupError, TypeError):
        # Not the error's own text, which may quote a password that the helper printed.
        helper = f"docker-credential-{config.get_credential_store(host)}"
        raise BackendError(
            f"the credential helper {helper} is missing or fails for {host}; mend it, or take it out of "
            "Docker's config.json",
            cause="host",
        ) from None
