"""A pass is never repeated: which outcomes an attempt takes over, and when that was a mistake."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from orchestrator.causes.classify import Diagnosis, same_failure
from orchestrator.errors import MACHINE_CAUSES
from orchestrator.judging.attempt_record import AttemptFailure, AttemptRecord, Finding, JudgedTest, Setting
from orchestrator.judging.job_records import JobRecords
from orchestrator.judging.observation import Observation
from orchestrator.judging.reported_test import JUNIT_KEY
from orchestrator.plan.cell import Retry

_WITH_SOME_LEFT_OUT = "with the tests that had passed left out"


def starts_over(earlier: Sequence[AttemptRecord], retry: Retry) -> bool:
    """Whether the attempt after these runs every test."""
    return retry.tests == "all" or any(fails_in_a_new_way(earlier[:end], retry) for end in range(1, len(earlier) + 1))


def carried_over(earlier: Sequence[AttemptRecord], setting: Setting, retry: Retry) -> list[JudgedTest]:
    """For the attempt after these. A test that skipped itself has not passed, and other runners start over."""
    if starts_over(earlier, retry):
        return []
    last = last_with_tests(earlier)
    if last is None or not _is_alike(last.setting, setting):
        return []
    tests = [test for test in last.tests if test.result.status != "skipped" and not test.key.startswith(JUNIT_KEY)]
    return [test for test in tests if not test.diagnoses or last.is_known_flake]


def last_with_tests(records: Sequence[AttemptRecord]) -> AttemptRecord | None:
    """An attempt that never started says nothing of the tests, and a later one outranks an earlier."""
    last = next((record for record in reversed(records) if record.tests or record.wrong_version), None)
    return last if last and last.has_passes_to_trust else None


def has_lost_a_rank(records: JobRecords, ranks: int) -> bool:
    """Ranks that the user's own launcher starts cannot be counted, so a pytest that never began tells of one."""
    for command in {session.command for session in records.sessions}:
        sessions = [session for session in records.sessions if session.command == command]
        collected: Counter[int | None] = Counter()
        for session in sessions:
            collected[session.rank] += session.collected
        if len({session.began for session in sessions}) > 1 or len({collected[rank] for rank in range(ranks)}) > 1:
            return True
    return False


def passes_in(record: AttemptRecord) -> list[JudgedTest]:
    """What may be kept of an attempt that was ended from outside, which may have made any test fail."""
    passed = [test for test in record.tests if test.result.status == "passed" and not test.key.startswith(JUNIT_KEY)]
    return passed if record.has_passes_to_trust else []


def to_take_up(before: Iterable[JudgedTest], tests: Iterable[JudgedTest]) -> tuple[JudgedTest, ...]:
    """What a later run needs of a stopped one: its passes, and how the others failed. `tests` are the newer."""
    by_key = {test.key: test for test in (*before, *tests)}
    return tuple(
        replace(test, result=replace(test.result, failures=[]))
        for test in by_key.values()
        if test.result.status in ("passed", "failed") and not test.key.startswith(JUNIT_KEY)
        if test.key.endswith(test.result.id)  # Otherwise it holds a secret, which is masked in the id.
    )


def _is_alike(before: Setting | None, now: Setting) -> bool:
    """On a cluster, the next node may have another driver, or build its own environment."""
    if before is None or before.packages != now.packages:
        return False
    kinds = [{(device.model, device.driver) for device in setting.devices} for setting in (before, now)]
    return not before.devices or kinds[0] == kinds[1]


def fails_in_a_new_way(so_far: Sequence[AttemptRecord], retry: Retry) -> Finding | None:
    """A failure of the last attempt that may come only from the tests that it left out."""
    *earlier, last = so_far
    if not (last.kept_passes and last.failure):
        return None
    known = [finding for record in earlier if record.failure for finding in record.failure.each()]
    known += last.failed_when_stopped
    for finding in last.failure.each():
        is_known = any(same_failure(_diagnosis(finding), _diagnosis(one)) for one in known)
        if not (is_known or finding.cause in MACHINE_CAUSES or retry.covers(finding.cause)):
            return finding
    return None


def _diagnosis(finding: Finding) -> Diagnosis:
    return Diagnosis(finding.cause, finding.evidence)


def may_have_lost_a_pytest(earlier: Iterable[AttemptRecord]) -> bool:
    """Whether more than tests failed, so that a script may have gone on without one of its runs of pytest."""
    for record in earlier:
        of_tests = sum(len(test.diagnoses) for test in record.tests if not test.is_group)
        if record.failure and len(record.failure.findings) > of_tests:
            return True
    return False


def mistaken_for_another(seen: Observation, kept: Sequence[JudgedTest]) -> AttemptFailure | None:
    """Runs of one test in a command are told apart by their order. One more than before may have shifted it."""
    keys = {test.key for test in kept}
    in_command = {(test.key.partition(":")[0], test.result.id) for test in kept}
    for test in seen.records.tests:
        if test.key not in keys and (test.key.partition(":")[0], test.id) in in_command:
            return AttemptFailure("config", f"{test.id} runs several times, and it is not certain which run had passed")
    return None


def explained_by_narrowing(failure: AttemptFailure, seen: Observation) -> AttemptFailure:
    """Too little coverage from a part of the tests is no flaw of the code."""
    is_of_a_plugin = any(session.failed_beyond_tests for session in seen.records.sessions)
    if is_of_a_plugin and not any(test.failures for test in seen.records.tests) and len(failure.each()) == 1:
        return AttemptFailure("config", f"{failure.evidence} ({_WITH_SOME_LEFT_OUT})")
    return failure
