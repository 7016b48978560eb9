"""Submits each attempt as a Slurm job, and reads what the job left."""

import shlex
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from orchestrator.attempts.work import Work
from orchestrator.backends.job import Environment
from orchestrator.errors import MachineError, Refusal
from orchestrator.executors.slurm.client import Client, SlurmUnreachable
from orchestrator.executors.slurm.folder import Folder, Planned, SlurmJobState, Submission, Ticket
from orchestrator.executors.slurm.nodes import OtherNodes
from orchestrator.executors.slurm.outcome import read_job
from orchestrator.executors.slurm.queue import NotShared, Queue
from orchestrator.executors.slurm.request import Request, checked_requests, sbatch_line
from orchestrator.executors.slurm.sharing import sharing_doubts
from orchestrator.executors.slurm.submission import submitted_run
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.results.record import Results
from orchestrator.results.store import FILE_NAME, locate
from orchestrator.run.admission import admit
from orchestrator.run.dry_run import DryRunLine, lines_for, masked_args
from orchestrator.run.executor import Answer, Executor, Submitted
from orchestrator.run.session import RunSession
from orchestrator.run.sites import Admitted, any_site, open_backend
from orchestrator.source.freeze import freeze
from orchestrator.util import paths

#: For how many seconds an absent controller is waited for, while there are jobs and otherwise.
_PATIENCE, _SHORT_PATIENCE = 900, 30
_QUICKEST_POLL, _SLOWEST_POLL = 1.0, 20.0
#: Login nodes allow few threads.
_READERS = 8
#: How many runs are in the queue under --until-fail with no --repeat.
_ENDLESS_WIDTH = 8


class SlurmExecutor(Executor):
    detaches = True
    # A submission is recorded whole, so that whoever attaches builds nothing.
    gather_seconds = None

    def __init__(self, session: RunSession, results: Results) -> None:
        super().__init__(session, results)
        self._folder = Folder(session.out)
        session.until_the_end.enter_context(self._folder.held())
        if results.run == session.run_id:
            self._folder.start_afresh()
        self._requests: dict[str, Request] = {}
        self._shared_paths: set[Path] = set()
        #: Work that waits for the submission to be recorded.
        self._first: list[tuple[Work, Answer]] = []
        self._queue: Queue | None = None
        self._began = self._next_poll = time.monotonic()
        self._was_heard = False

    def open(self, cells: Sequence[Cell]) -> Admitted:
        """Checks the requests, and copies the project, so that the checkout may change while jobs wait."""
        session = self.session
        site = any_site(session)
        wanted = [cell for cell in cells if not isinstance(admit(cell, site), Refusal)]
        client = Client(session.stop, session.progress.notice, _SHORT_PATIENCE, {})
        partitions = client.partitions()
        self._requests = checked_requests(wanted, client, partitions)
        for text in sharing_doubts({"the run's folder": session.out, "hwmatrix": paths.AGENT.parent}, partitions):
            session.progress.notice(text)
        freeze(session.project, wanted, self._folder.source, session.out)
        self.admitted = open_backend(session, cells, partial(any_site, session), session.context(self._folder.source))
        return self.admitted

    def stage(self, spec: EnvironmentSpec, environment: Environment, cells: Sequence[Cell]) -> None:
        self._shared_paths.update(self.admitted.backend.builder.export(spec, environment, self._folder.images))

    def resume(self) -> None:
        submission = self._folder.submission()
        self._requests = {cell: planned.request for cell, planned in submission.cells.items()}
        self._follow(submission)

    def submit(self, work: Work) -> Answer:
        answer: Answer = Future()
        if self._queue:
            self._ask(self._queue, work, answer)
        else:
            self._first.append((work, answer))
        return answer

    def serve(self) -> float | None:
        if self._first:
            self._record_submission()
        if self._queue is None:
            return None
        if time.monotonic() >= self._next_poll:
            self._poll(self._queue)
            now = time.monotonic()
            self._next_poll = now + min(max(_QUICKEST_POLL, (now - self._began) / 30), _SLOWEST_POLL)
        return self._next_poll - time.monotonic()

    def cancel(self) -> None:
        while self._first:
            self._first.pop()[1].set_result([AttemptRecord(refusal=Refusal("cancelled"))])
        if self._queue:
            self._queue.cancel(Client(threading.Event(), self.session.notice, _SHORT_PATIENCE, {}))
            self._queue.release()

    def width(self) -> int:
        return self.session.options.repeat or _ENDLESS_WIDTH

    def hardware_of(self, cell: Cell) -> object:
        return self._requests[cell.id]

    def has_other_machine(self, work: Work) -> bool:
        was_submitted = self._queue is not None and self._queue.was_submitted(_ticket(work))
        return was_submitted or self._other_nodes.untried(self._requests[work.cell.id], work) is not None

    def unsent(self) -> int | None:
        return self._queue.unsent() if self._queue and self._was_heard else None

    def finish(self) -> None:
        self._folder.close()

    @classmethod
    def describe(cls, session: RunSession, cells: Sequence[Cell]) -> Iterator[DryRunLine]:
        options = ["--backend", ",".join(session.options.backends)] if session.options.chosen_backend else []
        if session.options.args:
            options += ["--", *masked_args(session)]
        return lines_for(cells, any_site(session), lambda cell: sbatch_line(cell, session.project.file, options))

    @classmethod
    def was_used_in(cls, out: Path) -> bool:
        return Folder(out).jobs.is_dir()

    @classmethod
    def submitted(cls, out: Path) -> Submitted | None:
        folder = Folder(out)
        return submitted_run(folder) if folder.is_open else None

    def _record_submission(self) -> None:
        session, options = self.session, self.session.options
        first, self._first = self._first, []
        environments = {id(work.environment): work.environment for work, _ in first}
        places = {key: place for place, key in enumerate(environments)}
        cells = {
            work.cell.id: Planned(
                request=self._requests[work.cell.id],
                environment=work.environment.name,
                built=places[id(work.environment)],
                pins=work.cell.pins,
                for_baseline=work.cell.for_baseline,
            )
            for work, _ in first
        }
        submission = Submission(
            results=self.results,
            file=str(session.project.file),
            backend=self.admitted.backend.name,
            python=sys.executable,
            args=options.args,
            settings=machine_settings().for_other_machines,
            most_jobs=options.jobs,
            fail_fast=options.fail_fast,
            cells=cells,
            shared=tuple(map(str, (self._folder.source, sys.executable, paths.AGENT, *sorted(self._shared_paths)))),
            environments=list(environments.values()),
            repeat=options.repeat,
            until_fail=options.until_fail,
            repro=options.repro,
            unexcused=options.unexcused,
        )
        self._folder.save_submission(submission)
        if options.is_remembered:
            session.history.remember(None, session.out / FILE_NAME)  # So that a bare --attach finds it.
        queue = self._follow(submission)
        for work, answer in first:
            self._ask(queue, work, answer)

    def _follow(self, submission: Submission) -> Queue:
        session = self.session
        self._submission = submission
        client = Client(session.stop, session.notice, _PATIENCE, submission.settings)
        self._other_nodes = OtherNodes(client)
        self._readers = session.resources.enter_context(ThreadPoolExecutor(_READERS, "read"))
        self._queue = Queue(self._folder, submission, client, session.progress)
        self._began = time.monotonic()
        if not session.options.detach:
            again = shlex.join(["hwmatrix", "run", "--attach", str(session.out)])
            session.progress.notice(f"if this process ends, the jobs go on: {again}")
        return self._queue

    def _poll(self, queue: Queue) -> None:
        try:
            self._was_heard = queue.step(self.session.stop)
        except NotShared:
            self.cancel()
            self._folder.close()
            raise
        except SlurmUnreachable as error:
            raise MachineError(f"{error}\nThe jobs are left as they are; 'hwmatrix run --attach' goes on.") from None

    def _ask(self, queue: Queue, work: Work, answer: Answer) -> None:
        ticket, request = _ticket(work), self._requests[work.cell.id]
        if work.earlier:
            self._folder.save_earlier_attempts(ticket, work.earlier)
            request = self._other_nodes.best(request, work)
        ended = queue.ask(ticket, request, work.cell.settings.retry.attempts - len(work.earlier))
        ended.add_done_callback(lambda _: self._readers.submit(self._answer, ticket, ended.result(), answer))

    def _answer(self, ticket: Ticket, ending: SlurmJobState, answer: Answer) -> None:
        session = self.session
        try:
            report = read_job(self._folder, self._submission, ticket, ending, session.stop)
            for text in report.notices:
                session.notice(text)
            if session.options.cell_output:
                self._show_logs(ticket.cell, report.records)
            answer.set_result(report.records)
        except BaseException as error:
            answer.set_exception(error)

    def _show_logs(self, cell: str, records: Sequence[AttemptRecord]) -> None:
        for record in records:
            if record.attempt and (log := locate(self.session.out, record.attempt.log)):
                self.session.progress.output(cell, log.read_bytes())


def _ticket(work: Work) -> Ticket:
    return Ticket(work.cell.id, work.number, work.repeat)
