"""Given a good run and a bad one: whether it is the source or the packages, and then which."""

from functools import partial
from pathlib import Path

from orchestrator.bisect.bisection import Answer, Bisection
from orchestrator.bisect.commit_range import CommitRange, open_range
from orchestrator.bisect.commit_search import CommitAnswer, CommitSearch
from orchestrator.bisect.search import Outcome
from orchestrator.bisect.steps import Inconclusive, Steps, stop_for_the_machine
from orchestrator.bisect.symptom import Symptom
from orchestrator.bisect.trials import Trials, Untestable
from orchestrator.errors import InputError
from orchestrator.plan.cell import Pins
from orchestrator.reproduce.recorded_cell import RecordedCell
from orchestrator.results.analysis.diff import machine_changes
from orchestrator.source.commits import resolve


def package_search(trials: Trials, steps: Steps, commit: str | None = None) -> Bisection:
    """At a commit, or else in the working tree."""
    run = partial(trials.run, commit=commit)
    return Bisection(run=run, installs=trials.installs, releases=trials.releases, steps=steps)


def between_runs(
    good: RecordedCell, bad: RecordedCell, root: Path, trials: Trials, steps: Steps
) -> Answer | CommitAnswer:
    old, new = good.pins(with_image=False), bad.pins(with_image=False)
    for change in machine_changes(good.site, bad.site):
        steps.say(f"note: the runs differ in their {change.name} too ({change.old} -> {change.new})")
    try:
        commits = _commits_of(good, bad, root)
    except InputError as why:
        if old == new:
            same = "both runs had the same packages in this cell"
            raise InputError(f"{same}, and {why}; 'hwmatrix diff' shows what else changed") from None
        if good.run.commit != bad.run.commit:
            steps.say(f"note: only the packages are searched, since {why}")
        return package_search(trials, steps).over_packages(old, new)
    is_committed = not any(run.source and run.source.dirty for run in (good.run, bad.run))
    if not is_committed:
        steps.say("note: a run had uncommitted changes, which its commit lacks")
    if old == new:
        steps.say("Both runs had the same packages, so the commits are searched.")
        return CommitSearch(trials, steps, commits, old).answer()

    symptom = Symptom(good.cell, bad.cell)
    if not symptom:
        raise Inconclusive("Nothing fails in the bad run that does not fail in the good one.")

    def crossed(label: str, commit: str, pins: Pins) -> Outcome:
        try:
            result, folder = trials.run(pins, commit)
        except Untestable as why:
            return steps.enter(label, "skipped", str(why), "").outcome
        stop_for_the_machine(result, "source")
        return steps.enter(label, *symptom.judge(result), folder).outcome

    outcome = crossed("the bad run's commit, with the good run's packages", commits.bad, old)
    source_with, packages_at = (old if outcome == "bad" else None), commits.bad
    if outcome == "skipped":  # The newer source may need the newer packages.
        outcome = crossed("the good run's commit, with the bad run's packages", commits.good, new)
        source_with, packages_at = (new if outcome == "good" else None), commits.good
    if source_with is not None:
        steps.say("The failure follows the source, so the commits are searched.")
        return CommitSearch(trials, steps, commits, source_with).answer()
    verdict = (
        "Neither commit can be tested with the other run's packages"
        if outcome == "skipped"
        else "The failure needs the bad run's packages"
    )
    steps.say(f"{verdict}, so the packages are searched.")
    # The working tree has what no commit has: uncommitted and ignored files.
    in_tree = outcome == "skipped" or not is_committed or packages_at == resolve(root, "HEAD")
    return package_search(trials, steps, None if in_tree else packages_at).over_packages(old, new)


def _commits_of(good: RecordedCell, bad: RecordedCell, root: Path) -> CommitRange:
    if not (good.run.commit and bad.run.commit):
        raise InputError("a run records no commit")
    if good.run.commit == bad.run.commit:
        raise InputError("the same commit")
    return open_range(root, good.run.commit, bad.run.commit)
