"""Prints what the week came to."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from harness import tell

from weekly import assumptions as given
from weekly.events import Event, Fault
from weekly.pool import Bill, waits

PLAIN, TUNED, OURS = "plain matrix", "tuned matrix", "hwmatrix"


class Outcome(NamedTuple):
    """Of one run on one side."""

    event: Event
    bill: Bill
    suites: int
    met: frozenset[Fault]


Week = Sequence[Outcome]


class Figures(NamedTuple):
    """GPU-minutes in all, and the mean wait in minutes: on pull requests, and over every run."""

    gpu_pr: float
    wait_pr: float
    gpu_week: float
    wait_week: float


def print_all(weeks: Mapping[str, Week]) -> None:
    figures = {name: _figures(week, given.POOLS[0]) for name, week in weeks.items()}
    print(f"\n{'':<30}{'GPU-min, PRs':>16}{'wait, PRs':>16}{'GPU-min, week':>16}{'wait, week':>16}")
    for name, own in figures.items():
        print(f"{name:<30}" + "".join(f"{a:>10,.0f} {a / b:5.2f}" for a, b in zip(own, figures[PLAIN], strict=True)))
    print()
    for name, targets in ((PLAIN, (1 / 3, 1 / 4)), (TUNED, (None, None))):
        ours, theirs = figures[OURS], figures[name]
        tell(f"pull requests, GPU-minutes / {name}", ours.gpu_pr, theirs.gpu_pr, targets[0], "")
        tell(f"pull requests, mean wait / {name}", ours.wait_pr, theirs.wait_pr, targets[1], "")
        tell(f"the week, GPU-minutes / {name}", ours.gpu_week, theirs.gpu_week, None, "")
    _print_kinds(weeks)
    print()
    for runners in given.POOLS:
        for name in (PLAIN, TUNED):
            ours, theirs = _figures(weeks[OURS], runners), _figures(weeks[name], runners)
            tell(f"the wait with {runners:,} runners of a kind / {name}", ours.wait_pr, theirs.wait_pr, None, "")
    _print_faults(weeks)


def _figures(week: Week, runners: int) -> Figures:
    every = _with_waits(week, runners)
    return Figures(*_sums(pair for pair in every if pair[0].event.kind == "pull request"), *_sums(every))


def _with_waits(week: Week, runners: int) -> list[tuple[Outcome, float]]:
    return list(zip(week, waits([run.bill for run in week], runners), strict=True))


def _sums(runs: Iterable[tuple[Outcome, float]]) -> tuple[float, float]:
    outcomes, waited = zip(*runs, strict=True)
    return sum(run.bill.gpu_seconds for run in outcomes) / given.MINUTE, statistics.mean(waited) / given.MINUTE


def _print_kinds(weeks: Mapping[str, Week]) -> None:
    print("\npull requests, by the number of suites that hwmatrix ran: GPU-minutes for each, and the mean wait")
    suites = {index: run.suites for index, run in enumerate(weeks[OURS]) if run.event.kind == "pull request"}
    runs = {name: _with_waits(weeks[name], given.POOLS[0]) for name in (PLAIN, OURS)}
    for count in sorted(set(suites.values())):
        alike = [index for index in suites if suites[index] == count]
        line = f"{count} suites, {len(alike):>2} pull requests"
        for name in (PLAIN, OURS):
            minutes, wait = _sums(runs[name][index] for index in alike)
            line += f"    {name} {minutes / len(alike):6,.0f} {wait:4.0f}"
        print(line)


def _print_faults(weeks: Mapping[str, Week]) -> None:
    print("\nfaults that were met")
    for name, week in weeks.items():
        met = [fault for run in week for fault in run.met]
        broken = {fault.test for fault in met if fault.kind == "broken"}
        others = ", ".join(f"{sum(each.kind == kind for each in met)} {kind}" for kind in ("flake", *given.TROUBLE))
        print(f"{name:<30}{len(broken)} broken tests, {others}")
