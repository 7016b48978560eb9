"""What one run of a cell is made of: the cell itself, or its chunks."""

from msgspec.structs import replace

from orchestrator.judging.proofs.tests_ran import is_narrowed
from orchestrator.plan.cell import Cell, Cut
from orchestrator.plan.cuts import chunks_wanted, cut_into
from orchestrator.run.session import RunSession


def pieces_of(cell: Cell, session: RunSession, room: int | None) -> list[Cell]:
    """`room` is how many could run at once."""
    cut = cell.cut or _cut_of(cell, session, room)
    if cut.count == 1 or cut.index:
        return [cell]
    return [replace(cell, cut=replace(cut, index=index)) for index in range(1, cut.count + 1)]


def _cut_of(cell: Cell, session: RunSession, room: int | None) -> Cut:
    options = session.options
    is_for_a_few_tests = bool((cell.only and cell.only.ids) or (options.repro and is_narrowed(cell, options.args)))
    if cell.settings.split is None or is_for_a_few_tests:
        return Cut(count=1)
    times = session.history.times(cell)
    return cut_into(chunks_wanted(cell, times, room), times)
