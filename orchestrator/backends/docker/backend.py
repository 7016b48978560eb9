"""The `docker` backend: a builder and a runtime on one engine."""

from orchestrator.backends.api import Builder, Runtime
from orchestrator.backends.docker.building.builder import DockerBuilder
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.backends.docker.runtime.runtime import DockerRuntime
from orchestrator.build_context import BuildContext


def create(context: BuildContext) -> tuple[Builder, Runtime]:
    engine = Engine()
    containers = Containers(engine, context)
    return DockerBuilder(context, engine, containers), DockerRuntime(context, engine, containers)
