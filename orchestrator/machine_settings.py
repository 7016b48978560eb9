"""This machine's settings. They come from the environment, which is read here and nowhere else."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType


@dataclass(frozen=True)
class MachineSettings:
    """The environment as it was when the command started, with hwmatrix's own variables by name."""

    environ: Mapping[str, str]

    @property
    def home(self) -> Path:
        """Caches and recorded durations."""
        if chosen := self.environ.get("HWMATRIX_HOME"):
            return Path(chosen).expanduser().absolute()
        return Path(self.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hwmatrix"

    @property
    def lock_dir(self) -> Path:
        """Shared by every user and run, so it does not follow TMPDIR."""
        return Path(self.environ.get("HWMATRIX_LOCK_DIR") or "/tmp/hwmatrix-locks").expanduser().absolute()

    @property
    def backend(self) -> str:
        return self.environ.get("HWMATRIX_BACKEND", "")

    @property
    def base_image(self) -> str:
        return self.environ.get("HWMATRIX_BASE_IMAGE", "")

    @property
    def registry(self) -> str:
        return self.environ.get("HWMATRIX_REGISTRY", "").strip().rstrip("/")

    @property
    def for_other_machines(self) -> dict[str, str]:
        """The variables that the rest of a run needs, whichever shell takes it up."""
        names = (f"HWMATRIX_{name}" for name in ("HOME", "BASE_IMAGE", "REGISTRY", "INVENTORY", "LOCK_DIR"))
        return {name: self.environ[name] for name in names if name in self.environ}


@functools.cache
def machine_settings() -> MachineSettings:
    """Read once for each command."""
    return MachineSettings(MappingProxyType(dict(os.environ)))
