"""A test that ran on several ranks or nodes is reported once, with its worst outcome."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from orchestrator.agent.ranks import lost_its_peer
from orchestrator.causes.classify import is_echo
from orchestrator.judging.journals import Event, PytestRun
from orchestrator.judging.reported_test import Outcome, ReportedTest

#: A test that some ranks skip has still passed.
_WORST_FIRST: tuple[Outcome, ...] = ("failed", "running", "not-run", "xfailed", "passed", "skipped")


def forget_the_aftermath(run: PytestRun, *, is_to_blame: bool) -> None:
    """On a node that was stopped: the tests that only lost their peers, and the one that was cut short."""
    for test in list(run.tests.values()):
        real = [
            failure
            for failure in test.failures
            if (is_to_blame if failure.outcome == "running" else not only_lost_its_peer(failure.message))
        ]
        if real:
            run.tests[test.id] = replace(real[0], also=tuple(real[1:]))
        elif test.failures:
            run.tests[test.id] = replace(test, outcome="not-run", also=())


def merge_ranks(runs: list[PytestRun], failure: Event | None) -> list[ReportedTest]:
    views: dict[str, list[tuple[tuple[bool, int, float], ReportedTest]]] = defaultdict(list)
    for run in runs:
        blamed = stopped = False
        if failure and failure.command == run.header.command:
            blamed, stopped = run.header.rank == failure.rank, run.header.rank in failure.stopped
        for test in run.tests.values():
            if stopped and test.outcome == "running":
                test = replace(test.also[0], also=test.also[1:]) if test.also else replace(test, outcome="not-run")
            at_fault = blamed and test.outcome in ("failed", "running")
            order = not at_fault, _WORST_FIRST.index(test.outcome), run.failed_at.get(test.id, math.inf)
            views[test.key].append((order, test))
    return [_as_one([test for _, test in sorted(ranks, key=lambda view: view[0])]) for ranks in views.values()]


def merge_reports(of_nodes: Sequence[Sequence[list[ReportedTest]]]) -> list[list[ReportedTest]]:
    """The JUnit reports of all the nodes as one, or as none. A name that one node has twice is two tests."""
    views: dict[tuple[str, int], list[ReportedTest]] = defaultdict(list)
    for reports in of_nodes:
        occurrences: Counter[str] = Counter()
        for case in chain.from_iterable(reports):
            views[case.id, occurrences[case.id]].append(case)
            occurrences[case.id] += 1

    def order(case: ReportedTest) -> tuple[int, bool]:
        return _WORST_FIRST.index(case.outcome), only_lost_its_peer(case.message)

    return [[_as_one(sorted(cases, key=order)) for cases in views.values()]] if any(of_nodes) else []


def _as_one(ranks: list[ReportedTest]) -> ReportedTest:
    """The first, with the failures of the others, unless they only lost their peer."""
    first, *others = ranks
    if not others:
        return first
    distinct = {(failure.outcome, failure.message): failure for failure in first.failures}
    for failure in (failure for test in others for failure in test.failures):
        if failure.outcome == "running":
            distinct["running", str(failure.rank)] = failure
        elif not only_lost_its_peer(failure.message):
            distinct.setdefault((failure.outcome, failure.message), failure)
    return replace(first, seconds=max(test.seconds for test in ranks), also=tuple(distinct.values())[1:])


def only_lost_its_peer(message: str) -> bool:
    return not message.startswith("AssertionError") and (lost_its_peer(message) or is_echo(message))
