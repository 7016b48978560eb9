"""Which engine is meant, decided as the `docker` command decides it.

The SDK's own reading takes an unknown context, or any context where there is no config.json, for the local engine.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from orchestrator.errors import BackendUnavailable
from orchestrator.machine_settings import machine_settings

T = TypeVar("T")
_DEFAULT = "unix:///var/run/docker.sock"


@dataclass(frozen=True)
class Endpoint:
    address: str
    #: The folder of ca.pem, cert.pem and key.pem, if the engine speaks TLS.
    certificates: Path | None = None
    verify: bool = True

    @property
    def scheme(self) -> str:
        return self.address.partition("://")[0].removeprefix("http+") if "://" in self.address else "tcp"


class _Config(msgspec.Struct, rename="camel"):
    current_context: str = ""


class _ContextEndpoint(msgspec.Struct):
    host: str = msgspec.field(name="Host", default="")
    skip_verify: bool = msgspec.field(name="SkipTLSVerify", default=False)


class _Context(msgspec.Struct, rename="pascal"):
    endpoints: dict[str, _ContextEndpoint]


def find_endpoint() -> Endpoint:
    """Raises `BackendUnavailable`."""
    folder = Path(machine_settings().environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))
    if address := machine_settings().environ.get("DOCKER_HOST"):
        verify = bool(machine_settings().environ.get("DOCKER_TLS_VERIFY"))
        has_tls = verify or machine_settings().environ.get("DOCKER_TLS")
        return Endpoint(
            address, Path(machine_settings().environ.get("DOCKER_CERT_PATH") or folder) if has_tls else None, verify
        )
    name = (
        machine_settings().environ.get("DOCKER_CONTEXT")
        or (_read(folder / "config.json", _Config) or _Config()).current_context
    )
    return Endpoint(_DEFAULT) if name in ("", "default") else _of_context(name, folder / "contexts")


def is_remote() -> bool:
    """Even on 127.0.0.1, a port may be a tunnel or Docker-in-Docker."""
    try:
        return find_endpoint().scheme != "unix"
    except BackendUnavailable:
        return True


def _of_context(name: str, contexts: Path) -> Endpoint:
    key = hashlib.sha256(os.fsencode(name)).hexdigest()
    context = _read(contexts / "meta" / key / "meta.json", _Context)
    if context is None or "docker" not in context.endpoints:
        raise BackendUnavailable(
            f"there is no Docker context '{name}' in {contexts}; choose one that `docker context ls` lists"
        )
    chosen, certificates = context.endpoints["docker"], contexts / "tls" / key / "docker"
    has_tls = certificates.is_dir() or chosen.skip_verify
    return Endpoint(chosen.host or _DEFAULT, certificates if has_tls else None, not chosen.skip_verify)


def _read(path: Path, type: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes().strip() or b"{}", type=type)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise BackendUnavailable(
            f"cannot tell which Docker engine is meant, since {path} is damaged ({error}); correct or remove that file"
        ) from error
