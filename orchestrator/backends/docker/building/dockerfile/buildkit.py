"""Builds a Dockerfile with `docker buildx`, since the SDK cannot speak to BuildKit."""

import logging
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.backend_context import Log
from orchestrator.backends.docker.building.dockerfile.request import BuildRequest
from orchestrator.backends.docker.engine.connection import unless_stopped
from orchestrator.backends.docker.engine.endpoint import find_endpoint
from orchestrator.errors import BackendError
from orchestrator.machine_settings import machine_settings

_PARENT = re.compile(rb"^#\d+ \[.*internal\] load metadata for (\S+)")
#: The step and time before what a command printed, and the wrappings of an error. They would hide a failure's cause.
_NOISE = re.compile(
    rb"^#\d+ \d+\.\d+ |failed to (build|solve|solve with frontend \S+|build LLB|create LLB definition): "
    rb"|rpc error: code = Unknown desc = "
)
_CHOOSE_AN_ENGINE = ("DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH")
_log = logging.getLogger(__name__)


def find_buildx() -> list[str] | None:
    """The words that start it. DOCKER_BUILDKIT=0 turns it off, as it does for `docker build`."""
    environ = machine_settings().environ
    if environ.get("DOCKER_BUILDKIT") == "0":
        return None
    if alone := shutil.which("docker-buildx"):
        return [alone]
    if docker := shutil.which("docker"):
        asked = subprocess.run([docker, "buildx", "version"], capture_output=True, stdin=subprocess.DEVNULL)
        if b"docker/buildx" in asked.stdout:  # Podman's `docker` script answers with Buildah's version.
            return [docker, "buildx"]
    return None


def build(buildx: Sequence[str], request: BuildRequest, log: Log, stop: threading.Event) -> set[str]:
    """Leaves the image in the engine, and gives the names of those that it started from."""
    parents, errors = set(), ["docker buildx failed"]

    def read(process: "subprocess.Popen[bytes]") -> int:
        for printed in process.stdout or ():
            line = _NOISE.sub(b"", printed)
            log(line)
            if printed.startswith(b"ERROR: "):
                errors.append(line.decode(errors="replace").removeprefix("ERROR: ").strip())
            if parent := _PARENT.match(line):
                parents.add(parent[1].decode())
        return process.wait()

    with tempfile.TemporaryDirectory(prefix="hwmatrix-") as folder:
        # An ignore file beside the Dockerfile takes the place of the context's, so the checkout is not touched.
        copy = Path(folder, request.dockerfile.path.name)
        copy.write_bytes(request.dockerfile.text)
        Path(f"{copy}.dockerignore").write_bytes(os.fsencode("\n".join(request.ignored)))
        argv = [*buildx, "build", "--file", str(copy), *_options(request), str(request.dockerfile.context.absolute())]
        _log.debug("%s builds %s", " ".join(buildx), request.dockerfile.path)
        process = _start(argv, _env(request))
        try:
            exit_code = unless_stopped(stop, lambda: read(process))
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # BuildKit gives up a build whose client has gone.
    if exit_code:
        raise BackendError(f"cannot build {request.dockerfile.path.name}: {errors[-1]}")
    return parents


def _start(argv: Sequence[str], env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """In a group of its own, since `docker` starts buildx, and that may start ssh."""
    try:
        return subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise BackendError(f"cannot start {argv[0]}: {error}", cause="host") from error


def _options(request: BuildRequest) -> list[str]:
    dockerfile = request.dockerfile
    # The engine's own builder, since any other cannot see its images.
    options = ["--builder=default", "--load", "--progress=plain", "--network=host", f"--tag={request.tag}"]
    options += [f"--label={name}={value}" for name, value in request.labels.items()]
    # By name alone, so that no password is on the command line.
    options += [f"--build-arg={name}" for name in request.proxies if name not in dockerfile.args]
    # The image then carries its cache's keys, for the machines that get it from a registry.
    args = {"BUILDKIT_INLINE_CACHE": "1", **dockerfile.args}
    options += [f"--build-arg={name}={value}" for name, value in args.items()]
    if dockerfile.target:
        options.append(f"--target={dockerfile.target}")
    if request.from_scratch:
        options.append("--no-cache")
    if request.cache_from:
        options.append(f"--cache-from={request.cache_from}")
    return options


def _env(request: BuildRequest) -> dict[str, str]:
    """Names the engine outright: under a Docker context, the builder called `default` would be another engine's."""
    endpoint = find_endpoint()
    env = {name: value for name, value in machine_settings().environ.items() if name not in _CHOOSE_AN_ENGINE}
    env |= {**request.proxies, "DOCKER_HOST": endpoint.address, "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
    if endpoint.certificates:
        env["DOCKER_CERT_PATH"] = str(endpoint.certificates)
        env["DOCKER_TLS_VERIFY" if endpoint.verify else "DOCKER_TLS"] = "1"
    return env
