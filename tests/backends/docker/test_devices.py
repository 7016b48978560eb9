"""How each kind of engine is asked for GPUs. Only Podman's CDI can be tried for real, in the backend contract."""

import os
import re
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.faulty_engine import faulty_engine
from support.runs import write_inventory, write_matrix

from orchestrator.backends.docker import checks
from orchestrator.backends.docker.engine import flavours
from orchestrator.backends.docker.runtime.arguments import create_arguments
from orchestrator.backends.docker.runtime.containers import NotStarted
from orchestrator.backends.docker.runtime.devices import Access, container_devices, nvidia_routes
from orchestrator.backends.docker.runtime.fallbacks import Fallbacks
from orchestrator.backends.job import Environment, Job
from orchestrator.errors import BackendError, MachineError
from orchestrator.hardware.model import Gpu

NVIDIA = tuple(Gpu(id=id, hardware="a100", vendor="nvidia") for id in ("GPU-a", "GPU-b"))
DOCKER = {"ApiVersion": "1.51", "Components": [{"Name": "Engine", "Version": "28.3.0"}]}
RUNTIME = {"Runtimes": {"runc": {}, "nvidia": {}}}
ROOTLESS = {"SecurityOptions": ["name=rootless"]}
CONTAINERD = {"DockerRootDir": "/raid/docker", "DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}
STALE = 'error mounting "/usr/lib/libcuda.so.535.161.07" to rootfs: no such file or directory'


def podman(release="5.10.0"):
    return {"ApiVersion": "1.41", "Components": [{"Name": "Podman Engine", "Version": release}]}


def cdi(*names):
    return {"DiscoveredDevices": [{"Source": "cdi", "ID": f"nvidia.com/gpu={name}"} for name in names]}


def flavour(info, version=DOCKER):
    return flavours.detect(version, {"Name": socket.gethostname(), **info})


@pytest.fixture
def amd(tmp_path):
    kfd, render = tmp_path / "kfd", tmp_path / "renderD136"
    kfd.touch(0o660)
    render.touch(0o660)
    return Gpu(id="x", hardware="mi300x", vendor="amd", render=str(render), kfd=str(kfd), index=4)


@pytest.mark.parametrize(
    ("info", "version", "routes"),
    [
        ({"Runtimes": {"runc": {}}, "DiscoveredDevices": None}, DOCKER, ["request"]),
        (RUNTIME, {"ApiVersion": "1.39"}, ["runtime"]),
        (RUNTIME | cdi("GPU-a", "GPU-b"), DOCKER, ["cdi", "runtime"]),
        (cdi("GPU-a", "GPU-b"), DOCKER, ["cdi", "request"]),
        (cdi("GPU-a"), DOCKER, ["request"]),
        (cdi("0", "1"), DOCKER, ["request"]),
        (RUNTIME, podman(), ["cdi"]),
    ],
)
def test_the_routes_are_what_the_engine_offers(info, version, routes):
    assert nvidia_routes(flavour(info, version), NVIDIA) == routes


@pytest.mark.parametrize("version", [podman("5.3.2"), {"ApiVersion": "1.39"}])
def test_an_engine_that_would_drop_the_gpus_is_refused(version):
    with pytest.raises(MachineError, match="upgrade"):
        nvidia_routes(flavour({}, version), NVIDIA)


@pytest.mark.parametrize(
    ("route", "runtime", "requests"),
    [
        ("request", None, [("nvidia", ["GPU-a", "GPU-b"], [["gpu"]], 0)]),
        ("cdi", None, [("cdi", ["nvidia.com/gpu=GPU-a", "nvidia.com/gpu=GPU-b"], [], 0)]),
        ("runtime", "nvidia", []),
    ],
)
def test_nvidia_gpus_go_by_uuid(route, runtime, requests):
    flags = container_devices(NVIDIA, Access(route=route))
    made = flags.arguments.get("device_requests", ())
    assert [(one.driver, one.device_ids, one.capabilities, one.count) for one in made] == requests
    assert (flags.env, flags.arguments.get("runtime")) == ({"NVIDIA_VISIBLE_DEVICES": "GPU-a,GPU-b"}, runtime)


@pytest.mark.parametrize(
    ("info", "version", "groups"),
    [
        ({}, DOCKER, {"group_add": [str(os.getgid())]}),
        (ROOTLESS, DOCKER, {}),
        (ROOTLESS, podman(), {"annotations": {"run.oci.keep_original_groups": "1"}}),
    ],
)
def test_amd_gets_its_own_nodes_and_the_groups_that_open_them(amd, info, version, groups):
    flags = container_devices([amd], Access(flavour(info, version), lifts_memlock=False))
    assert flags.env == {"NVIDIA_VISIBLE_DEVICES": "void"}
    assert flags.arguments == {"devices": [f"{amd.kfd}:/dev/kfd", f"{amd.render}:/dev/dri/renderD136"], **groups}


@pytest.mark.parametrize(
    ("chosen", "options", "capabilities"),
    [
        ({}, ["label=disable"], "all"),
        ({"security_opt": ["seccomp=unconfined"]}, ["label=disable", "seccomp=unconfined"], "all"),
        ({"security_opt": ["label=type:x"], "environment": ["NVIDIA_DRIVER_CAPABILITIES=a"]}, ["label=type:x"], "a"),
    ],
)
def test_the_selinux_label_and_the_drivers_capabilities_give_way_to_the_user(chosen, options, capabilities):
    environment = Environment(name="a", id="a")
    job = Job(cell="a", environment=environment, commands=("true",), vendor="nvidia", gpus=NVIDIA, docker=chosen)
    arguments = create_arguments(job, "/", Access(flavour({"SecurityOptions": ["name=selinux"]}, podman())))
    assert arguments["security_opt"] == options
    assert arguments["environment"]["NVIDIA_DRIVER_CAPABILITIES"] == capabilities


def test_a_stale_cdi_file_falls_back_to_the_next_route(docker_project):
    """The engine has no CDI, so the proxy lists the device, and plays it by a node that is gone."""
    (gpu,) = write_inventory(docker_project, "a100")
    write_matrix(docker_project, {"a": "echo ran"}, backend="docker", matrix={"hardware": "a100"})
    drivers = []

    def play_the_toolkit(host_config):
        host_config.pop("Ulimits", None)
        for request in host_config.pop("DeviceRequests", ()):
            drivers.append(request["Driver"])
            if request["Driver"] == "cdi":
                gone = {"PathOnHost": "/dev/nvidia-gone", "PathInContainer": "/dev/nvidia0", "CgroupPermissions": "r"}
                host_config["Devices"] = [gone]

    with faulty_engine(docker_project, edit=play_the_toolkit, info=cdi(gpu)):
        (cell,) = docker_project.run().values()
    assert (drivers, len(cell["attempts"]), docker_project.log(cell)) == (["cdi", "nvidia"], 1, "ran\n")
    assert "CDI file is out of date" in docker_project.last.stderr


def refusing(refusals):
    """Runs a job on an engine that has CDI, and refuses each route with these words."""
    engine = SimpleNamespace(flavour=flavour(cdi("GPU-a", "GPU-b")))

    def run_with(access):
        raise NotStarted(refusals[access.route])

    with pytest.raises(BackendError) as caught:
        Fallbacks(engine, pytest.fail).run(NVIDIA, run_with)
    return str(caught.value)


def test_where_no_route_works_the_cdi_file_is_named_only_if_it_is_to_blame():
    assert "nvidia-ctk cdi generate" in refusing({"cdi": STALE, "request": "could not select device driver"})
    assert refusing({"cdi": "unable to find user ada"}) == "unable to find user ada"


@pytest.mark.parametrize("words", ["error setting rlimit type 8: not permitted", "setrlimit `RLIMIT_MEMLOCK`: denied"])
def test_an_engine_that_may_not_lift_the_lock_limit_is_asked_only_once(words):
    asked, notices = [], []

    def run_with(access):
        asked.append(access.lifts_memlock)
        if access.lifts_memlock:
            raise NotStarted(words)

    fallbacks = Fallbacks(SimpleNamespace(flavour=flavour({})), notices.append)
    fallbacks.run(NVIDIA, run_with)
    fallbacks.run(NVIDIA, run_with)
    assert (asked, len(notices)) == ([True, False, False], 1)


NO_DRIVER = 'could not select device driver "nvidia" with capabilities: [[gpu]]'
NO_PROGRAM = 'exec: "/absent": stat /absent: no such file or directory'
UNRESOLVED = "setting up CDI devices: unresolvable CDI devices nvidia.com/gpu=GPU-a"


@pytest.mark.parametrize(
    ("info", "version", "has_hook", "refusal", "status"),
    [
        ({}, DOCKER, False, NO_DRIVER, "problem"),
        ({}, DOCKER, False, NO_PROGRAM, "ok"),
        ({}, DOCKER, True, None, "ok"),
        ({"Name": "another-machine"}, DOCKER, True, NO_DRIVER, "problem"),
        (RUNTIME, DOCKER, False, None, "ok"),
        (cdi("GPU-a", "GPU-b"), DOCKER, False, None, "ok"),
        (cdi("GPU-a"), DOCKER, False, None, "warning"),
        (cdi("GPU-replaced"), DOCKER, True, None, "warning"),
        ({}, podman(), True, f"{UNRESOLVED}, nvidia.com/gpu=GPU-b", "problem"),
        ({}, podman(), True, UNRESOLVED, "warning"),
        ({}, podman(), False, NO_PROGRAM, "ok"),
        ({}, podman("5.3.2"), True, None, "problem"),
    ],
)
def test_only_the_engines_own_refusal_rules_gpus_out(tmp_path, monkeypatch, info, version, has_hook, refusal, status):
    monkeypatch.setenv("PATH", str(tmp_path))
    if has_hook:
        (tmp_path / "nvidia-container-runtime-hook").touch(0o755)
    found = checks.check_access(flavour(info, version), NVIDIA, lambda gpus, route: refusal or pytest.fail("asked"))
    assert [check.status for check in found] == [status]


def test_a_missing_toolkit_is_found_before_anything_is_built(docker_project):
    write_inventory(docker_project, "a100")
    write_matrix(docker_project, {"a": "true"}, backend="docker", matrix={"hardware": "a100"})

    def ask_for_a_driver_that_no_engine_has(host_config):
        host_config["DeviceRequests"][0]["Driver"] = "absent"

    with faulty_engine(docker_project, edit=ask_for_a_driver_that_no_engine_has) as proxy:
        (cell,) = docker_project.run(code=3).values()
    assert (cell["status"], cell["cause"], cell["attempts"], proxy.created) == ("error", "host", [], [])
    assert "nvidia-ctk runtime configure" in cell["reason"]
    assert proxy.calls["DELETE /images/ID"] == proxy.calls["POST /images/create"] == 1
    logged = (docker_project.out / "debug.log").read_text()
    assert re.search(r"POST /v[\d.]+/containers/create: 201 after [\d.]+ s\n", logged)


def test_rootless_docker_is_told_to_open_amds_nodes(amd, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 12345)
    (check,) = checks.check_access(flavour(ROOTLESS), [amd], pytest.fail)
    assert "0666" in check.fix
    for node in (amd.kfd, amd.render):
        os.chmod(node, 0o666)
    assert checks.check_access(flavour(ROOTLESS), [amd], pytest.fail) == []


@pytest.mark.parametrize(
    ("info", "config", "folder"),
    [
        ({"DockerRootDir": "/raid/docker"}, 'root = "/data"', "/raid/docker"),
        (CONTAINERD, '#root = "/data"\n[plugins.x]\nroot = "/other"', "/var/lib/containerd"),
        (CONTAINERD, "version = 2\nroot = '/data'\n", "/data"),
        (CONTAINERD | ROOTLESS, "", "/raid/docker"),
        (CONTAINERD | {"Containerd": {"Address": "/var/run/docker/containerd/containerd.sock"}}, "", "/raid/docker"),
    ],
)
def test_disk_is_measured_where_the_images_lie(tmp_path, monkeypatch, info, config, folder):
    (tmp_path / "config.toml").write_text(config)
    monkeypatch.setattr(flavours, "_CONTAINERD_CONFIG", tmp_path / "config.toml")
    assert checks.check_disks(flavour(info), for_gpus=False)[0].text.endswith(f"for images in {Path(folder)}")


def test_little_disk_is_a_warning_in_a_run(docker_project, monkeypatch):
    from orchestrator.cli.main import main

    write_matrix(docker_project, {"a": "true"}, backend="docker", image=docker_project.env["HWMATRIX_BASE_IMAGE"])
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1 << 30))
    assert main(["run", "-f", str(docker_project.root), "--out", str(docker_project.out)]) == 0
    assert any(notice.startswith("1G free for images") for notice in docker_project.results()["notices"])
