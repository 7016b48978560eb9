"""What gives a container its GPUs, and no others."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from docker.types import DeviceRequest, Ulimit

from orchestrator.backends.docker.engine.endpoint import is_remote
from orchestrator.backends.docker.engine.flavours import Flavour
from orchestrator.errors import MachineError
from orchestrator.hardware.devices import NO_NVIDIA, render_node
from orchestrator.hardware.model import Gpu

#: How an engine is asked for NVIDIA GPUs.
Route = Literal["cdi", "runtime", "request"]
ROUTE_NAMES: dict[Route, str] = {"cdi": "CDI", "runtime": "the nvidia runtime", "request": "a device request"}
MEND_CDI = (
    "run 'sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml' (if your file is in /var/run/cdi, give that path)"
)
CDI_KIND = "nvidia.com/gpu"


@dataclass(frozen=True)
class Access:
    """One way to ask one engine for GPUs. The default is what a dry run prints."""

    flavour: Flavour = field(default_factory=Flavour)
    route: Route = "request"
    #: Whether to lift the limit on locked memory, which NCCL and RDMA need.
    lifts_memlock: bool = True


@dataclass(frozen=True)
class DeviceFlags:
    """The part of a container's arguments that is about GPUs."""

    #: No setting of the user's may change these variables.
    env: dict[str, str]
    default_env: dict[str, str] = field(default_factory=dict)
    #: As the SDK's `containers.create` names them.
    arguments: dict[str, Any] = field(default_factory=dict)


def nvidia_routes(flavour: Flavour, gpus: Sequence[Gpu]) -> list[Route]:
    """The routes to try for these GPUs, the best first. Raises `MachineError` if there is none."""
    if flavour.is_podman:
        if not flavour.takes_device_requests:
            raise MachineError(
                f"Podman {flavour.release} would start the container without its NVIDIA GPUs; upgrade to 5.4 or later"
            )
        return ["cdi"]
    routes: list[Route] = []
    if flavour.cdi_devices.issuperset(map(cdi_name, gpus)):
        routes.append("cdi")
    if flavour.has_nvidia_runtime:
        routes.append("runtime")
    elif flavour.takes_device_requests:
        # No engine says whether it has the toolkit's hook, so this is what remains.
        routes.append("request")
    if not routes:
        raise MachineError("this engine has neither device requests nor the nvidia runtime; upgrade to Docker 19.03+")
    return routes


def container_devices(gpus: Sequence[Gpu], access: Access) -> DeviceFlags:
    if not gpus:
        return DeviceFlags(dict(NO_NVIDIA))
    flags = _amd(gpus, access.flavour) if gpus[0].vendor == "amd" else _nvidia(gpus, access.route)
    if access.lifts_memlock:
        flags.arguments["ulimits"] = [Ulimit(name="memlock", soft=-1, hard=-1)]
    if access.flavour.selinux:
        # The policy for containers lets none of them open a GPU's node.
        flags.arguments["security_opt"] = ["label=disable"]
    return flags


def cdi_name(gpu: Gpu) -> str:
    return f"{CDI_KIND}={gpu.id}"


def amd_nodes(gpus: Sequence[Gpu]) -> dict[str, str]:
    """By their paths on the engine's machine, the paths that these GPUs' nodes get in a container."""
    return {gpus[0].kfd: "/dev/kfd", **dict(map(render_node, gpus))}


def _nvidia(gpus: Sequence[Gpu], route: Route) -> DeviceFlags:
    ids = [gpu.id for gpu in gpus]
    arguments: dict[str, Any] = {}
    if route == "runtime":
        arguments["runtime"] = "nvidia"
    elif route == "cdi":
        arguments["device_requests"] = [DeviceRequest(driver="cdi", device_ids=list(map(cdi_name, gpus)))]
    else:
        arguments["device_requests"] = [DeviceRequest(driver="nvidia", device_ids=ids, capabilities=[["gpu"]])]
    # CDI brings all of the driver's libraries. The other routes leave video and graphics out, unless asked.
    return DeviceFlags({"NVIDIA_VISIBLE_DEVICES": ",".join(ids)}, {"NVIDIA_DRIVER_CAPABILITIES": "all"}, arguments)


def _amd(gpus: Sequence[Gpu], flavour: Flavour) -> DeviceFlags:
    nodes = amd_nodes(gpus)
    arguments: dict[str, Any] = {
        "devices": [host if host == inside else f"{host}:{inside}" for host, inside in nodes.items()]
    }
    # In a rootless engine's user namespace, the number of a group on the host is another group's.
    if flavour.rootless and flavour.is_podman:
        arguments["annotations"] = {"run.oci.keep_original_groups": "1"}
    elif not flavour.rootless and not is_remote():
        arguments["group_add"] = _groups(list(nodes))
    return DeviceFlags(dict(NO_NVIDIA), arguments=arguments)


def _groups(nodes: Sequence[str]) -> list[str]:
    """By number, since a name would be looked up in the image."""
    groups = set()
    for node in nodes:
        with suppress(OSError):  # A dry run.
            groups.add(os.stat(node).st_gid)
    return [str(group) for group in sorted(groups)]
