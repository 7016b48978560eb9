"""What gives a container or a process its GPUs, and no others."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from orchestrator.errors import MachineError
from orchestrator.hardware.model import Gpu, Hardware, Vendor

Route = Literal["request", "cdi", "runtime"]

_CDI_KIND = "nvidia.com/gpu"
_FIRST_RENDER_MINOR = 128
# CUDA images set this to `all`, which an engine whose default runtime is NVIDIA's obeys.
_NO_NVIDIA = {"NVIDIA_VISIBLE_DEVICES": "void"}


class DeviceFlags(Struct, frozen=True, kw_only=True):
    env: dict[str, str]
    #: Keyword arguments of docker.types.DeviceRequest.
    requests: tuple[dict[str, Any], ...] = ()
    runtime: str | None = None
    #: Each as (on the host, in the container).
    nodes: tuple[tuple[str, str], ...] = ()
    #: Numbers, since a name would be looked up in the image.
    groups: tuple[str, ...] = ()


def choose_route(info: Mapping[str, Any], version: Mapping[str, Any]) -> Route:
    """How this engine takes NVIDIA GPUs, from its answers to /info and /version. Only NVIDIA cells need to ask."""
    for component in version.get("Components") or ():
        if "podman" in component.get("Name", "").lower():
            release = component.get("Version") or version.get("Version", "")
            if _numbers(release) < (5, 4):
                raise MachineError(
                    f"Podman {release} would start the container without its NVIDIA GPUs; upgrade to 5.4 or later"
                )
            return "cdi"
    # A spec that names GPUs only by index is of no use, since leases go by UUID.
    by_uuid = (f"{_CDI_KIND}=GPU-", f"{_CDI_KIND}=MIG-")
    if any(device.get("ID", "").startswith(by_uuid) for device in info.get("DiscoveredDevices") or ()):
        return "cdi"
    if "nvidia" in (info.get("Runtimes") or ()):
        return "runtime"
    if _numbers(version.get("ApiVersion", "1.40")) < (1, 40):
        raise MachineError("this engine has neither device requests nor the nvidia runtime; upgrade to Docker 19.03+")
    # No engine says whether it has the toolkit's hook, so this is what remains.
    return "request"


def container_devices(vendor: Vendor, gpus: Sequence[Gpu], route: Route, *, remote: bool = False) -> DeviceFlags:
    if vendor == "cpu" or not gpus:
        return DeviceFlags(env=dict(_NO_NVIDIA))
    if vendor == "amd":
        nodes = ((gpus[0].kfd, "/dev/kfd"), *map(_render_node, gpus))
        groups = () if remote else _groups([host for host, _ in nodes])
        return DeviceFlags(env=dict(_NO_NVIDIA), nodes=nodes, groups=groups)
    ids = [gpu.id for gpu in gpus]
    env = {"NVIDIA_VISIBLE_DEVICES": ",".join(ids)}
    if route == "runtime":
        return DeviceFlags(env=env, runtime="nvidia")
    if route == "cdi":
        return DeviceFlags(env=env, requests=({"driver": "cdi", "device_ids": list(map(cdi_name, gpus))},))
    return DeviceFlags(env=env, requests=({"driver": "nvidia", "device_ids": ids, "capabilities": [["gpu"]]},))


def process_devices(vendor: Vendor, gpus: Sequence[Gpu]) -> dict[str, str | None]:
    """Variables for a cell with no container. None unsets; an empty value hides every GPU."""
    env: dict[str, str | None] = {
        "CUDA_VISIBLE_DEVICES": "",
        "ROCR_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": None,
        "GPU_DEVICE_ORDINAL": None,
        **_NO_NVIDIA,
    }
    if gpus and vendor == "nvidia":
        env["CUDA_VISIBLE_DEVICES"] = env["NVIDIA_VISIBLE_DEVICES"] = ",".join(gpu.id for gpu in gpus)
        # Some programs, such as vLLM, take this variable for a list of numbers.
        if all(gpu.cuda_knows_index for gpu in gpus):
            env["CUDA_VISIBLE_DEVICES"] = ",".join(str(gpu.index) for gpu in gpus)
            env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    elif gpus and vendor == "amd":
        # HIP reads CUDA's variable too, and would apply it to what ROCR_VISIBLE_DEVICES leaves.
        env["CUDA_VISIBLE_DEVICES"] = None
        env["ROCR_VISIBLE_DEVICES"] = ",".join(str(gpu.index) for gpu in gpus)
    return env


def placeholder_gpus(hardware: Hardware, count: float | Literal["all"]) -> tuple[Gpu, ...]:
    """What a dry run prints for GPUs that are not here. A fraction and `all` count as one."""
    if hardware.vendor == "cpu":
        return ()
    return tuple(
        Gpu(
            id=str(index),
            hardware=hardware.name,
            vendor=hardware.vendor,
            index=index,
            render=render_path(_FIRST_RENDER_MINOR + index) if hardware.vendor == "amd" else None,
        )
        for index in range(1 if count == "all" else math.ceil(count))
    )


def cdi_name(gpu: Gpu) -> str:
    return f"{_CDI_KIND}={gpu.id}"


def render_path(minor: int) -> str:
    return f"/dev/dri/renderD{minor}"


def render_minor(path: str) -> int | None:
    named = re.search(r"renderD(\d+)$", path)
    return int(named[1]) if named else None


def _render_node(gpu: Gpu) -> tuple[str, str]:
    """ROCm opens the node by its number, so it keeps that in the container. A stand-in is given one."""
    by_position = _FIRST_RENDER_MINOR + (gpu.index or 0)
    host = gpu.render or render_path(by_position)
    return host, render_path(render_minor(host) or by_position)


def _groups(nodes: Sequence[str]) -> tuple[str, ...]:
    groups = set()
    for node in nodes:
        with suppress(OSError):  # A dry run.
            groups.add(os.stat(node).st_gid)
    return tuple(map(str, sorted(groups)))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
