"""All that one job left behind, and the causes that it shows."""

import signal
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from orchestrator.backends.job import JobExit
from orchestrator.causes.classify import Diagnosis, classify, ended_programs
from orchestrator.judging.attempt_record import Counts
from orchestrator.judging.job_records import JobRecords
from orchestrator.judging.reported_test import ReportedTest
from orchestrator.judging.runners.commands import is_only_a_runner, runners_started
from orchestrator.judging.runners.output import Printed, Summary, read_output
from orchestrator.plan.cell import Settings


@dataclass(frozen=True)
class Observation:
    exit: JobExit
    records: JobRecords
    output: str
    settings: Settings
    canary_due: bool = False
    #: Whether the run's own arguments pick out some tests.
    narrowed: bool = False
    #: Whether it is one chunk of a cell, so that any runner may have been left with no test.
    is_chunk: bool = False

    @property
    def timed_out(self) -> bool:
        return self.exit.timed_out or self.records.timed_out

    @cached_property
    def printed(self) -> list[Printed]:
        return read_output(self.output)

    @cached_property
    def runners_started(self) -> Counter[str]:
        return Counter(runner for command in self.settings.run for runner in runners_started(command))

    @cached_property
    def runs_only_runners(self) -> bool:
        """If so, no exit code is hidden, and any other summary in the output is one that a test printed."""
        return all(map(is_only_a_runner, self.settings.run))

    @cached_property
    def summaries(self) -> list[list[Summary]]:
        """For each rank, the runs that no journal tells of."""
        return [self._without_journal(printed.summaries) for printed in self.printed]

    @cached_property
    def ended_programs(self) -> list[Diagnosis]:
        """Each program of a script that died."""
        if self.runs_only_runners:
            return []
        # The shell tells of a crash that a test has already been charged with.
        crashes = not any(test.outcome == "running" or test.crashed for test in self.records.tests)
        return [
            diagnosis
            for printed in self.printed
            for diagnosis in ended_programs(
                printed.rest, self.exit.exit_code, self.settings.retry.patterns, crashes=crashes
            )
        ]

    @property
    def counts(self) -> Counts:
        """By those summaries. Ranks run the same tests, so only the fullest counts."""
        counts = [
            Counts(sum(s.ran for s in own), sum(s.skipped for s in own), sum(s.failed for s in own))
            for own in self.summaries
        ]
        return max(counts, default=Counts())

    @property
    def was_dealt_nothing(self) -> bool:
        """Whether some runner had no test since all went to other shards, or none was asked for."""
        if any(session.why_empty in ("elsewhere", "unmatched") for session in self.records.sessions):
            return True
        idle = [summary for own in self.summaries for summary in own if not (summary.ran or summary.skipped)]
        if self.is_chunk:
            return bool(idle) or (self.records.has_report and not (self.records.tests or self.records.sessions))
        return any(summary.is_shard for summary in idle)

    def diagnose(self, rank: int | None = None) -> Diagnosis:
        """Of the job, or of a rank that failed after the first."""
        later = next((each for each in self.records.later_ranks if each.rank == rank), None)
        diagnosis = classify(
            later.output if later else self.records.failed_output or self.output,
            exit_code=later.exit_code if later else self.exit.exit_code,
            timed_out=self.timed_out,
            oom_killed=self.exit.oom_killed,
            patterns=self.settings.retry.patterns,
        )
        if diagnosis.cause == "timeout" and self.timed_out and self.settings.timeout:
            return Diagnosis("timeout", f"still running at the time limit of {self.settings.timeout:g} s")
        return diagnosis

    def diagnose_test(self, test: ReportedTest) -> Diagnosis:
        if test.hung and (limit := self.settings.test_timeout):
            return Diagnosis("timeout", f"still running at the `test_timeout` of {limit:g} s")
        if test.outcome == "running":
            return self.as_crash(self.diagnose(test.rank))
        if test.crashed:
            return Diagnosis("crash", test.message)
        return classify(test.detail, exit_code=1, failures=[test.message], patterns=self.settings.retry.patterns)

    def as_crash(self, diagnosis: Diagnosis) -> Diagnosis:
        """pytest died, so an ordinary failure in its output is some other test's, or a later program's."""
        if diagnosis.cause != "test" and diagnosis not in self.ended_programs:
            return diagnosis
        return Diagnosis("crash", f"pytest ended before it had finished ({_describe(self.exit.exit_code)})")

    def _without_journal(self, summaries: list[Summary]) -> list[Summary]:
        if self.runs_only_runners:
            summaries = [
                summary
                for runner, starts in self.runners_started.items()
                for summary in [each for each in summaries if each.runner == runner][-starts:]
            ]
        sessions = self.records.sessions
        if not sessions:
            return summaries
        summaries = [summary for summary in summaries if not summary.is_guess]
        # Nothing ties a summary to its journal, but a failure too many must be that of a pytest without the plugin.
        failed = [summary for summary in summaries if summary.runner == "pytest" and summary.failed]
        has_one_too_many = len(failed) > sum(session.has_failure for session in sessions)
        return [summary for summary in summaries if summary.runner != "pytest"] + (failed if has_one_too_many else [])


def _describe(exit_code: int) -> str:
    names = {128 + number: number.name for number in signal.Signals}
    return names.get(exit_code, f"exit code {exit_code}")
