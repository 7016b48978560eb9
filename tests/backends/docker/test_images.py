"""Layers, credentials and devices, read back from the real engine."""

import io
import json
import re
import subprocess
import tarfile
import uuid
from collections import Counter

import docker
import pytest
from support.faulty_engine import faulty_engine
from support.registry import forget, tiny_image
from support.wheelhouse import make_wheel, private_index


@pytest.fixture
def client(base_image):
    return docker.from_env()


def test_an_edit_makes_only_a_source_layer_and_old_ones_go(docker_project, client):
    docker_project.write("matrix.yaml", "suites: {a: cat note}")
    names = []
    for _ in range(3):
        docker_project.write("note", note := uuid.uuid4().hex)
        cell = docker_project.run()["a"]
        assert note in docker_project.log(cell)
        names.append(cell["image"]["name"])
    assert docker_project.run()["a"]["image"] == cell["image"]
    assert [len(client.images.list(name)) for name in names] == [0, 1, 1]
    older, newer = (client.images.get(name).attrs["RootFS"]["Layers"] for name in names[1:])
    assert older[:-1] == newer[:-1]
    assert not client.containers.list(all=True, filters={"label": f"hwmatrix.run={docker_project.results()['run']}"})


def test_credentials_reach_the_build_and_stay_out_of_images_and_logs(docker_project, client, tmp_path):
    password, token = uuid.uuid4().hex, uuid.uuid4().hex
    name = f"private{uuid.uuid4().hex[:8]}"
    make_wheel(tmp_path / "index" / name, name, "1.0")
    docker_project.write(
        "matrix.yaml",
        f"""
        suites:
          a:
            image: {docker_project.env["HWMATRIX_BASE_IMAGE"]}
            pip: {name}
            pass_env: TOKEN
            install: test -n "$TOKEN" && env
            run: python -c 'import {name}'
        """,
    )
    with private_index(tmp_path / "index", password) as url:
        cell = docker_project.run(env={"PIP_INDEX_URL": url, "TOKEN": token})["a"]
    assert "pytest" not in cell["packages"]
    image = client.images.get(cell["image"]["name"])
    saved = b"".join(image.save())
    written = b"".join(path.read_bytes() for path in docker_project.out.rglob("*") if path.is_file())
    assert name.encode() in saved
    assert b"PIP_INDEX_URL" in written
    for secret in (password, token):
        assert not any(secret.encode() in text for text in (saved, written, json.dumps(image.history()).encode()))


def test_an_image_with_an_entrypoint_and_its_own_user(docker_project, base_image):
    docker_project.write("marker", uuid.uuid4().hex)
    docker_project.write("Dockerfile", f'FROM {base_image}\nCOPY marker /\nUSER nobody\nENTRYPOINT ["false"]\n')
    docker_project.write(
        "matrix.yaml",
        """
        suites:
          a:
            image: {dockerfile: Dockerfile}
            prepare: touch "$HWMATRIX_DATA/made"
            run:
              - test "$(whoami)" = nobody && cmp marker /marker && echo more >> marker && touch new {{out}}/file
              - test -e "$HWMATRIX_DATA/made" && ! touch "$HWMATRIX_DATA/made"
        """,
    )
    assert docker_project.run()["a"]["status"] == "passed"


def test_calls_that_are_cut_neither_lose_nor_repeat_anything(docker_project):
    docker_project.write("matrix.yaml", "suites: {a: 'echo one; sleep 1; echo two; echo x > {{out}}/file; exit 4'}")
    seen = Counter()

    def twice_each(kind):
        seen[kind] += 1
        return {1: "lose-answer", 2: "cut-answer"}.get(seen[kind]) if "/containers" in kind else None

    with faulty_engine(docker_project, twice_each) as engine:
        cell = docker_project.run(code=1)["a"]
    assert engine.faults["POST /containers/attach"] == engine.faults["GET /containers/logs"] == 2
    assert [attempt["exit_code"] for attempt in cell["attempts"]] == [4]
    assert [line for line in docker_project.log(cell).splitlines() if line in ("one", "two")] == ["one", "two"]
    assert len(cell["attempts"][0]["artifacts"]) == 1


def test_no_engine_is_one_sentence(project, tmp_path):
    project.write("matrix.yaml", "suites: {a: 'true'}")
    done = project.hwmatrix("run", code=3, env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    assert "no Docker engine is running" in done.stdout + done.stderr


@pytest.mark.parametrize("vendor", ["nvidia", "amd", "cpu"])
def test_the_engine_holds_the_leased_devices_and_no_others(client, base_image, vendor):
    from orchestrator.backends.docker.runtime.arguments import create_arguments
    from orchestrator.backends.docker.runtime.devices import Access
    from orchestrator.backends.job import Environment, Job
    from orchestrator.hardware.model import Gpu

    gpu = Gpu(id="GPU-0a1b", hardware=None, vendor=vendor, render="/dev/dri/renderD129")
    environment = Environment(name=base_image, id=base_image)
    job = Job(cell="a", environment=environment, commands=("true",), vendor=vendor, gpus=(gpu,) * (vendor != "cpu"))
    container = client.containers.create(**create_arguments(job, "/", Access()))
    container.remove()
    host = container.attrs["HostConfig"]
    assert [request["DeviceIDs"] for request in host["DeviceRequests"] or ()] == [["GPU-0a1b"]] * (vendor == "nvidia")
    nodes = [device["PathOnHost"] for device in host["Devices"] or ()]
    assert nodes == ["/dev/kfd", "/dev/dri/renderD129"] * (vendor == "amd")
    assert f"NVIDIA_VISIBLE_DEVICES={'GPU-0a1b' if vendor == 'nvidia' else 'void'}" in container.attrs["Config"]["Env"]
    assert (host["ShmSize"] == 1 << 30) == (vendor != "cpu")


def test_only_plain_files_under_the_folder_come_back(tmp_path):
    from orchestrator.backends.docker.archives import unpack

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, kind in (("out/a/b", tarfile.REGTYPE), ("out/../up", tarfile.REGTYPE), ("out/l", tarfile.SYMTYPE)):
            member = tarfile.TarInfo(name)
            member.type = kind
            tar.addfile(member)
    archive.seek(0)
    unpack(archive, tmp_path / "kept")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b", "kept"]


def test_apt(docker_project, base_image):
    docker_project.write("matrix.yaml", f"suites: {{a: {{image: '{base_image}', apt: hello, run: hello}}}}")
    assert "Hello, world!" in docker_project.log(docker_project.run()["a"])


def test_the_source_is_committed_where_the_engine_will_not_load_it(docker_project, monkeypatch):
    from orchestrator.backends.docker.engine.flavours import Flavour
    from orchestrator.cli.main import main

    with tiny_image(f"tiny-{uuid.uuid4().hex[:8]}:1") as base:
        docker_project.write("matrix.yaml", f"suites: {{a: {{image: '{base}', run: cat matrix.yaml}}}}")
        monkeypatch.setattr(Flavour, "loads_bare_layers", False)
        assert main(["images", "build", "-f", str(docker_project.root)]) == 0
        cell = docker_project.run()["a"]
        assert "source layer" not in docker_project.last.stderr
        assert base in docker_project.log(cell)
        assert docker.from_env().images.get(cell["image"]["name"]).attrs["Parent"]  # A loaded image has none.
        forget(docker_project.root.parent)


def test_with_no_network_a_cell_has_loopback_and_nothing_else(docker_project):
    serve = "import socket; s = socket.create_server(('localhost', 0)); socket.create_connection(s.getsockname())"
    suite = {"network": "none", "run": [f'python -c "{serve}"', "test $(ls /sys/class/net) = lo"]}
    docker_project.write("matrix.yaml", json.dumps({"suites": {"unit": suite}}))
    assert [cell["status"] for cell in docker_project.run().values()] == ["passed"]


def test_small_output_comes_back_with_the_log_and_large_output_from_the_engine(docker_project):
    run = "echo 1; echo 2 >&2; printf 3; mkdir {{out}}/in; head -c {{size}} /dev/urandom | tee {{out}}/in/x | cksum"
    docker_project.write("matrix.yaml", json.dumps({"matrix": {"size": [100_000, 200_000]}, "suites": {"unit": run}}))
    docker_project.hwmatrix("images", "build")
    for size, copies in ((100_000, 0), (200_000, 1)):
        (cell,) = docker_project.run(f"size={size}").values()
        # A checkpoint, on a thread of its own, also copies from a cell that happens to be slow.
        calls = (docker_project.out / "debug.log").read_text()
        assert len(re.findall(r"attempt_\d+ transport: GET \S+/archive", calls)) == copies
        (kept,) = cell["attempts"][0]["artifacts"]
        checksum = subprocess.check_output(["cksum"], input=(docker_project.out / kept).read_bytes()).decode()
        assert docker_project.log(cell) == f"1\n2\n3{checksum}"


def test_the_source_layer_is_loaded_and_not_committed(docker_project, client):
    docker_project.write("matrix.yaml", "suites: {unit: 'true'}")
    image = docker_project.run()["unit"]["image"]
    assert not client.images.get(image["name"]).attrs["Parent"]  # A commit has one, and takes seconds.


def test_a_missing_path_under_docker_is_a_mistake_and_not_a_lack_of_the_machine(docker_project):
    mounts = [{"Type": "bind", "Source": "/no/such/folder", "Target": "/data"}]
    docker_project.write("matrix.yaml", json.dumps({"suites": {"a": {"run": "true", "docker": {"mounts": mounts}}}}))
    assert docker_project.run(code=1)["a"]["cause"] == "config"
