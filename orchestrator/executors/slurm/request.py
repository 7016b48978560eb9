"""A cell's settings as options of sbatch."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.attempts.attempt import MOST_RESTARTS
from orchestrator.attempts.jobs import need_of, one_node_of
from orchestrator.backends.command_line import one_line
from orchestrator.errors import MACHINE_CAUSES, suggestion
from orchestrator.executors.slurm.client import Client, Partition, SlurmRejected
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.plan.cuts import chunk_word

Request = tuple[str, ...]

#: For fetching the image and bringing results back.
_MARGIN_MINUTES = 15
_ON_ONE_NODE = ("--nodes=1", "--ntasks=1", "--no-requeue")


def request_of(cell: Cell, attempts: int, most_minutes: int | None = None) -> Request:
    settings, slurm = cell.settings, cell.settings.slurm
    gpus, nodes = need_of(one_node_of(cell)).least_gpus, settings.node_count
    minutes = None
    if settings.timeout:
        # Every start after a crash has the whole timeout again.
        minutes = math.ceil(settings.timeout * attempts * (MOST_RESTARTS + 1) / 60) + _MARGIN_MINUTES
        minutes += math.ceil(settings.join_timeout / 60) if nodes > 1 else 0
        minutes = min(minutes, most_minutes or minutes)
    wanted = {
        "partition": slurm.partition,
        "account": slurm.account,
        "qos": slurm.qos,
        "constraint": slurm.constraint,
        "gres": gpus and f"{gres_of(cell)}:{gpus}",
        "cpus-per-task": settings.cpus and math.ceil(settings.cpus),
        "mem": settings.memory and f"{math.ceil(settings.memory / (1 << 20))}M",
        "time": minutes,
    }
    # A job that has a node to itself is given all of its GPUs.
    whole_node = ("--exclusive",) if settings.exclusive or settings.gpus == "all" else ()
    size = (f"--nodes={nodes}", "--ntasks-per-node=1", "--no-requeue") if nodes > 1 else _ON_ONE_NODE
    return (*size, *(f"--{name}={value}" for name, value in wanted.items() if value), *whole_node, *slurm.options)


def gres_of(cell: Cell) -> str:
    return cell.settings.slurm.gres or f"gpu:{cell.hardware.name}"


def checked_requests(
    cells: Sequence[Cell], client: Client, partitions: Mapping[str, Partition]
) -> tuple[dict[str, Request], dict[str, str]]:
    """By cell id: the requests, and why the cluster would refuse or never start some of them."""
    requests: dict[str, Request] = {}
    objections: dict[Request, str | None] = {}
    reasons: dict[str, str] = {}
    for cell in cells:
        try:
            request = requests[cell.id] = request_of(cell, _attempts_in_one_job(cell), _most_minutes(cell, partitions))
            if request not in objections:
                objections[request] = client.lasting_objection(request)
            if objection := objections[request]:
                asked = " ".join(option for option in request if option not in _ON_ONE_NODE)
                raise SlurmRejected(
                    f"Slurm refuses '{asked}': {objection}; compare the `slurm` setting "
                    "with what sinfo -o '%P %G %c %m %f' lists, or select other cells"
                )
        except SlurmRejected as refusal:
            reasons[cell.id] = str(refusal)
    return requests, reasons


def sbatch_line(cell: Cell, file: Path, options: Sequence[str]) -> str:
    """A line that submits the cell alone. `options` go to `run`."""
    chunk = [chunk_word(cell.cut)] if cell.cut and cell.chunk else []
    tests = [f"--test={pattern}" for pattern in cell.only.patterns] if cell.only else []
    run = ["hwmatrix", "run", cell.id, *chunk, *tests, "-f", str(file)]
    request = request_of(cell, cell.settings.retry.attempts)
    if cell.settings.node_count > 1:  # A plain run inside the job would put all the nodes on its first.
        return f"{one_line([*run, '--on', 'slurm', *options])}  # {one_line(['sbatch', *request])}"
    command = one_line(["exec", *run, *options])
    return one_line(["sbatch", *request, f"--job-name={cell.id}", "--wrap", command])


def _attempts_in_one_job(cell: Cell) -> int:
    """A fault of the machine ends the job. Only these other kinds of retry stay within it."""
    retry = cell.settings.retry
    stays = any(verdict.kind == "flaky" for verdict in cell.verdicts) or set(retry.causes or ()) - MACHINE_CAUSES
    return retry.attempts if stays else min(retry.attempts, 2 if need_of(cell).share < 1 else 1)


def _most_minutes(cell: Cell, partitions: Mapping[str, Partition]) -> int | None:
    """By default Slurm takes a job that is too long for its partition, and lets it pend for ever."""
    chosen = cell.settings.slurm.partition or machine_settings().environ.get("SBATCH_PARTITION")
    names = chosen.split(",") if chosen else [name for name, each in partitions.items() if each.is_default]
    for name in names:
        if name not in partitions:
            raise SlurmRejected(f"the cluster has no partition '{name}'{suggestion(name, partitions)}")
    limits = [partitions[name].minutes for name in names]
    most = max(filter(None, limits)) if limits and all(limits) else None
    if most and (cell.settings.timeout or 0) > most * 60:
        raise SlurmRejected(
            f"`timeout` is longer than the {most} minutes that the partition '{','.join(names)}' allows; "
            "shorten it, or set `slurm.partition`"
        )
    return most
