"""Splits a plan into parts that run apart, and names the plan so that a missing part is noticed."""

import hashlib
from collections.abc import Sequence

from orchestrator.errors import InputError
from orchestrator.plan.cell import Cell, Part
from orchestrator.plan.environment import environment_spec


def shard(cells: Sequence[Cell], index: int, count: int) -> tuple[tuple[Cell, ...], Part]:
    """Part `index` (from 1) of `count`, in the plan's order. Sizes differ by one cell at most."""
    if not 1 <= index <= count:
        raise InputError(f"there is no shard {index}/{count}; write I/N with I from 1 to N")
    # Cutting a line in which each image's cells stand together parts at most count - 1 images.
    line = sorted(cells, key=lambda cell: (image_key(cell), cell.id))
    size, extra = divmod(len(line), count)
    start, end = (size * part + min(part, extra) for part in (index - 1, index))
    chosen = {cell.id for cell in line[start:end]}
    return tuple(cell for cell in cells if cell.id in chosen), Part(index, count, plan_digest(cells))


def plan_digest(cells: Sequence[Cell]) -> str:
    """The same for the same cells, in any order."""
    return hashlib.sha256("\n".join(sorted(cell.id for cell in cells)).encode()).hexdigest()[:12]


def image_key(cell: Cell) -> str:
    """Equal for cells that install the same things. Those that share lower layers sort side by side."""
    return repr(environment_spec(cell, with_data=False))
