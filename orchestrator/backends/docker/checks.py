"""What `doctor` asks of the container engine."""

import shutil
import socket
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.backends.checks import Check, check_disk, from_sentence
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.engine.endpoint import find_endpoint, is_remote
from orchestrator.errors import BackendError, BackendUnavailable, MachineError
from orchestrator.hardware.devices import cdi_name, choose_route
from orchestrator.hardware.model import Gpu

_TOOLKIT_PROGRAMS = ("nvidia-container-runtime-hook", "nvidia-ctk")
_ROUTES = {"request": "a device request", "cdi": "CDI", "runtime": "the nvidia runtime"}


class EngineFacts(NamedTuple):
    info: Mapping[str, Any]
    version: Mapping[str, Any]

    @property
    def shares_our_files(self) -> bool:
        """Not so for a remote engine, a virtual machine's, or one whose socket is mounted into a container."""
        return not is_remote() and self.info.get("Name") == socket.gethostname()


def ask_engine() -> EngineFacts | str:
    """The facts, or why there are none."""
    with closing(Engine()) as engine:
        try:
            return EngineFacts(engine.info, engine.version)
        except (BackendUnavailable, BackendError) as error:
            return str(error)


def check_engine(engine: EngineFacts) -> list[Check]:
    address = find_endpoint().address
    text = f"version {engine.version.get('Version')} at {address}, storage driver {engine.info.get('Driver')}"
    checks = [Check("engine", "ok", text)]
    if engine.shares_our_files and (images := engine.info.get("DockerRootDir")):
        checks.append(check_disk(Path(images), "images"))
    return checks


def check_toolkit(engine: EngineFacts, gpus: Sequence[Gpu]) -> Check:
    """Whether these NVIDIA GPUs can reach a container."""
    try:
        route = choose_route(engine.info, engine.version)
    except MachineError as error:
        return from_sentence("toolkit", "problem", str(error))
    listed = {device.get("ID") for device in engine.info.get("DiscoveredDevices") or ()} if route == "cdi" else set()
    if listed and (absent := [gpu.id for gpu in gpus if cdi_name(gpu) not in listed]):
        fix = "run 'sudo nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml'"
        return Check("toolkit", "problem", f"the engine's CDI devices lack {', '.join(absent)}", fix)
    if route == "runtime" or listed or (engine.shares_our_files and any(map(shutil.which, _TOOLKIT_PROGRAMS))):
        return Check("toolkit", "ok", f"NVIDIA GPUs reach containers by {_ROUTES[route]}")
    fix = "install it on the engine's machine, run 'sudo nvidia-ctk runtime configure', and restart the engine"
    if engine.shares_our_files:
        return Check("toolkit", "problem", "the NVIDIA Container Toolkit is not installed", fix)
    return Check("toolkit", "warning", "the engine does not say whether it has the NVIDIA Container Toolkit", fix)
