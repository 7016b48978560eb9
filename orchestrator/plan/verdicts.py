"""Which of a cell's verdicts apply."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, timezone
from typing import NamedTuple, get_args

from msgspec.structs import replace

from orchestrator.hardware.model import Gpu
from orchestrator.plan.cell import Cell, Facts, Verdict, VerdictKind
from orchestrator.plan.frameworks.installed import installed_toolkit
from orchestrator.plan.matrix.vocabulary import TOOLKITS

_PRECEDENCE = get_args(VerdictKind)


class Verdicts(NamedTuple):
    """The verdicts in force on a cell: the strongest on the whole of it, and those on its tests."""

    whole: Verdict | None
    #: Strongest first.
    tests: tuple[Verdict, ...]

    @property
    def skip(self) -> Verdict | None:
        """The verdict that skips the whole cell."""
        return self.whole if self.whole and self.whole.kind == "skip" else None


def utc_today() -> date:
    return datetime.now(timezone.utc).date()


def facts_at_run_time(cell: Cell, packages: dict[str, str], gpus: Sequence[Gpu]) -> Facts:
    """The cell's facts, with what its environment and GPUs turned out to be. Its toolkit is the installed one."""
    facts = dict(cell.facts)
    if toolkit := installed_toolkit(cell, packages):
        facts[TOOLKITS[cell.hardware.vendor]] = (toolkit,)
    for name, values in (("driver", [gpu.driver for gpu in gpus]), ("firmware", [gpu.firmware for gpu in gpus])):
        if any(values):
            facts[name] = tuple(dict.fromkeys(filter(None, values)))
    return facts | {f"pip.{name}": (version,) for name, version in packages.items()}


def in_force(cell: Cell, today: date, facts: Facts | None = None) -> Verdicts:
    """The verdicts that apply to a cell today. Without run-time `facts`, rules that need them do not."""
    applying = [verdict for verdict in cell.verdicts if _applies(verdict, today, facts)]
    applying.sort(key=lambda verdict: _PRECEDENCE.index(verdict.kind))
    on_the_cell = [verdict for verdict in applying if not verdict.tests]
    on_tests = [verdict for verdict in applying if verdict.tests]
    return Verdicts(next(iter(on_the_cell), None), tuple(on_tests))


def _applies(verdict: Verdict, today: date, facts: Facts | None) -> bool:
    if has_expired(verdict, today):
        return False
    return verdict.pending is None or (facts is not None and verdict.pending.holds(facts))


def unexcused(cell: Cell) -> Cell:
    """Without the verdicts that would excuse a failure of the whole cell."""
    return replace(cell, verdicts=tuple(each for each in cell.verdicts if each.tests or each.kind == "skip"))


def expiry_notices(cells: Iterable[Cell], today: date) -> list[str]:
    expired = {verdict.place: verdict for cell in cells for verdict in cell.verdicts if has_expired(verdict, today)}
    return [
        f"{place}: this {verdict.kind} rule expired on {verdict.until} and no longer applies; remove it or move `until`"
        for place, verdict in expired.items()
    ]


def has_expired(verdict: Verdict, today: date) -> bool:
    return verdict.until is not None and today > verdict.until
