"""Which commit breaks a cell."""

from dataclasses import dataclass

from msgspec import Struct

from orchestrator.bisect.commit_range import CommitRange
from orchestrator.bisect.graph import find_culprit
from orchestrator.bisect.search import Outcome
from orchestrator.bisect.steps import Inconclusive, Step, Steps, stop_for_the_machine
from orchestrator.bisect.symptom import Symptom, first_failure
from orchestrator.bisect.trials import Trials, Untestable
from orchestrator.plan.cell import Pins
from orchestrator.results.record import CellResult
from orchestrator.util.text import counted, escape_line

_USE_REPEAT = "if the failure comes and goes, use --repeat, or a larger one"


class CommitAnswer(Struct, kw_only=True):
    #: None, since it is the source.
    package: None = None
    first_bad: str
    #: Its short hash and subject.
    title: str
    last_good: str
    #: Commits between those two that could not be tested.
    skipped: list[str]
    is_merge: bool
    failure: str | None
    #: Tests that fail at the bad end, and not yet at this commit.
    failing_later: list[str]
    #: The folder of the first bad commit's results.
    results: str
    steps: list[Step]


@dataclass
class CommitSearch:
    trials: Trials
    steps: Steps
    commits: CommitRange
    pins: Pins

    def answer(self) -> CommitAnswer:
        symptom = self._check_ends()
        self.steps.say(f"{counted(len(self.commits.graph) - 1, 'commit')} between them")
        culprit = find_culprit(self.commits.graph, self.commits.bad, lambda commit: self._try(commit, symptom)[0])
        # Once more, since one chance pass or failure sends a binary search the wrong way for good.
        outcome, result = self._try(culprit.first_bad, symptom, again=True)
        confirmation = self.steps.taken[-1]
        if outcome != "bad" or result is None:
            raise Inconclusive(f"{culprit.first_bad[:12]} did not fail a second time; {_USE_REPEAT}.")
        for commit in culprit.last_good:
            if self._try(commit, symptom, again=True)[0] == "bad":
                raise Inconclusive(f"{commit[:12]} was taken to be good, but has the failure too; {_USE_REPEAT}.")
        failing = symptom.tests_failing_in(result)
        return CommitAnswer(
            first_bad=culprit.first_bad,
            title=self.commits.title(culprit.first_bad),
            last_good=next(iter(culprit.last_good), self.commits.good),
            skipped=culprit.skipped,
            is_merge=len(self.commits.graph[culprit.first_bad]) > 1,
            failure=confirmation.evidence,
            failing_later=[test for test in symptom.tests if test not in failing],
            results=confirmation.results,
            steps=self.steps.taken,
        )

    def _check_ends(self) -> Symptom:
        bad, bad_folder = self._run_end(self.commits.bad, "bad")
        if first_failure(bad) is None:
            advice = _USE_REPEAT + ("; it may also have been the fault of another GPU" if bad.devices else "")
            raise _wrong_end(f"The cell is {bad.status} at the bad end, {self.commits.bad[:12]}; {advice}", bad_folder)
        good, good_folder = self._run_end(self.commits.good, "good")
        symptom, name = Symptom(good, bad), self.commits.good[:12]
        if not symptom:
            why = f"The good end, {name}, has the failure too ({first_failure(bad)})"
            raise _wrong_end(f"{why}; go further back, or look at the packages and the card", good_folder)
        outcome, reason = symptom.judge(good)
        if outcome == "skipped":
            raise _wrong_end(f"The good end, {name}, cannot be tested ({reason}); choose another", good_folder)
        self.steps.enter(self.commits.title(self.commits.bad), *symptom.judge(bad), bad_folder)
        self.steps.enter(self.commits.title(self.commits.good), outcome, reason, good_folder)
        return symptom

    def _run_end(self, commit: str, end: Outcome) -> tuple[CellResult, str]:
        try:
            result, folder = self.trials.run(self.pins, commit)
        except Untestable as why:
            raise Inconclusive(escape_line(f"The {end} end, {commit[:12]}, cannot be tested: {why}")) from None
        stop_for_the_machine(result, "commit")
        return result, folder

    def _try(self, commit: str, symptom: Symptom, *, again: bool = False) -> tuple[Outcome, CellResult | None]:
        label = ("again " if again else "") + self.commits.title(commit)
        try:
            result, folder = self.trials.run(self.pins, commit, again=again)
        except Untestable as why:
            self.steps.enter(label, "skipped", str(why), "")
            return "skipped", None
        stop_for_the_machine(result, "commit")
        outcome, reason = symptom.judge(result)
        self.steps.enter(label, outcome, reason, folder)
        return outcome, result


def _wrong_end(text: str, folder: str) -> Inconclusive:
    return Inconclusive(escape_line(f"{text}. Its results are in {folder}"))
