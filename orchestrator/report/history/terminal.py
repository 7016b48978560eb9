"""`hwmatrix history` for people, and for programs."""

from collections.abc import Iterator
from typing import Any

from orchestrator.history.analysis.overview import Overview
from orchestrator.history.store.loading import WHOLE_CELL
from orchestrator.report.history.wording import heading, sections
from orchestrator.util.text import counted

_MOST_ENTRIES = 20
_MOST_RULES = 5


def history_lines(overview: Overview, *, with_passing: bool) -> Iterator[str]:
    """`with_passing` is for tests that were asked for by name."""
    yield f"History: {heading(overview)}."
    told = sections(overview)
    for section in told:
        yield ""
        yield f"{section.title}:"
        for entry in section.entries[:_MOST_ENTRIES]:
            yield f"  {entry.title}"
            yield from (f"    {line}" for line in entry.details)
        if len(section.entries) > _MOST_ENTRIES:
            yield f"  and {len(section.entries) - _MOST_ENTRIES:,} more; a selection or --test narrows this"
    if rules := overview.quarantines():
        yield ""
        more = (
            f" ({len(rules) - _MOST_RULES:,} more are left out; name a test with --test to get its rule)"
            if len(rules) > _MOST_RULES
            else ""
        )
        yield f"To keep proven flakes from failing runs, add to 'rules'{more}:"
        yield from (f"  {line}" for rule in rules[:_MOST_RULES] for line in rule)
    if with_passing:
        yield from _passing(overview)
    elif all(each.state == "passing" for each in overview.troubled):
        yield from ("", "Nothing is failing or flaky.")


def _passing(overview: Overview) -> Iterator[str]:
    tests = _tests(overview)
    passing = [test for test in tests if test["state"] == "passing"]
    if not tests:
        yield from ("", "No test that still runs matches --test; a pattern matches a whole id, as '*test_conv*' does.")
    if passing:
        yield from ("", "Passing:")
    for test in passing[:_MOST_ENTRIES]:
        yield f"  {test['test']} in {test['cell']}: failed {test['failures']} of {counted(test['runs'], 'run')}"
    if len(passing) > _MOST_ENTRIES:
        yield f"  and {len(passing) - _MOST_ENTRIES:,} more"


def history_json(overview: Overview) -> dict[str, object]:
    gpus = [{"id": card.id, "state": "suspect" if evidence else "ok"} for card, evidence in overview.gpus().items()]
    return {"tests": _tests(overview), "gpus": gpus}


def _tests(overview: Overview) -> list[dict[str, Any]]:
    troubled = [
        {
            "cell": each.cell,
            "test": each.trail.test[0],
            "state": each.state,
            "since": each.streak[0].run.commit if each.streak else None,
            "runs": each.tally.runs,
            "failures": each.tally.failures,
        }
        for each in overview.troubled
        if each.trail.test != WHOLE_CELL
    ]
    return troubled + [
        {"cell": cell, "test": test, "state": "passing", "since": None, "runs": runs, "failures": 0}
        for cell, test, runs in overview.untroubled()
    ]
