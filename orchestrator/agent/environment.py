"""The variables that commands get, and how pytest comes to find the plugin."""

from __future__ import annotations

import os
import sys
from typing import Any

from .plugin.hwmatrix_pytest import protocol

PLUGIN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "plugin")
_PTH = "hwmatrix.pth"


def inherited() -> dict[str, str]:
    """What the backend gave, less what an enclosing cell left there."""
    env = dict(os.environ)
    try:
        with open("/proc/self/environ", "rb") as file:
            if b"\0LC_CTYPE=" not in b"\0" + file.read():
                env.pop("LC_CTYPE", None)  # Python sets it for itself in the C locale.
    except OSError:
        pass
    for name in protocol.VARIABLES:
        env.pop(name, None)
    return env


def apply_changes(env: dict[str, str], changes: dict[str, dict[str, Any]]) -> None:
    for name, change in changes.items():
        if change.get("unset"):
            env.pop(name, None)
        if change.get("value") is not None:
            env[name] = change["value"]
        if change.get("remove") and name in env:
            unwanted = " ".join(change["remove"]).split()
            env[name] = " ".join(word for word in env[name].split() if word not in unwanted)
        if change.get("append"):
            env[name] = " ".join(filter(None, [env.get(name), *change["append"]]))


def offer_plugin(env: dict[str, str], own_interpreter: bool, records: str, commands: list[str]) -> None:
    """Put the plugin's folder on sys.path, where pytest finds its entry point; one that does not is unharmed."""
    folders = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    folders = [folder for folder in folders if not os.path.isdir(os.path.join(folder, "hwmatrix_pytest"))]
    env["PYTHONPATH"] = os.pathsep.join([*folders, PLUGIN])
    # A command may replace PYTHONPATH.
    if not any(map(_write_pth if own_interpreter else _has_pth, site_folders())):
        from . import shims

        shims.put_on_path(env, os.path.join(records, "bin"), PLUGIN, commands)


def site_folders() -> list[str]:
    import site

    # Under -S, Python does not notice that it is in a virtual environment.
    prefix = os.path.dirname(os.path.dirname(sys.executable))
    if os.path.exists(os.path.join(prefix, "pyvenv.cfg")):
        version = f"python{sys.version_info[0]}.{sys.version_info[1]}{'t' if 't' in sys.abiflags else ''}"
        folders = [os.path.join(prefix, "lib", version, "site-packages")]
    else:
        folders = site.getsitepackages()
    return [*filter(os.path.isdir, folders), site.getusersitepackages()]


def _has_pth(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, _PTH))


def _write_pth(folder: str) -> bool:
    try:
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, _PTH), "w") as file:
            file.write(protocol.pth_text(PLUGIN))
    except OSError:
        return False
    return True
