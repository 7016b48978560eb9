"""Submits each attempt as a Slurm job, and reads what the job left."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from msgspec.structs import asdict

from orchestrator.attempts.work import Work
from orchestrator.backends.checks import Check, from_sentence
from orchestrator.backends.job import Environment
from orchestrator.errors import MachineError, Refusal
from orchestrator.executors.slurm.client import Client, SlurmUnreachable
from orchestrator.executors.slurm.folder import Folder, SlurmJobState, SlurmSubmission, Ticket
from orchestrator.executors.slurm.nodes import OtherNodes
from orchestrator.executors.slurm.outcome import read_job
from orchestrator.executors.slurm.queue import NotShared, Queue
from orchestrator.executors.slurm.request import Request, checked_requests, sbatch_line
from orchestrator.executors.slurm.sharing import sharing_doubts
from orchestrator.hardware.model import Hardware
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.results.record import Results
from orchestrator.results.store import locate
from orchestrator.run.admission import admit
from orchestrator.run.cluster.executor import ClusterExecutor, refused_cells
from orchestrator.run.cluster.submission import Submission
from orchestrator.run.dry_run import DryRunLine, lines_for, masked_args
from orchestrator.run.executor import Answer, Findings
from orchestrator.run.session import RunSession
from orchestrator.run.sites import Admitted, any_site, open_backend
from orchestrator.source.freeze import freeze
from orchestrator.util import paths

#: For how many seconds an absent controller is waited for, while there are jobs and otherwise.
_PATIENCE, _SHORT_PATIENCE = 900, 30
_QUICKEST_POLL, _SLOWEST_POLL = 1.0, 20.0
#: Login nodes allow few threads.
_READERS = 8


class SlurmExecutor(ClusterExecutor[Request, SlurmSubmission]):
    folder_type = Folder

    def __init__(self, session: RunSession, results: Results) -> None:
        super().__init__(session, results)
        self._folder = Folder(session.out)
        self._shared_paths: set[Path] = set()
        self._began = self._next_poll = time.monotonic()
        self._was_heard = False

    def open(self, cells: Sequence[Cell]) -> Admitted:
        """Checks the requests, and copies the project, so that the checkout may change while jobs wait."""
        session = self.session
        site = any_site(session)
        wanted = [cell for cell in cells if not isinstance(admit(cell, site), Refusal)]
        client = Client(session.stop, session.progress.notice, _SHORT_PATIENCE, {})
        partitions = client.partitions()
        self.requests, reasons = checked_requests(wanted, client, partitions)
        if reasons:
            raise refused_cells(reasons)
        for text in sharing_doubts({"the run's folder": session.out, "hwmatrix": paths.AGENT.parent}, partitions):
            session.progress.notice(text)
        freeze(session.project, wanted, self._folder.source, session.out)
        admitted = open_backend(session, cells, partial(any_site, session), session.context(self._folder.source))
        self.admitted = admitted._replace(copy=self._folder.source)
        return self.admitted

    def stage(self, spec: EnvironmentSpec, environment: Environment, cells: Sequence[Cell]) -> None:
        self._shared_paths.update(self.admitted.backend.builder.export(spec, environment, self._folder.images))

    def extended(self, common: Submission[Request]) -> SlurmSubmission:
        return SlurmSubmission(
            **asdict(common),
            python=sys.executable,
            settings=machine_settings().for_other_machines,
            shared=tuple(map(str, (self._folder.source, sys.executable, paths.AGENT, *sorted(self._shared_paths)))),
        )

    def follow(self, submission: SlurmSubmission) -> None:
        session = self.session
        self._submission = submission
        client = Client(session.stop, session.notice, _PATIENCE, submission.settings)
        self._other_nodes = OtherNodes(client)
        self._readers = session.resources.enter_context(ThreadPoolExecutor(_READERS, "read"))
        self._queue = Queue(self._folder, submission, client, session.progress)
        self._began = time.monotonic()

    def ask(self, work: Work, answer: Answer) -> None:
        ticket, request = _ticket(work), self.requests[work.cell.id]
        if work.earlier:
            self._folder.save_earlier_attempts(ticket, work.earlier)
            request = self._other_nodes.best(request, work)
        attempts_left = max(1, work.cell.settings.retry.attempts - len(work.earlier))
        ended = self._queue.ask(ticket, request, attempts_left, work.name)
        ended.add_done_callback(lambda _: self._readers.submit(self._answer, ticket, ended.result(), answer))

    def poll(self) -> float:
        if time.monotonic() >= self._next_poll:
            self._step()
            now = time.monotonic()
            self._next_poll = now + min(max(_QUICKEST_POLL, (now - self._began) / 30), _SLOWEST_POLL)
        return self._next_poll - time.monotonic()

    def withdraw(self) -> None:
        self._queue.cancel(Client(threading.Event(), self.session.notice, _SHORT_PATIENCE, {}))
        self._queue.release()

    def has_other_machine(self, work: Work) -> bool:
        was_submitted = self._queue.was_submitted(_ticket(work))
        return was_submitted or self._other_nodes.untried(self.requests[work.cell.id], work) is not None

    def unsent(self) -> int | None:
        return self._queue.unsent() if self._was_heard else None

    @classmethod
    def describe(cls, session: RunSession, cells: Sequence[Cell]) -> Iterator[DryRunLine]:
        options = ["--backend", ",".join(session.options.backends)] if session.options.chosen_backend else []
        if session.options.args:
            options += ["--", *masked_args(session)]
        return lines_for(cells, any_site(session), lambda cell: sbatch_line(cell, session.project.file, options))

    @classmethod
    def examine(cls, catalog: Mapping[str, Hardware], cells: Sequence[Cell]) -> Findings:
        try:
            client = Client(threading.Event(), lambda text: None, 0, {})
            partitions = client.partitions()
            _, reasons = checked_requests(cells, client, partitions)
        except MachineError as error:
            problem = from_sentence("cluster", "problem", str(error))
            return Findings([problem], {cell.id: "there is no cluster" for cell in cells})
        return Findings([Check("cluster", "ok", f"Slurm, with the partitions {', '.join(partitions)}")], dict(reasons))

    def _step(self) -> None:
        try:
            self._was_heard = self._queue.step(self.session.stop)
        except NotShared:
            self.cancel()
            self._folder.close()
            raise
        except SlurmUnreachable as error:
            raise MachineError(f"{error}\nThe jobs are left as they are; 'hwmatrix run --attach' goes on.") from None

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
    return Ticket(work.cell.id, work.number, work.repeat, work.cell.chunk[0] if work.cell.chunk else None)
