"""Asks git about a checkout, and never changes it."""

import subprocess
from pathlib import Path

from orchestrator.machine_settings import machine_settings

# A hook's variables would describe the outer repository to every submodule.
_OF_A_HOOK = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
# Without optional locks, git leaves the index as it is. In CI, the checkout often belongs to another user.
_GIT = ("git", "--no-optional-locks", "-c", "safe.directory=*")


def ask_git(folder: Path, command: str, *words: str) -> list[bytes] | None:
    """The entries of a command that takes -z. None if it fails, or there is no git."""
    finds_its_own = any((each / ".git").exists() for each in (folder, *folder.parents))
    env = {
        name: value for name, value in machine_settings().environ.items() if not (finds_its_own and name in _OF_A_HOOK)
    }
    try:
        done = subprocess.run([*_GIT, command, "-z", *words], cwd=folder, env=env, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return [entry for entry in done.stdout.split(b"\0") if entry]
