"""AMD GPUs, from the topology that the kernel's compute driver (KFD) publishes."""

import itertools
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from orchestrator.errors import MachineError
from orchestrator.hardware.catalog import identify
from orchestrator.hardware.devices import render_path
from orchestrator.hardware.discovery.machine import DIRECT_LINK, Machine
from orchestrator.hardware.discovery.sysfs import PCI_DEVICES, pci_cards, read
from orchestrator.hardware.model import Gpu, Hardware

_KFD = "sys/class/kfd/kfd"
_INSTINCT_CLASSES = ("0x0380", "0x1200")
Properties = dict[str, int]


def find_amd(catalog: Mapping[str, Hardware], system: Path) -> Machine:
    folders = sorted((system / _KFD / "topology/nodes").glob("[0-9]*"), key=lambda folder: int(folder.name))
    nodes = {folder: _properties(folder) for folder in folders}
    # A node that the device cgroup denies reads as empty. It is someone else's, and no sign of a fault.
    if not any(not node or node.get("simd_count") for node in nodes.values()):
        _refuse_driverless_cards(system)
    found: list[tuple[Gpu, Path]] = []
    for folder, node in nodes.items():
        if node.get("simd_count"):
            # The runtime numbers the nodes that it can open, in this order.
            index = sum(gpu.index is not None for gpu, _ in found)
            found.append((_describe(folder, node, index, catalog, system), folder))
    hives = {gpu.id: hive for gpu, folder in found if (hive := nodes[folder].get("hive_id"))}
    pairs = itertools.combinations(hives, 2)
    return Machine(
        gpus=tuple(gpu for gpu, _ in found),
        distances={frozenset((first, second)): DIRECT_LINK for first, second in pairs if hives[first] == hives[second]},
        watchers={gpu.id: partial(_processes, system, read(folder / "gpu_id")) for gpu, folder in found},
    )


def _refuse_driverless_cards(system: Path) -> None:
    # A server's console is often an old Radeon, which has a driver but cannot compute.
    for card in pci_cards(system, "0x1002"):
        if card.kind in _INSTINCT_CLASSES or card.driver is None:
            raise MachineError(
                f"there is an AMD card at PCI {card.address}, but the kernel lists no compute node for it; "
                "load the driver with 'sudo modprobe amdgpu', and see what 'dmesg' says"
            )


def _describe(folder: Path, node: Properties, index: int, catalog: Mapping[str, Hardware], system: Path) -> Gpu:
    minor = node.get("drm_render_minor", 0)
    render = render_path(minor)
    target = _gfx(node.get("gfx_target_version", 0))
    units = node["simd_count"] // (node.get("simd_per_cu") or 1)
    model = f"AMD {target or 'GPU'} {node.get('device_id', 0):#06x} ({units} CUs)"
    pci = system / PCI_DEVICES / _pci_address(node)
    banks = sum(_properties(bank).get("size_in_bytes", 0) for bank in folder.glob("mem_banks/*"))
    absent = [path for path in ("/dev/kfd", render) if not (system / path.lstrip("/")).exists()]
    return Gpu(
        # The partitions of a board share its unique_id.
        id=f"GPU-{node['unique_id']:016x}-{minor}" if node.get("unique_id") else f"renderD{minor}",
        hardware=identify(catalog, "amd", model),
        vendor="amd",
        model=model,
        target=target,
        memory=banks or node.get("local_mem_size") or None,
        # The driver that ships with the kernel has no version of its own.
        driver=read(system / "sys/module/amdgpu/version") or read(system / "proc/sys/kernel/osrelease") or None,
        firmware=str(node["fw_version"]) if "fw_version" in node else None,
        cpus=read(pci / "local_cpulist") or None,
        render=render,
        index=None if absent else index,
        fault=f"{absent[0]} is missing; if hwmatrix runs in a container, give it that device" if absent else None,
    )


def _properties(folder: Path) -> Properties:
    return {key: int(value) for key, value in re.findall(r"^(\w+) (\d+)$", read(folder / "properties"), re.MULTILINE)}


def _gfx(version: int) -> str | None:
    """90010 is gfx90a: the number is decimal, and the name's last two places are hexadecimal."""
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None


def _pci_address(node: Properties) -> str:
    """Always function 0: partitions count up in the function's bits, but are one PCI device."""
    location = node.get("location_id", 0)
    return f"{node.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 0x1F:02x}.0"


def _processes(system: Path, kfd_id: str) -> list[int]:
    """Every ROCm process has an entry for every GPU; those that hold memory on this one are using it."""
    usages = (system / _KFD / "proc" / str(pid) / f"vram_{kfd_id}" for pid in _pids(system))
    return [int(usage.parent.name) for usage in usages if read(usage) not in ("", "0")]


def _pids(system: Path) -> list[int]:
    return [int(entry.name) for entry in (system / _KFD / "proc").glob("*") if entry.name.isdecimal()]
