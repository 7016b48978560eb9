"""`doctor` as a command, with a loopback index and a stand-in driver."""

import functools
import json
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
from support.fake_gpus import FakeNvml

from orchestrator.backends.checks import check_disk
from orchestrator.doctor.checks import check_locks

MATRIX = """
    backend: [docker, host]
    matrix:
      hardware: [cpu, a100, h100]
    suites:
      unit: "true"
"""


@pytest.fixture
def index(tmp_path):
    folder = tmp_path / "index/pytest"
    folder.mkdir(parents=True)
    with ZipFile(folder / "pytest-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pytest-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pytest\nVersion: 1.0\n")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def nvml(project, index, tmp_path, tmp_path_factory, monkeypatch):
    """A machine with that index alone, no engine, and so far no GPU."""
    nvml = FakeNvml(tmp_path_factory, monkeypatch)
    project.env |= {name: None for name in os.environ if name.startswith(("PIP_", "UV_", "DOCKER_"))} | nvml.env
    project.env |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "PIP_INDEX_URL": f"http://{index}"}
    project.env |= {"no_proxy": "127.0.0.1", "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    return nvml


def doctor(project, *words, **options):
    """The checks that are not `ok` by topic, and the cells. The disk is the real one, and may be in any state."""
    done = project.hwmatrix("doctor", "--json", *words, code=None, **options)
    found = json.loads(done.stdout)
    assert done.returncode == (3 if any(check["status"] == "problem" for check in found["checks"]) else 0)
    bad = {check["topic"]: check for check in found["checks"] if check["status"] != "ok"}
    bad.pop("disk", None)
    bad.pop("locks", None)
    return bad, {cell["id"]: cell["reason"] for cell in found["cells"]}


def test_a_sound_machine_with_the_real_engine_needs_no_matrix(project, nvml, base_image):
    assert doctor(project, env={name: os.environ.get(name) for name in ("DOCKER_HOST", "DOCKER_CONTEXT")}) == ({}, {})


def test_every_problem_comes_with_its_fix(project, nvml, index):
    nvml.system(init="!18")
    project.write("matrix.yaml", MATRIX)
    wrong_index = {"PIP_INDEX_URL": f"http://me:hunter2@{index}/none"}
    bad, cells = doctor(project, "--backend", "docker", env=wrong_index)
    assert {topic: check["status"] for topic, check in bad.items()} == dict.fromkeys(
        ("engine", "driver", "index"), "problem"
    )
    assert "DOCKER_HOST" in bad["engine"]["fix"]
    assert "reboot" in bad["driver"]["fix"]
    assert "PIP_INDEX_URL" in bad["index"]["fix"]
    assert "hunter2" not in str(bad)
    assert cells["cpu-unit"] == "there is no engine"
    assert "driver does not answer" in cells["a100-unit"]


def test_a_fall_back_is_a_warning_and_a_sick_gpu_a_problem(project, nvml):
    nvml.add()
    nvml.add("NVIDIA H100 PCIe", uncorrected_volatile=1)
    project.write("matrix.yaml", MATRIX)
    bad, cells = doctor(project)
    assert (bad["engine"]["status"], bad["gpu"]["status"]) == ("warning", "problem")
    assert "--gpu-reset" in bad["gpu"]["fix"]
    assert (cells["cpu-unit"], cells["a100-unit"]) == (None, None)
    assert "GPU-1aa is out of service" in cells["h100-unit"]


def test_a_driver_too_old_for_a_build_is_a_problem(project, nvml):
    nvml.add()
    project.write("matrix.yaml", "matrix: {jax: 0.10.2, hardware: a100, cuda: [12.6, 13.0]}\nsuites: {unit: 'true'}")
    bad, cells = doctor(project, "--backend", "venv")
    assert "has 570.86.15" in bad["driver"]["text"]
    assert ["cuda13.0" in id for id, reason in cells.items() if reason] == [True]


def test_the_entry_for_an_unknown_card_can_be_pasted(project, nvml):
    nvml.add("NVIDIA GeForce RTX 4080", cc="8.9")
    printed = project.hwmatrix("doctor", "--backend", "host", code=None).stdout
    entry = "\n".join(printed[printed.index("\nhardware:") :].splitlines()[1:3])
    project.write("matrix.yaml", f"matrix: {{hardware: [rtx-4080, l4]}}\nsuites: {{unit: 'true'}}\n{entry}")
    printed = project.hwmatrix("doctor", "--backend", "host", code=None).stdout
    assert "1 of 2 cells can run here: rtx-4080-unit" in printed
    assert "1 cannot (l4-unit): needs 1 l4, and this machine has 1 rtx-4080" in printed


@pytest.mark.parametrize(("free", "status"), [(1, "problem"), (10, "warning"), (100, "ok")])
def test_a_full_disk_is_noticed(tmp_path, monkeypatch, free, status):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free << 30))
    assert check_disk(tmp_path / "not/made/yet", "caches").status == status


def test_a_lock_directory_that_shuts_others_out_is_noticed(tmp_path, monkeypatch):
    (tmp_path / "private").mkdir(0o700)
    (tmp_path / "file").touch()
    for name, status in {"new": "ok", "private": "warning", "file": "problem"}.items():
        monkeypatch.setenv("HWMATRIX_LOCK_DIR", str(tmp_path / name))
        assert check_locks().status == status
