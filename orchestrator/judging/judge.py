"""Decides from what was seen whether a job failed, and why. Nothing is green for want of evidence."""

import re
from collections.abc import Sequence

from orchestrator.causes.classify import Diagnosis
from orchestrator.errors import Cause
from orchestrator.judging.attempt_record import AttemptFailure
from orchestrator.judging.observation import Observation
from orchestrator.judging.proofs.failures import failures_of_programs, failures_of_runners
from orchestrator.judging.proofs.tests_ran import why_empty, why_unproven
from orchestrator.judging.runners.commands import is_only_a_runner
from orchestrator.judging.test_results import TestResults

_NO_TESTS, _CTEST_FAILED = 5, 8
_TOO_LITTLE_COVERAGE = re.compile(r"Required test coverage of \S+ not reached\. Total coverage: [\d.]+%")
_LIMIT_IN_A_CHUNK = (
    "a chunk has only some of the tests, so give pytest --cov-fail-under=0 and check the limit on the combined data"
)
_RECORDS_LOST = (
    "the records in $HWMATRIX_OUT/.hwmatrix are gone, so nothing shows what ran;"
    " if something empties $HWMATRIX_OUT, as --basetemp does, give it a subfolder instead"
)


def judge(seen: Observation, tests: TestResults, earlier: Sequence[Diagnosis] = ()) -> AttemptFailure | None:
    """`earlier` is what failed in the attempt's jobs before this one, beside `tests`."""
    if seen.exit.exit_code == 0 and not seen.timed_out and seen.records.commands_finished < len(seen.settings.run):
        return AttemptFailure("config", _RECORDS_LOST)
    if seen.records.unfit:
        return AttemptFailure("config", seen.records.unfit)
    if seen.records.canary == "failed":
        found = seen.diagnose()
        cause: Cause = "incompatible" if found.cause == "test" else found.cause
        return AttemptFailure(cause, f"the canary failed: {found.evidence}", is_of_canary=True)
    if seen.canary_due and seen.records.canary is None:
        found = seen.diagnose()
        cause = "config" if found.cause == "test" else found.cause
        return AttemptFailure(cause, f"the canary did not finish: {found.evidence}", is_of_canary=True)
    failed = tests.failed()
    others = [_diagnose_exit(seen)] if _exit_is_a_failure_of_its_own(seen, tests) else []
    others += [*earlier, *failures_of_runners(seen)]
    if not failed and seen.exit.exit_code in (_NO_TESTS, _CTEST_FAILED) and (empty := why_empty(seen, tests)):
        return AttemptFailure("config", empty)
    if failed or others:
        return AttemptFailure.of(*others, *failures_of_programs(seen), tests=failed)
    if unproven := why_unproven(seen, tests):
        # A verdict may expect a crash, but not tests that never ran.
        return AttemptFailure(unproven.cause, unproven.evidence, excusable=unproven.cause == "crash")
    return None


def only_tests_failed(seen: Observation, tests: TestResults, failure: AttemptFailure) -> bool:
    """Whether the job ran to its end, and would have passed but for its failed tests."""
    failed, records, commands = tests.failed(), seen.records, seen.settings.run
    # A file that cannot be collected, or a fixture of a class, stands for tests that never ran.
    if not failed or any(test.is_group for test in failed):
        return False
    if len(failure.each()) > sum(len(test.diagnoses) for test in failed):
        return False
    if seen.timed_out or why_unproven(seen, tests) or any(each.failed_beyond_tests for each in records.sessions):
        return False
    if seen.exit.exit_code == 0:
        return records.commands_finished == len(commands)
    return records.commands_finished == len(commands) - 1 and is_only_a_runner(commands[-1])


def _diagnose_exit(seen: Observation) -> Diagnosis:
    """pytest's last line says that all passed, even where pytest-cov has failed the run."""
    found = seen.diagnose()
    is_of_a_plugin = any(session.failed_beyond_tests for session in seen.records.sessions)
    limit = _TOO_LITTLE_COVERAGE.search(seen.output) if is_of_a_plugin and not found.known else None
    if limit and seen.is_chunk:
        return Diagnosis("config", f"{limit[0]}; {_LIMIT_IN_A_CHUNK}")
    return Diagnosis("test", limit[0]) if limit else found


def _exit_is_a_failure_of_its_own(seen: Observation, tests: TestResults) -> bool:
    """A command in which no test failed must not share a flaky test's second chance."""
    records = seen.records
    if not tests.failed():
        return (seen.exit.exit_code != 0 or seen.timed_out) and not _exited_for_skips(seen)
    return not (
        seen.exit.exit_code == 0
        or any(each.command == records.commands_finished and each.exit_status != 0 for each in records.sessions)
        or any(test.is_from_junit and test.outcome == "failed" for test in records.tests)
    )


def _exited_for_skips(seen: Observation) -> bool:
    """unittest, and a pytest without the plugin, exit 5 when every module skipped itself."""
    ran_all = seen.records.commands_finished >= len(seen.settings.run) - 1
    all_skipped = seen.counts.ran == 0 and (seen.counts.skipped > 0 or (seen.is_chunk and any(seen.summaries)))
    if not seen.records.sessions and seen.records.tests:
        all_skipped = all(test.outcome == "skipped" for test in seen.records.tests)
    return seen.exit.exit_code == _NO_TESTS and ran_all and all_skipped
