"""A cell from its first lease to its result: attempts, repeated by cause or by rule."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.backends.api import Cancelled
from orchestrator.backends.job import Environment
from orchestrator.errors import MACHINE_CAUSES
from orchestrator.executors.local.dispatcher import Shortfall
from orchestrator.hardware.model import Gpu
from orchestrator.judging.judge import AttemptFailure, all_skipped
from orchestrator.judging.test_results import TestResults, shows_a_flake
from orchestrator.leases.pool import Lease
from orchestrator.plan.cell import Cell, Verdict
from orchestrator.plan.verdicts import Verdicts, facts_at_run_time, in_force
from orchestrator.results.record import Attempt, CellResult, Device, Status
from orchestrator.run.attempt import AttemptRun, Shared
from orchestrator.run.jobs import need_of
from orchestrator.run.retry import Again, is_retried, with_retries


class _Try(NamedTuple):
    fault: AttemptFailure | None = None
    again: Again | None = None


class CellRun:
    """Fills in `result`, which nobody else sees until `execute` returns."""

    def __init__(self, shared: Shared, cell: Cell, environment: Environment, result: CellResult, folder: Path) -> None:
        self._shared = shared
        self._cell = cell
        self._environment = environment
        self._result = result
        self._folder = folder
        self._need = need_of(cell)
        self._ledger = TestResults()
        self._verdicts = Verdicts(None, ())
        self._lease: Lease | None = None
        self._last = _Try()
        self._saw_pytest = False

    def execute(self, lease: Lease) -> None:
        shared, result = self._shared, self._result
        self._lease = lease
        try:
            with_retries(
                self._attempt,
                lambda tried: tried.again,
                self._cell.settings.retry,
                shared.stop,
                lambda why, pause: shared.progress.retrying(self._cell.id, why, pause),
            )
        except Cancelled:
            return
        except Shortfall:
            pass  # Its GPUs have been retired, so the last attempt stands.
        finally:
            result.tests = [entry.result for entry in self._ledger.entries()]
        self._conclude(self._last.fault)

    def _attempt(self) -> _Try:
        shared = self._shared
        lease, self._lease = self._lease or shared.dispatcher.ask(self._need, self._cell.id).result(), None
        try:
            self._learn_facts(lease.gpus)
            if self._verdicts.skip:
                self._last = _Try()
                return self._last
            if self._last.fault and not self._is_flake(self._last.fault):
                self._ledger.start_over()
            fault = self._run(lease)
            if fault and fault.cause == "device":
                # Before the lease goes back, so that no other cell is given a GPU that is about to be retired.
                shared.gpus.faulted([gpu.id for gpu in lease.gpus], fault.evidence)
        finally:
            shared.dispatcher.give_back(lease)
        self._last = _Try(fault, fault and self._reason_to_retry(fault, lease))
        return self._last

    def _learn_facts(self, gpus: Sequence[Gpu]) -> None:
        facts = facts_at_run_time(self._cell, self._environment.packages, gpus)
        self._verdicts = in_force(self._cell, self._shared.today, facts)
        if gpus:
            self._result.facts = {name: values for name, values in facts.items() if not name.startswith("pip.")}
        self._result.devices = [Device(id=g.id, model=g.model, driver=g.driver, firmware=g.firmware) for g in gpus]

    def _run(self, lease: Lease) -> AttemptFailure | None:
        record = Attempt()
        self._result.attempts.append(record)
        number = len(self._result.attempts)
        self._shared.progress.running(self._cell.id, [gpu.id for gpu in lease.gpus])
        attempt = AttemptRun(
            shared=self._shared,
            cell=self._cell,
            environment=self._environment,
            lease=lease,
            rules=self._verdicts.tests,
            ledger=self._ledger,
            number=number,
            folder=self._folder / f"attempt-{number}",
            record=record,
        )
        fault = attempt.execute()
        self._result.gpu_verified = attempt.gpu_verified
        self._saw_pytest |= attempt.saw_pytest
        return fault

    def _reason_to_retry(self, fault: AttemptFailure, lease: Lease) -> Again | None:
        why = f"{fault.cause}: {fault.evidence}"
        if fault.cause == "oom" and lease.shared and not self._need.whole:
            self._need = dataclasses.replace(self._need, whole=True)
            return Again(fault.cause, f"{why} (next, alone on its GPU)")
        if self._is_flake(fault):
            return Again(fault.cause, f"known to be flaky: {fault.evidence}")
        if not is_retried(fault.cause, self._cell.settings.retry):
            return None
        if fault.cause == "device":
            self._need = dataclasses.replace(self._need, avoid=self._need.avoid | {gpu.id for gpu in lease.gpus})
        return Again(fault.cause, why)

    def _is_flake(self, fault: AttemptFailure) -> bool:
        by_test = fault.only_tests and all(_is_flaky(entry.verdict) for entry in self._ledger.failed())
        return fault.excusable and (by_test or _is_flaky(self._verdicts.whole))

    def _conclude(self, fault: AttemptFailure | None) -> None:
        result, whole = self._result, self._verdicts.whole
        if skip := self._verdicts.skip:
            result.status, result.reason = "skipped", skip.reason
            return
        if result.attempts[-1].exit_code is not None:
            result.judged_by = "tests" if result.tests or self._saw_pytest else "exit-code"
            self._tell_rule_watch(fault)
        if fault:
            result.status, result.cause, result.reason = _failed_status(fault, whole), fault.cause, fault.evidence
            if whole and result.status in ("xfailed", "quarantined"):
                result.reason = whole.reason
        elif all_skipped(self._ledger):
            result.status, result.reason = "skipped", "every test was skipped"
        elif whole and whole.kind == "xfail" and whole.strict:
            result.status, result.cause = "failed", "test"
            result.reason = f"passed, but the strict rule at {whole.place} expects it to fail: {whole.reason}"
        else:
            failed_before = shows_a_flake(result.attempts)
            result.status = (
                "flaky" if failed_before or any(test.status == "flaky" for test in result.tests) else "passed"
            )

    def _tell_rule_watch(self, fault: AttemptFailure | None) -> None:
        watch, whole, name = self._shared.rules, self._verdicts.whole, self._cell.id
        # With arguments such as -k, or a cell that ended early, a rule may have had no chance to match.
        had_its_chance = not self._shared.args and (fault is None or fault.cause == "test")
        for verdict in self._verdicts.tests:
            if had_its_chance or verdict in self._ledger.matched:
                watch.tried(verdict, verdict in self._ledger.matched)
        for entry in self._ledger.entries():
            if entry.surprise and entry.verdict:
                watch.passed_unexpectedly(entry.verdict, f"{entry.result.id} in {name}")
        if fault is None and whole and whole.kind == "xfail" and not all_skipped(self._ledger):
            watch.passed_unexpectedly(whole, name)


def _is_flaky(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.kind == "flaky"


def _failed_status(fault: AttemptFailure, whole: Verdict | None) -> Status:
    if fault.cause in MACHINE_CAUSES:
        return "error"
    if fault.excusable and whole and whole.kind != "flaky":
        return "xfailed" if whole.kind == "xfail" else "quarantined"
    return "failed"
