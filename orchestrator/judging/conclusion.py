"""Concludes a cell's result from its attempts. This is where a status comes from, wherever the cell ran."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.errors import MACHINE_CAUSES, Cause
from orchestrator.judging.attempt_record import AppliedVerdict, AttemptFailure, AttemptRecord, Setting
from orchestrator.judging.proofs.failures import with_unanswered_failures, with_unanswered_tests
from orchestrator.judging.proofs.tests_ran import too_few_ran
from orchestrator.judging.reported_test import JUNIT_KEY
from orchestrator.judging.test_results import strict_rule_broken
from orchestrator.results.combine import one_after_another
from orchestrator.results.record import TESTED, CellResult, Status


class _Outcome(NamedTuple):
    status: Status
    reason: str | None = None
    cause: Cause | None = None


def conclude(blank: CellResult, records: Sequence[AttemptRecord]) -> CellResult:
    """`blank` is the cell's entry from before it ran."""
    if blank.chunk:
        records = [_as_a_chunk(record, blank.chunk) for record in records]
    results: list[CellResult] = []
    for record in [*map(_as_retried, records[:-1]), _with_missing_proof(records)]:
        results.append(_as_if_alone(record, results[-1] if results else blank))
    return one_after_another(results)


def _as_retried(record: AttemptRecord) -> AttemptRecord:
    return replace(record, attempt=replace(record.attempt, retried=True)) if record.attempt else record


def _as_a_chunk(record: AttemptRecord, chunk: tuple[int, int]) -> AttemptRecord:
    """What holds only of the cell as a whole moves into its share, for the fold of the chunks to judge."""
    attempt = record.attempt and replace(record.attempt, chunk=chunk)
    if record.share is None:
        return replace(record, attempt=attempt)
    doubts = dict(record.share.doubts)
    if not record.tests_ran:
        doubts["skips"] = too_few_ran(replace(record, min_tests=0, share=None)) or ""
    verdict = record.verdict
    if verdict and verdict.kind == "xfail" and verdict.strict:
        if not record.failure:
            doubts["strict"] = "" if record.all_skipped else strict_rule_broken(verdict)
        verdict = replace(verdict, strict=False)
    ran = sum(test.has_run and not test.key.startswith(JUNIT_KEY) for test in record.tests)
    share = replace(record.share, ran=ran, others=record.tests_ran - ran, min_tests=record.min_tests, doubts=doubts)
    return replace(record, attempt=attempt, verdict=verdict, share=share)


def _with_missing_proof(records: Sequence[AttemptRecord]) -> AttemptRecord:
    """The last record, as failed if it would pass without one of the proofs that no single job can give."""
    last = records[-1]
    status = _outcome(last).status
    if last.attempt and last.attempt.only_tests_failed and _lacks_a_proof_too(records):
        last = replace(last, attempt=replace(last.attempt, only_tests_failed=False))
    if last.wrong_version and status in {*TESTED, "skipped"}:
        return replace(last, failure=AttemptFailure("config", last.wrong_version))
    if status in ("failed", "error"):
        # A rerun must answer these too.
        return with_unanswered_tests([*records[:-1], last])
    if status not in ("passed", "skipped", "unavailable"):
        return last
    last = with_unanswered_failures(records)
    if not (last.failure or last.refusal) and (too_few := too_few_ran(last)):
        return replace(last, failure=AttemptFailure("config", too_few))
    return last


def _lacks_a_proof_too(records: Sequence[AttemptRecord]) -> bool:
    """Whether the last attempt would fail even if its failed tests had passed."""
    last = records[-1]
    failed_before = {test.key for record in records for test in record.tests if test.diagnoses}
    ran = {test.key for test in last.tests if test.result.status != "skipped"}
    return bool(last.wrong_version or too_few_ran(last) or failed_before - ran)


def _as_if_alone(record: AttemptRecord, before: CellResult) -> CellResult:
    status, reason, cause = _outcome(record)
    tests = [test.result for test in record.tests]
    if record.refusal and not tests:
        tests = [replace(test, failures=[]) for test in before.tests]
    result = replace(
        _placed(before, record.setting) if record.setting else before,
        status=status,
        reason=reason,
        cause=cause,
        attempts=[record.attempt] if record.attempt else [],
        tests=tests,
        build_log=record.refusal.log if record.refusal else None,
        build_errors=list(record.refusal.more) if record.refusal else [],
        gpu_verified=record.gpu_verified,
        judged_by=None,
        share=record.share,
    )
    ran_nothing = record.refusal or (record.failure and record.failure.is_of_canary)
    if record.attempt and record.attempt.exit_code is not None and not ran_nothing:
        result.judged_by = "tests" if tests or record.saw_runner else "exit-code"
    return result


def _placed(result: CellResult, setting: Setting) -> CellResult:
    return replace(
        result,
        backend=setting.backend,
        image=setting.image,
        packages=setting.packages,
        facts=setting.facts or result.facts,
        devices=setting.devices,
    )


def _outcome(record: AttemptRecord) -> _Outcome:
    if record.refusal:
        return _Outcome(record.refusal.kind, record.refusal.reason, record.refusal.cause)
    if record.failure:
        return _outcome_of_failure(record.failure, record.verdict)
    if record.all_skipped:
        has_tests = record.tests or record.counts.skipped
        left = f"every test was left to other {'chunks' if record.share else 'shards'}"
        if record.has_only_some:
            left = "it has none of the tests that were asked for"
        return _Outcome("skipped", "every test was skipped" if has_tests else left)
    if record.verdict and record.verdict.kind == "xfail" and record.verdict.strict:
        return _Outcome("failed", strict_rule_broken(record.verdict), "test")
    return _Outcome("passed")


def _outcome_of_failure(failure: AttemptFailure, verdict: AppliedVerdict | None) -> _Outcome:
    if failure.cause in MACHINE_CAUSES:
        return _Outcome("error", failure.evidence, failure.cause)
    if failure.excusable and verdict and verdict.kind == "xfail":
        return _Outcome("xfailed", verdict.reason, failure.cause)
    if failure.excusable and verdict and verdict.kind == "quarantine":
        return _Outcome("quarantined", verdict.reason, failure.cause)
    return _Outcome("failed", failure.evidence, failure.cause)
