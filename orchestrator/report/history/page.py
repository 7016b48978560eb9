"""The page of `history --html`: one file, with no script and no network."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import jinja2

from orchestrator.history.analysis.overview import Overview, Troubled
from orchestrator.history.analysis.periods import day_of
from orchestrator.history.analysis.phrases import failing_since, first_line, source_of
from orchestrator.history.store.loading import StoredResult
from orchestrator.report.grid import LOOKS
from orchestrator.report.history.wording import heading, name_of, sections
from orchestrator.util.text import counted, one_line

_ASSETS = Path(__file__).parents[1] / "assets"
_MOST_NIGHTS = 90
_MOST_STRIPS = 200
_MOST_ENTRIES = 50
#: About so many nights are named under each chart.
_LABELS = 8
_STATES = ("failing", "flaky", "passing")
_ON_A_CARD = "failed on a suspect GPU"
_ORDER = ["failed", _ON_A_CARD, *LOOKS]


class _Mark(NamedTuple):
    status: str
    note: str


class _Row(NamedTuple):
    name: str
    #: By night; None where it did not run.
    marks: list[_Mark | None]
    about: str = ""
    cell: str = ""


def render_history(overview: Overview, project: str) -> bytes:
    nights = sorted({day_of(result.run.started) for result in overview.all_results})[-_MOST_NIGHTS:]
    troubled = sorted(overview.troubled, key=lambda each: (_STATES.index(each.state), -each.tally.failures))
    minutes: dict[date, float] = defaultdict(float)
    for result in overview.all_results:
        minutes[day_of(result.run.started)] += result.gpu_seconds / 60
    looks = {status: tuple(look) for status, look in LOOKS.items()} | {_ON_A_CARD: ("G", "card")}
    cells = [_Row(cell, _by_night(results, nights, _cell_mark)) for cell, results in sorted(overview.cells.items())]
    strips = [_strip(each, overview, nights) for each in troubled[:_MOST_STRIPS]]
    used = {mark.status for row in (*cells, *strips) for mark in row.marks if mark}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True, finalize=_plain, trim_blocks=True, lstrip_blocks=True
    )
    page = templates.get_template("history.html").render(
        project=project,
        heading=heading(overview),
        nights=nights,
        label_every=-(-len(nights) // _LABELS) or 1,
        looks={status: look for status, look in looks.items() if status in used},
        cells=cells,
        strips=strips,
        strips_left_out=len(troubled) - len(strips),
        minutes=[minutes[night] for night in nights],
        sections=sections(overview),
        most_entries=_MOST_ENTRIES,
        quarantines=overview.quarantines()[:_MOST_ENTRIES],
    )
    return page.encode()


def _plain(value: object) -> object:
    return one_line(value) if isinstance(value, str) else value


def _by_night(
    results: Sequence[StoredResult], nights: Sequence[date], mark_of: Callable[[StoredResult], _Mark]
) -> list[_Mark | None]:
    """A night with several runs shows the one that most calls for attention."""
    marks = defaultdict(list)
    for result in results:
        marks[day_of(result.run.started)].append(mark_of(result))
    return [min(marks[night], key=lambda mark: _ORDER.index(mark.status), default=None) for night in nights]


def _cell_mark(result: StoredResult) -> _Mark:
    reason = f": {result.reason}" if result.reason else ""
    return _Mark(result.status, f"at {source_of(result)}{reason}")


def _strip(troubled: Troubled, overview: Overview, nights: Sequence[date]) -> _Row:
    trail, (runs, failures) = troubled.trail, troubled.tally

    def mark_of(result: StoredResult) -> _Mark:
        if trail.test not in result.troubled:
            return _Mark("passed", f"at {source_of(result)}")
        trouble = result.troubled[trail.test]
        cards = ", ".join(dict.fromkeys(card.id for each in trouble.tries if each.errors for card in each.cards))
        note = f"at {source_of(result)}{f' on {cards}' if cards else ''}: {first_line(trouble.errors)}"
        return _Mark(_ON_A_CARD if overview.cards.blamed(result, trail.test) else trouble.status, note)

    about = f"{troubled.state}; failed {failures} of {counted(runs, 'run')}"
    if troubled.streak:
        about = failing_since(troubled.streak)
    return _Row(name_of(troubled), _by_night(trail.results, nights, mark_of), about, troubled.cell)
