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
        """Caches."""
        if chosen := self.environ.get("HWMATRIX_HOME"):
            return Path(chosen).expanduser().absolute()
        return Path(self.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hwmatrix"

    @property
    def history(self) -> Path:
        """The store of results. It is no cache, so it lies apart from `home`."""
        if chosen := self.environ.get("HWMATRIX_HISTORY"):
            path = Path(chosen).expanduser().absolute()
            return path / "history.db" if os.path.isdir(path) else path
        state = self.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        return Path(state, "hwmatrix", "history.db")

    @property
    def lock_dir(self) -> Path:
        """Shared by every user and run, so it does not follow TMPDIR."""
        return Path(self.environ.get("HWMATRIX_LOCK_DIR") or "/tmp/hwmatrix-locks").expanduser().absolute()

    @property
    def own_paths(self) -> tuple[Path, ...]:
        """What hwmatrix writes, which is never source even where it lies in a checkout."""
        return self.home, self.lock_dir, self.history, Path(f"{self.history}-journal")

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
        names = (f"HWMATRIX_{name}" for name in ("HOME", "HISTORY", "BASE_IMAGE", "REGISTRY", "INVENTORY", "LOCK_DIR"))
        return {name: self.environ[name] for name in names if name in self.environ}


@functools.cache
def machine_settings() -> MachineSettings:
    """Read once for each command."""
    return MachineSettings(MappingProxyType(dict(os.environ)))
