"""One attempt at a cell: a job, and fresh ones for the tests that a crash left."""

import dataclasses
import logging
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest.protocol import mark_of
from orchestrator.attempts.backend_errors import diagnose_error
from orchestrator.attempts.canaries import ProvenGpus
from orchestrator.attempts.checkpoints import now_and_then
from orchestrator.attempts.events import Progress
from orchestrator.attempts.jobs import has_full_canary, make_job, ranks_of, setting_of
from orchestrator.attempts.keeping import Keeping
from orchestrator.attempts.masking import keep_artifacts, masked_records
from orchestrator.attempts.nodes import as_nodes, folders_of_nodes, gpus_of_nodes, run_on_nodes
from orchestrator.attempts.work import Allocation, Work
from orchestrator.backends.api import Backend
from orchestrator.backends.job import Job, JobExit
from orchestrator.causes.classify import Diagnosis, deserves_another_try, failures_in
from orchestrator.errors import BackendError, Cancelled, JobCutShort, MissingMount, Refusal
from orchestrator.hardware.model import Gpu
from orchestrator.judging.attempt_record import AppliedVerdict, AttemptFailure, AttemptRecord
from orchestrator.judging.job_records import JobRecords, done_file, read_records
from orchestrator.judging.judge import judge, only_tests_failed
from orchestrator.judging.kept_passes import has_lost_a_rank
from orchestrator.judging.nodes import weigh_nodes
from orchestrator.judging.observation import Observation
from orchestrator.judging.proofs.environment import wrong_when_built, wrong_when_run
from orchestrator.judging.proofs.failures import failures_of_programs, failures_of_runners
from orchestrator.judging.proofs.tests_ran import is_narrowed
from orchestrator.judging.ranks import only_lost_its_peer
from orchestrator.judging.reported_test import ReportedTest
from orchestrator.judging.shares import share_of
from orchestrator.judging.test_results import TestResults
from orchestrator.plan.verdicts import facts_at_run_time, in_force
from orchestrator.results.record import Attempt
from orchestrator.util.logfile import KEPT_BYTES, LogFile
from orchestrator.util.secrets import Secrets

MOST_RESTARTS = 5
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Bench:
    """What all the attempts of one run have in common."""

    backend: Backend
    out: Path
    args: tuple[str, ...]
    today: date
    secrets: Secrets
    progress: Progress
    proven: ProvenGpus = field(default_factory=ProvenGpus)


def run_attempt(work: Work, place: Allocation, bench: Bench) -> AttemptRecord:
    """Gives a record however it ends: a stop or a missing mount is its `refusal`."""
    return _AttemptRun(work, place, bench).execute()


class _AttemptRun:
    def __init__(self, work: Work, place: Allocation, bench: Bench) -> None:
        self._work = work
        self._place = place
        self._bench = bench
        self._folder = work.folder(bench.out)
        facts = facts_at_run_time(work.cell, work.environment.packages, place.gpus)
        self._verdicts = in_force(work.cell, bench.today, facts)
        setting = setting_of(bench.backend.name, work.cell, work.environment, place.gpus)
        self._keeping = Keeping(work, setting)
        self._is_narrowed = is_narrowed(work.cell, bench.args)
        self._rules = [AppliedVerdict.of(rule) for rule in self._verdicts.tests]
        self._gpus_of_nodes = gpus_of_nodes(work.cell, place.gpus)
        self._ranks = sum(ranks_of(work.cell, gpus) or 1 for gpus in self._gpus_of_nodes)
        self._tests = TestResults(self._rules, self._keeping.carried)
        #: What failed beside the tests in the jobs before a restart, which is no second chance.
        self._failed_before: list[Diagnosis] = []
        self._attempt = Attempt(
            started=time.time(),
            gpus=[gpu.id for gpu in place.gpus],
            gpu_share=work.need.share if place.shared else 1.0,
        )
        self._record = AttemptRecord(
            setting=replace(setting, shared_gpu=place.shared),
            failed_when_stopped=self._keeping.failed_when_stopped,
            has_only_some=work.cell.only is not None,
            min_tests=0 if self._is_narrowed else work.cell.settings.min_tests,
        )

    def execute(self) -> AttemptRecord:
        record, attempt = self._record, self._attempt
        if skip := self._verdicts.skip:
            return replace(record, refusal=Refusal("skipped", str(skip.reason)))
        if wrong := wrong_when_built(self._work.cell, self._work.environment):
            return replace(record, refusal=Refusal("not-built", wrong, "config"))
        self._bench.progress.running(self._work.name, attempt.gpus)
        started = time.monotonic()
        try:
            record.failure = self._run_with_log()
        except Cancelled:
            record.refusal = Refusal("cancelled")
        except MissingMount as missing:
            return replace(record, refusal=Refusal("unavailable", str(missing)))
        attempt.seconds = round(time.monotonic() - started, 3)
        attempt.kept_seconds, record.kept_passes = self._keeping.seconds, self._keeping.left_any_out
        if record.failure:
            attempt.cause, attempt.evidence = record.failure.cause, record.failure.evidence
        return replace(
            record,
            attempt=attempt,
            tests=self._tests.all(),
            verdict=AppliedVerdict.of(self._verdicts.whole) if self._verdicts.whole else None,
            test_rules=self._tests.rules_matched(),
        )

    def _run_with_log(self) -> AttemptFailure | None:
        bench, path = self._bench, self._folder / "output.log"
        self._attempt.log = str(path.relative_to(bench.out))
        with LogFile(path, bench.secrets, lambda text: bench.progress.output(self._work.name, text)) as log:
            try:
                return self._run_until_settled(log)
            except BackendError as error:
                return self._failure_for(error, log)

    def _failure_for(self, error: BackendError, log: LogFile) -> AttemptFailure:
        self._attempt.exit_code = None
        retry = self._work.cell.settings.retry
        output = log.tail()
        diagnosis = diagnose_error(error, log, "start", retry)
        # A failure that was seen before the error is no less real for it.
        printed = failures_in(output, retry.patterns)
        if len(self._gpus_of_nodes) > 1:
            printed = [failure for failure in printed if not only_lost_its_peer(failure.evidence)]
        tests, others = self._tests.failed_in_this_attempt(), self._failed_before + printed
        if tests or others:
            return AttemptFailure.of(*others, tests=tests)
        is_unexplained = deserves_another_try(diagnosis, "start")
        return AttemptFailure(diagnosis.cause, diagnosis.evidence, is_unexplained_start=is_unexplained)

    def _run_until_settled(self, log: LogFile) -> AttemptFailure | None:
        done = self._keeping.keys
        while True:
            seen = self._run_job(log, done)
            crashed = self._crash_to_get_past(seen)
            if crashed is None:
                failure = self._keeping.weighed(judge(seen, self._tests, self._failed_before), seen)
                self._attempt.only_tests_failed = failure is not None and only_tests_failed(seen, self._tests, failure)
                return failure
            if self._attempt.restarts == MOST_RESTARTS:
                evidence = f"gave up after {MOST_RESTARTS + 1} crashes or hangs, the last in {crashed.id}"
                log.say(evidence)
                if self._tests.failed():
                    return judge(seen, self._tests, self._failed_before)
                return AttemptFailure("crash", evidence)
            self._failed_before += failures_of_runners(seen) + failures_of_programs(seen)
            self._attempt.restarts += 1
            done |= {test.key for test in seen.records.tests if test.outcome != "not-run"}
            what = "did not finish" if crashed.outcome == "running" or crashed.crashed else "left the GPU unusable"
            what = "left its ranks out of step" if crashed.key in seen.records.stranded_in else what
            log.say(f"{crashed.id} {what}; the remaining tests run in a new process")

    def _crash_to_get_past(self, seen: Observation) -> ReportedTest | None:
        """The test that crashed, poisoned its process or stranded other ranks, if a fresh job would find out more."""
        poisoning = {session.poisoned_by for session in seen.records.sessions}
        if guilty := next((test for test in seen.records.tests if test.id in poisoning), None):
            return guilty
        some_are_left = bool(self._tests.not_run())
        if some_are_left and (split := [test for test in seen.records.tests if test.key in seen.records.stranded_in]):
            return split[0]
        crashed = [test for test in seen.records.tests if test.outcome == "running"]
        if not crashed and some_are_left:  # xdist replaces only so many workers.
            crashed = [test for test in seen.records.tests if test.crashed]
        # An excused crash cut short the commands after it, whose own failures must still be found.
        excused = any(not self._tests[test.key].diagnoses for test in crashed)
        return crashed[0] if crashed and (excused or some_are_left) else None

    def _run_job(self, log: LogFile, done: set[str]) -> Observation:
        bench, cell, gpus = self._bench, self._work.cell, self._place.gpus
        was_proven = bench.proven.covers(self._work, gpus)
        jobs = as_nodes([self._job(own, done, canary=not was_proven) for own in self._gpus_of_nodes], cell)
        job = jobs[0]
        restarts = self._attempt.restarts
        out = self._folder / (f"artifacts-{restarts + 1}" if restarts else "artifacts")
        out.mkdir()
        log.mark()
        _log.debug("%s starts a job in %s", self._work, job.environment.name)
        try:
            with now_and_then(lambda: self._checkpoint(out)) if self._work.checkpoint else nullcontext():
                job_exit, records = self._run_and_read(jobs, log, out)
        except (JobCutShort, Cancelled):
            self._enter_tests(self._finished_in(out))
            raise
        finally:
            for path, was_masked in keep_artifacts(out, self._folders(out), bench.secrets).items():
                self._attempt.artifacts.append(str(path.relative_to(bench.out)))
                self._attempt.masked += [str(path.relative_to(out))] if was_masked else []
        _log.debug("%s: %s, with %d tests reported", self._work, job_exit, len(records.tests))
        self._attempt.exit_code = job_exit.exit_code
        if records.canary == "passed":
            bench.proven.add(self._work, gpus)
        self._record.gpu_verified = bool(gpus) and has_full_canary(cell) and (was_proven or records.canary == "passed")
        canary_due = bool(job.instructions.canaries or job.instructions.canary_commands)
        seen = Observation(job_exit, records, log.tail(2 * KEPT_BYTES), cell.settings, canary_due, self._is_narrowed)
        seen = dataclasses.replace(seen, is_chunk=cell.chunk is not None)
        self._enter(seen)
        return seen

    def _run_and_read(self, jobs: Sequence[Job], log: LogFile, out: Path) -> tuple[JobExit, JobRecords]:
        runtime = self._bench.backend.runtime
        if len(jobs) == 1:
            return runtime.run(jobs[0], log.write, out), self._records_in(out)
        endings = run_on_nodes(runtime, jobs, log.write, self._bench.secrets, out)
        records = self._records_in(out)
        self._record.node_at_fault, ending = weigh_nodes(endings, records, self._ranks // len(jobs))
        if isinstance(ending, Exception):
            raise ending
        return ending, records

    def _folders(self, out: Path) -> list[Path]:
        return folders_of_nodes(out, len(self._gpus_of_nodes))

    def _records_in(self, out: Path) -> JobRecords:
        return masked_records(read_records(*self._folders(out)), self._bench.secrets)

    def _finished_in(self, out: Path) -> Observation:
        """Of a job that did not get to its end. The test that was running is not to blame."""
        records = self._records_in(out)
        finished = tuple(test for test in records.tests if test.outcome not in ("running", "not-run"))
        return Observation(JobExit(exit_code=1), replace(records, tests=finished), "", self._work.cell.settings)

    def _checkpoint(self, out: Path) -> None:
        """The records are not masked yet, so they stay out of the run's folder."""
        work = self._work
        with tempfile.TemporaryDirectory() as folder:
            for of_node, to in zip(self._folders(out), self._folders(Path(folder)), strict=True):
                self._bench.backend.runtime.copy_records(of_node, to)
            seen = self._finished_in(Path(folder))
        is_wrong = wrong_when_run(work.cell, work.environment, seen.records) or has_lost_a_rank(
            seen.records, self._ranks
        )
        if work.checkpoint and self._record.has_passes_to_trust and not is_wrong:
            tests = TestResults(self._rules, self._tests.all())
            tests.enter(seen.records.tests, seen.diagnose_test)
            work.checkpoint(tests.all())

    def _enter(self, seen: Observation) -> None:
        record, sessions = self._record, seen.records.sessions
        self._enter_tests(seen)
        if sessions and self._bench.args and _reached_the_last_command(seen):
            given = {mark for session in sessions for mark in session.args}
            record.missed_args = given.isdisjoint(map(mark_of, self._bench.args))
        record.saw_runner |= bool(seen.records.sessions or any(seen.summaries))
        record.counts = seen.counts
        record.share = share_of(seen) if seen.is_chunk else None
        record.was_dealt_nothing |= seen.was_dealt_nothing

    def _enter_tests(self, seen: Observation) -> None:
        work, record = self._work, self._record
        self._tests.take_over(self._keeping.left_out_of(seen))
        self._tests.enter(seen.records.tests, seen.diagnose_test)
        record.lost_a_rank |= has_lost_a_rank(seen.records, self._ranks)
        record.wrong_version = record.wrong_version or wrong_when_run(work.cell, work.environment, seen.records)

    def _job(self, gpus: Sequence[Gpu], done: set[str], *, canary: bool) -> Job:
        work, place = self._work, self._place
        args, rules = self._bench.args, self._verdicts.tests
        job = make_job(work.cell, work.environment, gpus, args=args, rules=rules, canary=canary)
        return replace(job, lease_descriptors=place.descriptors, files=job.files | done_file(done))


def _reached_the_last_command(seen: Observation) -> bool:
    """With every pytest begun, since one that failed on its options has not said which it had."""
    is_at_the_end = seen.records.commands_finished >= len(seen.settings.run) - 1
    return is_at_the_end and all(session.began for session in seen.records.sessions)
