"""Runs cells side by side. Environments are provided while other cells run, and never hold a GPU."""

import gc
import hashlib
import os
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec.structs import replace

from orchestrator.backends.api import Cancelled, MissingMount, NotBuilt
from orchestrator.backends.job import Environment
from orchestrator.executors.local.dispatcher import Shortfall, rank
from orchestrator.hardware.discovery.machine import usable_cpus
from orchestrator.hardware.model import Gpu
from orchestrator.history.project_history import History
from orchestrator.leases.pool import Lease
from orchestrator.plan.cell import Cell
from orchestrator.results.record import CellResult, Image
from orchestrator.results.repeats import combine
from orchestrator.run.attempt import Shared
from orchestrator.run.cell_run import CellRun
from orchestrator.run.collector import ResultCollector
from orchestrator.run.jobs import need_of
from orchestrator.run.options import RunOptions
from orchestrator.version import VERSION

_MOST_PROVIDERS = 64
#: Warm environments get this long to arrive together, so that the widest cell need not be the first one ready.
_GATHER_SECONDS = 0.5


@dataclass(slots=True)
class _Series:
    """The runs of one cell: one, unless it is repeated. There is one for every waiting cell, so it is kept small."""

    cell: Cell
    environment: Environment
    image: Image
    asked: int = 0
    results: list[CellResult] | None = None


class Scheduler:
    def __init__(
        self, shared: Shared, options: RunOptions, tally: ResultCollector, history: History, gpus: Sequence[Gpu]
    ) -> None:
        self._shared = shared
        self._options = options
        self._tally = tally
        self._history = history
        self._gpus = gpus
        self._durations = history.durations()
        self._workers = ThreadPoolExecutor(4096, "cell")
        # One entry for each piece of work under way; appends and pops on a deque are atomic.
        self._open: deque[None] = deque()
        self._errors: list[BaseException] = []
        self._series_lock = threading.Lock()

    def run(self, cells: Sequence[Cell]) -> None:
        # What exists now stays for the whole run, while every attempt leaves garbage that should not pile up.
        gc.freeze()
        gc.set_threshold(2000)
        with self._workers, ThreadPoolExecutor(_MOST_PROVIDERS, "provide") as providers:
            ordered = sorted(cells, key=lambda cell: rank(need_of(cell), self._durations.get(cell.id)))
            groups = by_environment(ordered)
            self._open.extend([None] * len(groups))
            providing = [providers.submit(self._guarded, partial(self._provide_all, group)) for group in groups]
            try:
                wait(providing, _GATHER_SECONDS)
                self._shared.dispatcher.serve(until=lambda: not self._open)
            except BaseException:
                self._shared.stop.set()
                self._shared.dispatcher.serve(until=lambda: not self._open)
                raise
        if self._errors:
            raise self._errors[0]

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Cancelled:
            pass
        except BaseException as error:
            self._errors.append(error)
            self._shared.stop.set()
        finally:
            self._open.pop()
            self._shared.dispatcher.wake()

    def _provide_all(self, cells: Sequence[Cell]) -> None:
        last: tuple[Environment, Image] | None = None
        for cell in cells:
            if self._shared.stop.is_set():
                return
            try:
                environment = self._shared.backend.provide(cell)
            except MissingMount as missing:
                self._tally.enter(replace(self._blank(cell), status="unavailable", reason=str(missing)))
                continue
            except NotBuilt as failure:
                log = failure.log and str(failure.log.relative_to(self._shared.out))
                self._tally.enter(
                    replace(
                        self._blank(cell), status="not-built", cause=failure.cause, reason=str(failure), build_log=log
                    )
                )
                continue
            # One copy of the list of packages serves all the cells that have it.
            if not last or last[0] != environment:
                last = environment, image_of(environment)
            self._start(_Series(cell, *last))

    def _blank(self, cell: Cell) -> CellResult:
        return replace(self._tally.so_far(cell.id), backend=self._shared.backend.name)

    def _start(self, series: _Series) -> None:
        cell, options = series.cell, self._options
        shutil.rmtree(self._shared.out / "cells" / cell.id, ignore_errors=True)
        if options.cached and (earlier := self._history.find_pass(cell.id, self._pass_key(series))):
            self._tally.enter(replace(earlier, cached=True, attempts=[], repro=self._blank(cell).repro))
            return
        side_by_side = options.jobs or max(len(self._gpus), usable_cpus())
        with self._series_lock:
            for _ in range(min(side_by_side, options.repeat or side_by_side)):
                self._ask(series)

    def _ask(self, series: _Series) -> None:
        series.asked += 1
        self._open.append(None)
        cell, answer = series.cell, partial(self._run_soon, series, series.asked)
        self._shared.dispatcher.queue(need_of(cell), cell.id, self._durations.get(cell.id), answer)

    def _run_soon(self, series: _Series, number: int, lease: Lease | Exception) -> None:
        self._workers.submit(self._guarded, partial(self._run_once, series, number, lease))

    def _run_once(self, series: _Series, number: int, lease: Lease | Exception) -> None:
        cell, environment = series.cell, series.environment
        result = replace(self._blank(cell), image=series.image, packages=environment.packages, attempts=[])
        folder = self._shared.out / "cells" / cell.id
        if self._options.repeat != 1:
            folder /= f"run-{number}"
        try:
            if isinstance(lease, Exception):
                raise lease
            CellRun(self._shared, cell, environment, result, folder).execute(lease)
        except Shortfall as shortfall:
            result.status, result.cause, result.reason = "error", "device", str(shortfall)
        except MissingMount as missing:
            result.status, result.reason, result.attempts = "unavailable", str(missing), []
        finally:
            self._collect(series, result)

    def _collect(self, series: _Series, result: CellResult) -> None:
        options = self._options
        if options.until_fail and result.status in ("failed", "error"):
            self._shared.stop.set()
        with self._series_lock:
            results = series.results = series.results or []
            results.append(result)
            wanted = options.repeat is None or series.asked < options.repeat
            if wanted and result.status not in ("skipped", "unavailable") and not self._shared.stop.is_set():
                self._ask(series)
            if len(results) < series.asked:
                return
        if options.repeat != 1:
            result = combine(results, wanted=None if options.until_fail else options.repeat)
        self._tally.enter(result)
        if result.status == "passed":
            self._history.keep_pass(replace(result, repeats=None), self._pass_key(series))
        elif result.status != "cancelled":
            self._history.forget_pass(result.id)

    def _pass_key(self, series: _Series) -> str:
        """Everything that a pass depends on, as far as it can be known."""
        shared, cell, environment = self._shared, series.cell, series.environment
        cards = sorted({(gpu.model, gpu.driver or "") for gpu in self._gpus if gpu.hardware == cell.hardware.name})
        rules = [
            (
                verdict.kind,
                verdict.tests,
                verdict.strict,
                str(verdict.pending),
                verdict.until and shared.today > verdict.until,
            )
            for verdict in cell.verdicts
        ]
        args = [os.fsencode(word) for word in shared.args]
        inputs = (VERSION, shared.backend.name, environment, cell.facts, cell.builds, cell.settings, rules, args, cards)
        return hashlib.sha256(msgspec.json.encode(inputs, enc_hook=repr)).hexdigest()


def by_environment(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Groups that wait for the same builds, so that a slow build holds up no other group."""
    groups: dict[object, list[Cell]] = {}
    for cell in cells:
        wants = cell.settings
        key = (cell.builds, cell.python, wants.image, wants.apt, wants.pip, wants.source, wants.install, wants.prepare)
        groups.setdefault(key, []).append(cell)
    return list(groups.values())


def image_of(environment: Environment) -> Image:
    return Image(
        name=environment.name,
        id=environment.id,
        base=environment.base,
        base_id=environment.base_id,
        python=environment.python,
    )
