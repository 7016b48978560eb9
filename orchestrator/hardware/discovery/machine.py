"""What discovery or an inventory says of a machine."""

import os
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from orchestrator.hardware.model import Gpu, Vendor

# How far apart two GPUs are. NVML's PCIe levels (0 for one board to 50 for the system) lie between the first and last.
DIRECT_LINK = -1
SAME_NUMA_NODE = 40
FAR = 50


def usable_cpus() -> int:
    """Those that this process may run on, which `taskset` or Slurm can make fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class Machine(Struct, frozen=True):
    #: Broken ones too, each with its `fault`.
    gpus: tuple[Gpu, ...] = ()
    #: Why a vendor's GPUs could not be listed, with the remedy.
    faults: dict[Vendor, str] = {}
    from_inventory: bool = False
    #: The whole machine's, since every run books from them. None where not known, as behind a remote engine.
    cpus: float | None = field(default_factory=os.cpu_count)
    memory: int | None = field(default_factory=_physical_memory)
    #: By the two GPUs' ids.
    distances: dict[frozenset[str], int] = {}
    #: By GPU id: gives the processes that compute on it now.
    watchers: dict[str, Callable[[], Sequence[int]]] = {}
    #: Why GPUs that may exist are not listed.
    hidden: str | None = None

    def distance(self, first: Gpu, second: Gpu) -> int:
        by_cpus = SAME_NUMA_NODE if first.cpus and first.cpus == second.cpus else FAR
        return self.distances.get(frozenset((first.id, second.id)), by_cpus)
