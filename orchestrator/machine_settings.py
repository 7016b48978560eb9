"""This machine's settings. They come from the environment, which is read here and nowhere else."""

import functools
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

_TEMPORARY = Path("/tmp")
#: Variables that differ between terminals, logins and CI jobs, and hwmatrix's own, whose effects are known otherwise.
_INCIDENTAL = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS[0-4]|PROMPT_COMMAND|COLUMNS|LINES|COLORTERM|LS_COLORS|NO_COLOR|FORCE_COLOR|WINDOWID|STY"
    r"|DISPLAY|GPG_TTY|HOSTNAME|TMPDIR|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|PYTEST_CURRENT_TEST"
    r"|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|(TERM|TMUX|BUILDKITE)\w*"
    r"|(SSH|XDG_SESSION|DBUS|GNOME|VSCODE|KITTY|ITERM|WT|GITHUB|RUNNER|ACTIONS|CI|GITLAB|SLURM|HWMATRIX)_\w+"
)


@dataclass(frozen=True)
class MachineSettings:
    """The environment as it was when the command started, with hwmatrix's own variables by name."""

    environ: Mapping[str, str]

    @property
    def home(self) -> Path:
        """Caches."""
        if chosen := self.environ.get("HWMATRIX_HOME"):
            return expanded(chosen).absolute()
        if cache := self.environ.get("XDG_CACHE_HOME"):
            return Path(cache) / "hwmatrix"
        return _in_home("~/.cache/hwmatrix")

    @property
    def history(self) -> Path:
        """The store of results. It is no cache, so it lies apart from `home`."""
        if chosen := self.environ.get("HWMATRIX_HISTORY"):
            path = expanded(chosen).absolute()
            return path / "history.db" if os.path.isdir(path) else path
        if state := self.environ.get("XDG_STATE_HOME"):
            return Path(state, "hwmatrix", "history.db")
        with suppress(PermissionError):  # A store that cannot be used fails no run.
            return _in_home("~/.local/state/hwmatrix") / "history.db"
        return self.home / "history.db"

    @property
    def lock_dir(self) -> Path:
        """Shared by every user and run, so it does not follow TMPDIR."""
        return Path(os.path.abspath(expanded(self.environ.get("HWMATRIX_LOCK_DIR") or "/tmp/hwmatrix-locks")))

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

    def inherited(self, commands: Iterable[str]) -> dict[str, str]:
        """The variables that may change what commands outside a container do. All that they name count."""
        named = {name for command in commands for name in re.findall(r"\$\{?(?!HWMATRIX_|PWD)(\w+)", command)}
        return {name: value for name, value in self.environ.items() if name in named or not _INCIDENTAL.fullmatch(name)}

    @property
    def for_other_machines(self) -> dict[str, str]:
        """The variables that the rest of a run needs, whichever shell takes it up."""
        names = (f"HWMATRIX_{name}" for name in ("HOME", "HISTORY", "BASE_IMAGE", "REGISTRY", "INVENTORY", "LOCK_DIR"))
        return {name: self.environ[name] for name in names if name in self.environ}


def _in_home(path: str) -> Path:
    """Under `docker run --user` or on Kubernetes, a uid often has no home to write to, and gets a private stand-in."""
    usual = expanded(path)
    if usual.is_absolute():
        nearest = next(folder for folder in (usual, *usual.parents) if os.path.exists(folder))
        if nearest == usual or os.access(nearest, os.W_OK):
            return usual
    folder = _TEMPORARY / f"hwmatrix-home-{os.getuid()}"
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid == os.getuid() and stat.S_ISDIR(status.st_mode):
            return folder
    raise PermissionError(f"this user has no home folder, and cannot use {folder}; set HWMATRIX_HOME to a folder")


def expanded(path: str | Path) -> Path:
    """With `~` filled in. Where there is no such home it stays, whereas `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))


@functools.cache
def machine_settings() -> MachineSettings:
    """Read once for each command."""
    return MachineSettings(MappingProxyType(dict(os.environ)))


@contextmanager
def with_variables(**values: str | None) -> Iterator[None]:
    """For a command that runs another in this process. None unsets a variable."""
    before = {name: os.environ.get(name) for name in values}
    _set_variables(values)
    try:
        yield
    finally:
        _set_variables(before)


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    machine_settings.cache_clear()
