"""Which of a machine's GPUs the inherited environment leaves to this process."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu, Vendor

_VARIABLES: dict[Vendor, str] = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "ROCR_VISIBLE_DEVICES"}
# A step's allocation lies within its job's.
_ALLOCATIONS = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS")


def narrow(machine: Machine, environ: Mapping[str, str]) -> Machine:
    visible = {gpu for vendor in _VARIABLES for gpu in _visible(machine, vendor, environ)}
    if len(visible) == len(machine.gpus):
        return machine
    names = (*_VARIABLES.values(), "HIP_VISIBLE_DEVICES", *_ALLOCATIONS, "SLURM_JOB_ID")
    settings = ", ".join(f"{name}={environ[name]!r}" for name in names if name in environ)
    return replace(
        machine,
        gpus=tuple(gpu for gpu in machine.gpus if gpu in visible),
        hidden=f"{len(machine.gpus) - len(visible)} of {len(machine.gpus)} GPUs are hidden by {settings}",
    )


def _visible(machine: Machine, vendor: Vendor, environ: Mapping[str, str]) -> list[Gpu]:
    gpus = [gpu for gpu in machine.gpus if gpu.vendor == vendor]
    # An AMD GPU whose device is absent has no number.
    boards = _boards(sorted((gpu for gpu in gpus if gpu.index is not None), key=lambda gpu: gpu.index or 0))
    listed = environ.get(_VARIABLES[vendor])
    hip = environ.get("HIP_VISIBLE_DEVICES") if vendor == "amd" else None
    if listed is None and hip is None and len(gpus) == len(machine.gpus):
        listed = environ.get("CUDA_VISIBLE_DEVICES")  # HIP obeys it too.
    allocated = _allocated(machine, environ)
    if listed is None:
        chosen = [gpu for gpu in gpus if allocated is None or gpu in allocated]
    else:
        chosen = _pick(listed, boards)
        # Discovery sees what the job's cgroup lets it, and the variable counts within that. An inventory lists the
        # whole node, where the same numbers may be another job's GPUs.
        whole_node = machine.from_inventory and any(name in environ for name in _ALLOCATIONS)
        if whole_node and allocated is not None and not set(chosen) <= set(allocated):
            chosen = _pick(listed, [board for board in boards if board[0] in allocated])
    # Launchers often set both variables to one list, meaning the same GPUs.
    return chosen if hip in (None, listed) else _pick(hip or "", _boards(chosen))


def _allocated(machine: Machine, environ: Mapping[str, str]) -> list[Gpu] | None:
    """None outside Slurm. Its numbers count all the GPUs of the node."""
    numbers = next((environ[name].split(",") for name in _ALLOCATIONS if environ.get(name)), None)
    if numbers is None:
        return [] if "SLURM_JOB_ID" in environ else None
    if not machine.from_inventory and len(machine.gpus) <= len(numbers):
        return list(machine.gpus)  # The cgroup has already hidden the rest.
    return [gpu for position, gpu in enumerate(machine.gpus) if str(position) in numbers or gpu.id in numbers]


def _boards(gpus: Sequence[Gpu]) -> list[list[Gpu]]:
    """What each number names: a GPU, or all the MIG instances of one."""
    boards: dict[str, list[Gpu]] = {}
    for gpu in gpus:
        boards.setdefault(gpu.parent or gpu.id, []).append(gpu)
    return list(boards.values())


def _pick(listed: str, boards: Sequence[list[Gpu]]) -> list[Gpu]:
    """As in CUDA, an entry that names nothing hides itself and those after it."""
    picked: list[Gpu] = []
    for entry in listed.split(","):
        if not (named := _named(entry.strip(), boards)):
            break
        picked += named
    return picked


def _named(entry: str, boards: Sequence[list[Gpu]]) -> list[Gpu]:
    """By number, by id, or by the start of one UUID."""
    if entry.isdecimal():
        return boards[int(entry)] if int(entry) < len(boards) else []
    gpus = [gpu for board in boards for gpu in board]
    if exact := [gpu for gpu in gpus if entry in (gpu.id, gpu.parent)]:
        return exact
    if not entry.startswith(("GPU-", "MIG-")):
        return []
    # A whole AMD UUID names every partition of its board.
    if partitions := [gpu for gpu in gpus if gpu.vendor == "amd" and gpu.id.rpartition("-")[0] == entry]:
        return partitions
    starting = [gpu for gpu in gpus if gpu.id.startswith(entry)]
    return starting if len(starting) == 1 else []
