"""What a GPU row installs, with a loopback stand-in for the vendor's index. On `venv`, as the script is the same."""

import json
import socket

import pytest
from support.releases import publish, serve_index

from orchestrator.packages.uv import uv_path

pytestmark = pytest.mark.usefixtures("a100")


@pytest.fixture
def a100(project):
    inventory = project.write("inventory.yaml", "gpus: [{id: GPU-0, hardware: a100}]")
    project.env["HWMATRIX_INVENTORY"] = inventory


@pytest.fixture
def vendor(index, tmp_path):
    """The default index has newer builds for another CUDA, and the vendor's an old copy of a common package."""
    with serve_index(tmp_path / "vendor") as vendor:
        vendor.publish("toy", "1.0+cu126")
        vendor.publish("toyvision", "0.1+cu126", requires=["toy==1.0"])
        vendor.publish("common", "1.0")
        index.publish("toy", "1.0")
        index.publish("toyvision", "0.1", "0.2", requires=["toy>=1.0"])
        index.publish("common", "2.0")
        index.publish("toyaudio", "0.1")
        index.publish("models", "1.0", requires=["toyvision"])
        yield vendor


def run(project, recipe, row="toy: 1.0", code=0, **settings):
    project.write("images/toy.yaml", json.dumps(recipe))
    suite = json.dumps({"run": "true", **settings})
    project.write("matrix.yaml", f"backend: venv\nmatrix: {{{row}, hardware: a100}}\nsuites: {{unit: {suite}}}")
    (cell,) = project.run(code=code).values()
    return cell


def packages(cell):
    return cell["packages"]


def from_vendor(url, **more):
    return {"package": "toy", "index": url, "companions": ["toyvision", "toyaudio"], **more}


@pytest.mark.parametrize("asked", ["toyvision", "-r more.txt", "models"])
def test_a_companion_comes_from_the_builds_index_and_nothing_else_does(project, vendor, asked):
    project.write("more.txt", "ToyVision>=0.1")
    found = packages(run(project, from_vendor(vendor.url), pip=[asked, "common", "toyaudio"]))
    assert [found[name] for name in ("toy", "toyvision", "common", "toyaudio")] == [
        "1.0+cu126",
        "0.1+cu126",
        "2.0",
        "0.1",
    ]


def test_a_companion_that_nothing_asks_for_is_not_installed(project, vendor):
    assert "toyvision" not in packages(run(project, from_vendor(vendor.url), pip="common"))


def test_install_finds_the_companions_too(project, vendor):
    command = f"{uv_path()} pip install 'toyvision<0.2' && echo $PIP_FIND_LINKS | grep -F {vendor.url}toyvision/"
    assert packages(run(project, from_vendor(vendor.url), install=command))["toyvision"] == "0.1+cu126"


def test_a_build_from_the_default_index_gets_that_indexs_companions(project, vendor):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        recipe = from_vendor(f"http://127.0.0.1:{deaf.getsockname()[1]}/", default_index_serves=True)
        found = packages(run(project, recipe, pip="toyvision"))
    assert (found["toy"], found["toyvision"]) == ("1.0", "0.2")


def test_another_build_never_stands_in_for_a_companion_that_is_out_of_reach(project, vendor):
    vendor.broken.add("toyvision/")
    assert run(project, from_vendor(vendor.url), pip="common")["status"] == "passed"
    cell = run(project, from_vendor(vendor.url), pip="models", retry={"attempts": 1}, code=None)
    assert (cell["status"], cell["cause"]) == ("not-built", "network")
    assert "toyvision from its framework's index (HTTP 503" in cell["reason"]


def test_latest_is_the_newest_release_whose_plugin_exists(project, index):
    for version in ("1.0", "2.0"):
        index.publish("toy", version, requires=[f"plugin=={version}; extra == 'gpu'"])
    index.publish("plugin", "1.0")
    assert packages(run(project, {"package": "toy[gpu]"}, "toy: latest"))["toy"] == "1.0"


@pytest.mark.parametrize(("declared", "installed"), [("12.6", "12.6"), ("12.1", "12.9"), ("12", "12.9")])
def test_the_runtime_is_of_the_declared_minor_or_the_run_says_which(project, index, declared, installed):
    for version in ("12.1.1", "12.6.1", "12.9.1"):
        publish(index.folder / "nvidia-cuda-runtime-cu12", "nvidia_cuda_runtime_cu12", version)
    index.publish("toy", "1.0", requires=["nvidia-cuda-runtime-cu12>=12.3"])
    recipe = {"package": "toy", "pip_for_minor": "nvidia-cuda-runtime-cu12=={{toolkit}}.*"}
    cell = run(project, recipe, f"toy: 1.0, cuda: {declared}")
    assert packages(cell)["nvidia-cuda-runtime-cu12"] == f"{installed}.1"
    assert cell["facts"]["cuda"] == [installed]
    notices = [notice for notice in project.results()["notices"] if "CUDA 12.9" in notice]
    assert len(notices) == (declared == "12.1")
    assert f'["CUDA","{installed}"]' in (project.out / "report.html").read_text().replace('", "', '","')
