"""A run's results before any cell has run."""

import os
import shlex
import socket
import time
from pathlib import Path

from msgspec.structs import replace

from orchestrator.plan.cell import Cell, Selection
from orchestrator.project import FILE_NAMES
from orchestrator.results.record import FORMAT, ONLY_FAILED_TESTS, TEST_PATTERN, CellResult, Checkout, Plan, Results
from orchestrator.run.session import RunSession
from orchestrator.source.checkout import describe_checkout, path_in_repository, repository_top
from orchestrator.source.snapshot import commit_of
from orchestrator.util.digests import digest
from orchestrator.version import VERSION


def blank_results(session: RunSession, selection: Selection) -> Results:
    project, options, part = session.project, session.options, selection.part
    plan = Plan(
        file=path_in_repository(session.checkout / project.file.name),
        selection=list(options.words),
        args=[session.secrets.mask_text(word) for word in options.args],
        cover=selection.cover,
        digest=part.digest if part else None,
        shard=(part.index, part.count) if part else None,
        not_selected=[left_out.suite for left_out in selection.not_selected],
        gpu_seconds_not_selected=_price_of_what_is_left_out(session, selection),
    )
    repro_options = _options_to_reproduce(session, plan)
    cells = [
        CellResult(
            id=cell.id,
            axes=cell.axes,
            facts=cell.facts,
            chunk=cell.chunk,
            narrowed_to=_narrowing(session, cell),
            repro=shlex.join(
                ["hwmatrix", "repro", *(options.repro or [cell.id]), *_patterns(session, cell), *repro_options]
            ),
            required=options.require_hardware or selection.picks_hardware,
        )
        for cell in selection.cells
    ]
    return Results(
        format=FORMAT,
        run=session.run_id,
        hwmatrix=VERSION,
        host=socket.gethostname(),
        started=time.time(),
        plan=plan,
        source=_source_of(session),
        cells=cells,
    )


def _source_of(session: RunSession) -> Checkout:
    checkout = describe_checkout(session.checkout)
    if commit := commit_of(session.project.root):
        return replace(checkout, commit=commit, dirty=False, changed={}, branch=None)
    return checkout


def _narrowing(session: RunSession, cell: Cell) -> list[str]:
    failed = [f"{ONLY_FAILED_TESTS}={digest(sorted(cell.only.ids))}"] if cell.only and cell.only.ids else []
    return [*failed, *_patterns(session, cell)]


def _patterns(session: RunSession, cell: Cell) -> list[str]:
    return [TEST_PATTERN + session.secrets.mask_text(pattern) for pattern in cell.only.patterns] if cell.only else []


def _price_of_what_is_left_out(session: RunSession, selection: Selection) -> float:
    ids = [cell for left_out in selection.not_selected for cell in left_out.cells]
    prices = session.history.prices() if ids else {}
    return sum(prices.get(cell, 0.0) for cell in ids)


def _options_to_reproduce(session: RunSession, plan: Plan) -> list[str]:
    """In a repository the file is named from its top, so that the command works in any clone."""
    root = session.checkout
    is_anchored = (repository_top(root) / ".git").exists() or Path.cwd().is_relative_to(root)
    file = plan.file if is_anchored else os.path.relpath(root / session.project.file.name)
    argv = [] if file in FILE_NAMES else ["-f", file]
    if session.options.chosen_backend:
        argv += ["--backend", session.options.chosen_backend]
    if plan.args:
        argv += ["--", *plan.args]
    return argv
