"""Asks a registry what a name stands for. Apptainer only fetches whole images, and Docker's SDK needs an engine."""

import base64
import hashlib
import json
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from orchestrator.backend_context import Steps
from orchestrator.backends.docker.registry.transfers import read_login
from orchestrator.errors import BackendError
from orchestrator.machine_settings import expanded, machine_settings

#: As registries name this machine's.
PROCESSOR = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_KINDS = (
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
)
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_LOGIN_VARIABLES = ("APPTAINER_DOCKER_USERNAME", "APPTAINER_DOCKER_PASSWORD")
_HUB, _HUB_SERVER = "docker.io", "registry-1.docker.io"
_SECONDS = 60


class Reference(NamedTuple):
    host: str
    repository: str
    #: A tag or a digest.
    version: str

    @classmethod
    def parse(cls, name: str) -> "Reference":
        """By Docker's rules."""
        name, _, digest = name.partition("@")
        host, slash, path = name.partition("/")
        if not (slash and (re.search(r"[.:]", host) or host == "localhost")):
            host, path = _HUB, name
        repository, _, tag = path.partition(":")
        if host == _HUB and "/" not in repository:
            repository = f"library/{repository}"
        return cls(host, repository, digest or tag or "latest")


class Listed(NamedTuple):
    """An image that a registry has."""

    #: As an engine would describe it.
    details: dict[str, Any]
    #: By digest, so that Apptainer fetches this very image.
    uri: str
    #: The login, as Apptainer takes it.
    env: dict[str, str]


def look_up(name: str, steps: Steps) -> Listed | None:
    """None if the registry answers that it has no such image. Raises `BackendError`."""
    reference = Reference.parse(name)
    login = _login(reference.host)
    for secret in (login[1], _encoded(login)) if login else ():
        steps.conceal(secret)
    repository = _Repository(reference, login)
    with _explained(reference):
        content = repository.get(f"manifests/{reference.version}")
        if content and "manifests" in (index := json.loads(content)):
            ours = (each for each in index["manifests"] if each.get("platform", {}).get("architecture") == PROCESSOR)
            content = next((repository.get(f"manifests/{each['digest']}") for each in ours), None)
        if content is None:
            return None
        image_id = json.loads(content)["config"]["digest"]
        image = json.loads(repository.get(f"blobs/{image_id}") or "")
        details = {"Id": image_id, "Config": image.get("config"), "RootFS": {"Layers": image["rootfs"]["diff_ids"]}}
    uri = f"docker://{reference.host}/{reference.repository}@sha256:{hashlib.sha256(content).hexdigest()}"
    return Listed(details, uri, dict(zip(_LOGIN_VARIABLES, login or (), strict=False)))


class _Repository:
    def __init__(self, reference: Reference, login: tuple[str, str] | None) -> None:
        self._reference = reference
        self._basic = f"Basic {_encoded(login)}" if login else None
        self._authorization: str | None = None
        self._scheme = "http" if machine_settings().environ.get("APPTAINER_NO_HTTPS") else "https"

    def get(self, path: str) -> bytes | None:
        host = _HUB_SERVER if self._reference.host == _HUB else self._reference.host
        try:
            return _get(f"{self._scheme}://{host}/v2/{self._reference.repository}/{path}", self._authorization)
        except HTTPError as answer:
            if answer.code == 404:
                return None
            challenge = answer.headers.get("WWW-Authenticate", "")
            if answer.code != 401 or self._authorization or not self._answer(challenge):
                raise
        except URLError:
            # Docker and Apptainer also let a registry on loopback do without TLS.
            if self._scheme == "http" or not _LOOPBACK.fullmatch(host):
                raise
            self._scheme = "http"
        return self.get(path)

    def _answer(self, challenge: str) -> bool:
        """Whether there is now something to show."""
        self._authorization = self._basic
        if challenge.lower().startswith("bearer"):
            asked = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
            if not asked["realm"].startswith(("https://", f"{self._scheme}://")):
                raise ValueError("it asks for the password without TLS")
            query = {"service": asked.get("service", ""), "scope": f"repository:{self._reference.repository}:pull"}
            joint = "&" if "?" in asked["realm"] else "?"
            granted = json.loads(_get(f"{asked['realm']}{joint}{urlencode(query)}", self._basic))
            self._authorization = f"Bearer {granted.get('token') or granted['access_token']}"
        return bool(self._authorization)


def _get(url: str, authorization: str | None) -> bytes:
    """urllib trusts the system's certificates, as Apptainer does."""
    request = Request(url, headers={"Accept": ", ".join(_KINDS)})
    if authorization:
        request.add_unredirected_header("Authorization", authorization)  # Blobs often lie on a third party's server.
    with urlopen(request, timeout=_SECONDS) as answer:
        return bytes(answer.read())


@contextmanager
def _explained(reference: Reference) -> Iterator[None]:
    host = reference.host
    try:
        yield
    except HTTPError as error:
        if error.code not in (401, 403):
            raise BackendError(f"{host} answered {error.code} {error.reason}", cause="network") from error
        remedy = f"run `apptainer registry login --username NAME docker://{host}` as a user who may pull it"
        raise BackendError(f"{host} refused the login for {reference.repository}; {remedy}", cause="host") from error
    except (OSError, HTTPException) as error:
        raise BackendError(f"cannot reach {host}: {getattr(error, 'reason', error)}", cause="network") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BackendError(f"{host} does not answer as a registry should ({error})", cause="host") from error


def _login(host: str) -> tuple[str, str] | None:
    """From Apptainer's variables, from its file, or from Docker's."""
    environ = machine_settings().environ
    user, password = (environ.get(name) for name in _LOGIN_VARIABLES)
    if user and password:
        return user, password
    folder = expanded(environ.get("APPTAINER_CONFIGDIR") or "~/.apptainer")
    own = Path(environ.get("APPTAINER_AUTH_FILE") or folder / "docker-config.json")
    return (_pair(read_login(host, str(own))) if own.is_file() else None) or _pair(read_login(host))


def _pair(login: Mapping[str, str]) -> tuple[str, str] | None:
    fields = {name.lower(): value for name, value in login.items()}
    return (fields["username"], fields["password"]) if fields.get("password") else None


def _encoded(login: tuple[str, str]) -> str:
    return base64.b64encode(":".join(login).encode(errors="surrogateescape")).decode()
