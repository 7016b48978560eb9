"""Prints what changed between two runs. Cells in which the same things changed are told once."""

import re
from collections.abc import Iterator
from typing import TextIO

from orchestrator.results.analysis.diff import CellChange, Change, Difference, Kind, TestChange
from orchestrator.results.analysis.failures import essence, function_of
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
        alike: dict[tuple[object, ...], list[CellChange]] = {}
        for cell in difference.cells:
            if cell.change == kind:
                alike.setdefault(_likeness(cell), []).append(cell)
        if alike:
            yield f"{heading}: {counted(sum(map(len, alike.values())), 'cell')}"
            for cells in alike.values():
                yield f"  {abbreviated_list([cell.id for cell in cells], 10)}: {_move(cells[0].old, cells[0].new)}"
                yield from (f"    {line}" for line in (*_details(cells[0]), *_machines(cells)))
            yield ""
    yield f"{counted(len(difference.cells), 'cell')} changed, {difference.unchanged:,} did not."


def _likeness(cell: CellChange) -> tuple[object, ...]:
    tests = tuple((test.id, test.old, test.new, essence(test.evidence or "")) for test in cell.tests)
    return cell.old, cell.new, essence(cell.evidence or ""), tests, *cell.environment, *cell.packages


def _details(cell: CellChange) -> Iterator[str]:
    if cell.evidence and not any(test.evidence for test in cell.tests):
        yield shorten(cell.evidence)
    alike: dict[tuple[str | None, ...], list[TestChange]] = {}
    for test in sorted(cell.tests, key=lambda test: list(_HEADINGS).index(test.change)):
        alike.setdefault((test.old, test.new, test.failure_of or function_of(test.id)), []).append(test)
    groups = list(alike.values())
    for tests in groups[:_MOST_TESTS]:
        first = tests[0]
        change = "failing in another way" if first.old == first.new else first.change.replace("-", " ")
        yield f"{change}: {abbreviated_list([test.id for test in tests], 1)} ({_move(first.old, first.new)})"
        if first.evidence:
            yield "  " + shorten(first.evidence.strip().partition("\n")[0])
    if rest := sum(map(len, groups[_MOST_TESTS:])):
        yield f"and {counted(rest, 'more test')}, which --json lists"
    yield from map(describe_change, (*cell.environment, *cell.packages))


def _machines(cells: list[CellChange]) -> Iterator[str]:
    """Only what holds for each of the cells, since nothing else can be what they have in common."""
    for name in ("card", "host"):
        moves = [each for cell in cells for each in cell.machine if each.name == name]
        old, new = sorted({each.old or "" for each in moves}), sorted({each.new or "" for each in moves})
        if len(moves) == len(cells) and old != new:
            yield f"{name}: {abbreviated_list(old)} -> {abbreviated_list(new)}"
        elif name == "card" and (shared := set.intersection(*(set(cell.failed_on) for cell in cells))):
            yield f"on: {abbreviated_list(sorted(shared))}"


def describe_change(change: Change) -> str:
    return f"{change.name}: " + re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,}\b", r"\1", _move(change.old, change.new))


def _move(old: str | None, new: str | None) -> str:
    return f"{old or '(none)'} -> {new or '(none)'}" if old != new else f"still {new}"
