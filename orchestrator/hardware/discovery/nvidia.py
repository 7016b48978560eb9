"""NVIDIA GPUs, through NVML."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pynvml as nvml
from msgspec.structs import replace

from orchestrator.errors import MachineError
from orchestrator.hardware.catalog import identify
from orchestrator.hardware.discovery.machine import DIRECT_LINK, Machine
from orchestrator.hardware.discovery.sysfs import pci_cards
from orchestrator.hardware.model import Gpu, Hardware

_UNANSWERED = (nvml.NVML_ERROR_NOT_SUPPORTED, nvml.NVML_ERROR_FUNCTION_NOT_FOUND, nvml.NVML_ERROR_NO_PERMISSION)
_REMEDIES = {
    nvml.NVML_ERROR_DRIVER_NOT_LOADED: "load the kernel module with 'sudo modprobe nvidia'",
    nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "the driver was upgraded while loaded, so reboot",
    nvml.NVML_ERROR_NO_PERMISSION: "give this user access to /dev/nvidiactl",
    nvml.NVML_ERROR_INSUFFICIENT_POWER: "check the power cables of the GPUs",
}


def find_nvidia(catalog: Mapping[str, Hardware], system: Path) -> Machine:
    """NVML is left open, for the watchers."""
    try:
        nvml.nvmlInit()
        driver = nvml.nvmlSystemGetDriverVersion()
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError as error:
        if error.value != nvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            remedy = _REMEDIES.get(error.value, "see what 'nvidia-smi' and 'dmesg' say")
            raise MachineError(f"the NVIDIA driver does not answer ({error}); {remedy}") from error
        if card := next(pci_cards(system, "0x10de"), None):
            raise MachineError(
                f"there is an NVIDIA card at PCI {card.address}, but no libnvidia-ml.so.1; install NVIDIA's driver"
            ) from error
        return Machine()
    found: list[tuple[Gpu, Any]] = []
    for index, handle in enumerate(_handles(count)):
        unread = Gpu(id=f"nvidia-{index}", hardware=None, vendor="nvidia", driver=driver, index=index)
        found += _examine(unread, handle, catalog)
    healthy = {gpu.id: handle for gpu, handle in found if not gpu.fault}
    boards = [gpu.id for gpu, _ in found if gpu.id in healthy and not gpu.parent]
    return Machine(
        gpus=tuple(gpu for gpu, _ in found),
        distances={
            frozenset((first, second)): distance
            for first, second in itertools.combinations(boards, 2)
            if (distance := _distance(healthy[first], healthy[second])) is not None
        },
        watchers={id: partial(_processes, handle) for id, handle in healthy.items()},
    )


def _handles(count: int) -> Iterator[Any]:
    """A handle, or the error in its place. GPUs that a cgroup denies are counted by NVML, but not by CUDA."""
    for index in range(count):
        try:
            yield nvml.nvmlDeviceGetHandleByIndex(index)
        except nvml.NVMLError as error:
            if error.value != nvml.NVML_ERROR_NO_PERMISSION:
                yield error


def _examine(gpu: Gpu, handle: Any, catalog: Mapping[str, Hardware]) -> list[tuple[Gpu, Any]]:
    """The board, or its MIG instances. One that fails keeps what was read of it, and takes only itself out."""
    try:
        if isinstance(handle, nvml.NVMLError):
            raise handle
        gpu = _named(gpu, handle, catalog)
        capability = _optional(nvml.nvmlDeviceGetCudaComputeCapability, handle)
        gpu = replace(
            gpu,
            target=capability and "{}.{}".format(*capability),
            firmware=_optional(nvml.nvmlDeviceGetVbiosVersion, handle),
            cpus=_nearest_cpus(handle),
            fault=_fault(handle),
        )
        if (_optional(nvml.nvmlDeviceGetMigMode, handle) or [None])[0] != nvml.NVML_DEVICE_MIG_ENABLE:
            return [(_with_compute_mode(gpu, handle), handle)]
        board = replace(gpu, parent=gpu.id)
        if instances := list(_mig_instances(handle)):
            return [(_with_compute_mode(_named(board, each, catalog), each), each) for each in instances]
        fault = "MIG is on and it has no instance; create one with 'nvidia-smi mig', or turn MIG off"
    except nvml.NVMLError as error:
        fault = f"it does not answer ({error}); {_REMEDIES.get(error.value, 'reset it or reboot')}"
    return [(replace(gpu, fault=fault), handle)]


def _named(gpu: Gpu, handle: Any, catalog: Mapping[str, Hardware]) -> Gpu:
    model = _optional(nvml.nvmlDeviceGetName, handle) or gpu.model
    memory = _optional(nvml.nvmlDeviceGetMemoryInfo, handle)
    return replace(
        gpu,
        id=nvml.nvmlDeviceGetUUID(handle),
        model=model,
        hardware=identify(catalog, "nvidia", model) or gpu.hardware,
        memory=None if memory is None else memory.total,
    )


def _mig_instances(handle: Any) -> Iterator[Any]:
    for slot in range(nvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
        try:
            yield nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, slot)
        except nvml.NVMLError as error:
            if error.value not in (nvml.NVML_ERROR_NOT_FOUND, nvml.NVML_ERROR_NO_PERMISSION):
                raise


def _fault(handle: Any) -> str | None:
    """Volatile counts end at a reset; a pending remapping does not stop work."""
    rows = _optional(nvml.nvmlDeviceGetRemappedRows, handle)
    if rows and rows[3]:
        return "it could not remap a failed memory row; it needs replacing"
    kind = (nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
    if errors := _optional(nvml.nvmlDeviceGetTotalEccErrors, handle, *kind):
        return f"uncorrected ECC errors since its last reset: {errors}; reset it with 'sudo nvidia-smi --gpu-reset'"
    return None


def _with_compute_mode(gpu: Gpu, handle: Any) -> Gpu:
    """Under MIG, NVML takes this question only of an instance."""
    if gpu.fault or _optional(nvml.nvmlDeviceGetComputeMode, handle) != nvml.NVML_COMPUTEMODE_PROHIBITED:
        return gpu
    return replace(gpu, fault="its compute mode is PROHIBITED; run 'sudo nvidia-smi --compute-mode=DEFAULT'")


def _nearest_cpus(handle: Any) -> str | None:
    words = math.ceil(os.sysconf("SC_NPROCESSORS_CONF") / 64)
    masks = _optional(nvml.nvmlDeviceGetCpuAffinity, handle, words) or ()
    cpus = [64 * word + bit for word, mask in enumerate(masks) for bit in range(64) if mask >> bit & 1]
    spans = [[cpu for _, cpu in span] for _, span in itertools.groupby(enumerate(cpus), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans) or None


def _distance(first: Any, second: Any) -> int | None:
    try:
        link = _optional(nvml.nvmlDeviceGetP2PStatus, first, second, nvml.NVML_P2P_CAPS_INDEX_NVLINK)
        if link == nvml.NVML_P2P_STATUS_OK:
            return DIRECT_LINK
        return int(nvml.nvmlDeviceGetTopologyCommonAncestor(first, second))
    except nvml.NVMLError:
        return None


def _processes(handle: Any) -> list[int]:
    try:
        found = _optional(nvml.nvmlDeviceGetComputeRunningProcesses_v3, handle)
        # Older drivers, such as the K80's last, have only the earlier form, which older bindings lack.
        if found is None and hasattr(nvml, "nvmlDeviceGetComputeRunningProcesses_v2"):
            found = nvml.nvmlDeviceGetComputeRunningProcesses_v2(handle)
        return [process.pid for process in found or ()]
    except nvml.NVMLError:
        # Waiting for a GPU that cannot say would never end. If it is broken, the cell will show that.
        return []


def _optional(call: Callable[..., Any], *arguments: Any) -> Any:
    """None where this card, driver or user has no answer."""
    try:
        return call(*arguments)
    except nvml.NVMLError as error:
        if error.value in _UNANSWERED:
            return None
        raise
