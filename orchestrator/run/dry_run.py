"""The command that each cell would run, with no engine and no GPU needed."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import partial

from orchestrator.backends.api import Backend, MissingMount
from orchestrator.hardware.devices import placeholder_gpus
from orchestrator.hardware.discovery.find import find_gpus
from orchestrator.hardware.model import Gpu
from orchestrator.plan.cell import Cell
from orchestrator.plan.verdicts import in_force, utc_today
from orchestrator.project import Project
from orchestrator.run.jobs import make_job, with_host_paths
from orchestrator.util.logfile import secrets_of


def dry_run(
    project: Project, cells: Sequence[Cell], backend: Backend, args: Sequence[str]
) -> Iterator[tuple[Cell, str | None, str | None]]:
    """Each cell with its command, or with the reason that it has none."""
    present = find_gpus(project.catalog, os.environ, remote=backend.remote).gpus
    secrets = secrets_of(cells)
    args = [os.fsdecode(secrets.mask(os.fsencode(word))) for word in args]
    for cell in cells:
        verdicts = in_force(cell, utc_today())
        if verdicts.skip:
            yield cell, None, f"skipped: {verdicts.skip.reason}"
            continue
        if lack := backend.cannot_honour(cell):
            yield cell, None, f"unavailable: {lack}"
            continue
        try:
            cell = with_host_paths(cell, project.root, os.environ, must_exist=False)
        except MissingMount as missing:
            yield cell, None, f"unavailable: {missing}"
            continue
        job_in = partial(make_job, cell, gpus=_gpus_for(cell, present), args=args, rules=verdicts.tests, canary=True)
        yield cell, backend.describe(cell, job_in), None


def _gpus_for(cell: Cell, present: Sequence[Gpu]) -> Sequence[Gpu]:
    usable = [gpu for gpu in present if gpu.hardware == cell.hardware.name and not gpu.fault]
    count = max(1, len(usable)) if cell.settings.gpus == "all" else math.ceil(cell.settings.gpus)
    return usable[:count] if len(usable) >= count else placeholder_gpus(cell.hardware, count)
