"""The cells that a request picks."""

from msgspec import structs

from orchestrator.errors import InputError
from orchestrator.plan.cell import Cell, LeftOut, Pruned, Selection
from orchestrator.plan.matrix.vocabulary import SUITE_FACTS
from orchestrator.plan.planner import ID, QUICK_TO_LIST, Plan, Planner, named_ids
from orchestrator.plan.select.changes import Change, Effect, effect_of
from orchestrator.plan.select.parser import Request
from orchestrator.spec.conditions import Condition, Not, OneOf, all_of, conjuncts
from orchestrator.util.text import abbreviated_list


def select(planner: Planner, request: Request, shard: tuple[int, int] | None = None) -> Selection:
    selection = Selection(cells=(), picks_hardware=request.picks_hardware, cover=request.cover, part=request.part)
    if request.cover is None:
        cells, pruned = matching(planner, request.condition)
        selection = structs.replace(selection, cells=tuple(cells), pruned=tuple(pruned))
    else:
        selection = _covered(planner, request.condition, request.cover, selection)
        selection = structs.replace(selection, covered_count=len(selection.cells))
    if request.cut:
        chunks = tuple(structs.replace(cell, cut=request.cut) for cell in selection.cells)
        selection = structs.replace(selection, cells=chunks)
    if shard is None:
        return selection
    if request.part:
        raise InputError("--shard cannot split a selection that is already one part of a plan")
    from orchestrator.plan.select import shards

    part_cells, part = shards.shard(selection.cells, *shard)
    return structs.replace(selection, cells=part_cells, part=part)


def select_for_change(planner: Planner, request: Request, shard: tuple[int, int] | None, change: Change) -> Selection:
    """Suites are left out before a cover is made, so that it covers those that remain."""
    paths = {name: suite.written.paths for name, suite in planner.rules.suites.items() if suite.written.paths}
    effect = effect_of(change, paths, planner.spec.ignore_changes)
    if not effect.left_out:
        notice = f"--changed leaves nothing out: {effect.reason}"
        return structs.replace(select(planner, request, shard), notices=(notice,))
    unaffected = OneOf.of("suite", effect.left_out)
    selection = select(planner, request._replace(condition=all_of([request.condition, Not(unaffected)])), shard)
    left_out = _left_out(planner, all_of([request.condition, unaffected]), effect)
    return structs.replace(selection, not_selected=left_out, notices=tuple(map(_in_words, left_out)))


def _left_out(planner: Planner, condition: Condition, effect: Effect) -> tuple[LeftOut, ...]:
    if planner.is_huge:
        return tuple(LeftOut(suite, (), effect.reason) for suite in effect.left_out)
    ids: dict[str, list[str]] = {}
    for cell in matching(planner, condition).cells:
        ids.setdefault(cell.suite, []).append(cell.id)
    return tuple(LeftOut(suite, tuple(ids[suite]), effect.reason) for suite in ids)


def _in_words(left_out: LeftOut) -> str:
    cells = f" ({abbreviated_list(left_out.cells)})" if left_out.cells else ""
    return f"not selected: the suite {left_out.suite}{cells}, since {left_out.reason}"


def matching(planner: Planner, condition: Condition) -> Plan:
    plan = _candidates(planner, condition)
    if not conjuncts(condition):
        return plan
    by_id = ID in condition.names()

    def holds(cell: Cell) -> bool:
        return condition.holds(cell.facts | {ID: (cell.id,)} if by_id else cell.facts)

    by_suite = not condition.names().isdisjoint(SUITE_FACTS)

    def would_hold(row: Pruned) -> bool:
        return any(
            condition.holds(facts) and (not by_suite or suite.when.holds(facts))
            for suite, facts in planner.would_be(row.axes)
        )

    return Plan(list(filter(holds, plan.cells)), list(filter(would_hold, plan.pruned)))


def _candidates(planner: Planner, condition: Condition) -> Plan:
    if not planner.is_huge:
        return planner.everything
    if (ids := named_ids(condition)) is None:
        return planner.around(condition)
    located = [found for cell_id in ids for found in planner.locate(cell_id)]
    from_products = [rows.row(point) for rows, point in located if rows.excluded_by(point) is None]
    return planner.plan(from_products + [axes for rows in planner.blocks for axes, _ in rows.included])


def _covered(planner: Planner, condition: Condition, strength: int, selection: Selection) -> Selection:
    from orchestrator.plan.cover.thinning import thin

    if strength < 1:
        raise InputError(f"--cover takes a whole number above zero, not {strength}")
    if ID not in condition.names() and planner.combinations(condition) > QUICK_TO_LIST:
        return structs.replace(selection, cells=tuple(thin(planner, condition, strength, None)))
    cells, pruned = matching(planner, condition)
    thinned = tuple(thin(planner, condition, strength, cells))
    return structs.replace(selection, cells=thinned, pruned=tuple(pruned), uncovered_count=len(cells))
