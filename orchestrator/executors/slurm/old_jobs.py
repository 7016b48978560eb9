"""Reads a job that ended before an upgrade, under an hwmatrix whose jobs left only a results.json."""

from msgspec.structs import replace

from orchestrator.errors import Place, Refusal, is_excusable
from orchestrator.judging.attempt_record import AppliedVerdict, AttemptFailure, AttemptRecord, JudgedTest, Setting
from orchestrator.plan.cell import VerdictKind
from orchestrator.results.record import Attempt, CellResult

_EXCUSED_BY: dict[str, VerdictKind] = {"xfailed": "xfail", "quarantined": "quarantine"}


def records_in(result: CellResult) -> list[AttemptRecord]:
    """Records from which `conclude` gives that result again."""
    setting = Setting(
        backend=result.backend, image=result.image, packages=result.packages, facts=result.facts, devices=result.devices
    )
    records = [_record(result, number, attempt) for number, attempt in enumerate(result.attempts, 1)]
    last = replace(records.pop() if records else AttemptRecord(), setting=setting, gpu_verified=result.gpu_verified)
    if result.status in _EXCUSED_BY:
        last.verdict = AppliedVerdict(_EXCUSED_BY[result.status], result.reason or "", Place(""))
    elif result.status == "failed" and not last.failure:
        last.failure = AttemptFailure(result.cause or "test", result.reason or "")
    elif result.status in ("skipped", "unavailable", "error", "not-built", "cancelled") and not last.failure:
        last.refusal = Refusal(result.status, result.reason, result.cause, result.build_log)
    return [*records, last]


def _record(result: CellResult, number: int, attempt: Attempt) -> AttemptRecord:
    tests = []
    for place, test in enumerate(result.tests):
        failures = [replace(failure, attempt=1) for failure in test.failures if failure.attempt == number]
        tests.append(JudgedTest(str(place), replace(test, failures=failures)))
    failure = None
    if attempt.cause:
        failure = AttemptFailure(attempt.cause, attempt.evidence or "", is_excusable(attempt.cause))
    return AttemptRecord(attempt=attempt, failure=failure, tests=tests, saw_runner=result.judged_by == "tests")
