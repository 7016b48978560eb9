"""summary.md, for a CI system's summary page or a comment."""

import re
from collections.abc import Iterable, Iterator

from orchestrator.report.grid import LOOKS, Grid, make_grid
from orchestrator.report.wording.summary import Finding, Outline
from orchestrator.results.exit_code import explain_exit
from orchestrator.results.record import Results
from orchestrator.util.text import abbreviated_list, one_line, printable, shorten

#: GitHub drops a step summary that is any larger.
LIMIT = 1024 * 1024
_CUT = b"Some of this summary did not fit; report.html has everything.\n"
# Markup anywhere; an underscore that is not inside a word; what starts a list or a rule; and what makes a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$@]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?=\s)|:(?=//)|(?<=www)\.")
_LIGHTS = {"bad": "🔴", "warn": "🟡", "good": "🟢", "idle": "⚪"}


def render_markdown(results: Results, told: Outline, limit: int = LIMIT) -> bytes:
    """Whole blocks are left out to stay within `limit` bytes."""
    kept, room, cut = [], limit - len(_CUT), False
    for block in _blocks(results, told):
        content = f"{block}\n\n".encode()
        if len(content) <= room:
            kept.append(content)
            room -= len(content)
        else:
            cut = True
    return b"".join(kept) + (_CUT if cut and limit >= len(_CUT) else b"")


def render_notes(outcome: str, reason: str, notes: Iterable[str]) -> bytes:
    """Where nothing ran, and so there are no results."""
    return f"## hwmatrix: {outcome}\n\n{_text(reason)}\n\n{_list(notes)}\n".encode()


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)


def _blocks(results: Results, told: Outline) -> Iterator[str]:
    yield f"## hwmatrix: {told.outcome}"
    yield from (f"**{heading}:** {_text(text)}" for heading, text in told.news)
    yield told.counts
    if (why := explain_exit(results)) and why not in told.remarks:
        yield f"**{_text(why)}**"
    if results.cells:
        yield "\n".join(f"| {' | '.join(line)} |" for line in _table(make_grid(results.cells)))
    if told.remarks:
        yield _list(told.remarks)
    for finding in told.findings:
        yield "\n\n".join(_finding(finding))


def _table(grid: Grid) -> Iterator[Iterable[str]]:
    yield map(_text, (grid.corner, *grid.columns))
    yield ["---"] * (len(grid.columns) + 1)
    for row, squares in grid.rows.items():
        lit = (f"{_LIGHTS[LOOKS[each.status].tone]} {each.text.partition(' ')[2]}" if each else "" for each in squares)
        yield [_text(row), *lit]


def _finding(finding: Finding) -> Iterator[str]:
    yield f"### {_text(finding.title)}"
    yield _fenced(finding.evidence)
    yield from (f"**History:** {_text(line)}" for line in finding.standings)
    fields = {
        "At": finding.place,
        "Tests": len(finding.tests) > 1 and abbreviated_list(finding.tests, 10),
        "Cells": abbreviated_list(finding.cells, 10),
        "On": abbreviated_list(finding.sites),
        "Log": finding.log,
    }
    yield "\n".join(f"- {name}: {_text(value)}" for name, value in fields.items() if value)
    if finding.repro:
        yield _fenced([one_line(finding.repro)], "sh")
    if finding.in_common:
        # The conditions in it stand between backticks, and hold none.
        pieces = one_line(finding.in_common).split("`")
        yield "".join(f"`{piece}`" if index % 2 else _escaped(piece) for index, piece in enumerate(pieces))
    if finding.rule:
        yield _fenced(map(one_line, finding.rule), "yaml")
    if finding.detail:
        yield f"<details><summary>Traceback</summary>\n\n{_fenced([finding.detail])}\n\n</details>"


def _text(text: str) -> str:
    return _escaped(shorten(one_line(text), 4000).strip())


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _fenced(lines: Iterable[str], language: str = "text") -> str:
    content = printable("\n".join(lines)).strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"
