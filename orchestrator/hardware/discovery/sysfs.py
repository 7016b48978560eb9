"""Reading the kernel's files, any of which may be absent or denied."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PCI_DEVICES = "sys/bus/pci/devices"


class PciCard(NamedTuple):
    address: str
    #: The class and subclass, such as "0x0302".
    kind: str
    driver: str | None


def read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def pci_cards(system: Path, vendor_id: str) -> Iterator[PciCard]:
    """This vendor's display controllers and accelerators, but for those set aside for a virtual machine."""
    for device in sorted((system / PCI_DEVICES).glob("*")):
        if read(device / "vendor") == vendor_id and (kind := read(device / "class")).startswith(("0x03", "0x12")):
            driver = (device / "driver").readlink().name if (device / "driver").is_symlink() else None
            if driver not in ("vfio-pci", "pci-stub"):
                yield PciCard(device.name, kind[:6], driver)
