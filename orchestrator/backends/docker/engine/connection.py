"""The connection to the engine, and its failures as `BackendError`."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from functools import cached_property
from http.client import HTTPException
from typing import Any, TypeVar

import docker
import tenacity
from docker.auth import load_config
from docker.errors import APIError, DockerException, NotFound
from docker.utils.config import find_config_file
from requests import RequestException, Response
from urllib3.exceptions import HTTPError

from orchestrator.backend_context import Log
from orchestrator.backends.docker.engine.endpoint import find_endpoint
from orchestrator.backends.docker.engine.flavours import Flavour, detect
from orchestrator.backends.docker.engine.transport import Transport, first_reason
from orchestrator.errors import BackendError, BackendUnavailable, Cancelled
from orchestrator.util.threads import abandonable

T = TypeVar("T")
#: Commits and removals walk an image's whole file system on some storage drivers.
_TIMEOUT_SECONDS = 1800
_log = logging.getLogger(__name__)


@contextmanager
def troubles(doing: str) -> Iterator[None]:
    """Turns the SDK's failures into `BackendError`. A refusal is left for its text to explain."""
    try:
        yield
    except APIError as error:
        gateway = error.status_code in (502, 503, 504)
        raise BackendError(
            f"cannot {doing}: {error.explanation or error}", cause="engine" if gateway else None
        ) from error
    except (OSError, HTTPError, HTTPException) as error:
        _log.debug("no whole answer while trying to %s: %s", doing, type(error).__name__)
        if getattr(error, "errno", None) is not None and not isinstance(error, ConnectionError):
            raise BackendError(f"cannot {doing}: {error}") from error
        raise BackendError(f"lost the Docker engine while trying to {doing}: {error}", cause="engine") from error
    except DockerException as error:
        raise BackendError(f"cannot {doing}: {error}") from error


def answer_or_raise(response: Response) -> Response:
    """Checks the answer to a call that the SDK has no method for, and raises what the SDK would."""
    if response.ok:
        return response
    with response:
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        fields = response.json() if is_json else {}
        explanation = fields.get("message") or fields.get("error") or response.text
    kind = NotFound if response.status_code == 404 else APIError
    raise kind(response.reason, response, explanation)


def may_pass(error: BaseException) -> bool:
    """Whether the same call may succeed a moment later."""
    original = error.__cause__
    failed_inside = isinstance(original, APIError) and original.is_server_error()
    return isinstance(error, BackendError) and (error.cause == "engine" or failed_inside)


def retrying(when: Callable[[BaseException], bool] = may_pass, attempts: int = 6) -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(when),
        stop=tenacity.stop_after_attempt(attempts),
        wait=tenacity.wait_exponential(multiplier=0.1) + tenacity.wait_random(0, 0.05),
        reraise=True,
    )


def _check_logins() -> None:
    """The SDK decodes every login as it makes a client, and one that it cannot would pass for a silent engine."""
    try:
        load_config()
    except (DockerException, ValueError, TypeError, AttributeError):
        # Not the error's own text, which may quote a part of a password.
        raise BackendUnavailable(
            f"a login in {find_config_file()!s} is damaged; each `auth` must be USER:PASSWORD in base64, "
            "so take that entry out and run `docker login` again"
        ) from None


class Engine:
    """The way to call the engine. Each thread gets a client of its own, since the SDK's is not safe to share."""

    def __init__(self) -> None:
        self._local = threading.local()
        self._clients: list[docker.DockerClient] = []
        self._transport: Transport | None = None

    @cached_property
    def version(self) -> dict[str, Any]:
        """The engine's answer to /version, which is the first contact. Raises `BackendUnavailable`."""
        endpoint = find_endpoint()
        _check_logins()
        transport = self._transport = self._transport or Transport(endpoint)

        def ask() -> dict[str, Any]:
            # Any number keeps the SDK from asking by itself. This one is never sent, so no engine finds it too old.
            client = transport.client("1.41", timeout=15)
            try:
                return client.api.version(api_version=False)
            finally:
                client.close()

        try:
            return retrying(lambda error: transport.hopeless(error) is None, attempts=4)(ask)
        except (DockerException, OSError, HTTPError, ValueError) as error:
            silent = f"the Docker engine at {endpoint.address} does not answer ({first_reason(error)})"
            raise BackendUnavailable(transport.hopeless(error) or silent) from error

    @property
    def client(self) -> docker.DockerClient:
        if not hasattr(self._local, "client"):
            version = self.version["ApiVersion"]
            assert self._transport
            self._local.client = self._transport.client(version, _TIMEOUT_SECONDS)
            self._clients.append(self._local.client)
        client: docker.DockerClient = self._local.client
        return client

    @property
    def api(self) -> Any:
        return self.client.api

    @cached_property
    def info(self) -> dict[str, Any]:
        return self.call("ask the Docker engine about itself", lambda: dict(self.api.info()))

    @cached_property
    def flavour(self) -> Flavour:
        return detect(self.version, self.info)

    def call(self, doing: str, action: Callable[[], T]) -> T:
        """Makes a call, again if need be, so it must do no harm when made twice."""
        return retrying()(troubles(doing)(action))

    def find(self, doing: str, action: Callable[[], T]) -> T | None:
        """Like `call`, with None for what does not exist."""

        def tolerant() -> T | None:
            try:
                return action()
            except NotFound:
                return None

        return self.call(doing, tolerant)

    def close(self) -> None:
        for client in self._clients:
            client.close()
        if self._transport:
            self._transport.close()


def unless_stopped(stop: threading.Event, action: Callable[[], T]) -> T:
    """Makes a long call that cannot be interrupted. On `stop` it is left behind, and this raises `Cancelled`."""
    call = abandonable(action)
    while not wait([call], timeout=0.1).done:
        if stop.is_set():
            raise Cancelled
    return call.result()


def follow(doing: str, events: Callable[[], Iterable[Mapping[str, Any]]], log: Log) -> None:
    """Logs the progress of a pull, build or load, and raises the failure that its successful answer may hold."""
    with troubles(doing):
        for event in _begun(events):
            if failure := event.get("errorDetail", {}).get("message") or event.get("error"):
                log(f"{failure}\n".encode())
                raise BackendError(f"cannot {doing}: {failure}")
            if "stream" in event:
                log(event["stream"].encode())
            elif "status" in event and not event.get("progressDetail"):
                log(f"{event.get('id', '')} {event['status']}\n".lstrip().encode())


def _begun(events: Callable[[], T]) -> T:
    try:
        return events()
    except KeyError as error:
        # Podman refuses a push with a last event and no `message`, on which the SDK's own reading fails.
        refusal = error.__context__
        if isinstance(refusal, RequestException) and refusal.response is not None:
            answer_or_raise(refusal.response)
        raise
