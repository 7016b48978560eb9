"""The API server, through the official client's logins and connections, with plain JSON in and out."""

import copy
import json
import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import tenacity
import urllib3
from msgspec import Struct

from orchestrator.errors import Cancelled, InputError, MachineError
from orchestrator.machine_settings import machine_settings
from orchestrator.version import VERSION

Object = dict[str, Any]

_CONNECTIONS = 32
_CONNECT_SECONDS, _READ_SECONDS = 10, 70
_WATCH_SECONDS = 240
#: For how long an answer of "not now" is met with another try. A server that has just started also refuses
#: everyone, until it has read its roles.
_UNSETTLED_SECONDS = 20
_NOT_NOW = (429, 500, 502, 503, 504)
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_STDOUT = b"\x01"
_log = logging.getLogger(__name__)


class Unreachable(MachineError):
    """The API server gave no answer."""


class Rejected(Exception):
    """The API server's answer was an error."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Login(Struct, frozen=True, kw_only=True):
    """Which cluster a run is on, so that `--attach` goes to the same one. It holds no credential."""

    #: None inside a pod, which has its service account.
    kubeconfig: str | None
    context: str | None
    server: str
    namespace: str


def jobs_path(namespace: str) -> str:
    return f"/apis/batch/v1/namespaces/{namespace}/jobs"


def core_path(namespace: str, kind: str) -> str:
    return f"/api/v1/namespaces/{namespace}/{kind}"


class Api:
    """Calls wait up to `patience` seconds for a server that is away. They may come from many threads."""

    def __init__(
        self, stop: threading.Event, notice: Callable[[str], None], patience: float, earlier: Login | None = None
    ) -> None:
        self._stop = stop
        self._notice = notice
        self._patience = patience
        self._configuration, self.login = _log_in(earlier)
        self._away_at = -float("inf")
        from kubernetes.client.rest import RESTClientObject

        self._configuration.connection_pool_maxsize = _CONNECTIONS
        self._pool: urllib3.PoolManager = RESTClientObject(self._configuration).pool_manager
        self._lock = threading.Lock()
        if not self._configuration.verify_ssl:  # The kubeconfig asks for it.
            warnings.filterwarnings("ignore", category=urllib3.exceptions.InsecureRequestWarning)

    def with_patience(self, seconds: float, stop: threading.Event | None = None) -> "Api":
        other = copy.copy(self)
        other._patience, other._stop = seconds, stop or self._stop
        return other

    def call(self, method: str, path: str, body: Object | None = None, **query: object) -> Object:
        answer = self.read(method, path, body, **query)
        try:
            return dict(json.loads(answer))
        except (ValueError, TypeError):
            raise Unreachable(f"{self.login.server} does not answer as a Kubernetes API server does") from None

    def items(self, path: str, **query: object) -> list[Object]:
        return self.call("GET", path, None, **query).get("items") or []

    def read(self, method: str, path: str, body: Object | None = None, **query: object) -> bytes:
        """Raises `Rejected`, `Unreachable` or `Cancelled`."""

        def once() -> bytes:
            if self._stop.is_set():
                raise Cancelled
            with self._request(method, path, body, query, _READ_SECONDS) as response:
                return response.read()

        return tenacity.Retrying(retry=self._is_worth_another_try, wait=_pause, sleep=self._sleep)(once)

    def watch(self, path: str, **query: object) -> Iterator[Object]:
        """The events of one watch, until the server ends it."""
        query |= {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": _WATCH_SECONDS}
        with self._request("GET", path, None, query, _WATCH_SECONDS + _CONNECT_SECONDS) as response:
            rest = b""
            for chunk in response.stream(1 << 16):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from map(json.loads, filter(None, lines))

    def execute(self, pod_path: str, container: str, argv: Sequence[str]) -> Iterator[bytes]:
        """What a command in a container prints. The end of it proves nothing, since the stream may have been cut."""
        import websocket
        from kubernetes.stream import ws_client

        query = [("container", container), ("stdout", "true"), *(("command", word) for word in argv)]
        url = ws_client.get_websocket_url(f"{self.login.server}{pod_path}/exec", query)
        headers = self._credentials() | {"sec-websocket-protocol": "v4.channel.k8s.io"}
        _log.debug("exec in %s: %s", pod_path, argv)
        websocket.setdefaulttimeout(_CONNECT_SECONDS)
        try:
            with closing(ws_client.create_websocket(self._configuration, url, headers)) as socket:
                socket.settimeout(_READ_SECONDS)
                while (message := socket.recv()) and not self._stop.is_set():
                    if message[:1] == _STDOUT:
                        yield message[1:]
        except websocket.WebSocketBadStatusException as error:
            raise Rejected(error.status_code, _message_in(error.resp_body or b"")) from None
        except (websocket.WebSocketException, OSError) as error:
            _log.debug("a command in %s broke off: %s", pod_path, error)

    @contextmanager
    def _request(
        self, method: str, path: str, body: Object | None, query: Mapping[str, object], seconds: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        headers = {"content-type": "application/json", "user-agent": f"hwmatrix/{VERSION}", **self._credentials()}
        try:
            response = self._pool.request(
                method,
                f"{self.login.server}{path}?{urlencode(query)}",
                body=None if body is None else json.dumps(body).encode(),
                headers=headers,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                retries=False,
                preload_content=False,
            )
            _log.debug("%s %s%s: %d", method, path, " (watch)" if "watch" in query else "", response.status)
            if response.status >= 300:
                after = response.headers.get("retry-after", "")
                raise Rejected(response.status, _message_in(response.read()), float(after) if after.isdigit() else 0)
            yield response
        except (urllib3.exceptions.HTTPError, OSError) as error:
            _log.debug("%s %s: %s", method, path, error)
            self._away_at = time.monotonic()
            why = error.__cause__ or error
            raise Unreachable(f"the Kubernetes API server {self.login.server} does not answer: {why}") from None

    def _credentials(self) -> dict[str, str]:
        """The client renews a token that has run out."""
        with self._lock:
            return {each["key"]: each["value"] for each in self._configuration.auth_settings().values()}

    def _is_worth_another_try(self, state: tenacity.RetryCallState) -> bool:
        error = state.outcome.exception() if state.outcome else None
        seconds = time.monotonic() - state.start_time
        was_away = time.monotonic() - self._away_at < _UNSETTLED_SECONDS
        if isinstance(error, Unreachable):
            if _UNSETTLED_SECONDS < seconds < self._patience:
                self._notice(f"waiting for the Kubernetes API server {self.login.server}, which does not answer")
            return seconds < self._patience
        if not isinstance(error, Rejected):
            return False
        if error.status in _NOT_NOW:
            is_general = was_away or error.status == 429
            return seconds < (self._patience if is_general else min(self._patience, _UNSETTLED_SECONDS))
        return was_away and error.status in (401, 403) and seconds < self._patience

    def _sleep(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise Cancelled


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, Rejected) else 0.0
    return max(asked, tenacity.wait_random_exponential(multiplier=0.5, min=0.2, max=5)(state))


def _message_in(body: bytes) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(body)["message"])
    return body.decode(errors="replace").strip()[:400]


def _log_in(earlier: Login | None) -> tuple[Any, Login]:
    try:
        from kubernetes import client, config
    except ImportError:
        raise MachineError(
            "--on kubernetes needs the Kubernetes client; run: pip install 'hwmatrix[kubernetes]'"
        ) from None
    environ, configuration = machine_settings().environ, client.Configuration()
    files = _kubeconfig(earlier)
    context = None
    try:
        if files is None:
            config.load_incluster_config(client_configuration=configuration)
            namespace = _OWN_NAMESPACE.read_text().strip()
        else:
            contexts, current = config.list_kube_config_contexts(files)
            context = (earlier and earlier.context) or current["name"]
            config.load_kube_config(files, context, configuration)
            namespace = next(each["context"] for each in contexts if each["name"] == context).get("namespace")
    # The client lets whatever is wrong with the file through as it comes.
    except Exception as error:
        why = " ".join(str(error).split())
        remedy = "mend it" if environ.get("KUBECONFIG") else "set KUBECONFIG"
        raise MachineError(f"no cluster is set up in {files or 'this pod'} ({why}); {remedy}, as for kubectl") from None
    server = configuration.host.rstrip("/")
    if earlier and earlier.server != server:
        raise InputError(f"--attach: the run is on {earlier.server}, but {files} leads to {server}; set KUBECONFIG")
    return configuration, Login(kubeconfig=files, context=context, server=server, namespace=namespace or "default")


def _kubeconfig(earlier: Login | None) -> str | None:
    """As kubectl finds it. None inside a pod that has none."""
    environ = machine_settings().environ
    if named := environ.get("KUBECONFIG") or (earlier and earlier.kubeconfig):
        return os.pathsep.join(os.path.abspath(os.path.expanduser(file)) for file in named.split(os.pathsep) if file)
    usual = Path.home() / ".kube" / "config"
    return None if "KUBERNETES_SERVICE_HOST" in environ and not usual.exists() else str(usual)
