"""One attempt at a cell on leased GPUs: a container, and fresh ones for the tests that a crash left."""

import os
import shutil
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backends.api import Backend, BackendError
from orchestrator.backends.job import Environment, Job
from orchestrator.executors.local.dispatcher import Dispatcher
from orchestrator.executors.local.gpu_watch import GpuWatch
from orchestrator.hardware.drivers import driver_problem
from orchestrator.judging.judge import AttemptFailure, Sighting, fault_of_tests, judge
from orchestrator.judging.observation import Observed, artifacts, done_file, observe
from orchestrator.judging.test_results import TestResults
from orchestrator.leases.pool import Lease
from orchestrator.plan.cell import Cell, Verdict
from orchestrator.plan.verdicts import RuleWatch
from orchestrator.results.record import Attempt
from orchestrator.run.builds import diagnose_trouble
from orchestrator.run.events import Progress
from orchestrator.run.jobs import canaries_of, make_job
from orchestrator.util.logfile import LogFile, Secrets

MOST_RESTARTS = 5


@dataclass(frozen=True, kw_only=True)
class Shared:
    """What all the cells of a run have in common."""

    backend: Backend
    dispatcher: Dispatcher
    gpus: GpuWatch
    rules: RuleWatch
    secrets: Secrets
    progress: Progress
    stop: threading.Event
    out: Path
    args: tuple[str, ...]
    today: date


@dataclass(kw_only=True)
class AttemptRun:
    shared: Shared
    cell: Cell
    environment: Environment
    lease: Lease
    rules: Sequence[Verdict]
    ledger: TestResults
    number: int
    folder: Path
    record: Attempt
    gpu_verified: bool = False
    saw_pytest: bool = False

    def execute(self) -> AttemptFailure | None:
        """Fills in `record`, also when the run is cancelled."""
        shared, record = self.shared, self.record
        record.started = time.time()
        record.gpus = [gpu.id for gpu in self.lease.gpus]
        path = self.folder / "output.log"
        record.log = str(path.relative_to(shared.out))
        started = time.monotonic()
        try:
            with LogFile(path, shared.secrets, lambda text: shared.progress.output(self.cell.id, text)) as log:
                fault = self._check_driver(log) or self._run_until_settled(log)
        finally:
            record.seconds = round(time.monotonic() - started, 3)
        if fault:
            record.cause, record.evidence = fault.cause, fault.evidence
        return fault

    def _check_driver(self, log: LogFile) -> AttemptFailure | None:
        for build in self.cell.builds:
            for gpu in self.lease.gpus:
                if problem := driver_problem(build.min_driver, gpu):
                    evidence = f"{build.framework} {build.version}: {problem}"
                    log.say(evidence)
                    return AttemptFailure("incompatible", evidence)
        return None

    def _run_until_settled(self, log: LogFile) -> AttemptFailure | None:
        done = self.ledger.keys(failed_too=False)
        while True:
            try:
                seen = self._run_once(log, done)
            except BackendError as trouble:
                self.record.exit_code = None
                found = diagnose_trouble(trouble, log, "start", self.cell.settings.retry)
                # A failure that was seen before the trouble is no less real for it.
                real = [entry for entry in self.ledger.failed() if entry.failed_in(self.number)]
                return fault_of_tests(real) if real else AttemptFailure(found.cause, found.evidence)
            crashed = [test for test in seen.observed.tests if test.outcome == "running"]
            if not crashed and self.ledger.not_run():  # xdist replaces only so many workers.
                crashed = [test for test in seen.observed.tests if test.crashed]
            # An excused crash cut short the commands after it, whose own failures must still be found.
            excused = any(self.ledger.entry(test.key).diagnosis is None for test in crashed)
            if not crashed or not (excused or self.ledger.not_run()):
                return judge(seen, self.ledger)
            if self.record.restarts == MOST_RESTARTS:
                evidence = f"gave up after {MOST_RESTARTS + 1} crashes or hangs, the last in {crashed[0].id}"
                log.say(evidence)
                return judge(seen, self.ledger) if self.ledger.failed() else AttemptFailure("crash", evidence)
            self.record.restarts += 1
            done |= {test.key for test in seen.observed.tests if test.outcome != "not-run"}
            log.say(f"{crashed[0].id} did not finish; the remaining tests go on in a fresh start")

    def _run_once(self, log: LogFile, done: set[str]) -> Sighting:
        shared, gpus = self.shared, self.lease.gpus
        # A cell's own settings can hide the GPU as well as its image can.
        wants = self.cell.settings
        setup = repr((self.environment.id, wants.env, wants.mounts, wants.docker, canaries_of(self.cell))).encode()
        known_good = shared.gpus.is_verified(setup, gpus)
        job = self._job(done, canary=not known_good)
        out = self.folder / (f"artifacts-{self.record.restarts + 1}" if self.record.restarts else "artifacts")
        out.mkdir()
        log.mark()
        try:
            ending = shared.backend.run(job, log.write, out)
            observed = self._masked(observe(out))
        finally:
            self._keep_artifacts(out)
        self.record.exit_code = ending.exit_code
        self.saw_pytest |= bool(observed.sessions)
        if observed.canary == "passed":
            shared.gpus.verified(setup, gpus)
        checks_every_framework = bool(gpus) and len(canaries_of(self.cell)) == len(self.cell.builds) > 0
        self.gpu_verified = checks_every_framework and (known_good or observed.canary == "passed")
        seen = Sighting(ending, observed, log.tail(), self.cell.settings, canary_due=bool(job.instructions.canaries))
        self.ledger.enter(observed.tests, self.rules, self.number, seen.diagnose_test)
        return seen

    def _job(self, done: set[str], *, canary: bool) -> Job:
        job = make_job(
            self.cell, self.environment, self.lease.gpus, args=self.shared.args, rules=self.rules, canary=canary
        )
        return replace(job, lease_descriptors=tuple(self.lease.descriptors), files=done_file(done) if done else {})

    def _masked(self, observed: Observed) -> Observed:
        mask = self.shared.secrets.mask_text
        tests = tuple(
            replace(
                test,
                id=mask(test.id),
                message=mask(test.message),
                detail=mask(test.detail),
                file=test.file and mask(test.file),
            )
            for test in observed.tests
        )
        failed_output = observed.failed_output and mask(observed.failed_output)
        return replace(observed, tests=tests, failed_output=failed_output, problems=tuple(map(mask, observed.problems)))

    def _keep_artifacts(self, out: Path) -> None:
        shutil.rmtree(out / ".hwmatrix", ignore_errors=True)
        kept = artifacts(out)
        for path in kept:
            self.shared.secrets.mask_file(path)
            self.record.artifacts.append(str(self._fit_name(path, out).relative_to(self.shared.out)))
        if not kept:
            shutil.rmtree(out, ignore_errors=True)

    def _fit_name(self, path: Path, out: Path) -> Path:
        """Names go into reports, so they must be valid text and hold no secret."""
        fit = out / self.shared.secrets.mask_text(str(path.relative_to(out)))
        if fit != path:
            while fit.exists():
                fit = fit.with_name(f"_{fit.name}")
            os.renames(path, fit)
        return fit
