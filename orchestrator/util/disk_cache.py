"""Small notes from one run to the next. Any of them can be lost."""

import shutil
import time
from contextlib import suppress

from orchestrator.machine_settings import machine_settings
from orchestrator.util import paths


def recall(topic: str, key: str, *, within: float = float("inf")) -> str | None:
    """What an earlier run noted, at most `within` seconds ago."""
    path = machine_settings().home / topic / key
    try:
        return path.read_text(encoding="utf-8") if time.time() - path.stat().st_mtime < within else None
    except OSError:
        return None


def forget(topic: str) -> None:
    shutil.rmtree(machine_settings().home / topic, ignore_errors=True)


def remember(topic: str, key: str, text: str) -> None:
    with suppress(OSError):
        paths.write_atomically(machine_settings().home / topic / key, text.encode())
