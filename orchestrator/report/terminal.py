"""The closing summary. Plain lines, so that a command is never wrapped and can be pasted."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from orchestrator.machine_settings import machine_settings
from orchestrator.report.grid import LOOKS, Grid, make_grid
from orchestrator.report.wording.repro_command import with_results
from orchestrator.report.wording.summary import Finding, outline
from orchestrator.results.record import Results
from orchestrator.results.store import FILE_NAME, locate
from orchestrator.util.text import abbreviated_list, escape_line, print_lines, printable, shorten

if TYPE_CHECKING:
    from rich.console import Console

_STYLES = {"bad": "red", "warn": "yellow", "good": "green", "idle": "dim", "strong": "bold"}
#: For a file or a pipe.
_WIDTH = 160
_GAP = 3
_MOST_MESSAGE_LINES = 6
#: Pieces of text, each with its style or "".
Line = list[tuple[str, str]]


def print_summary(results: Results, folder: Path, file: TextIO) -> None:
    console = _colouring_console(file)
    lines = _lines(results, folder, console.width if console and file.isatty() else _WIDTH)
    print_lines((_styled(line, console) for line in lines), file)


def _colouring_console(file: TextIO) -> "Console | None":
    """None where there can be neither colours nor a width, so that a run in CI need not import rich."""
    if not (file.isatty() or machine_settings().environ.get("FORCE_COLOR")):
        return None
    from rich.console import Console

    return Console(file=file, soft_wrap=True)


def _styled(line: Line, console: "Console | None") -> str:
    if console is None or console.no_color:
        return "".join(escape_line(text) for text, _ in line).rstrip()
    with console.capture() as captured:
        for text, style in line:
            console.out(escape_line(text), style=_STYLES.get(style), end="", highlight=False)
    return captured.get().rstrip()


def _lines(results: Results, folder: Path, width: int) -> Iterator[Line]:
    told = outline(results)
    yield []
    if told.news:
        yield from ([(f"{heading}: ", "strong"), (text, "")] for heading, text in told.news)
        yield []
    if results.cells:
        yield from _grid_lines(make_grid(results.cells), width)
    for finding in told.findings:
        yield [(f"✗ {finding.title}", "bad")]
        yield from ([(f"  {line}", "")] for line in _details(finding, folder))
        yield []
    if told.remarks:
        yield from ([(f"Note: {remark}" if remark in results.notices else remark, "")] for remark in told.remarks)
        yield []
    if (folder / "report.html").is_file():
        yield [(f"Report: {_from_here(folder / 'report.html')}", "")]
    yield [(f"{told.outcome}: ", "good" if told.outcome == "Passed" else "bad"), (told.counts, "")]


def _details(finding: Finding, folder: Path) -> Iterator[str]:
    for message in finding.evidence:
        yield from _first_lines(message)
    log = locate(folder, finding.log)
    has_results = (folder / FILE_NAME).is_file()
    fields = {
        "at": finding.place,
        "tests": len(finding.tests) > 1 and abbreviated_list(finding.tests, 10),
        "cells": (finding.tests or len(finding.cells) > 1) and abbreviated_list(finding.cells, 10),
        "on": abbreviated_list(finding.sites),
        "log": log and _from_here(log),
        "repro": with_results(finding.repro, _from_here(folder)) if has_results else finding.repro,
    }
    yield from (f"{name + ':':<7}{value}" for name, value in fields.items() if value)
    yield from (f"History: {line}" for line in finding.standings)
    if finding.in_common:
        yield finding.in_common
    if finding.rule:
        yield "To mark it as an expected failure, add to 'rules':"
        yield from finding.rule


def _first_lines(message: str) -> Iterator[str]:
    """Later lines stand behind a bar, so that none can pass for one of ours, such as `repro:`."""
    first, *rest = [line for line in printable(message).splitlines() if line.strip()] or [""]
    yield first
    yield from (f"| {shorten(line, 160)}" for line in rest[: _MOST_MESSAGE_LINES - 1])
    if len(rest) >= _MOST_MESSAGE_LINES:
        yield "| …"


def _from_here(path: Path) -> Path:
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path


def _grid_lines(grid: Grid, width: int) -> Iterator[Line]:
    """A grid that is too wide goes on below."""
    widths = [0] * (len(grid.columns) + 1)
    for line in _table(grid):
        widths = [max(widest, len(text) + _GAP) for widest, (text, _) in zip(widths, line, strict=True)]
    pages = [[0]]
    for column in range(1, len(widths)):
        if len(pages[-1]) > 1 and sum(widths[index] for index in (*pages[-1], column)) - _GAP > width:
            pages.append([0])
        pages[-1].append(column)
    for page in pages:
        for line in _table(grid):
            padded = [(line[index][0].ljust(widths[index]), line[index][1]) for index in page[:-1]]
            yield [*padded, line[page[-1]]]
        yield []


def _table(grid: Grid) -> Iterator[Line]:
    yield [(_label(name), "strong") for name in (grid.corner, *grid.columns)]
    for row, squares in grid.rows.items():
        yield [(_label(row), ""), *((each.text, LOOKS[each.status].tone) if each else ("", "") for each in squares)]


def _label(text: str) -> str:
    return shorten(escape_line(text), 60)
