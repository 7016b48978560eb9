"""The `docker` backend: a builder and a runtime on one engine."""

from orchestrator.backend_context import BackendContext
from orchestrator.backends.api import Builder, Runtime
from orchestrator.backends.docker.building.builder import DockerBuilder
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.backends.docker.runtime.runtime import DockerRuntime


def create(context: BackendContext) -> tuple[Builder, Runtime]:
    engine = Engine()
    containers = Containers(engine, context)
    return DockerBuilder(context, engine, containers), DockerRuntime(context, engine, containers)
