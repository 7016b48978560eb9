"""Prints what changed between two runs. Cells in which the same things changed are told once."""

import re
from collections.abc import Iterator
from typing import TextIO

from orchestrator.results.analysis.diff import CellChange, Change, Difference, Kind
from orchestrator.util.text import abbreviated_list, counted, escape_line, print_lines, shorten

_HEADINGS: dict[Kind, str] = {
    "newly-failing": "Newly failing",
    "still-failing": "Still failing",
    "fixed": "Fixed",
    "changed": "Other changes",
    "added": "Only in the new run",
    "removed": "Only in the old run",
}
_MOST_TESTS = 10


def print_difference(difference: Difference, file: TextIO) -> None:
    print_lines([escape_line(line) for line in _lines(difference)], file)


def _lines(difference: Difference) -> Iterator[str]:
    if difference.run:
        yield from (*map(describe_change, difference.run), "")
    for kind, heading in _HEADINGS.items():
        alike: dict[tuple[str, ...], list[str]] = {}
        for cell in difference.cells:
            if cell.change == kind:
                alike.setdefault((_move(cell.old, cell.new), *_details(cell)), []).append(cell.id)
        if alike:
            yield f"{heading}: {counted(sum(map(len, alike.values())), 'cell')}"
            for (move, *details), ids in alike.items():
                yield f"  {abbreviated_list(ids, 10)}: {move}"
                yield from (f"    {line}" for line in details)
            yield ""
    yield f"{counted(len(difference.cells), 'cell')} changed, {difference.unchanged:,} did not."


def _details(cell: CellChange) -> Iterator[str]:
    tests = sorted(cell.tests, key=lambda test: list(_HEADINGS).index(test.change))
    if cell.evidence and not any(test.evidence for test in tests):
        yield shorten(cell.evidence)
    for test in tests[:_MOST_TESTS]:
        yield f"{test.change.replace('-', ' ')}: {shorten(test.id)} ({_move(test.old, test.new)})"
        if test.evidence:
            yield f"  {shorten(test.evidence)}"
    if len(tests) > _MOST_TESTS:
        yield f"and {counted(len(tests) - _MOST_TESTS, 'more test')}, which --json lists"
    yield from map(describe_change, (*cell.environment, *cell.packages))


def describe_change(change: Change) -> str:
    return f"{change.name}: " + re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,}\b", r"\1", _move(change.old, change.new))


def _move(old: str | None, new: str | None) -> str:
    return f"{old or '(none)'} -> {new or '(none)'}" if old != new else f"still {new}"
