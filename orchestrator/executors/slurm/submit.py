"""Everything before the first job: the requests are checked, the source is frozen, and environments are built once."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backends.api import Backend, BuildContext, MissingMount, NotBuilt
from orchestrator.backends.job import Environment
from orchestrator.executors.slurm.client import Client
from orchestrator.executors.slurm.folder import Folder, Planned, Submission
from orchestrator.executors.slurm.request import checked_requests, skip_reason
from orchestrator.executors.slurm.sharing import sharing_doubts
from orchestrator.executors.slurm.snapshot import freeze
from orchestrator.history.project_history import History
from orchestrator.leases.pool import hold_run
from orchestrator.plan.cell import Cell, Selection
from orchestrator.plan.verdicts import expiry_notices, utc_today
from orchestrator.project import Project, open_project
from orchestrator.results.record import CellResult
from orchestrator.results.store import save
from orchestrator.run.admission import open_first
from orchestrator.run.events import Progress
from orchestrator.run.jobs import with_host_paths
from orchestrator.run.options import RunOptions
from orchestrator.run.prebuild import for_each
from orchestrator.run.runner import Run, new_context
from orchestrator.util import paths

_PATIENCE_SECONDS = 30
_SETTINGS = tuple(f"HWMATRIX_{name}" for name in ("HOME", "BASE_IMAGE", "REGISTRY", "INVENTORY", "LOCK_DIR"))


def prepare(
    project: Project, selection: Selection, options: RunOptions, progress: Progress, stop: threading.Event
) -> None:
    """Leaves a submission in the run's folder, and nothing in the queue."""
    folder = Folder(options.out)
    folder.start_afresh()
    results = Run(project, selection, options, progress).results
    save(results, options.out)
    by_id = {cell.id: cell for cell in results.cells}
    cells = [ready for cell in selection.cells if (ready := _unless_settled(cell, project.root, by_id[cell.id]))]
    client = Client(stop, progress.notice, _PATIENCE_SECONDS, {})
    partitions = client.partitions()
    requests = checked_requests(cells, client, partitions)
    for text in sharing_doubts({"the run's folder": options.out, "hwmatrix": paths.AGENT.parent}, partitions):
        progress.notice(text)
    frozen = open_project(freeze(project, cells, folder.source, options.out))
    context, steps = new_context(frozen, selection.cells, options, progress, stop)
    for text in expiry_notices(selection.cells, utc_today()):
        steps.notice(text)
    with hold_run(context.run_id), closing(open_first(options.backends, context, lambda _: cells)) as backend:
        environments = _build(backend, cells, context, by_id)
        images = _hand_over(backend, cells, environments, context, by_id)
    results.notices = steps.notices
    planned = {
        cell.id: Planned(
            request=requests[cell.id],
            retry=cell.settings.retry,
            environment=environments[cell.id].name if cell.id in environments else None,
        )
        for cell in cells
        if by_id[cell.id].status == "cancelled"
    }
    trees = [paths.home() / "trees"] if environments and backend.name in ("venv", "host") else []
    submission = Submission(
        results=results,
        file=str(project.file),
        backend=backend.name,
        python=sys.executable,
        args=options.args,
        settings={name: os.environ[name] for name in _SETTINGS if name in os.environ},
        most_jobs=options.jobs,
        fail_fast=options.fail_fast,
        cells=planned,
        shared=tuple(map(str, (folder.source, sys.executable, paths.AGENT, *trees))),
        images=images,
    )
    folder.save_submission(submission)
    History(project.file).remember((), options.out / "results.json")


def _unless_settled(cell: Cell, root: Path, result: CellResult) -> Cell | None:
    if reason := skip_reason(cell):
        result.status, result.reason = "skipped", reason
        return None
    try:
        return with_host_paths(cell, root, os.environ, must_exist=False)
    except MissingMount as missing:
        result.status, result.reason = "unavailable", str(missing)
        return None


def _build(
    backend: Backend, cells: Sequence[Cell], context: BuildContext, results: dict[str, CellResult]
) -> dict[str, Environment]:
    wanted = []
    for cell in cells:
        settings = cell.settings
        if backend.name == "host" and not (settings.install or settings.prepare):
            continue  # Nothing to build, and only the node knows what it has.
        if lack := backend.cannot_honour(cell):
            results[cell.id].status, results[cell.id].reason = "unavailable", lack
        else:
            # An engine keeps prepared data in a volume, which cannot be handed over.
            wanted.append(replace(cell, settings=replace(settings, prepare=())) if backend.name == "docker" else cell)
    environments = {}
    for cell_id, built in for_each(wanted, backend, context, backend.provide).items():
        if isinstance(built, NotBuilt):
            _not_built(results[cell_id], built, backend, context)
        else:
            environments[cell_id] = built
    return environments


def _hand_over(
    backend: Backend,
    cells: Sequence[Cell],
    environments: dict[str, Environment],
    context: BuildContext,
    results: dict[str, CellResult],
) -> dict[str, dict[str, str]]:
    """Puts images where nodes can get them. Gives what the archives hold, by environment."""
    if backend.name != "docker":
        return {}
    from orchestrator.backends.docker.backend import DockerBackend
    from orchestrator.backends.docker.registry.layers import registry_address
    from orchestrator.executors.slurm import images

    assert isinstance(backend, DockerBackend)
    assert context.out is not None
    saved, folder = {}, Folder(context.out).images

    def hand_over(cell: Cell) -> None:
        environment = environments[cell.id]
        if registry_address():
            backend.push(cell, source=True)
        else:
            saved[environment.name] = images.save(environment, folder, context, cell.settings.retry)

    built = [cell for cell in cells if cell.id in environments]
    for cell_id, failure in for_each(built, backend, context, hand_over).items():
        if failure:
            _not_built(results[cell_id], failure, backend, context)
    return saved


def _not_built(result: CellResult, failure: NotBuilt, backend: Backend, context: BuildContext) -> None:
    result.status, result.cause, result.reason, result.backend = "not-built", failure.cause, str(failure), backend.name
    result.build_log = os.path.relpath(failure.log, context.out) if failure.log else None
