"""Takes each cell from its built environment to its result: a cached pass, one run, or several under --repeat."""

import dataclasses
import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from orchestrator.attempts.work import Work, cell_folder, name_of
from orchestrator.backends.command_line import secret_values
from orchestrator.backends.job import Environment
from orchestrator.errors import Refusal
from orchestrator.judging.attempt_record import AttemptRecord, Setting
from orchestrator.judging.conclusion import conclude
from orchestrator.judging.kept_passes import last_with_tests
from orchestrator.judging.rule_audit import RuleAudit
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell, Mount
from orchestrator.plan.frameworks.installed import toolkit_notice
from orchestrator.plan.verdicts import has_expired
from orchestrator.results.chunks import fold_chunks, ignored_split
from orchestrator.results.combine import worst_of
from orchestrator.results.gpu_time import gpu_seconds
from orchestrator.results.record import FAILING, CellResult
from orchestrator.run.cells.collector import ResultCollector
from orchestrator.run.cells.inputs import MOST_MOUNTED_FILES, state_of_mount
from orchestrator.run.cells.pieces import pieces_of
from orchestrator.run.cells.unfinished import Unfinished
from orchestrator.run.coordinator import Coordinator
from orchestrator.run.executor import Executor
from orchestrator.version import VERSION

_HOW_TO_PASS_ARGS = 'put {{args}} where they belong in its command, or have its script pass "$@" on'


class _Ended(NamedTuple):
    """A cell or a chunk that has had its last attempt."""

    result: CellResult
    last: AttemptRecord


@dataclass(slots=True)
class _Series:
    """The runs of one cell."""

    cell: Cell
    environment: Environment
    #: What one run of it is made of: the cell itself, or its chunks.
    pieces: Sequence[Cell] = ()
    unfinished: Unfinished | None = None
    begun: int = 0
    results: list[CellResult] = field(default_factory=list)


class CellRuns:
    def __init__(
        self,
        executor: Executor,
        coordinator: Coordinator,
        collector: ResultCollector,
        backend: str,
        *,
        resumed: bool = False,
    ) -> None:
        """A `resumed` run keeps what its earlier attempts left in the cells' folders."""
        self._is_resumed = resumed
        self._session = executor.session
        self._options = executor.session.options
        self._executor = executor
        self._coordinator = coordinator
        self._collector = collector
        self._backend = backend
        self._inherits_variables = self._session.unopened_backend(backend).runtime.inherits_variables
        self._mounts: dict[str, str | None] = {}
        self.rules = RuleAudit(narrowed=bool(self._options.args))

    def built(self, cells: Sequence[Cell], environment: Environment | Refusal) -> None:
        for cell in cells:
            if isinstance(environment, Refusal):
                self._collector.refuse(cell.id, environment, Setting(backend=self._backend))
            else:
                self._start(_Series(cell, environment))

    def _start(self, series: _Series) -> None:
        cell, options = series.cell, self._options
        if notice := toolkit_notice(cell, series.environment.packages):
            self._session.notice(notice)
        if not self._is_resumed:
            shutil.rmtree(cell_folder(self._session.out, cell.id), ignore_errors=True)
        earlier = self._session.history.find_pass(cell.id, self._pass_key(series)) if options.cached else None
        if earlier:
            blank = self._collector.so_far(cell.id)
            reused = replace(earlier, cached=True, gpu_seconds_cached=gpu_seconds(earlier), attempts=[])
            self._collector.enter(replace(reused, repro=blank.repro))
            return
        # A run on a cluster outlasts this process, and is taken up by --attach.
        if options.repeat == 1 and options.is_remembered and not self._executor.detaches:
            history, key = self._session.history, self._pass_key(series)
            series.unfinished = Unfinished(history, cell.id, key, takes_up=options.takes_up)
        series.pieces = pieces_of(cell, self._session, self._executor.room_for(cell))
        side_by_side = options.jobs or self._executor.width()
        while series.begun < min(side_by_side, options.repeat or side_by_side):
            self._begin_run(series)
            if self._session.stop.is_set():
                return

    def _begin_run(self, series: _Series) -> None:
        series.begun += 1
        repeat = None if self._options.repeat == 1 else series.begun
        ended: list[_Ended] = []
        for piece in series.pieces:
            settled = partial(self._piece_ended, series, piece, ended)
            work = Work(piece, series.environment, repeat)
            if unfinished := series.unfinished:
                work = dataclasses.replace(work, taken_up=unfinished.taken_up, checkpoint=unfinished.keep)
            self._coordinator.begin(work, settled)

    def _piece_ended(self, series: _Series, piece: Cell, ended: list[_Ended], records: Sequence[AttemptRecord]) -> None:
        """`ended` has the pieces of the same run that are over."""
        session = self._session
        result = conclude(replace(self._collector.so_far(piece.id), chunk=piece.chunk), records)
        ended.append(_Ended(result, records[-1]))
        if piece.chunk:
            session.progress.chunk_ended(name_of(piece), result)
        is_open = result.status == "cancelled" or len(series.pieces) > 1
        if series.unfinished and is_open and (last := last_with_tests(records)):
            series.unfinished.keep(last.tests)
        if records[-1].missed_args:
            session.notice(f"no pytest of the suite {piece.suite} got the arguments after --; {_HOW_TO_PASS_ARGS}")
        if len(ended) == len(series.pieces):
            self._run_ended(series, self._result_of(ended))
        elif self._options.fail_fast and result.status in FAILING and not session.stop.is_set():
            session.stop.set()
            session.notice(f"stopped early: {name_of(piece)} is {result.status}, and --fail-fast was given")

    def _result_of(self, ended: Sequence[_Ended]) -> CellResult:
        results = [piece.result for piece in ended]
        result = fold_chunks(results) if len(results) > 1 else results[0]
        if notice := ignored_split(results):
            self._session.notice(notice)
        for piece in ended:
            # One chunk that passes does not show that a cell which is expected to fail has passed.
            speaks_for_all = not piece.result.chunk or (result.status == "passed" and not result.chunk)
            self.rules.enter(result.id, piece.last if speaks_for_all else replace(piece.last, verdict=None))
        return result

    def _run_ended(self, series: _Series, result: CellResult) -> None:
        options, stop = self._options, self._session.stop
        series.results.append(result)
        if options.until_fail and result.status in ("failed", "error", "not-built"):
            stop.set()
        more_are_wanted = options.repeat is None or series.begun < options.repeat
        if more_are_wanted and result.status not in ("skipped", "unavailable", "cancelled") and not stop.is_set():
            self._begin_run(series)
        elif len(series.results) == series.begun:
            self._end(series)

    def _end(self, series: _Series) -> None:
        options, history = self._options, self._session.history
        result = series.results[0]
        if options.repeat != 1:
            result = worst_of(series.results, wanted=None if options.until_fail else options.repeat)
        self._collector.enter(result)
        if options.is_at_base:
            return
        if series.unfinished and result.status != "cancelled":
            series.unfinished.forget()
        if result.status == "passed":
            history.keep_pass(replace(result, repeats=None), self._pass_key(series))
        elif result.status != "cancelled":
            history.forget_pass(result.id)

    def _pass_key(self, series: _Series) -> str:
        """Everything that a pass depends on, as far as it can be known."""
        cell = series.cell
        rules = [
            (
                verdict.kind,
                verdict.tests,
                verdict.strict,
                str(verdict.pending),
                has_expired(verdict, self._session.today),
            )
            for verdict in cell.verdicts
        ]
        args = [os.fsencode(word) for word in self._options.args]
        place = (self._options.executor, self._backend, self._executor.hardware_of(cell))
        given = (
            cell.cut if cell.chunk else None,
            repr(cell.only),
            args,
            self._variables(cell),
            [self._state_of(mount) for mount in cell.settings.mounts],
        )
        inputs = (VERSION, place, series.environment, cell.facts, cell.builds, cell.settings, rules, given)
        return hashlib.sha256(msgspec.json.encode(inputs, enc_hook=repr)).hexdigest()

    def _variables(self, cell: Cell) -> list[bytes]:
        """Those of this machine that reach the cell."""
        settings = machine_settings()
        values = secret_values(cell.settings.pass_env)
        if self._inherits_variables:
            values |= settings.inherited(cell.settings.run)
        return [os.fsencode(f"{name}={value}") for name, value in sorted(values.items())]

    def _state_of(self, mount: Mount) -> str:
        """One that cells can only read is looked at once."""
        if mount.writable or mount.host not in self._mounts:
            self._mounts[mount.host] = state_of_mount(mount.host)
        state = self._mounts[mount.host]
        if state is None and self._options.cached:
            self._session.notice(f"{mount.host} has over {MOST_MOUNTED_FILES:,} files, so its cells are never cached")
        return state or self._session.run_id
