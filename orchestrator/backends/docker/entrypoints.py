"""An image's own entrypoint: how commands go through one that is kept, and when a dropped one may be to blame."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from orchestrator.backend_context import Log
from orchestrator.backends.docker.images import Image
from orchestrator.errors import BackendError

_TRIAL_CODE = 42
#: A command by which an entrypoint is tried, and the time that it gets.
TRIAL, TRIAL_SECONDS = f"exit {_TRIAL_CODE}", 120
_TAIL_BYTES = 64 << 10
#: What an environment that nobody activated looks like.
_NOT_ACTIVATED = re.compile(
    rb"No module named|command not found|: \d+: \S+: not found|cannot open shared object file|not on PATH"
)
#: An entrypoint of these alone sets nothing up.
_PLAIN = re.compile(r"(ba|da|z)?sh|python[\d.]*|tini|dumb-init|-[-gsc]|")


def shell(image: Image, script: str) -> dict[str, Any]:
    """A container's arguments that have `sh` run the script."""
    kept = image.entrypoint if image.keeps_entrypoint else []
    return {"image": image.id, "entrypoint": [*kept, "sh"], "command": ["-ec", script]}


def in_folder(folder: str, argv: Sequence[str]) -> list[str]:
    """For an entrypoint to run, since it may have changed the folder."""
    return ["sh", "-c", 'cd "$0" && exec "$@"', folder, *argv]


def check_trial(image: Image, exit_code: int) -> None:
    if exit_code != _TRIAL_CODE:
        raise BackendError(
            f"the image's entrypoint ({shlex.join(image.entrypoint)}) does not run a command and give its exit "
            'code; end it with `exec "$@"`, or take `entrypoint: true` out',
            cause="config",
        )


class Tail:
    """A log that remembers its end."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.end = b""

    def __call__(self, output: bytes) -> None:
        self._log(output)
        self.end = (self.end + output)[-_TAIL_BYTES:]

    @property
    def misses_a_program_or_module(self) -> bool:
        return bool(_NOT_ACTIVATED.search(self.end))


def advice(image: Image) -> str | None:
    """For a failure that looks as if an environment was not activated."""
    is_plain = all(_PLAIN.fullmatch(PurePosixPath(word).name) for word in image.entrypoint)
    if is_plain or image.keeps_entrypoint:
        return None
    return (
        f"a program or module was not found, and the image's entrypoint ({shlex.join(image.entrypoint)}) was not run; "
        "if that sets the environment up, add `entrypoint: true` under `image`"
    )
