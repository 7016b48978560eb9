"""Sends the compilers through ccache, where the environment has it."""

from __future__ import annotations

import os
import shutil

#: Where Debian and Fedora keep links to ccache under the compilers' names.
_STAND_INS = ("/usr/lib/ccache", "/usr/lib64/ccache")


def use_ccache(env: dict[str, str]) -> None:
    """What the user or the image has set stays."""
    path = env.get("PATH", os.defpath)
    if not shutil.which("ccache", path=path):
        return
    env["PATH"] = os.pathsep.join([*filter(os.path.isdir, _STAND_INS), path])
    env.setdefault("CCACHE_DIR", os.path.join(env["HWMATRIX_CACHE"], "ccache"))
    for language in ("C", "CXX", "CUDA", "HIP"):
        env.setdefault(f"CMAKE_{language}_COMPILER_LAUNCHER", "ccache")
