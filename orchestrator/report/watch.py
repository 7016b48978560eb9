"""Runs under the live view and the user's Ctrl-C, and leaves reports however a run ends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.plan.cell import Cell, Selection
from orchestrator.project import Project
from orchestrator.report.live import open_view
from orchestrator.results.record import Results
from orchestrator.run.executor import Submitted
from orchestrator.run.options import RunOptions
from orchestrator.run.run import Run, executor_type
from orchestrator.run.session import RunSession, open_session
from orchestrator.util.signals import on_signals


@contextmanager
def watched_session(
    project: Project, options: RunOptions, cells: Sequence[Cell] = (), *, results_due: int = 0
) -> Iterator[RunSession]:
    # A lost terminal ends only this process if the attempts can go on without it.
    stops_on_hang_up = not executor_type(options.executor).detaches
    with (
        open_view(results_due, cell_output=options.cell_output, build_output=options.build_output) as view,
        open_session(project, options, view, cells) as session,
        on_signals(session.interrupt, hang_up=stops_on_hang_up),
    ):
        yield session


def watch_run(project: Project, cells: Selection | Submitted, options: RunOptions) -> Run:
    if isinstance(cells, Submitted):
        planned, due = [cell for cell, _ in cells.cells], len(cells.results.cells)
    else:
        planned, due = list(cells.cells), len(cells.cells)
    with watched_session(project, options, planned, results_due=due) as session:
        run = Run(session, cells)
        try:
            run.execute()
        except BaseException:
            with suppress(OSError):
                _write_reports(run.results, session.out)
            raise
        if not run.is_detached:
            _write_reports(run.results, session.out)
    return run


def _write_reports(results: Results, out: Path) -> None:
    from orchestrator.report.files import write_reports  # The first cell need not wait for this.

    write_reports(results, out)
