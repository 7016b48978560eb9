"""Tests ran: a test runner that is started must show that it ran some, whatever the command's exit code says."""

from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.causes.classify import Diagnosis
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.judging.job_records import Session
from orchestrator.judging.observation import Observation
from orchestrator.judging.runners.commands import accepts_no_tests, runner_swallowed, runners_started
from orchestrator.judging.runners.output import Printed, Summary, runners_not_found
from orchestrator.judging.runners.scripts import idle_make
from orchestrator.judging.test_results import TestResults
from orchestrator.plan.cell import Cell
from orchestrator.results.identity import narrows

_NO_TESTS = 5
_BROKEN_SESSION = {2: "was interrupted", 3: "had an internal error", 4: "was called wrongly"}
_EMPTY_REPORT = "the JUnit report holds no test"
_IF_MEANT = "or, if this pytest may find nothing while another one runs tests, follow it with `|| [ $? = 5 ]`"


def is_narrowed(cell: Cell, args: Sequence[str]) -> bool:
    return cell.only is not None or narrows(args)


def why_unproven(seen: Observation, tests: TestResults) -> Diagnosis | None:
    """For a job in which nothing is known to have failed: what `|| true`, a pipe or an early exit would turn green."""
    if seen.records.problems:
        return Diagnosis("config", seen.records.problems[0])
    if broken := next(_broken_sessions(seen), None):
        return broken
    if left := tests.not_run():
        if any(session.collect_only for session in seen.records.sessions):
            return Diagnosis("config", "tests were only collected (--collect-only), not run")
        return Diagnosis("test", f"{len(left)} collected tests have no outcome, first {left[0]}")
    missing = why_empty(seen, tests) or next(_silent_runners(seen), None)
    return Diagnosis("config", missing) if missing else None


def why_empty(seen: Observation, tests: TestResults) -> str | None:
    """If a runner had no test, and that is a mistake."""
    has_tests = bool(tests.all() or seen.counts.ran or seen.counts.skipped or seen.was_dealt_nothing)
    return next(_empty_runs(seen, has_tests), None)


def too_few_ran(record: AttemptRecord) -> str | None:
    """For a cell that would otherwise be `passed` or `skipped`. A chunk is not held to it alone."""
    if record.share:
        return None
    ran = record.tests_ran
    if ran < record.min_tests:
        return (
            f"`min_tests` is {record.min_tests}, but {ran} ran; find what skips or leaves out the others,"
            " have the runner write JUnit XML if it is not counted, or lower the number"
        )
    on_gpu = record.setting is not None and bool(record.setting.devices)
    if on_gpu and not ran and not record.gpu_verified and (reason := _reason_for_own_skips(record)):
        return (
            f"every test skipped itself ({reason}), and no canary showed that the GPU works;"
            " give the cell a `canary`, or a `skip` rule if nothing is meant to run on it"
        )
    return None


def _reason_for_own_skips(record: AttemptRecord) -> str | None:
    for test in record.tests:
        if not (test.verdict and test.verdict.kind == "skip"):
            return (test.result.reason or "no reason given").partition("\n")[0]
    return "by the runner's summary" if record.counts.skipped else None


def _broken_sessions(seen: Observation) -> Iterator[Diagnosis]:
    for session in seen.records.sessions:
        if not session.began:
            found = seen.diagnose()
            evidence = f"pytest failed before it collected any test, but the command exited 0: {found.evidence}"
            yield Diagnosis("config" if found.cause == "test" else found.cause, evidence)
        elif session.exit_status is None:
            yield seen.as_crash(seen.diagnose())
        elif session.exit_status in _BROKEN_SESSION:
            yield Diagnosis("config", f"pytest {_BROKEN_SESSION[session.exit_status]}, but the command exited 0")
        elif (session.failed_beyond_tests or session.exit_status == 1) and not session.has_failure:
            yield Diagnosis("test", "a hook failed pytest, as for too little coverage, but the command exited 0")


def _empty_runs(seen: Observation, has_tests: bool) -> Iterator[str]:
    for session in seen.records.sessions:
        if session.why_empty == "keyword" and not (has_tests and _may_be_empty(session, seen)):
            yield f"pytest ran no test, since its -k matches none; correct the -k {_IF_MEANT}"
        elif session.exit_status == _NO_TESTS and has_tests and not _may_be_empty(session, seen):
            yield f"one pytest found no test where it looked; check its path {_IF_MEANT}"
    if seen.records.sessions and not has_tests:
        yield "pytest ran no test; check its path or its -m"
    for summary in (summary for own in seen.summaries for summary in own):
        may_be_empty = summary.is_shard or seen.is_chunk or (has_tests and seen.narrowed)
        if not (summary.ran or summary.skipped or summary.failed or may_be_empty):
            yield _ran_no_test(summary)
    if seen.records.has_report and not has_tests:
        yield _EMPTY_REPORT


def empty_runs_of_others(seen: Observation) -> dict[str, str]:
    """For a chunk, by which run it was: those of runners beside pytest that had no test."""
    empty = {
        f"run {number}": _ran_no_test(summary)
        for own in seen.summaries
        for number, summary in enumerate(own, 1)
        if not (summary.ran or summary.skipped or summary.failed)
    }
    if seen.records.has_report and not (seen.records.tests or seen.records.sessions or any(seen.summaries)):
        empty["report"] = _EMPTY_REPORT
    return empty


def _ran_no_test(summary: Summary) -> str:
    return f"{summary.runner} ran no test ({summary.line}); check where it looks for tests, or its filter"


def _may_be_empty(session: Session, seen: Observation) -> bool:
    command = "".join(seen.settings.run[session.command : session.command + 1])
    # A script that went on after an empty folder is taken to have meant it.
    is_in_script = session.why_empty != "keyword" and "pytest" not in runners_started(command)
    return seen.narrowed or accepts_no_tests(command) or is_in_script


def _silent_runners(seen: Observation) -> Iterator[str]:
    reported = _runs_reported(seen.printed, seen.records.sessions)
    yield from _not_found(seen.output, reported, seen)
    # What one rank has reported says nothing of another.
    for printed in (printed for printed in seen.printed if printed.rank is not None):
        sessions = [session for session in seen.records.sessions if session.rank == printed.rank]
        for missing in _not_found(printed.rest, _runs_reported([printed], sessions), seen):
            yield f"on rank {printed.rank}, {missing}"
    if not (reported or seen.records.tests):
        if said := idle_make(seen.output):
            yield f"no test ran ({said}); list the target under .PHONY"
        if swallowed := runner_swallowed("".join(seen.settings.run[-1:])):
            yield (
                f"the last command has {swallowed} only as an argument, so it never started; "
                f"YAML joins lines into one command unless they follow `|`"
            )
    if not any(test.is_from_junit for test in seen.records.tests):
        for runner in seen.runners_started - reported:
            yield (
                f"the command names {runner}, and no {runner} reported; see that it starts,"
                " and let its summary reach the log or have it write JUnit XML into {{out}}"
            )


def _runs_reported(of_ranks: Sequence[Printed], sessions: Sequence[Session]) -> Counter[str]:
    reported = Counter(pytest=len(sessions))
    for printed in of_ranks:
        reported |= Counter(summary.runner for summary in printed.summaries)
    return +reported


def _not_found(output: str, reported: Counter[str], seen: Observation) -> Iterator[str]:
    for runner, words in runners_not_found(output).items():
        if reported[runner] < max(1, seen.runners_started[runner]):
            yield f"{runner} could not be started ({words}), but the command exited 0; install it"
