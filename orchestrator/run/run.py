"""A whole run, from selected cells to results.json, on any executor."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from orchestrator import tables
from orchestrator.attempts.jobs import need_of
from orchestrator.errors import Cancelled, MachineError, Refusal
from orchestrator.history.store.projects import ProjectKey
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.judging.conclusion import conclude
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell, Selection, secret_names
from orchestrator.plan.verdicts import expiry_notices, unexcused
from orchestrator.results.analysis.hints import hidden_module_notices, ignored_file_notices
from orchestrator.results.store import FILE_NAME, Recorder
from orchestrator.run.building.builds import start_builds
from orchestrator.run.cells.blank_results import blank_results
from orchestrator.run.cells.cell_runs import CellRuns
from orchestrator.run.cells.collector import ResultCollector
from orchestrator.run.cells.inputs import gaps_in_sources, record_inputs
from orchestrator.run.coordinator import Coordinator
from orchestrator.run.executor import Executor, Submitted
from orchestrator.run.folder import clear_reports
from orchestrator.run.session import RunSession
from orchestrator.run.sites import Admitted


def executor_type(name: str) -> type[Executor]:
    loaded: type[Executor] = tables.load(tables.EXECUTORS[name])
    return loaded


def submitted_in(out: Path) -> Submitted | None:
    """The run that was left on a cluster from this folder. None if there is none, or it is over."""
    return next(filter(None, (executor_type(name).submitted(out) for name in tables.EXECUTORS)), None)


def was_submitted_from(out: Path) -> bool:
    """Whether the folder is of a run on a cluster, over or not."""
    return any(executor_type(name).was_used_in(out) for name in tables.EXECUTORS)


@contextmanager
def _stopping_on_error(session: RunSession) -> Iterator[None]:
    """So that the threads which are then waited for end."""
    try:
        yield
    except BaseException:
        session.stop.set()
        raise


def _owed_cells(selection: Selection, admitted: Admitted) -> set[str]:
    """Those of a word that reached no cell which runs here, unless this machine merely lacks their hardware."""
    if not admitted.cells:
        return set()  # Such a run is not green in any case.
    refused, pool = set(admitted.refusals), admitted.site.pool
    # A word that also has cells in another shard is not this run's alone to answer for.
    unreached = {cell_id for ids in selection.asked_for if refused.issuperset(ids) for cell_id in ids}
    return {
        cell.id for cell in selection.cells if cell.id in unreached and not (pool and pool.shortfall(need_of(cell)))
    }


class Run:
    """`results` is whole at every moment, so it can be reported even if `execute` raises."""

    def __init__(self, session: RunSession, cells: Selection | Submitted) -> None:
        """With `Submitted`, it takes up a run that an earlier process left on a cluster."""
        self._session = session
        self._cells = cells
        self.results = cells.results if isinstance(cells, Submitted) else blank_results(session, cells)
        session.steps.notices[:0] = self.results.notices
        self.results.notices = session.steps.notices
        session.history.project = ProjectKey.of(self.results)
        self.executor = executor_type(session.options.executor)(session, self.results)
        self._coordinator = Coordinator(self.executor, session.stop, session.progress)
        #: Whether it returned with its attempts left to a cluster.
        self.is_detached = False

    def execute(self) -> None:
        session, results = self._session, self.results
        clear_reports(session.out)
        recorder = Recorder(results, session.out)
        recorder.changed()
        try:
            with session.resources, _stopping_on_error(session), suppress(Cancelled):
                self._run_cells(ResultCollector(session, results, recorder))
        finally:
            results.interrupted = session.interrupted
            results.seconds = round(time.time() - results.started, 3)
            try:
                if session.options.is_remembered:
                    final = None if self.is_detached else results
                    session.history.remember(final, session.out / FILE_NAME, goes_on=session.options.takes_up)
            finally:
                recorder.close()
        if not self.is_detached:
            self.executor.finish()

    def _run_cells(self, collector: ResultCollector) -> None:
        session = self._session
        if isinstance(self._cells, Submitted):
            runs = self._resume(self._cells, collector)
        else:
            runs = self._start(self._cells, collector)
        self.is_detached = not self._coordinator.run(until=self._is_handed_over)
        if self.is_detached:
            return
        cells, checkout = self.results.cells, session.checkout
        hints = ignored_file_notices(cells, checkout) or hidden_module_notices(cells, checkout)
        for text in (*runs.rules.notices(), *hints):
            session.notice(text)
        self.results.complete = not session.interrupted

    def _is_handed_over(self) -> bool:
        return self._session.options.detach and self.executor.unsent() is not None

    def _start(self, selection: Selection, collector: ResultCollector) -> CellRuns:
        session, cells = self._session, selection.cells
        for text in (*selection.notices, *expiry_notices(cells, session.today)):
            session.notice(text)
        try:
            admitted = self.executor.open([unexcused(cell) for cell in cells] if session.options.unexcused else cells)
        except MachineError as error:
            self._refuse_all(Refusal("error", str(error), "host"))
            raise
        for cell_id in _owed_cells(selection, admitted):
            collector.so_far(cell_id).required = True
        for cell_id, refusal in admitted.refusals.items():
            collector.refuse(cell_id, refusal)
        self._point_out_unset_variables(admitted.cells)

        runs = CellRuns(self.executor, self._coordinator, collector, admitted.backend.name)
        builds = start_builds(session, admitted.cells, partial(self.executor.build, admitted))
        record_inputs(session, self.results, admitted)
        if session.options.is_remembered and not self.executor.detaches:
            session.history.remember(None, session.out / FILE_NAME)  # So that --failed finds it after a kill.
        for text in gaps_in_sources(session, admitted):
            session.notice(text)
        wait([built for _, built in builds], self.executor.gather_seconds)
        for group, built in builds:
            self._coordinator.when_done(f"the environment of {group[0].id}", built, partial(runs.built, group))
        return runs

    def _resume(self, submitted: Submitted, collector: ResultCollector) -> CellRuns:
        self.executor.resume()
        sent = {cell.id for cell, _ in submitted.cells}
        for result in [result for result in self.results.cells if result.id not in sent]:
            collector.enter(result)
        runs = CellRuns(self.executor, self._coordinator, collector, submitted.options.backends[0], resumed=True)
        for cell, environment in submitted.cells:
            runs.built([cell], environment)
        return runs

    def _refuse_all(self, refusal: Refusal) -> None:
        """Without a line for each, since the command ends with this one error."""
        self.results.cells[:] = [conclude(blank, [AttemptRecord(refusal=refusal)]) for blank in self.results.cells]
        self.results.complete = True

    def _point_out_unset_variables(self, cells: Sequence[Cell]) -> None:
        for name in sorted(secret_names(cells) - set(machine_settings().environ)):
            self._session.notice(f"{name} is listed in pass_env but is not set here, so cells do not get it")
        changes = [
            each for cell in cells for each in (*cell.settings.env.values(), *cell.settings.install_env.values())
        ]
        for name in sorted({each.forwarded for each in changes if each.forwarded and each.value is None}):
            self._session.notice(f"{name} is not set here, so `from: {name}` forwards nothing")
