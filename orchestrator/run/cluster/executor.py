"""The part of an executor that records a submission, and takes it up again for `--attach`."""

import shlex
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, ClassVar, Generic

from msgspec.structs import replace

from orchestrator.attempts.work import Work
from orchestrator.errors import InputError, Refusal
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell, secret_names
from orchestrator.results.record import Results
from orchestrator.results.store import FILE_NAME
from orchestrator.run.cluster.folder import ClusterFolder, S
from orchestrator.run.cluster.submission import Planned, R, Submission, submitted_run
from orchestrator.run.executor import Answer, Executor, Submitted
from orchestrator.run.session import RunSession

#: How many runs are on the cluster under --until-fail with no --repeat.
_ENDLESS_WIDTH = 8


def refused_cells(reasons: Mapping[str, str]) -> InputError:
    """Names each reason once, with the first of its cells."""
    by_reason: dict[str, list[str]] = {}
    for cell, reason in reasons.items():
        by_reason.setdefault(reason, []).append(cell)
    more = {why: f" and {len(ids) - 1} more" if len(ids) > 1 else "" for why, ids in by_reason.items()}
    return InputError(*(f"{ids[0]}{more[why]}: {why}" for why, ids in by_reason.items()))


class ClusterExecutor(Executor, Generic[R, S]):
    """Holds the first attempts back until the submission is on disk. A subclass's `open` fills `requests`."""

    detaches = True
    # A submission is recorded whole, so that whoever attaches builds nothing.
    gather_seconds = None
    folder_type: ClassVar[type[ClusterFolder[Any]]]

    def __init__(self, session: RunSession, results: Results) -> None:
        super().__init__(session, results)
        self._cluster_folder: ClusterFolder[S] = self.folder_type(session.out)
        session.until_the_end.enter_context(self._cluster_folder.held())
        if results.run == session.run_id:
            self._cluster_folder.start_afresh()
        #: By cell id.
        self.requests: dict[str, R] = {}
        self.is_following = False
        self._first: list[tuple[Work, Answer]] = []

    @abstractmethod
    def extended(self, common: Submission[R]) -> S:
        """The submission, with what only this kind of cluster needs."""

    @abstractmethod
    def follow(self, submission: S) -> None:
        """Gets ready for `ask`, `poll` and `withdraw`, in the process that submits and in each that attaches."""

    @abstractmethod
    def ask(self, work: Work, answer: Answer) -> None:
        """Takes the work. If an earlier process has submitted it, it does not run again."""

    @abstractmethod
    def poll(self) -> float:
        """Submits and looks. Gives the seconds until it should be called again."""

    @abstractmethod
    def withdraw(self) -> None:
        """Takes the run's attempts off the cluster, and answers their work."""

    def attached_without(self, secrets: Sequence[str]) -> None:
        """For variables of `pass_env` that the submitter had."""
        for name in secrets:
            self.session.notice(f"{name} was set at submission but is not set here, so further attempts do not get it")

    def resume(self) -> None:
        submission = self._cluster_folder.submission()
        if unset := [name for name in submission.secret_names if not machine_settings().environ.get(name)]:
            self.attached_without(unset)
        if submission.is_at_base:
            self.session.notice("this is a run of another commit, made for a comparison, and not of your checkout")
        self.requests = {cell: planned.request for cell, planned in submission.cells.items()}
        self._start_following(submission)

    def submit(self, work: Work) -> Answer:
        answer: Answer = Future()
        if self.is_following:
            self.ask(work, answer)
        else:
            self._first.append((work, answer))
        return answer

    def serve(self) -> float | None:
        if self._first:
            first, self._first = self._first, []
            self._start_following(self._record([work for work, _ in first]))
            for work, answer in first:
                self.ask(work, answer)
        return self.poll() if self.is_following else None

    def cancel(self) -> None:
        while self._first:
            self._first.pop()[1].set_result([AttemptRecord(refusal=Refusal("cancelled"))])
        if self.is_following:
            self.withdraw()

    def width(self) -> int:
        return self.session.options.repeat or _ENDLESS_WIDTH

    def hardware_of(self, cell: Cell) -> object:
        return self.requests[cell.id]

    def finish(self) -> None:
        self._cluster_folder.close()

    @classmethod
    def was_used_in(cls, out: Path) -> bool:
        return cls.folder_type(out).top.is_dir()

    @classmethod
    def submitted(cls, out: Path) -> Submitted | None:
        folder = cls.folder_type(out)
        return submitted_run(folder.submission(), folder.name, folder.source, out) if folder.is_open else None

    def _record(self, first: Sequence[Work]) -> S:
        session, options = self.session, self.session.options
        environments = {id(work.environment): work.environment for work in first}
        places = {key: place for place, key in enumerate(environments)}
        cells = {
            work.cell.id: Planned(
                request=self.requests[work.cell.id],
                environment=work.environment.name,
                built=places[id(work.environment)],
                pins=work.cell.pins,
                for_baseline=work.cell.for_baseline,
                only=work.cell.only,
                cut=work.cell.cut and replace(work.cell.cut, index=None),
            )
            for work in first
        }
        passed = secret_names(work.cell for work in first)
        common = Submission(
            results=self.results,
            file=str(session.project.file),
            backend=self.admitted.backend.name,
            args=options.args,
            most_jobs=options.jobs,
            fail_fast=options.fail_fast,
            cells=cells,
            environments=list(environments.values()),
            repeat=options.repeat,
            until_fail=options.until_fail,
            repro=options.repro,
            unexcused=options.unexcused,
            is_at_base=options.is_at_base,
            secret_names=tuple(sorted(filter(machine_settings().environ.get, passed))),
        )
        submission = self.extended(common)
        self._cluster_folder.save_submission(submission)
        if options.is_remembered:
            session.history.remember(None, session.out / FILE_NAME)  # So that a bare --attach finds it.
        return submission

    def _start_following(self, submission: S) -> None:
        session = self.session
        self.follow(submission)
        self.is_following = True
        # The verdict of a run at another commit would be taken for that of the checkout.
        if not (session.options.detach or session.options.is_at_base):
            again = shlex.join(["hwmatrix", "run", "--attach", str(session.out)])
            session.progress.notice(f"if this process ends, the jobs go on: {again}")
