"""How engines differ, read once from their answers to /version and /info."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Store = Literal["classic", "containerd", "podman"]

_CONTAINERD_CONFIG = Path("/etc/containerd/config.toml")
_CONTAINERD_ROOT = Path("/var/lib/containerd")


@dataclass(frozen=True, kw_only=True)
class Flavour:
    """What one engine is and can do. The defaults are Docker's, run by root, with nothing for GPUs."""

    product: Literal["Docker", "Podman"] = "Docker"
    release: str = ""
    hostname: str = ""
    storage_driver: str = ""
    store: Store = "classic"
    rootless: bool = False
    selinux: bool = False
    #: Whether it heeds a request for GPUs. Podman before 5.4 drops one without a word.
    takes_device_requests: bool = True
    has_nvidia_runtime: bool = False
    #: The CDI devices that it lists. Podman lists none, whatever it has.
    cdi_devices: frozenset[str] = frozenset()
    #: Its volumes and logs, and its images unless containerd keeps them.
    data_root: Path | None = None
    #: The socket of the containerd that it uses, where it says.
    containerd_address: str = ""

    @property
    def is_podman(self) -> bool:
        return self.product == "Podman"

    @property
    def numbers(self) -> tuple[int, ...]:
        """The release's first two."""
        return _numbers(self.release)

    @property
    def loads_bare_layers(self) -> bool:
        """Whether it loads an image from an archive that leaves out the layers that it already has."""
        return self.store == "classic"

    def image_folder(self) -> Path | None:
        """Where images take up room. Holds only for an engine on this machine."""
        # A containerd that Docker starts itself, as a rootless one does, lies inside Docker's own folders.
        if self.store != "containerd" or self.rootless or "/docker/containerd/" in self.containerd_address:
            return self.data_root
        with suppress(OSError):
            before_any_table = re.split(r"(?m)^\s*\[", _CONTAINERD_CONFIG.read_text(errors="replace"))[0]
            if root := re.search(r"""(?m)^\s*root\s*=\s*["'](.+?)["']""", before_any_table):
                return Path(root[1])
        return _CONTAINERD_ROOT


def detect(version: Mapping[str, Any], info: Mapping[str, Any]) -> Flavour:
    podman = _podman_release(version)
    security = str(info.get("SecurityOptions"))
    store: Store = "classic"
    if podman:
        store = "podman"
        takes_device_requests = _numbers(podman) >= (5, 4)
    else:
        if "containerd.snapshotter" in str(info.get("DriverStatus")):
            store = "containerd"
        takes_device_requests = _numbers(version.get("ApiVersion", "1.40")) >= (1, 40)
    return Flavour(
        product="Podman" if podman else "Docker",
        release=podman or version.get("Version", ""),
        hostname=info.get("Name", ""),
        storage_driver=info.get("Driver", ""),
        store=store,
        rootless="name=rootless" in security,
        selinux="name=selinux" in security,
        takes_device_requests=takes_device_requests,
        has_nvidia_runtime="nvidia" in (info.get("Runtimes") or ()),
        cdi_devices=frozenset(device.get("ID", "") for device in info.get("DiscoveredDevices") or ()),
        data_root=Path(info["DockerRootDir"]) if info.get("DockerRootDir") else None,
        containerd_address=(info.get("Containerd") or {}).get("Address", ""),
    )


def _podman_release(version: Mapping[str, Any]) -> str | None:
    for component in version.get("Components") or ():
        if "podman" in component.get("Name", "").lower():
            return str(component.get("Version") or version.get("Version") or "0")
    return None


def _numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", release)[:2]))
