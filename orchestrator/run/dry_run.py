"""The command that each cell would run, with no engine and no GPU needed."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.attempts.jobs import make_job, need_of
from orchestrator.attempts.nodes import as_nodes, gpus_of_nodes
from orchestrator.backends.api import Backend
from orchestrator.backends.job import Job
from orchestrator.errors import InputError, NotBuilt, Refusal
from orchestrator.hardware.devices import placeholder_gpus
from orchestrator.hardware.model import Gpu
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import environment_spec
from orchestrator.plan.verdicts import in_force
from orchestrator.run.admission import Site, admit
from orchestrator.run.session import RunSession
from orchestrator.run.sites import ThisMachine
from orchestrator.util.digests import digest

_MEETING_PORT = 29499


class DryRunLine(NamedTuple):
    """A cell's command, or the reason that it has none."""

    id: str
    command: str | None = None
    reason: str | None = None
    chunk: tuple[int, int] | None = None


def lines_for(cells: Sequence[Cell], site: Site, command_of: Callable[[Cell], str]) -> Iterator[DryRunLine]:
    for cell in cells:
        admitted = admit(cell, site)
        if isinstance(admitted, Refusal):
            yield DryRunLine(cell.id, reason=f"{admitted.kind}: {admitted.reason}", chunk=cell.chunk)
        else:
            yield DryRunLine(cell.id, command_of(admitted), chunk=cell.chunk)


def masked_args(session: RunSession) -> list[str]:
    return [os.fsdecode(session.secrets.mask(os.fsencode(word))) for word in session.options.args]


def backend_lines(session: RunSession, cells: Sequence[Cell]) -> Iterator[DryRunLine]:
    """What the backend would start on this machine."""
    backend = session.unopened_backend()
    site = ThisMachine(session, needs_gpus=True).site_to_build(backend)
    present = site.machine.gpus if site.machine else ()

    def command_of(cell: Cell) -> str:
        jobs = [planned_job(session, backend, cell, gpus) for gpus in gpus_of_nodes(cell, _gpus_for(cell, present))]
        return backend.runtime.describe(jobs[0]) if len(jobs) == 1 else _side_by_side(backend, cell, jobs)

    return lines_for(cells, site, command_of)


def _side_by_side(backend: Backend, cell: Cell, jobs: Sequence[Job]) -> str:
    """A shell cannot pass the first node's address on, so here the nodes meet at a fixed port of the machine's own."""
    token = digest(cell.id, cell.chunk)  # The same in every dry run, and not that of another line.
    lines = []
    for node, job in enumerate(as_nodes(jobs, cell)):
        job = replace(job.meeting_at("127.0.0.1", _MEETING_PORT, token=token), network="host")
        lines.append(f"({backend.runtime.describe(replace(job, cell=f'{job.cell}-node{node}'))})")
    return f"{' & '.join(lines)} && wait"


def planned_job(session: RunSession, backend: Backend, cell: Cell, gpus: Sequence[Gpu]) -> Job:
    try:
        environment = backend.builder.planned(environment_spec(cell))
    except NotBuilt as error:
        raise InputError(f"{cell.id}: {error}") from error
    rules = in_force(cell, session.today).tests
    return make_job(cell, environment, gpus, args=masked_args(session), rules=rules, canary=True)


def _gpus_for(cell: Cell, present: Sequence[Gpu]) -> Sequence[Gpu]:
    usable = [gpu for gpu in present if gpu.hardware == cell.hardware.name and not gpu.fault]
    count = max(need_of(cell).least_gpus, len(usable) if cell.settings.gpus == "all" else 0)
    return usable[:count] if len(usable) >= count else placeholder_gpus(cell.hardware, count)
