"""The uv that came with hwmatrix, and the one question that is put to it outside a build."""

import re
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.backend_context import Log
from orchestrator.errors import BackendError

# Its first use is not thread-safe before Python 3.12, and builds that start together all use it to find uv.
sysconfig.get_config_vars()


class NoRelease(BackendError):
    """The indexes answered, and have nothing that fits."""


def uv_path() -> str:
    import uv

    return uv.find_uv_bin()


def newest_release(
    name: str, lines: Sequence[str], python: str, flags: Sequence[str], env: Mapping[str, str], root: Path, log: Log
) -> str:
    """The release of `name` that these lines of a requirements file resolve to, without a local part such as `+cpu`."""
    argv = [uv_path(), "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate", "--python-version", python]
    if sys.platform != "linux":
        argv += ["--python-platform", "linux"]  # The wheels for GPUs exist for nothing else.
    done = subprocess.run([*argv, *flags], input="\n".join(lines).encode(), env=env, cwd=root, capture_output=True)
    pinned = dict(re.findall(r"^([\w.-]+)==([^\s+;]+)", done.stdout.decode(), re.MULTILINE))
    if done.returncode == 0 and canonicalize_name(name) in pinned:
        return str(pinned[canonicalize_name(name)])
    log(done.stderr)
    kind = NoRelease if b"No solution found" in done.stderr else BackendError
    raise kind(f"cannot find the latest {name}", exit_code=done.returncode)
