"""This repository's own matrix, with the five real frameworks in real containers."""

import json
import subprocess
from pathlib import Path

import docker
import pytest
from support.faulty_engine import faulty_engine
from support.project import Project
from support.runs import write_inventory

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("frameworks")]

REPOSITORY = Path(__file__).parents[2]
FRAMEWORKS = ["jax", "mxnet", "paddle", "pytorch", "tensorflow"]


def git_status():
    return subprocess.run(["git", "status", "--porcelain"], cwd=REPOSITORY, capture_output=True).stdout


@pytest.fixture(scope="module")
def smoke(base_image, tmp_path_factory):
    """The results of the `smoke` profile through nox, and the state of the checkout before it."""
    home = tmp_path_factory.mktemp("smoke")
    variables = {"HWMATRIX_BASE_IMAGE": base_image, "HWMATRIX_HOME": home, "HWMATRIX_LOCK_DIR": home / "locks"}
    before = git_status()
    words = ["-s", "cpu", "--", "smoke", "--backend", "docker", "--out", home / "out"]
    Project(REPOSITORY, variables).hwmatrix(*words, module="nox")
    return json.loads((home / "out/results.json").read_text()), before


def test_every_framework_passes_in_a_container(smoke):
    results, before = smoke
    cells = results["cells"]
    assert {(cell["status"], cell["backend"], cell["judged_by"]) for cell in cells} == {("passed", "docker", "tests")}
    assert sorted(cell["axes"]["framework"] for cell in cells if cell["axes"]["suite"] == "networks") == FRAMEWORKS
    assert {"multiprocess", "multinode", "allreduce", "mpi"} < {cell["axes"]["suite"] for cell in cells}
    assert git_status() == before
    assert docker.from_env().containers.list(all=True, filters={"label": f"hwmatrix.run={results['run']}"}) == []


def test_a_framework_that_cannot_use_its_gpu_never_passes(smoke, project):
    """Each CPU-only image is told that it has an A100, with a test that would pass and a verdict that would excuse."""
    images = {
        cell["axes"]["framework"]: cell["image"]["name"] for cell in smoke[0]["cells"] if "networks" in cell["id"]
    }
    spec = {
        "matrix": {"framework": dict.fromkeys(images, "preinstalled"), "hardware": "a100"},
        "suites": {"unit": "true"},
        "rules": [
            {"quarantine": "no excuse"},
            *({"when": f"framework = {name}", "image": images[name]} for name in images),
        ],
    }
    project.write("matrix.yaml", json.dumps(spec))
    write_inventory(project, "a100", "a100")
    with faulty_engine(project, without_gpus=True):
        cells = project.run(code=None).values()
    assert project.last.returncode in (1, 3)
    assert len(cells) == 5
    for cell in cells:
        assert cell["status"] in ("failed", "error")
        assert not cell["gpu_verified"]
        assert "the canary failed" in cell["reason"]
        assert "cannot compute on the GPU" in project.log(cell)
