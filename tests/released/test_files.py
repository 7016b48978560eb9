"""Files that were written for a release keep their meaning. Change neither them nor what is expected of them."""

from datetime import date
from pathlib import Path

import msgspec
import pytest
from msgspec import Struct

from orchestrator.agent.plugin.hwmatrix_pytest.dealing import Deal
from orchestrator.hardware.discovery.inventory import Inventory, read_inventory
from orchestrator.project import open_project
from orchestrator.spec.model import Spec
from orchestrator.spec.reader import read_yaml
from orchestrator.spec.recipe import Recipe
from orchestrator.spec.types import fields_of, shape_of

DATA = Path(__file__).parent / "data"
CPU = "widget1.0.0-cpu-py3.10-unit"
OLD = "widget1.0.0-old-py3.10-unit"
LAB = "widget2.0.0-lab-py3.10-dtype_bf16-unit"
WIDE = "widget2.0.0-lab-py3.10-dtype_bf16-wide"
NIGHTLY = "tonight-unit"
KEPT = "widget2.0.0-lab-cuda13.0-unit"


@pytest.fixture(scope="module")
def project():
    return open_project(DATA / "release-1")


@pytest.fixture(scope="module")
def cells(project):
    return {cell.id: cell for cell in project.select().cells}


def said(value):
    """Without the fields that are at their default, which later releases may add to."""
    if isinstance(value, Struct):
        pairs = ((field, getattr(value, field.name)) for field in msgspec.structs.fields(value))
        return {field.name: said(part) for field, part in pairs if part not in (field.default, {})}
    if isinstance(value, dict):
        return {key: said(part) for key, part in value.items()}
    return [said(part) for part in value] if isinstance(value, tuple) else value


def test_cells(project, cells):
    assert project.backends == ("venv", "docker", "host")
    assert list(cells) == [CPU, OLD, LAB, WIDE, NIGHTLY, KEPT]
    assert [cell.toolkit for cell in cells.values()] == [None, "11.8", "12.6", "12.6", "7.2", "13.0"]
    assert cells[WIDE].axes == {
        "framework": "widget",
        "widget": "2.0.0",
        "hardware": "lab",
        "python": "3.10",
        "dtype": "bf16",
        "suite": "wide",
    }
    assert [row.reason.partition(";")[0] for row in project.select().pruned] == [
        "Widget 2.0.0 for CUDA 12.6 has no sm_70 kernels",
        "Widget 2.0.0 has no CUDA 11.8 build, only 12",
    ]
    assert [cell.id for cell in project.select(["quick"]).cells] == [CPU, OLD]
    assert project.select(["pr"]).cover == 1
    assert {cell.suite for cell in project.select(["pr"]).cells} == {"unit"}


def test_settings(cells):
    shared = {
        "pip": ["-r requirements.txt"],
        "install": ["make ARCH=80"],
        "install_env": {"CC": {"value": "clang"}},
        "source": {"path": "/src", "include": [".git"], "exclude": ["data"]},
        "pass_env": ["TOKEN"],
        "cpus": 0.5,
        "memory": 16 << 30,
        "shm": 512 << 20,
        "network": "none",
        "docker": {"pids_limit": 100},
    }
    assert said(cells[LAB].settings) == shared | {
        "run": ["pytest tests {{args}}"],
        "image": {"dockerfile": "ci/Dockerfile", "args": [["ARCH", "80"]]},
        "apt": ["git"],
        "env": {"FLAGS": {"value": "-a -b"}, "HOME": {"unset": True}},
        "mounts": [{"host": "${DATA}", "path": "/data"}],
        "timeout": 1200,
        "retry": {"attempts": 5, "wait": 10, "patterns": [["licence server", "network"]]},
    }
    assert said(cells[WIDE].settings) == shared | {
        "run": ["python train.py", "python check.py"],
        "image": {"name": "example/base:1"},
        "apt": ["git", "g++"],
        "prepare": ["python fetch.py"],
        "env": {"FLAGS": {"value": "-a -b", "remove": ["-a"], "append": ["-c"]}, "HOME": {"unset": True}},
        "mounts": [{"host": "${DATA}", "path": "/data"}, {"host": "cache", "path": "/cache", "writable": True}],
        "artifacts": ["*.xml"],
        "gpus": "all",
        "exclusive": True,
        "ranks": "per-gpu",
        "launcher": "mpi",
        "affinity": "launcher",
        "timeout": 90,
        "retry": {"attempts": 5, "wait": 10, "causes": ["network", "oom"], "patterns": [["lock held", "contention"]]},
        "runner": ["self-hosted", "lab"],
        "slurm": {
            "partition": "gpu",
            "account": "ml",
            "qos": "high",
            "constraint": "nvlink",
            "gres": "gpu:lab",
            "options": ["--nice=5"],
        },
    }
    assert [cells[id].settings.gpus for id in (CPU, OLD, LAB)] == [0, 0.25, 1]


def test_verdicts(cells):
    found = {
        id: (each.kind, each.reason, each.tests, each.strict, each.until, each.pending and str(each.pending))
        for id, cell in cells.items()
        for each in cell.verdicts
    }
    assert found == {
        CPU: ("xfail", "crashes", ("*rnn*",), True, None, None),
        WIDE: ("flaky", "races", (), False, None, None),
        NIGHTLY: ("quarantine", "hangs", (), False, date(2027, 3, 31), "driver >= 6.8"),
        KEPT: ("skip", "too new", (), False, None, None),
    }


def test_builds(cells):
    builds = {id: said(cell.builds[0]) for id, cell in cells.items()}
    assert "widgets.ones(device=gpu)" in builds[OLD].pop("canary")
    assert builds[OLD].pop("hosts") == ["x86_64", "aarch64"]
    assert builds[OLD] == {
        "framework": "widget",
        "version": "1.0.0",
        "package": "widget-core[cuda11]",
        "requirements": ["widget-core[cuda11]==1.0.0.post118", "numpy", "cudnn<9"],
        "base": {"dockerfile": "cuda/Dockerfile", "args": [["CUDA", "11.8"]], "builtin": True},
        "apt": ["libgomp1"],
        "after_install": ["ldconfig"],
        "module": "widgets",
        "env": [["WIDGET_LOG", "1"]],
        "gpu_env": [["WIDGET_DEVICE", "gpu"]],
        "shared_gpu_env": [["WIDGET_POOL", "off"]],
        "min_driver": "520",
    }
    assert builds[LAB]["requirements"] == ["widget-core[cuda12]==2.0.0", "numpy"]
    assert [builds[CPU][key] for key in ("index", "default_index_serves", "base")] == [
        "https://example.org/cpu",
        True,
        {"name": "example/python:3"},
    ]
    assert [builds[NIGHTLY][key] for key in ("requirements", "find_links", "base")] == [
        ["widget-nightly", "numpy", "--pre"],
        ["https://example.org/rocm7.2/"],
        {"dockerfile": "ci/rocm.Dockerfile"},
    ]


def test_hardware(project):
    assert [said(project.catalog[name]) for name in ("lab", "red")] == [
        {
            "name": "lab",
            "vendor": "nvidia",
            "family": "ampere",
            "cc": "8.0",
            "features": ["bf16", "fp4"],
            "match": ["Lab Card"],
        }
        | {"first_toolkit": "11.0", "last_toolkit": "12.9", "arch": "x86_64"},
        {"name": "red", "vendor": "amd", "family": "cdna", "gfx": "gfx942"},
    ]
    machine = read_inventory(project.root / "inventory.yaml", project.catalog, remote=True)
    assert (machine.cpus, machine.memory) == (64, 512 << 30)
    assert said(machine.gpus) == [
        {"id": "GPU-0a1b", "hardware": "lab", "vendor": "nvidia", "kfd": "/dev/null", "index": 0}
        | {"memory": 40 << 30, "driver": "570.86.15", "firmware": "92.00.19", "cpus": "0-31"},
        {"id": "0x5f2c", "hardware": "red", "vendor": "amd", "kfd": "/dev/null", "index": 0}
        | {"render": "/dev/dri/renderD129", "fault": "its fan has stopped"},
    ]


def test_images():
    cells = open_project(DATA / "release-2-image").select().cells
    assert [said(cell.settings.image) for cell in cells] == [
        {"dockerfile": "ci/Dockerfile", "target": "test", "context": "ci"},
        {"name": "${REGISTRY}/base:1", "entrypoint": True},
    ]


def key_of(struct, name):
    """An inherited key counts once."""
    return next(f"{owner.__name__}.{name}" for owner in struct.__mro__ if name in owner.__annotations__)


def keys_offered(shape):
    if shape.kind == "struct":
        for field in fields_of(shape.type).values():
            yield key_of(shape.type, field.name)
            yield from keys_offered(field.shape)
    elif shape.kind in ("union", "list", "dict"):
        for part in shape.args:
            yield from keys_offered(part)


def keys_used(value):
    if isinstance(value, Struct):
        for name in said(value).keys() - {"place", "places"}:
            yield key_of(type(value), name)
            yield from keys_used(getattr(value, name))
    elif isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from keys_used(part)


@pytest.mark.parametrize(
    ("root", "files"), [(Spec, "matrix.yaml"), (Recipe, "images/*"), (Inventory, "inventory.yaml")]
)
def test_every_key_is_in_a_frozen_file(root, files):
    used = {key for path in DATA.glob(f"release-*/{files}") for key in keys_used(read_yaml(path, root))}
    assert set(keys_offered(shape_of(root))) == used, (
        "use the new keys in a new folder release-N, and pin their meaning"
    )


def test_the_kubernetes_setting_merges_by_key():
    a100, h100 = (
        cell.settings.kubernetes for cell in open_project(DATA / "release-2-kubernetes/matrix.yaml").select().cells
    )
    assert (a100.namespace, a100.queue, a100.resource, a100.node_selector) == (
        "ci",
        "gpus",
        None,
        {"pool": ("gpu-a100",)},
    )
    assert (h100.namespace, h100.queue, h100.resource) == ("ci", None, "nvidia.com/mig-1g.10gb")
    assert h100.node_selector == {"nvidia.com/mig.capable": ("true",), "zone": ("a", "b")}
    container = {"name": "cell", "securityContext": {"runAsUser": 1000, "runAsGroup": 100}}
    assert h100.pod == {"priorityClassName": "low", "containers": [container]}


def test_split_is_a_count_or_a_length():
    cells = open_project(DATA / "release-2-split/matrix.yaml").select().cells
    assert [(cell.settings.split.count, cell.settings.split.seconds) for cell in cells] == [(8, 0), (0, 600)]


def test_a_chunk_word_keeps_its_meaning():
    word = "chunk:2/3:MBY67___Ab8R-dv__wLhiHp2dTAA4Yh6dv__AQ"
    [cell] = open_project(DATA / "release-2-split/matrix.yaml").select(["counted", word]).cells
    deal = Deal.from_text(cell.cut.count, cell.cut.deal)
    chunks = [deal.chunk_of(f"test_{file}.py::test_{n}") for file in "abc" for n in range(4)]
    assert (cell.chunk, chunks) == ((2, 3), [2, 3, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3])


def test_workers_time_limits_and_retried_tests():
    cells = open_project(DATA / "release-2-reruns/matrix.yaml").select().cells
    found = [(cell.settings.workers, cell.settings.test_timeout, cell.settings.retry.tests) for cell in cells]
    assert found == [(8, 300, "all"), ("per-gpu", None, "unfinished")]
