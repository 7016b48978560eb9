"""Which runs are of the line of work that a checkout is on, and in which order their commits came."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.history.store.loading import StoredResult, StoredRun
from orchestrator.source.commits import ancestors, known_commits

_TRUNKS = (None, "main", "master")


def on_this_line(
    results: Sequence[StoredResult], folder: Path, tips: Sequence[str], branch: str | None
) -> list[StoredResult]:
    """Oldest commit first, without other branches. Where git lacks a commit, as in a shallow clone, names decide."""
    runs = list(dict.fromkeys(result.run for result in results))
    line = ancestors(folder, *tips)
    ages = {commit: age for age, commit in enumerate(line)}
    off_the_line = {run.commit for run in runs if run.commit and run.commit not in ages}
    elsewhere = known_commits(folder, off_the_line) if line else set()
    named = {branch, *_TRUNKS}
    if named.isdisjoint(run.branch for run in runs):
        named = {run.branch for run in runs}
    ours = [run for run in runs if run.commit in ages or (run.branch in named and run.commit not in elsewhere)]
    order = _order(ours, ages)
    return sorted((result for result in results if result.run in order), key=lambda result: order[result.run])


def _order(runs: Sequence[StoredRun], ages: dict[str, int]) -> dict[StoredRun, tuple[float, int, float]]:
    """By time, but a late run of an old commit goes before the first run of any newer one."""
    by_age = defaultdict(list)
    order = {}
    for run in runs:
        if run.commit in ages:
            by_age[ages[run.commit]].append(run)
        else:
            order[run] = run.started, 0, run.started
    superseded = float("inf")
    for age, same_commit in sorted(by_age.items()):
        order |= {run: (min(run.started, superseded), -age, run.started) for run in same_commit}
        superseded = min(superseded, *(run.started for run in same_commit))
    return order


def by_cell(results: Iterable[StoredResult]) -> dict[str, list[StoredResult]]:
    cells = defaultdict(list)
    for result in results:
        cells[result.cell].append(result)
    return dict(cells)
