"""Whether the engine is fit for a run: its disks, and its way to the GPUs."""

import os
import re
import shutil
import socket
import stat
from collections.abc import Callable, Sequence

from orchestrator.backends.checks import LITTLE_DISK, Check, check_disk, from_sentence
from orchestrator.backends.docker.engine.endpoint import find_endpoint, is_remote
from orchestrator.backends.docker.engine.flavours import Flavour
from orchestrator.backends.docker.runtime.devices import (
    CDI_KIND,
    MEND_CDI,
    ROUTE_NAMES,
    Route,
    amd_nodes,
    cdi_name,
    nvidia_routes,
)
from orchestrator.errors import MachineError
from orchestrator.hardware.model import Gpu

#: Gives the words with which the engine refuses a container these GPUs by this route.
Probe = Callable[[Sequence[Gpu], Route], str]

_HOOK = "nvidia-container-runtime-hook"
_NO_TOOLKIT = re.compile(r"could not select device driver|no known GPU vendor")
_INSTALL = "install it on the engine's machine, run 'sudo nvidia-ctk runtime configure', and restart the engine"
#: A few frameworks with their CUDA or ROCm libraries, and the cache of their wheels.
_ROOM_FOR_GPU_IMAGES = 50 << 30


def shares_our_files(flavour: Flavour) -> bool:
    """Not so for a remote engine, a virtual machine's, or one whose socket is mounted into a container."""
    return not is_remote() and flavour.hostname == socket.gethostname()


def check_engine(flavour: Flavour) -> Check:
    product = "Podman " if flavour.is_podman else ""
    text = f"{product}version {flavour.release} at {find_endpoint().address}, storage driver {flavour.storage_driver}"
    return Check("engine", "ok", text)


def check_disks(flavour: Flavour, *, for_gpus: bool) -> list[Check]:
    """Measures where images lie, and where volumes do if that is another folder."""
    images, volumes = flavour.image_folder(), flavour.data_root
    if not shares_our_files(flavour) or images is None:
        return []
    checks = [check_disk(images, "images", _ROOM_FOR_GPU_IMAGES if for_gpus else LITTLE_DISK)]
    if volumes and volumes != images:
        checks.append(check_disk(volumes, "package caches"))
    return checks


def check_access(flavour: Flavour, gpus: Sequence[Gpu], probe: Probe) -> list[Check]:
    """Whether these GPUs can reach a container. Only what is certain is a problem."""
    nvidia = [gpu for gpu in gpus if gpu.vendor == "nvidia"]
    amd = [gpu for gpu in gpus if gpu.vendor == "amd"]
    checks = [_check_toolkit(flavour, nvidia, probe)] if nvidia else []
    if amd and flavour.rootless and not flavour.is_podman and shares_our_files(flavour):
        checks += _check_rootless_nodes(amd)
    return checks


def _check_toolkit(flavour: Flavour, gpus: Sequence[Gpu], probe: Probe) -> Check:
    try:
        route = nvidia_routes(flavour, gpus)[0]
    except MachineError as error:
        return from_sentence("toolkit", "problem", str(error))
    works = Check("toolkit", "ok", f"NVIDIA GPUs reach containers by {ROUTE_NAMES[route]}")
    if flavour.is_podman:
        return _gap_in_podmans_cdi(gpus, probe(gpus, route)) or works
    if route == "cdi":
        return works
    absent = [gpu.id for gpu in gpus if cdi_name(gpu) not in flavour.cdi_devices]
    # The engine's PATH is not ours, so a hook that we cannot find proves nothing.
    seems_installed = route == "runtime" or (shares_our_files(flavour) and shutil.which(_HOOK))
    if not seems_installed and len(absent) == len(gpus) and _NO_TOOLKIT.search(probe(gpus, route)):
        return Check("toolkit", "problem", "the engine does not have the NVIDIA Container Toolkit", _INSTALL)
    if any(device.startswith(f"{CDI_KIND}=") for device in flavour.cdi_devices):
        text = f"the engine's CDI devices lack {', '.join(absent)}, so {ROUTE_NAMES[route]} is tried instead"
        return Check("toolkit", "warning", text, MEND_CDI)
    return works


def _gap_in_podmans_cdi(gpus: Sequence[Gpu], refusal: str) -> Check | None:
    unresolved = re.split(r"[\s,:]+", refusal.partition("unresolvable CDI devices")[2])
    absent = [gpu.id for gpu in gpus if cdi_name(gpu) in unresolved]
    if len(absent) == len(gpus):
        fix = f"install the NVIDIA Container Toolkit, and {MEND_CDI}"
        return Check("toolkit", "problem", "Podman has no CDI file that names the GPUs", fix)
    if absent:
        return Check("toolkit", "warning", f"Podman's CDI file lacks {', '.join(absent)}", MEND_CDI)
    return None


def _check_rootless_nodes(gpus: Sequence[Gpu]) -> list[Check]:
    """A warning, since an access list may let the user in all the same."""
    closed = [node for node in amd_nodes(gpus) if _needs_a_group(node)]
    if not closed:
        return []
    text = f"rootless Docker drops your groups, without which a container cannot open {', '.join(closed)}"
    return [Check("gpu", "warning", text, "give them mode 0666 with a udev rule, or use Podman with crun")]


def _needs_a_group(node: str) -> bool:
    try:
        status = os.stat(node)
    except OSError:
        return False
    return status.st_uid != os.getuid() and not status.st_mode & stat.S_IWOTH
