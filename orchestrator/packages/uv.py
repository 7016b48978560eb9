"""The uv that came with hwmatrix, and the one question that is put to it outside a build."""

import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.build_context import Log
from orchestrator.errors import BackendError

# Its first use is not thread-safe before Python 3.12, and builds that start together all use it to find uv.
sysconfig.get_config_vars()


class NoRelease(BackendError):
    """The indexes answered, and have nothing that fits."""


def uv_path() -> str:
    import uv

    return uv.find_uv_bin()


def newest_release(
    lines: Sequence[str], python: str, flags: Sequence[str], env: Mapping[str, str], root: Path, log: Log
) -> str:
    """Of the last of these lines of a requirements file, without a local part such as `+cpu`."""
    words = [uv_path(), "pip", "compile", "-", "--quiet", "--no-deps", "--no-header", "--no-annotate"]
    words += ["--python-version", python, *flags]
    done = subprocess.run(words, input="\n".join(lines).encode(), env=env, cwd=root, capture_output=True)
    if done.returncode == 0 and b"==" in done.stdout:
        return done.stdout.decode().split("==")[1].split()[0].partition("+")[0]
    log(done.stderr)
    kind = NoRelease if b"No solution found" in done.stderr else BackendError
    raise kind(f"cannot find the latest {lines[-1]}", exit_code=done.returncode)
