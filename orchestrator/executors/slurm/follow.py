"""A submitted run, from its folder to results.json. Every process that attaches replays it from the start."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backends.api import Cancelled
from orchestrator.errors import MACHINE_CAUSES, MachineError
from orchestrator.executors.slurm.client import Client, SlurmUnreachable
from orchestrator.executors.slurm.folder import Ending, Folder, Submission, Ticket
from orchestrator.executors.slurm.outcome import Outcome, joined, outcome_of
from orchestrator.executors.slurm.queue import NotShared, Queue
from orchestrator.executors.slurm.request import Request, avoiding
from orchestrator.history.project_history import History
from orchestrator.results.store import Recorder, locate
from orchestrator.run.collector import ResultCollector
from orchestrator.run.events import Progress
from orchestrator.run.retry import Again, is_retried, with_retries

_PATIENCE_SECONDS = 900
_PATIENCE_TO_CANCEL = 30
_READERS = 8
_QUICKEST_POLL, _SLOWEST_POLL = 1.0, 20.0


class SlurmRun:
    """`results` is whole at every moment, so it can be reported even if `execute` raises."""

    def __init__(self, folder: Folder, submission: Submission, progress: Progress, *, show_logs: bool) -> None:
        self._folder = folder
        self._submission = submission
        self.results = self._submission.results
        self._blanks = {cell.id: cell for cell in self.results.cells}
        self._progress = progress
        self._show_logs = show_logs
        self._stop = threading.Event()
        self._lock = threading.Lock()
        self._client = Client(self._stop, self._notice, _PATIENCE_SECONDS, submission.settings)
        self._queue = Queue(folder, self._submission, self._client, progress)
        self._open = set(self._submission.cells)
        self._errors: list[BaseException] = []
        #: By request and minute, so that a bad node's many cells ask the controller once.
        self._can_start: dict[tuple[Request, float], bool] = {}
        self._asking = threading.Lock()

    def interrupt(self) -> None:
        self.results.interrupted = True
        self._stop.set()

    def submit_only(self) -> int:
        """Gives the number of cells that there was no room for."""
        for cell in self._submission.cells:
            self._first_job(cell)
        with suppress(Cancelled):
            while not self._queue.step(self._stop) and not self._stop.wait(_SLOWEST_POLL / 4):
                pass
        return sum(not self._queue.was_submitted(Ticket(cell, 1)) for cell in self._open)

    def execute(self) -> None:
        results = self.results
        recorder = Recorder(results, self._folder.out)
        tally = ResultCollector(
            results, recorder, self._progress, self._notice, self._stop, fail_fast=self._submission.fail_fast
        )
        try:
            for cell in self._blanks.keys() - self._open:
                tally.enter(self._blanks[cell])
            self._follow_all(tally)
            results.complete = not results.interrupted
        finally:
            results.seconds = round(time.time() - results.started, 3)
            recorder.close()
            History(Path(self._submission.file)).remember(results.cells, self._folder.out / "results.json")
        self._folder.close()

    def _follow_all(self, tally: ResultCollector) -> None:
        # Login nodes allow few threads, so a cell has one of its own only while it is being retried.
        with ThreadPoolExecutor(4096, "retry") as retriers, ThreadPoolExecutor(_READERS, "read") as readers:

            def read(cell: str, first: "Future[Ending]") -> None:
                outcomes: list[Outcome] = []
                with suppress(Cancelled):
                    self._note(Ticket(cell, 1), first.result(), outcomes)
                    if self._reason_to_retry(cell, outcomes):
                        retriers.submit(self._guarded, self._conclude, cell, outcomes, tally)
                        return
                self._conclude(cell, outcomes, tally)

            for cell in self._submission.cells:
                self._first_job(cell).add_done_callback(partial(readers.submit, self._guarded, read, cell))
            try:
                self._serve()
            finally:
                with self._lock:
                    self._stop.set()
                self._queue.release()
        if self._errors:
            raise self._errors[0]

    def _guarded(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except BaseException as error:
            self._errors.append(error)
            self._stop.set()

    def _serve(self) -> None:
        began = time.monotonic()
        try:
            with suppress(Cancelled):
                while self._open and not self._stop.is_set():
                    self._queue.step(self._stop)
                    self._stop.wait(min(max(_QUICKEST_POLL, (time.monotonic() - began) / 30), _SLOWEST_POLL))
            if self._open and not self._errors:
                self._cancel()
        except NotShared:
            self._cancel()
            self._folder.close()
            raise
        except SlurmUnreachable as error:
            raise MachineError(f"{error}\nThe jobs are left as they are; 'hwmatrix run --attach' goes on.") from None

    def _cancel(self) -> None:
        self._queue.cancel(Client(threading.Event(), self._notice, _PATIENCE_TO_CANCEL, {}))

    def _first_job(self, cell: str) -> "Future[Ending]":
        planned = self._submission.cells[cell]
        return self._queue.ask(Ticket(cell, 1), planned.request, planned.retry.attempts)

    def _conclude(self, cell: str, outcomes: list[Outcome], tally: ResultCollector) -> None:
        """`outcomes` holds that of the first job, unless the run stopped before it ended."""
        if not outcomes:
            self._enter_cut_short(cell, outcomes, tally)
            return
        tries = chain(outcomes[:1], iter(partial(self._next_outcome, cell, outcomes), None))
        try:
            last = with_retries(
                partial(next, tries),
                lambda _: self._reason_to_retry(cell, outcomes),
                self._submission.cells[cell].retry,
                self._stop,
                partial(self._progress.retrying, cell),
            )
        except Cancelled:
            self._enter_cut_short(cell, outcomes, tally)
            return
        tally.enter(last.result)
        self._open.discard(cell)
        if not self._open:
            self._stop.set()

    def _enter_cut_short(self, cell: str, outcomes: list[Outcome], tally: ResultCollector) -> None:
        """A job may have finished since the last poll."""
        ticket = Ticket(cell, len(outcomes) + 1)
        if self._queue.was_submitted(ticket):
            self._note(ticket, Ending(state="CANCELLED"), outcomes)
        if outcomes:
            result = outcomes[-1].result
            tally.enter(replace(result, status="cancelled", cause=None) if result.status == "error" else result)

    def _next_outcome(self, cell: str, outcomes: list[Outcome]) -> Outcome:
        ticket, planned = Ticket(cell, len(outcomes) + 1), self._submission.cells[cell]
        request = self._elsewhere(cell, outcomes) or planned.request
        with self._lock:
            if self._stop.is_set():
                raise Cancelled
            ended = self._queue.ask(ticket, request, planned.retry.attempts - len(outcomes[-1].result.attempts))
        return self._note(ticket, ended.result(), outcomes)

    def _note(self, ticket: Ticket, ending: Ending, outcomes: list[Outcome]) -> Outcome:
        outcome = outcome_of(self._folder, self._submission, self._blanks[ticket.cell], ticket, ending, self._stop)
        for text in outcome.notices:
            self._notice(text)
        for attempt in outcome.result.attempts if self._show_logs else ():
            if log := locate(self._folder.out, attempt.log):
                self._progress.output(ticket.cell, log.read_bytes())
        if outcomes:
            outcome = outcome._replace(result=joined(outcomes[-1].result, outcome.result))
        outcomes.append(outcome)
        return outcome

    def _reason_to_retry(self, cell: str, outcomes: Sequence[Outcome]) -> Again | None:
        retry, result = self._submission.cells[cell].retry, outcomes[-1].result
        if outcomes[-1].is_final or result.cause not in MACHINE_CAUSES or len(result.attempts) >= retry.attempts:
            return None
        again = Again(result.cause, f"{result.cause}: {result.reason}")
        if is_retried(result.cause, retry) or self._queue.was_submitted(Ticket(cell, len(outcomes) + 1)):
            return again
        # What a node lacks it will go on lacking, but another may have it.
        nodes = [outcome.node for outcome in outcomes if outcome.node]
        return again if retry.causes is None and self._without(cell, nodes, lasting=True) else None

    def _elsewhere(self, cell: str, outcomes: Sequence[Outcome]) -> Request | None:
        """A request that avoids every node tried so far, or else the last one, if the cluster has another."""
        nodes = [outcome.node for outcome in outcomes if outcome.node]
        return self._without(cell, nodes) or self._without(cell, nodes[-1:])

    def _without(self, cell: str, nodes: Sequence[str], *, lasting: bool = False) -> Request | None:
        """`lasting` gives the same answer all through the run, since a reason to retry is asked for twice."""
        request = avoiding(self._submission.cells[cell].request, sorted(set(nodes)))
        key = (request, 0 if lasting else time.time() // 60)
        with self._asking:
            if nodes and key not in self._can_start:
                self._can_start[key] = self._client.objection(request) is None
        return request if nodes and self._can_start[key] else None

    def _notice(self, text: str) -> None:
        with self._lock:
            if text in self.results.notices:
                return
            self.results.notices.append(text)
        self._progress.notice(text)
