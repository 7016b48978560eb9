"""Which rules of matrix.yaml the history calls for, and which it no longer does."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from json import dumps
from typing import NamedTuple

from orchestrator.agent.plugin.hwmatrix_pytest.patterns import matches
from orchestrator.errors import Place
from orchestrator.history.analysis.cards import Cards
from orchestrator.history.analysis.trail import Tally, Trail
from orchestrator.history.store.loading import WHOLE_CELL, StoredResult
from orchestrator.plan.cell import Cell, Verdict
from orchestrator.results.combine import TestKey

#: An xfail rule is for what always fails, so a few passes end it.
_PASSES_FOR_XFAIL = 3
_PASSES_FOR_A_FLAKE = 20


class Unneeded(NamedTuple):
    verdict: Verdict
    #: The fewest that any of its tests and cells has had since a failure.
    passes: int


def rule_for(cell: Cell, test: TestKey) -> Verdict | None:
    """One that covers the test's failures, or may once the cell runs."""
    return next((each for each in cell.verdicts if each.kind != "skip" and _covers(each, test)), None)


def _covers(verdict: Verdict, test: TestKey) -> bool:
    return not verdict.tests or any(matches(pattern, test[0]) for pattern in verdict.tests)


def quarantine_rule(test: str, flaky_in: Sequence[Cell], all_cells: Sequence[Cell], tally: Tally) -> list[str]:
    """An entry for `rules`, on the suites and hardware where the test has been proven flaky."""
    terms = []
    for fact in ("suite", "hardware"):
        values = dict.fromkeys(value for cell in flaky_in for value in cell.facts.get(fact, ()))
        if values and any(set(cell.facts.get(fact, ())) - set(values) for cell in all_cells):
            terms.append(f"{fact} = {','.join(values)}")
    # JSON is YAML, and its quoting has no special cases.
    lines = [f"when: {dumps(' and '.join(terms))}"] if terms else []
    lines.append(f"tests: {dumps([test], ensure_ascii=False)}")
    lines.append(f'quarantine: "flaky: failed {tally.failures} of {tally.runs} runs"')
    return [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]


def unneeded_rules(
    cells: Sequence[Cell], results: Mapping[str, list[StoredResult]], cards: Cards
) -> Iterator[Unneeded]:
    """Only where each cell under the rule has results."""
    covered: dict[tuple[Place, str], list[tuple[Verdict, Cell]]] = defaultdict(list)
    for cell in cells:
        for verdict in cell.verdicts:
            if verdict.kind != "skip":
                covered[verdict.place, verdict.kind].append((verdict, cell))
    for pairs in covered.values():
        verdict = pairs[0][0]
        if all(any(result.ran for result in results.get(cell.id, ())) for _, cell in pairs):
            passes = _passes_under(verdict, [results[cell.id] for _, cell in pairs], cards)
            if passes >= (_PASSES_FOR_XFAIL if verdict.kind == "xfail" else _PASSES_FOR_A_FLAKE):
                yield Unneeded(verdict, passes)


def _passes_under(verdict: Verdict, cells: Sequence[list[StoredResult]], cards: Cards) -> int:
    """0 if the rule may still be needed."""
    known_tests = cells[0][0].numbers
    tests = [test for test in known_tests if test != WHOLE_CELL and _covers(verdict, test)] if verdict.tests else []
    passes = []
    for results in cells:
        if not verdict.tests:
            passes.append(_passes_of_cell(results))
        for trail in (Trail(test, results, cards) for test in tests):
            if trail.failed and verdict.kind != "xfail" and not trail.seems_fixed():
                return 0
            if trail.results:
                passes.append(trail.passes_in_a_row())
    return min(passes, default=0)


def _passes_of_cell(results: Sequence[StoredResult]) -> int:
    passes = 0
    for result in reversed(results):
        if result.status in ("failed", "flaky", "xfailed", "quarantined"):
            break
        if result.status == "passed" and result.is_whole:
            passes += result.repeats
    return passes
