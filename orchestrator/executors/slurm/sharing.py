"""An early warning that the nodes may not see the run's files. Only a job can tell for sure."""

import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrator.executors.slurm.client import Partition

_LOCAL = frozenset({"tmpfs", "overlay", "ext3", "ext4", "xfs", "btrfs"})


def sharing_doubts(needed: Mapping[str, Path], partitions: Mapping[str, Partition]) -> Iterator[str]:
    """`needed`: the paths that jobs must see, by what the user calls them."""
    host = socket.gethostname()
    if all(partition.nodes in (host, host.partition(".")[0]) for partition in partitions.values()):
        return
    for name, path in needed.items():
        if (kind := _file_system(path)) in _LOCAL:
            yield f"{name} ({path}) is on this machine's own {kind}; unless the nodes have it too, every job will fail"


def _file_system(path: Path) -> str | None:
    try:
        device = path.stat().st_dev
        mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()]
    except OSError:
        return None
    wanted = f"{os.major(device)}:{os.minor(device)}"
    return next((fields[fields.index("-") + 1] for fields in mounts if fields[2] == wanted), None)
