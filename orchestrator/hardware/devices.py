"""The variables and device nodes by which a process knows its GPUs."""

import math
import re
from collections.abc import Sequence
from typing import Literal

from orchestrator.hardware.model import Gpu, Hardware, Vendor

_FIRST_RENDER_MINOR = 128
# CUDA images set this to `all`, which an engine whose default runtime is NVIDIA's obeys.
NO_NVIDIA = {"NVIDIA_VISIBLE_DEVICES": "void"}


def process_devices(vendor: Vendor, gpus: Sequence[Gpu]) -> dict[str, str | None]:
    """Variables for a cell with no container. None unsets; an empty value hides every GPU."""
    env: dict[str, str | None] = {
        "CUDA_VISIBLE_DEVICES": "",
        "ROCR_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": None,
        "GPU_DEVICE_ORDINAL": None,
        **NO_NVIDIA,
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


def render_path(minor: int) -> str:
    return f"/dev/dri/renderD{minor}"


def render_minor(path: str) -> int | None:
    named = re.search(r"renderD(\d+)$", path)
    return int(named[1]) if named else None


def render_node(gpu: Gpu) -> tuple[str, str]:
    """An AMD GPU's node on the host and in a container. ROCm opens it by its number, so a stand-in is given one."""
    by_position = _FIRST_RENDER_MINOR + (gpu.index or 0)
    host = gpu.render or render_path(by_position)
    return host, render_path(render_minor(host) or by_position)
