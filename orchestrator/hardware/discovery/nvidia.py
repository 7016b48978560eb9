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


def find_nvidia(catalog: Mapping[str, Hardware], system: Path, environ: Mapping[str, str]) -> Machine:
    """Lists NVIDIA's GPUs. NVML is left open, for the watchers."""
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
    if _mps_is_running(system, environ):
        # Its server is the one process, for any number of cells; and it may number the GPUs anew.
        found = [(replace(gpu, single_process=False), handle) for gpu, handle in found]
    elif len(found) == count and _counted_as_by_cuda(found):
        found = [(replace(gpu, cuda_knows_index=True), handle) for gpu, handle in found]
    healthy = [(gpu, handle) for gpu, handle in found if not gpu.fault]
    return Machine(
        gpus=tuple(gpu for gpu, _ in found),
        distances=_distances({gpu.id: handle for gpu, handle in healthy if not gpu.parent}),
        watchers={gpu.id: partial(_processes, handle) for gpu, handle in healthy},
    )


def _mps_is_running(system: Path, environ: Mapping[str, str]) -> bool:
    pipes = environ.get("CUDA_MPS_PIPE_DIRECTORY") or system / "tmp/nvidia-mps"
    return os.path.exists(Path(pipes, "control"))


def _counted_as_by_cuda(found: list[tuple[Gpu, Any]]) -> bool:
    """Whether NVML's numbers are CUDA's in PCI order. CUDA may skip a broken GPU, and counts otherwise under MIG."""
    if any(gpu.fault or gpu.parent for gpu, _ in found):
        return False
    try:
        slots = [nvml.nvmlDeviceGetPciInfo(handle) for _, handle in found]
    except nvml.NVMLError:
        return False
    addresses = [(slot.domain, slot.bus, slot.device) for slot in slots]
    return addresses == sorted(set(addresses))


def _distances(boards: Mapping[str, Any]) -> dict[frozenset[str], int]:
    distances = {}
    for first, second in itertools.combinations(boards, 2):
        distance = _distance(boards[first], boards[second])
        if distance is not None:
            distances[frozenset((first, second))] = distance
    return distances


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
        mig_modes = _optional(nvml.nvmlDeviceGetMigMode, handle)
        if not mig_modes or mig_modes[0] != nvml.NVML_DEVICE_MIG_ENABLE:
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
    """Adds what the compute mode forbids. Under MIG, NVML takes this question only of an instance."""
    mode = None if gpu.fault else _optional(nvml.nvmlDeviceGetComputeMode, handle)
    if mode == nvml.NVML_COMPUTEMODE_PROHIBITED:
        return replace(gpu, fault="its compute mode is PROHIBITED; run 'sudo nvidia-smi --compute-mode=DEFAULT'")
    return replace(gpu, single_process=mode == nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)


def _nearest_cpus(handle: Any) -> str | None:
    """As a cpuset, such as "0-15,32-47"."""
    words = math.ceil(os.sysconf("SC_NPROCESSORS_CONF") / 64)
    masks = _optional(nvml.nvmlDeviceGetCpuAffinity, handle, words) or ()
    spans: list[list[int]] = []
    for cpu in range(64 * len(masks)):
        word, bit = divmod(cpu, 64)
        if not masks[word] >> bit & 1:
            continue
        if spans and spans[-1][1] == cpu - 1:
            spans[-1][1] = cpu
        else:
            spans.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans) or None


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
