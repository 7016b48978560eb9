"""--cover: states the matrix and a selection as a covering problem."""

from collections.abc import Sequence
from functools import partial

from orchestrator.plan.cell import Cell, Verdict
from orchestrator.plan.cover.rows import cover, cover_rows
from orchestrator.plan.matrix.rows import Point, Rows, constraint, narrowed, size
from orchestrator.plan.matrix.vocabulary import TOOLKITS
from orchestrator.plan.planner import ID, Planner
from orchestrator.spec.conditions import Condition, Not, all_of


def thin(planner: Planner, condition: Condition, strength: int, selected: Sequence[Cell] | None) -> list[Cell]:
    """Few cells that have every combination of `strength` values.

    `selected` is the cells that the condition holds for, if they were listed.
    """
    included = {cell.id for cell in planner.included.cells}
    options = []
    if selected is not None:
        options.append(_subset(selected, strength, included))
    if ID not in condition.names() and (selected is None or len(options[0]) < len(selected)):
        built = _subset(_built(planner, condition, strength), strength, included)
        if selected is None:
            return built
        # Taken from the listed cells, which gives their order and proves that nothing is missing.
        chosen = {(planner.ids.identity(cell.axes), cell.suite) for cell in built}
        kept = {cell.id for cell in selected if (planner.ids.identity(cell.axes), cell.suite) in chosen}
        options.append(_subset(selected, strength, included | kept))
    return min(options, key=lambda cells: (sum(not _is_skipped(cell) for cell in cells), len(cells)))


def _skips_the_cell(verdict: Verdict | None) -> bool:
    """Whatever its `until`, since a cover must not depend on the date."""
    return verdict is not None and verdict.kind == "skip" and not verdict.tests and verdict.pending is None


def _is_skipped(cell: Cell) -> bool:
    return any(map(_skips_the_cell, cell.verdicts))


def _subset(cells: Sequence[Cell], strength: int, included: set[str]) -> list[Cell]:
    """A skipped cell tests nothing, so it stands only for combinations that no other cell has."""
    if strength >= max((len(cell.axes) for cell in cells), default=0):
        return list(cells)
    running = [cell for cell in cells if not _is_skipped(cell)]
    chosen: list[Cell] = []
    for pool in (running, cells) if len(running) < len(cells) else (cells,):
        kept = included.union(cell.id for cell in chosen)
        keep = [index for index, cell in enumerate(pool) if cell.id in kept]
        chosen = [pool[index] for index in cover_rows([cell.axes for cell in pool], strength, keep=keep)]
    return chosen


def _built(planner: Planner, condition: Condition, strength: int) -> list[Cell]:
    kept = [cell for cell in planner.included.cells if condition.holds(cell.facts)]
    cells: list[Cell] = []
    passes = [(condition, kept)]
    unskipped = [Not(rule.when) for rule in planner.rules.rules if _skips_the_cell(rule.verdict)]
    if unskipped:
        passes.insert(0, (all_of([condition, *unskipped]), [cell for cell in kept if not _is_skipped(cell)]))
    for wanted, seeds in passes:
        for rows in planner.blocks:
            if rows.has_product:
                found = _cover_block(planner, rows, wanted, strength, seeds + cells)
                cells += (planner.cell_at(rows, point) for point in found)
    return list({cell.id: cell for cell in cells + kept}.values())


def _cover_block(
    planner: Planner, rows: Rows, condition: Condition, strength: int, kept: Sequence[Cell]
) -> Sequence[Point]:
    domains, constraints = planner.search_space(rows, condition)
    domains = dict(domains)
    constraints += planner.valid(rows)
    for name in TOOLKITS.values():
        if name in domains:
            domains[name] = tuple(dict.fromkeys((*domains[name], None)))
            constraints.append(constraint(rows.domains.keys() & {name, "hardware"}, partial(_toolkit_fits, rows, name)))
    # What `include` adds to rows follows from their other values, but has to be covered like them.
    for name, values in rows.values.items():
        if name not in rows.own_axes:
            domains[name] = (*values, None)
            constraints.append(constraint({name, *rows.domains_for_axes([name])}, partial(_is_added, rows, name)))
    domains = narrowed(domains, constraints)
    if not size(domains):
        return []
    seeds = [rows.values_at(cell.axes, domains) for cell in kept]
    return cover(domains, strength, constraints=[each for each in constraints if len(each.axes) > 1], seeds=seeds)


def _toolkit_fits(rows: Rows, name: str, point: Point) -> bool:
    if TOOLKITS.get(rows.finder.vendor(point)) == name:
        return point[name] in rows.domains[name]
    return point[name] is None


def _is_added(rows: Rows, name: str, point: Point) -> bool:
    return rows.row(point).get(name) == point[name]
