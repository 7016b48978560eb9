"""One container, as the words of `apptainer exec` and the script that sets its variables."""

import csv
import io
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.hardware.model import Vendor
from orchestrator.plan.cell import Mount

#: Its own processes, /dev and /tmp, and none of the host's folders or variables.
_ISOLATION = ("--containall", "--no-mount", "home,cwd,hostfs", "--no-umask", "--no-eval")
#: A site's apptainer.conf may switch either on for every container.
_GPU_FLAGS: dict[Vendor, tuple[str, ...]] = {
    "cpu": ("--no-nv", "--no-rocm"),
    "nvidia": ("--nv", "--no-rocm"),
    "amd": ("--no-nv", "--rocm"),
}
#: Where those flags put the host's libraries.
_DRIVER_LIBRARIES = "/.singularity.d/libs"
#: What Apptainer sets, and Docker does not.
_UNWANTED = "LANG LD_LIBRARY_PATH PROMPT_COMMAND PS1"
_SHELL_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
#: Where `sh` is bash, as on Red Hat's images, it dies if one of these is set or unset.
_READ_ONLY = ("BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID")


@dataclass(frozen=True, kw_only=True)
class Container:
    #: A SIF file, or a folder.
    image: Path
    command: Sequence[str]
    folder: str = "/"
    mounts: Sequence[Mount] = ()
    #: None unsets one.
    env: Mapping[str, str | None] = field(default_factory=dict)
    #: The home of the image's user, as a word for a shell. It is used if it can be written to.
    home: str | None = None
    gpus: Vendor = "cpu"
    has_network: bool = True


def options(container: Container) -> list[str]:
    words = [*_ISOLATION, *_GPU_FLAGS[container.gpus]]
    if not container.has_network:
        words += ["--net", "--network", "none"]
    for mount in container.mounts:
        words += ["--mount", _mount(mount)]
    return [*words, "--pwd", container.folder]


def variables_script(container: Container, spare_home: str) -> str:
    """For the container's `sh`. Apptainer's own ways to pass variables evaluate, rename or drop some of them."""
    lines = [f"unset {_UNWANTED}", f"export HOME={container.home or spare_home}"]
    lines.append(f'[ -w "$HOME" ] || HOME={spare_home}')
    for name, value in container.env.items():
        if name in _READ_ONLY:
            lines += [] if value is None else [f'set -- env {name}={shlex.quote(value)} "$@"']
        elif _SHELL_NAME.fullmatch(name):
            lines.append(f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}")
    if container.gpus != "cpu":
        lines.append(f'export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}{_DRIVER_LIBRARIES}"')
    return "\n".join([*lines, ""])


def _mount(mount: Mount) -> str:
    """The flag's value is a row of CSV. That of `--bind` can hold no comma or colon."""
    row = io.StringIO()
    fields = ["type=bind", f"source={mount.host}", f"destination={mount.path}", *([] if mount.writable else ["ro"])]
    csv.writer(row).writerow(fields)
    return row.getvalue().removesuffix("\r\n")
