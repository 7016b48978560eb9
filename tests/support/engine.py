"""A real Docker engine, with a base image that needs no registry."""

import fcntl
import os
import sys
import tempfile
from pathlib import Path

import pytest

from orchestrator.errors import MachineError
from support import needs
from support.project import Project

_NEEDED = ".needed-the-engine"


@pytest.fixture(scope="session")
def base_image(tmp_path_factory):
    from orchestrator.backends.docker.building.bootstrap import bootstrap

    (tmp_path_factory.getbasetemp() / _NEEDED).touch()
    with open(Path(tempfile.gettempdir(), f"hwmatrix-tests-{os.getuid()}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            base = bootstrap(lambda output: sys.stderr.write(output.decode(errors="replace")))
        except MachineError as error:
            needs.missing(f"a Docker engine and a base image: {error}")
        _build_the_shared_layer(base, tmp_path_factory.mktemp("first"))
        return base


def _build_the_shared_layer(base, folder):
    """Tests have locks of their own, so each would build the layer with pytest, and replace it under the others."""
    env = {"HWMATRIX_BASE_IMAGE": base, "HWMATRIX_HOME": folder / "home", "HWMATRIX_LOCK_DIR": folder / "locks"}
    project = Project(folder / "project", env | {"HWMATRIX_REGISTRY": None})
    project.write("matrix.yaml", "suites: {unit: 'true'}")
    project.hwmatrix("images", "build", "--backend", "docker")


@pytest.fixture
def docker_project(project, base_image):
    project.env["HWMATRIX_BASE_IMAGE"] = base_image
    return project


def pytest_sessionfinish(session):
    """Tests with the same files share images, so these go only once every worker is done."""
    top = session.config._tmp_path_factory.getbasetemp()
    if hasattr(session.config, "workerinput") or not any([*top.glob(_NEEDED), *top.glob(f"*/{_NEEDED}")]):
        return
    from orchestrator.backends.docker import layout
    from orchestrator.backends.docker.building import prune
    from orchestrator.backends.docker.engine.connection import Engine
    from orchestrator.errors import BackendUnavailable

    def made_here(labels):
        return labels[layout.KIND] != "python" and labels.get(layout.CHECKOUT, "").startswith(f"{top}/")

    try:
        prune.remove_matching(Engine(), made_here)
    except BackendUnavailable:
        return
