"""Why combinations are not cells, and where a cell's settings came from."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from orchestrator.errors import Place
from orchestrator.plan.cell import Cell
from orchestrator.plan.facts import Axes
from orchestrator.plan.matrix.rows import Point, Rows, points
from orchestrator.plan.matrix.vocabulary import TOOLKITS
from orchestrator.plan.planner import ID, Planner, named_ids
from orchestrator.plan.select.selection import matching
from orchestrator.plan.settings.merge import written_in
from orchestrator.spec.conditions import Condition, conjuncts


class Origin(Struct, frozen=True):
    """A setting of a cell, and the layers that made it, in order."""

    key: str
    value: Any
    sources: list[str]


class Absence(Struct, frozen=True):
    """A combination that is not a cell, and why."""

    axes: Axes
    reason: str


def origins(planner: Planner, cell: Cell) -> list[Origin]:
    rules = planner.rules
    suite = rules.suites[cell.suite]
    facts, gpu_rules = rules.facts(planner.finder.of_row(cell.row), suite)
    layers = rules.layers_of(suite, rules.outcome(facts, gpu_rules).rules)
    titles = ["defaults", f"suite {suite.name}"] + ["rule"] * (len(layers) - 2)
    found = []
    for key, written in written_in(layers).items():
        places = {each.place for each in written}
        sources = [
            f"{title}, {layer.places[key]}"
            for title, layer in zip(titles, layers, strict=True)
            if layer.places.get(key) in places
        ]
        if key == "gpus" and cell.hardware.vendor == "cpu":
            sources.append("ignored on the CPU")
        found.append(Origin(key, getattr(cell.settings, key), sources))
    return found


def included_at(planner: Planner, cell: Cell) -> Place | None:
    """The entry of `include` that made the cell's row, if one did."""
    for rows in planner.blocks:
        for axes, entry in rows.included:
            if axes == cell.row:
                return entry.place
    return None


def absences(planner: Planner, condition: Condition) -> Iterator[Absence]:
    """The combinations that a condition holds for, but that are not cells."""
    plan = matching(planner, condition)
    for row in plan.pruned:
        yield Absence(row.axes, f"pruned: {row.reason}")
    # Another block, or `include`, may bring back what one block excludes.
    settled = {cell.id for cell in plan.cells}
    settled.update(facts[ID][0] for row in plan.pruned for _, facts in planner.would_be(row.axes))
    for rows in planner.blocks:
        excluded = ((rows.row(point), rows.excluded_by(point)) for point in _points(planner, rows, condition))
        for axes, entry in (*((axes, None) for axes, _ in rows.included), *excluded):
            wanted = {
                facts[ID][0]: suite
                for suite, facts in planner.would_be(axes)
                if condition.holds(facts) and facts[ID][0] not in settled
            }
            settled.update(wanted)
            if wanted and entry:
                yield Absence(axes, f"excluded by {entry.place}: {entry.text}")
                continue
            for suite in wanted.values():
                place = suite.written.places.get("when")
                yield Absence({**axes, "suite": suite.name}, f"the suite's 'when' is false ({place}): {suite.when}")


def _points(planner: Planner, rows: Rows, condition: Condition) -> Iterator[Point]:
    if (ids := named_ids(condition)) is not None:
        for cell_id in ids:
            yield from (point for block, point in planner.locate(cell_id) if block is rows)
    elif rows.has_product:
        yield from points(planner.narrowed_domains(rows, condition))


def why_nothing(planner: Planner, condition: Condition) -> str:
    """Why a condition holds for no combination at all."""
    parts = [part for part in conjuncts(condition) if ID not in part.names()]
    for part in parts:
        if planner.example(part) is None:
            return f"no cell has {part}"
    reason = "no combination has all of this at once"
    if not condition.names().isdisjoint(TOOLKITS.values()):
        reason += "; only NVIDIA rows have 'cuda', and only AMD rows 'rocm'"
    return reason
