import os

import pytest
from docker.types import DeviceRequest

from orchestrator.errors import MachineError
from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.devices import (
    DeviceFlags,
    choose_route,
    container_devices,
    placeholder_gpus,
    process_devices,
)
from orchestrator.hardware.drivers import driver_problem
from orchestrator.hardware.model import Gpu

NVIDIA = [Gpu(id=id, hardware="a100", vendor="nvidia") for id in ("GPU-a", "GPU-b")]
DOCKER = {"ApiVersion": "1.51", "Components": [{"Name": "Engine", "Version": "28.3.0"}]}
VOID = {"NVIDIA_VISIBLE_DEVICES": "void"}


def podman(release):
    return {"ApiVersion": "1.41", "Components": [{"Name": "Podman Engine", "Version": release}]}


def cdi(name):
    return {"DiscoveredDevices": [{"Source": "cdi", "ID": name}]}


@pytest.mark.parametrize(
    ("info", "version", "route"),
    [
        ({"Runtimes": {"runc": {}}, "DiscoveredDevices": None}, DOCKER, "request"),
        ({"Runtimes": {"runc": {}, "nvidia": {}}}, DOCKER, "runtime"),
        ({"Runtimes": {"nvidia": {}}}, {"ApiVersion": "1.39"}, "runtime"),
        ({"Runtimes": {"nvidia": {}}, **cdi("nvidia.com/gpu=GPU-a")}, DOCKER, "cdi"),
        (cdi("nvidia.com/gpu=0"), DOCKER, "request"),
        (cdi("amd.com/gpu=0"), DOCKER, "request"),
        ({"Runtimes": {"nvidia": {}}}, podman("5.10.0"), "cdi"),
    ],
)
def test_the_route_is_what_the_engine_offers(info, version, route):
    assert choose_route(info, version) == route


@pytest.mark.parametrize("version", [podman("5.3.2"), {"ApiVersion": "1.39"}])
def test_an_engine_that_would_drop_the_gpus_is_refused(version):
    with pytest.raises(MachineError, match="upgrade"):
        choose_route({}, version)


@pytest.mark.parametrize(
    ("route", "runtime", "requests"),
    [
        ("request", None, [("nvidia", ["GPU-a", "GPU-b"], [["gpu"]], 0)]),
        ("cdi", None, [("cdi", ["nvidia.com/gpu=GPU-a", "nvidia.com/gpu=GPU-b"], [], 0)]),
        ("runtime", "nvidia", []),
    ],
)
def test_nvidia_gpus_go_by_uuid(route, runtime, requests):
    flags = container_devices("nvidia", NVIDIA, route)
    made = [DeviceRequest(**request) for request in flags.requests]
    assert [(one.driver, one.device_ids, one.capabilities, one.count) for one in made] == requests
    assert (flags.env, flags.runtime, flags.nodes) == ({"NVIDIA_VISIBLE_DEVICES": "GPU-a,GPU-b"}, runtime, ())


@pytest.mark.parametrize("vendor", ["cpu", "nvidia", "amd"])
def test_a_cell_with_no_gpu_sees_none(vendor):
    assert container_devices(vendor, (), "runtime") == DeviceFlags(env=VOID)
    env = process_devices(vendor, ())
    assert env["CUDA_VISIBLE_DEVICES"] == env["ROCR_VISIBLE_DEVICES"] == ""


def test_amd_gets_its_own_nodes_and_their_numeric_groups(tmp_path):
    kfd, render = tmp_path / "kfd", tmp_path / "renderD136"
    kfd.touch()
    render.touch()
    gpu = Gpu(id="x", hardware="mi300x", vendor="amd", render=str(render), kfd=str(kfd), index=4)
    assert container_devices("amd", [gpu], "runtime") == DeviceFlags(
        env=VOID,
        nodes=((str(kfd), "/dev/kfd"), (str(render), "/dev/dri/renderD136")),
        groups=(str(os.stat(kfd).st_gid),),
    )
    env = process_devices("amd", [gpu])
    assert (env["ROCR_VISIBLE_DEVICES"], env["CUDA_VISIBLE_DEVICES"], env["HIP_VISIBLE_DEVICES"]) == ("4", None, None)


def test_a_process_gets_nvidia_gpus_by_uuid_and_no_amd_gpu():
    env = process_devices("nvidia", NVIDIA)
    assert (env["CUDA_VISIBLE_DEVICES"], env["ROCR_VISIBLE_DEVICES"]) == ("GPU-a,GPU-b", "")


def test_placeholders_count_from_zero_and_need_no_device():
    catalog = load_catalog()
    assert [gpu.id for gpu in placeholder_gpus(catalog["a100"], 2)] == ["0", "1"]
    assert [len(placeholder_gpus(catalog["a100"], count)) for count in (0, 0.25, "all")] == [0, 1, 1]
    assert placeholder_gpus(catalog["cpu"], 1) == ()
    flags = container_devices("amd", placeholder_gpus(catalog["mi300x"], 2), "request")
    assert [host for host, _ in flags.nodes] == ["/dev/kfd", "/dev/dri/renderD128", "/dev/dri/renderD129"]


@pytest.mark.parametrize(
    ("minimum", "driver", "too_old"),
    [
        ("580", "570.86.15", True),
        ("580", "580.65.06", False),
        ("525.60.13", "525.105.17", False),
        ("525.60.13", "525.60.11", True),
        (None, "470.1", False),
        ("580", None, False),
    ],
)
def test_drivers_compare_as_numbers(minimum, driver, too_old):
    problem = driver_problem(minimum, Gpu(id="GPU-a", hardware="a100", vendor="nvidia", driver=driver))
    assert f"needs driver {minimum} or later, and GPU-a has {driver}" in problem if too_old else problem is None
