"""CI pushes with the real engine to a real registry, and machines that have no engine run what it pushed."""

import os
import re
import subprocess
import uuid
from pathlib import Path

import pytest
from support import needs
from support.apptainer import UNCOMPRESSED
from support.project import Project
from support.registry import PASSWORD, forget, running_registry, tiny_image
from support.runs import write_matrix

NO_ENGINE = {"DOCKER_HOST": "unix:///there-is-no-engine.sock"}


@pytest.fixture
def registry(tmp_path_factory, base_image):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def machines(project, apptainer, registry, tmp_path):
    """CI's checkout, and one on a machine with no engine. Each has a home of its own."""
    ci = Project(tmp_path / "ci", registry.env() | {"HWMATRIX_HOME": tmp_path / "ci-home"})
    project.env |= apptainer | registry.env() | NO_ENGINE | {"HWMATRIX_HOME": tmp_path / "home"}
    return ci, project


def push_as_told(ci, cell):
    assert cell["status"] == "not-built"
    (command,) = re.findall(r"run `(.*)`", cell["reason"])
    env = os.environ | {name: str(ci.env[name]) for name in ("DOCKER_CONFIG", "HWMATRIX_HOME")}
    subprocess.run(command, shell=True, cwd=ci.root, env=env, check=True)
    return command


def test_a_slurm_cluster_runs_a_matrix_from_what_ci_pushed(machines, cluster, registry, small_image, tmp_path):
    ci, project = machines
    project.env |= UNCOMPRESSED | {"HWMATRIX_BASE_IMAGE": small_image}
    test = """
        import os

        def test_{}():
            assert open("built").read() == open(os.environ["HWMATRIX_DATA"] + "/prepared").read() == "ONE"
            print("GPUs:", os.environ["CUDA_VISIBLE_DEVICES"].split())
        """
    two_nodes = {"when": "hardware = a100", "nodes": 2}
    settings = {
        "install": """python -c 'open("built", "w").write(open("kernel.c").read().upper())'""",
        "install_from": "kernel.c",
        "prepare": 'cp built "$HWMATRIX_DATA/prepared"',
    }
    for checkout in machines:
        checkout.write("kernel.c", "one")
        checkout.write("test_a.py", test.format("as_pushed"))
        suites, matrix = {"unit": "pytest -s"}, {"hardware": ["cpu", "a100"]}
        write_matrix(checkout, suites, backend="apptainer", matrix=matrix, rules=[two_nodes], **settings)
    assert "images push --source" in push_as_told(ci, project.run("--on", "slurm", code=1)["cpu-unit"])

    project.write("test_a.py", test.format("edited"))
    project.hwmatrix("run", "--on", "slurm", "--detach", "--out", project.out)
    registry.requests.clear()
    project.hwmatrix("images", "prune", "--all")
    project.hwmatrix("run", "--attach", project.out)
    assert registry.requests == []
    cells = {cell["id"]: cell for cell in project.results()["cells"]}
    assert {test["id"] for cell in cells.values() for test in cell["tests"]} == {"test_a.py::test_edited"}
    assert "GPUs: []" in project.log(cells["cpu-unit"])
    logs = "".join(path.read_text() for path in project.out.glob("slurm/jobs/a100-unit.1/**/*.log"))
    assert set(re.findall(r"GPUs: \['GPU-(\w+)-[01]'\]", logs)) == {"a1", "a2"}
    assert not list(project.out.glob("slurm/jobs/**/builds/*"))

    image = Path(cells["cpu-unit"]["image"]["name"])
    converted = image.stat().st_mtime_ns
    project.write("test_a.py", test.format("edited_again"))
    project.hwmatrix("repro", "cpu-unit", "--from", project.out)
    assert image.stat().st_mtime_ns == converted
    assert list((tmp_path / "home").glob("trees/*/*.sif")) == [image]

    project.write("kernel.c", "two")
    assert "images push --source" in project.run("cpu", code=1)["cpu-unit"]["reason"]
    project.hwmatrix("images", "prune", "--all")
    assert not image.exists()


@pytest.mark.parametrize(("buildkit", "pip"), [("1", ["-c pins.txt"]), ("0", [])])
def test_a_dockerfiles_image_is_found_with_layers_or_without(machines, tmp_path, monkeypatch, buildkit, pip):
    ci, project = machines
    needs.program("docker-buildx")
    monkeypatch.setenv("DOCKER_BUILDKIT", buildkit)
    with tiny_image(f"tiny-{uuid.uuid4().hex[:8]}:1") as tiny:
        for checkout in machines:
            checkout.write("pins.txt", "absent==1")
            checkout.write("Dockerfile", f"FROM {tiny}\nENV WORD=built")
            image = {"dockerfile": "Dockerfile"}
            write_matrix(checkout, {"a": "echo $WORD"}, backend="apptainer", image=image, pip=pip)
        try:
            push_as_told(ci, project.run(code=1)["cpu-a"])
        finally:
            forget(tmp_path)
    assert project.log(project.run()["cpu-a"]) == "built\n"


def test_a_named_image_needs_only_a_login_and_is_converted_once(machines, registry):
    _, project = machines
    with tiny_image(f"{registry.host}/team/tiny:1") as name:
        registry.publish(name)
    write_matrix(project, {"a": "echo ran"}, backend="apptainer", image=name)
    refused = project.run(env=registry.env(password="wrong"), code=None)["cpu-a"]
    assert f"apptainer registry login --username NAME docker://{registry.host}" in refused["reason"]

    runs = [project.start("run", "--out", project.out / str(number)) for number in range(2)]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0]
    downloads = [request for request in registry.requests if request.startswith("GET") and "/blobs/" in request]
    assert min(map(downloads.count, downloads)) == 1  # That of the layer.
    assert not any(PASSWORD in path.read_text() for path in project.out.rglob("*.log"))

    assert project.log(project.run(env=registry.env(password="wrong"))["cpu-a"]) == "ran\n"
    assert "converted before" in project.last.stderr
