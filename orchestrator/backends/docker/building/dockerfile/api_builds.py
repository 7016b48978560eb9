"""Builds a Dockerfile through the engine's API: by Docker's older builder, or by Podman's."""

import tempfile
from typing import IO

from docker.credentials.errors import StoreError
from docker.utils.build import tar

from orchestrator.backend_context import Log
from orchestrator.backends.docker import archives
from orchestrator.backends.docker.building.dockerfile import reading
from orchestrator.backends.docker.building.dockerfile.request import BuildRequest
from orchestrator.backends.docker.engine.connection import Engine, follow, troubles
from orchestrator.errors import BackendError


def build_from_copied_files(engine: Engine, request: BuildRequest, log: Log) -> None:
    with archives.packed(archives.file_members(request.dockerfile.files)) as context:
        _build(engine, request, context, log)


def build_from_whole_context(engine: Engine, request: BuildRequest, log: Log) -> None:
    dockerfile = request.dockerfile
    text = dockerfile.text.decode("utf-8-sig", errors="replace")
    with tempfile.TemporaryFile() as context:
        with troubles(f"read {dockerfile.context}"):
            tar(dockerfile.context, list(request.ignored), (reading.NAME, text), fileobj=context)
        _build(engine, request, context, log)


def _build(engine: Engine, request: BuildRequest, context: IO[bytes], log: Log) -> None:
    options = {
        "fileobj": context,
        "custom_context": True,
        "dockerfile": reading.NAME,
        "target": request.dockerfile.target,
        "buildargs": {**request.proxies, **request.dockerfile.args},
        "tag": request.tag,
        "labels": request.labels,
        "network_mode": "host",
        "nocache": request.from_scratch,
    }
    try:
        follow("build the Dockerfile", lambda: engine.api.build(decode=True, rm=True, forcerm=True, **options), log)
    except StoreError:  # The SDK asks the helper for every login that it has.
        remedy = "repair it, or remove it from Docker's config.json"
        raise BackendError(f"Docker's credential helper is missing or fails; {remedy}", cause="host") from None
