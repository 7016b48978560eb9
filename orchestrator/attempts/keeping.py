"""The passes that one attempt does not repeat."""

from orchestrator.attempts.work import Work
from orchestrator.judging.attempt_record import AttemptFailure, JudgedTest, Setting
from orchestrator.judging.kept_passes import (
    carried_over,
    explained_by_narrowing,
    may_have_lost_a_pytest,
    mistaken_for_another,
    starts_over,
)
from orchestrator.judging.observation import Observation


class Keeping:
    def __init__(self, work: Work, setting: Setting) -> None:
        retry = work.cell.settings.retry
        #: From the attempts before. They count at once.
        self.carried = carried_over(work.earlier, setting, retry)
        #: From a run that was stopped. Each counts only once a pytest has collected it, since chunks are dealt anew.
        self._taken_up = () if starts_over(work.earlier, retry) else work.taken_up
        self._passes = {test.key: test for test in (*self._taken_up, *self.carried) if _is_settled(test)}
        self._is_in_doubt = bool(self._taken_up) or may_have_lost_a_pytest(work.earlier)
        failed = [test for test in self._taken_up if test.diagnoses]
        self.failed_when_stopped = AttemptFailure.of(tests=failed).findings if failed else ()
        self._left_out: dict[str, JudgedTest] = {}
        self._mistake: AttemptFailure | None = None

    @property
    def keys(self) -> set[str]:
        return set(self._passes)

    @property
    def left_any_out(self) -> bool:
        return bool(self._left_out)

    @property
    def seconds(self) -> float:
        return round(sum(test.result.seconds for test in self._left_out.values()), 3)

    def left_out_of(self, seen: Observation) -> list[JudgedTest]:
        """Call it for each job."""
        tests = [test for key, test in self._passes.items() if key in seen.records.left_out]
        self._left_out.update((test.key, test) for test in tests)
        if self._is_in_doubt:
            self._mistake = self._mistake or mistaken_for_another(seen, tests)
        return tests

    def weighed(self, failure: AttemptFailure | None, seen: Observation) -> AttemptFailure | None:
        """The attempt's failure, given that it did not run everything."""
        if self._mistake:
            return self._mistake
        return explained_by_narrowing(failure, seen) if failure and self._left_out else failure


def _is_settled(test: JudgedTest) -> bool:
    """A file that loaded once may fail to the next time, and that must be seen."""
    return not test.diagnoses and not (test.is_group and test.result.status == "passed")
