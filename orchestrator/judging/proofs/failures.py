"""Every failure is answered: all of an attempt's are kept, and one leaves the record only when its test passes."""

from collections.abc import Sequence

from msgspec.structs import replace

from orchestrator.causes.classify import Diagnosis, classify, is_echo
from orchestrator.judging.attempt_record import AttemptFailure, AttemptRecord, JudgedTest
from orchestrator.judging.observation import Observation
from orchestrator.judging.runners.output import Summary
from orchestrator.judging.runners.scripts import programs_passed_over

_NEVER_PASSED = "it did not run when the cell was tried again, so it never passed"


def failures_of_runners(seen: Observation) -> list[Diagnosis]:
    """Those that only a runner's output shows."""
    in_reports = sum(test.is_from_junit and test.outcome == "failed" for test in seen.records.tests)
    if seen.timed_out or seen.exit.oom_killed or in_reports >= max(1, seen.counts.failed):
        return []
    failed = [summary for own in seen.summaries for summary in own if summary.failed]
    may_be_of_tests = seen.runs_only_runners or any(session.leaks_output for session in seen.records.sessions)
    if seen.exit.exit_code == 0 and not may_be_of_tests:
        # The shell also tells of a pytest that crashed, which its journal accounts for.
        crashes = all(session.exit_status is not None for session in seen.records.sessions)
        failed += [each for printed in seen.printed for each in programs_passed_over(printed, crashes=crashes)]
    return [_diagnose_run(summary, report, seen) for summary in failed for report in summary.reports]


def _diagnose_run(summary: Summary, report: str, seen: Observation) -> Diagnosis:
    found = classify(report, exit_code=seen.exit.exit_code or 1, patterns=seen.settings.retry.patterns)
    if seen.exit.exit_code != 0:
        return found
    runner = "a pytest that had not loaded hwmatrix's plugin" if summary.runner == "pytest" else summary.runner
    return found._replace(evidence=f"{runner} said {summary.line!r}, but the command exited 0: {found.evidence}")


def failures_of_programs(seen: Observation) -> list[Diagnosis]:
    """Of a job that failed: the other ranks, and the programs after which a script went on."""
    records = seen.records
    told_by_tests = {
        session.rank
        for session in records.sessions
        if session.command == records.commands_finished and session.has_failure
    }
    later = [each for each in records.later_ranks if each.rank not in told_by_tests]
    found = [seen.diagnose(each.rank) for each in later]
    return [diagnosis for diagnosis in found if not is_echo(diagnosis.evidence)] + seen.ended_programs


def with_unanswered_tests(records: Sequence[AttemptRecord]) -> AttemptRecord:
    """The last record, in which each test still stands as failed that an earlier attempt failed and none passed."""
    last = records[-1]
    tests = {test.key: test for test in last.tests}
    for key, test in _unanswered_tests(records).items():
        if key not in tests or not tests[key].diagnoses:
            tests[key] = replace(test, result=replace(test.result, failures=[]))
    return replace(last, tests=list(tests.values()))


def _unanswered_tests(records: Sequence[AttemptRecord]) -> dict[str, JudgedTest]:
    standing: dict[str, JudgedTest] = {}
    for record in records:
        outcomes = {test.key: test for test in record.tests}
        standing = {key: test for key, test in standing.items() if not _is_answered(test, outcomes.get(key), record)}
        standing |= {test.key: test for test in record.tests if test.diagnoses}
    return standing


def with_unanswered_failures(records: Sequence[AttemptRecord]) -> AttemptRecord:
    """The last record, in which nothing failed, with the failures that no later attempt has answered."""
    last = records[-1]
    if standing := _unanswered_tests(records):
        failure = AttemptFailure.of(tests=list(standing.values()))
        return replace(with_unanswered_tests(records), refusal=None, failure=_noted(failure, _NEVER_PASSED))
    for record in records[:-1]:
        if record.failure and last.refusal:
            return replace(last, refusal=None, failure=_noted(record.failure, "the cell could not be tried again"))
        # A summary names no test, so only its numbers can show that the one which failed has run again.
        if record.failure and record.counts.failed and last.counts.ran < record.counts.ran:
            fewer = f"{record.counts.ran} tests ran then, and only {last.counts.ran} when the cell was tried again"
            return replace(last, failure=_noted(record.failure, fewer))
    return last


def _is_answered(failed: JudgedTest, later: JudgedTest | None, record: AttemptRecord) -> bool:
    if later:
        return later.result.status != "skipped"
    # A file or a fixture is only ever reported when it fails.
    if not failed.is_group:
        return False
    within = (f"{failed.result.id}::", f"{failed.result.id}/")
    has_loaded = any(test.result.id.startswith(within) and test.result.status != "skipped" for test in record.tests)
    return has_loaded or (record.failure is None and record.tests_ran > 0)


def _noted(failure: AttemptFailure, note: str) -> AttemptFailure:
    return failure._replace(evidence=f"{failure.evidence} ({note})")
