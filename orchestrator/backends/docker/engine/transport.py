"""Clients for an engine on a Unix socket, on a port or behind ssh, and what it means when none gets through."""

import logging
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError
from docker.transport import UnixHTTPAdapter
from docker.utils import parse_host
from requests import Response
from requests.adapters import HTTPAdapter

from orchestrator.backends.docker.engine.endpoint import Endpoint
from orchestrator.backends.docker.engine.ssh import Ssh, SshRefusal
from orchestrator.errors import BackendUnavailable

_TCP = (("TCP_NODELAY", 1), ("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 3))
_log = logging.getLogger(__name__)


class Transport:
    """Raises `BackendUnavailable`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._ssh = Ssh(endpoint.address) if endpoint.scheme == "ssh" else None
        self._certificates = endpoint.certificates if endpoint.scheme in ("tcp", "https") else None

    def client(self, version: str, timeout: int) -> docker.DockerClient:
        tls = self._certificates and _tls(self._certificates, self._endpoint.verify)
        # Given ssh://, the SDK would want paramiko, which knows only a part of ~/.ssh/config.
        address = "unix:///dev/null" if self._ssh else self._endpoint.address
        client = docker.DockerClient(address, version=version, timeout=timeout, tls=tls or False)
        # Or REQUESTS_CA_BUNDLE would replace the engine's own authority, and a web proxy would get its calls.
        client.api.trust_env = False
        client.api.hooks["response"].append(_log_call)
        if self._ssh:
            client.api.mount("http+docker://", self._ssh.adapter)
        elif self._endpoint.scheme == "unix":
            client.api.mount("http+docker://", _SocketAdapter(str(parse_host(address)), timeout))
        else:
            client.api.mount(client.api.base_url, _PortAdapter(verify=bool(tls) and self._endpoint.verify))
        return client

    def close(self) -> None:
        if self._ssh:
            self._ssh.close()

    def hopeless(self, error: BaseException) -> str | None:
        """One sentence, if trying again would not help."""
        engine, folder = f"Docker engine at {self._endpoint.address}", self._certificates
        for each in _reasons(error):
            if isinstance(each, SshRefusal):
                return str(each)
            if isinstance(each, ssl.SSLCertVerificationError):
                why = each.verify_message.rstrip(".")
                return f"the certificate of the {engine} is not trusted ({why}); check the address and {folder}/ca.pem"
            if isinstance(each, ssl.SSLError) and "ALERT" in str(each):
                return f"the {engine} refused your certificate; put a valid cert.pem and key.pem in {folder}"
            if isinstance(each, ssl.SSLError) and ("WRONG_VERSION" in str(each) or "RECORD_LAYER" in str(each)):
                return f"the {engine} does not speak TLS; check the port, or unset DOCKER_TLS_VERIFY"
            if isinstance(each, APIError) and "HTTPS server" in str(each):
                return f"the {engine} speaks only TLS; set DOCKER_TLS_VERIFY=1 and DOCKER_CERT_PATH"
            if isinstance(each, PermissionError):
                return f"no permission to use the {engine}; join the `docker` group, or use rootless Docker"
            if isinstance(each, FileNotFoundError | ConnectionRefusedError):
                where = self._endpoint.address
                return f"no Docker engine is running at {where}; install or start one, or set DOCKER_HOST"
        return None


class _SocketAdapter(UnixHTTPAdapter):
    """The SDK's keeps a pool for each URL, and so connects anew for nearly every call."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost")


class _PortAdapter(HTTPAdapter):
    def __init__(self, *, verify: bool) -> None:
        super().__init__()
        options = self.poolmanager.connection_pool_kw
        # A quiet cell's log stream must neither be dropped by a router nor outlast a machine that is gone.
        options["socket_options"] = [
            (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
            *((socket.IPPROTO_TCP, getattr(socket, name), value) for name, value in _TCP if hasattr(socket, name)),
        ]
        if verify:
            # From Python 3.13 the default context refuses authorities without key usages, which `docker` takes.
            options["ssl_context"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _log_call(response: Response, **options: object) -> None:
    """Leaves out the query, which may hold a build's arguments, and with them a proxy's password."""
    path = response.request.path_url.partition("?")[0]
    seconds = response.elapsed.total_seconds()
    _log.debug("%s %s: %d after %.3f s", response.request.method, path, response.status_code, seconds)


def first_reason(error: BaseException) -> str:
    """Without the layers that requests and urllib3 wrap around it."""
    *_, innermost = _reasons(error)
    return str(innermost)


def _reasons(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        wrapped = next((each for each in error.args if isinstance(each, BaseException)), None)
        error = error.__cause__ or wrapped or (None if error.__suppress_context__ else error.__context__)


def _tls(folder: Path, verify: bool) -> docker.TLSConfig:
    authority, certificate, key = (str(folder / name) for name in ("ca.pem", "cert.pem", "key.pem"))
    trial, reading = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), authority
    try:
        if verify:
            trial.load_verify_locations(authority)
        reading = f"{certificate} with {key}"
        if has_own := Path(certificate).exists():
            trial.load_cert_chain(certificate, key, password="")
    except OSError as error:
        why = "not valid, encrypted, or not a pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise BackendUnavailable(
            f"cannot use {reading} ({why}); set DOCKER_CERT_PATH to the engine's client files"
        ) from error
    return docker.TLSConfig(client_cert=(certificate, key) if has_own else None, ca_cert=authority, verify=verify)
