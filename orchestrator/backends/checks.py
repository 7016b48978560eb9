"""What a backend tells `doctor`: findings about this machine, each with its remedy."""

import os
import shutil
from pathlib import Path
from typing import Literal

from msgspec import Struct

from orchestrator.leases.booking import gigabytes

Status = Literal["ok", "warning", "problem"]

# One framework with its CUDA libraries takes several gigabytes, once in the cache and once in the image.
_TOO_LITTLE_DISK = 2 << 30
LITTLE_DISK = 20 << 30


class Check(Struct, frozen=True):
    topic: str
    status: Status
    text: str
    fix: str | None = None

    @property
    def sentence(self) -> str:
        return f"{self.text}; {self.fix}" if self.fix else self.text


def from_sentence(topic: str, status: Status, sentence: str) -> Check:
    """Errors here read "what is wrong; what to do"."""
    text, _, fix = sentence.partition("; ")
    return Check(topic, status, text, fix or None)


def check_disk(folder: Path, use: str, enough: int = LITTLE_DISK) -> Check:
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    free = shutil.disk_usage(existing).free
    text = f"{gigabytes(free)} free for {use} in {folder}"
    if free >= enough:
        return Check("disk", "ok", text)
    fix = f"a GPU framework takes several gigabytes; run 'hwmatrix images prune', or move the {use} to a larger disk"
    return Check("disk", "problem" if free < _TOO_LITTLE_DISK else "warning", text, fix)
