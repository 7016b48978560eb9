"""What Podman does its own way, on a real one. The backend contract covers the rest."""

import json
import threading
import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.project import Project
from support.registry import PASSWORD, running_registry, tiny_image
from support.runs import write_inventory, write_matrix

from orchestrator.backends.docker import archives
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.runtime.containers import Containers


@pytest.fixture
def client(podman):
    with closing(podman.client()) as made:
        yield made


@pytest.fixture
def tiny(podman):
    with tiny_image(f"tiny-{uuid.uuid4().hex[:8]}:1") as name:
        podman.copy_from_docker(name)
    return name


@pytest.fixture
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


def pushed(project):
    return [image["pushed"] for image in json.loads(project.hwmatrix("images", "push", "--json").stdout)["images"]]


def test_layers_go_through_a_registry_and_prune_finds_the_caches(podman, client, registry, tiny, tmp_path):
    def machine(name, password=PASSWORD):
        env = {"DOCKER_HOST": podman.address, "HWMATRIX_HOME": tmp_path / name / "home"}
        project = Project(tmp_path / name / "clone", registry.env(password) | env)
        project.write("pins.txt", "absent==1")
        write_matrix(project, {"a": "cat pins.txt"}, backend="docker", image=tiny, pip="-c pins.txt")
        return project

    builder, tester = machine("builder"), machine("tester")
    assert pushed(builder) == [True]
    assert "hwmatrix-uv-cache" in builder.hwmatrix("images", "prune", "--all").stdout
    registry.requests.clear()
    assert pushed(machine("second builder")) == [False]
    assert not any(request.startswith(("PUT", "POST")) for request in registry.requests)

    assert tester.run()["cpu-a"]["status"] == "passed"
    assert "\npulled " in tester.last.stderr
    assert "layer with" not in tester.last.stderr
    assert not [image.tags for image in client.images.list() if "lookup" in str(image.tags)]

    refused = machine("stranger", "wrong-horse").hwmatrix("images", "push", code=3)
    assert f"docker login {registry.host}" in refused.stdout + refused.stderr


def test_a_dockerfile_is_built(podman_project, tiny):
    podman_project.write("marker", "from the Dockerfile")
    podman_project.write("Dockerfile", f"FROM {tiny}\nCOPY marker /marker\nRUN cat /marker > /copied\n")
    write_matrix(podman_project, {"a": "cat /copied"}, backend="docker", image={"dockerfile": "Dockerfile"})
    assert "from the Dockerfile" in podman_project.log(podman_project.run()["cpu-a"])


def test_files_come_whole_from_a_container_that_has_just_ended(podman, tiny, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", podman.address)
    arguments = {"image": tiny, "command": ["sh", "-c", "echo whole >/file"]}
    with closing(Engine()) as engine:
        containers = Containers(engine, SimpleNamespace(run_id="run", stop=threading.Event()))
        for _ in range(5):
            with containers.create(arguments) as container:
                container.run(print)
                with container.get("/file") as archive:
                    assert archives.only_file(archive) == b"whole\n"


def test_with_no_network_a_cell_has_loopback_and_nothing_else(podman_project):
    serve = "import socket; s = socket.create_server(('localhost', 0)); socket.create_connection(s.getsockname())"
    suite = {"network": "none", "run": [f'python -c "{serve}"', "test $(ls /sys/class/net) = lo"]}
    write_matrix(podman_project, {"a": suite}, backend="docker")
    assert podman_project.run()["cpu-a"]["status"] == "passed"


@pytest.mark.parametrize(
    ("stale", "attempts"), [({"libraries": ["/usr/lib/libEGL_nvidia.so.535.161.07"]}, 1), ({"gpus": ["GPU-0007"]}, 0)]
)
def test_a_stale_cdi_file_is_the_hosts_fault_and_comes_with_its_remedy(podman, podman_project, stale, attempts):
    write_inventory(podman_project, "a100")
    write_matrix(podman_project, {"a": "true"}, backend="docker", matrix={"hardware": "a100"})
    podman.write_cdi(**stale)
    try:
        (cell,) = podman_project.run(code=3).values()
    finally:
        podman.write_cdi()
    assert (cell["status"], cell["cause"], len(cell["attempts"])) == ("error", "host", attempts)
    assert "nvidia-ctk cdi generate" in cell["reason"]
