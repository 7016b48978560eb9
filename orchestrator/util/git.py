"""Asks git about a checkout, and never changes it."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from orchestrator.machine_settings import machine_settings

# A hook's variables would describe the outer repository to every submodule.
_OF_A_HOOK = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
# Without optional locks, git leaves the index as it is. In CI, the checkout often belongs to another user.
_GIT = ("git", "--no-optional-locks", "-c", "safe.directory=*")


def ask_git(folder: Path, command: str, *words: str) -> list[bytes] | None:
    """The entries of a command that takes -z. None if it fails, or there is no git."""
    output = run_git(folder, command, "-z", *words)
    return None if output is None else [entry for entry in output.split(b"\0") if entry]


def run_git(folder: Path, *words: str, stdin: bytes = b"", variables: Mapping[str, str] = {}) -> bytes | None:
    """What git prints. None if it fails, or there is no git."""
    is_named = words[0].startswith("--git-dir=")
    finds_its_own = is_named or any((each / ".git").exists() for each in (folder, *folder.parents))
    env = {
        name: value for name, value in machine_settings().environ.items() if not (finds_its_own and name in _OF_A_HOOK)
    }
    env |= variables
    try:
        return subprocess.run([*_GIT, *words], cwd=folder, env=env, input=stdin, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
