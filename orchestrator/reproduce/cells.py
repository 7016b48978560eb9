"""The one cell that is meant, and the nearest to it on other hardware."""

import shlex
from collections.abc import Sequence

from orchestrator.attempts.jobs import need_of
from orchestrator.errors import InputError, one_of, suggestion
from orchestrator.plan import explanation
from orchestrator.plan.cell import Cell
from orchestrator.plan.matrix.vocabulary import TOOLKITS
from orchestrator.plan.planner import describe
from orchestrator.plan.select.parser import SelectionParser
from orchestrator.project import Project
from orchestrator.run.session import RunSession
from orchestrator.run.sites import ThisMachine
from orchestrator.spec.conditions import quote
from orchestrator.util.text import counted

_OF_THE_HARDWARE = ("hardware", "name", *TOOLKITS.values())


def one_cell(project: Project, words: Sequence[str]) -> Cell:
    cells = project.select(words).cells
    if len(cells) == 1:
        return cells[0]
    typed = " ".join(words)
    if cells:
        choices = one_of([cell.id for cell in cells], listed_by=f"`{shlex.join(['hwmatrix', 'list', *words])}`")
        raise InputError(f"'{typed}' selects {counted(len(cells), 'cell')}; name {choices}")
    condition = SelectionParser(project.planner).read(words).condition
    absent = next(explanation.absences(project.planner, condition), None)
    why = absent.reason if absent else explanation.why_nothing(project.planner, condition)
    raise InputError(f"'{typed}' is not a cell: {why}")


def nearest_cell(project: Project, cell: Cell, hardware: str) -> Cell:
    """The same frameworks, Python, other axes and suite: the file's own row if it has one, or else a new one."""
    if hardware not in project.catalog:
        raise InputError(f"--hardware: unknown hardware '{hardware}'{suggestion(hardware, project.catalog)}")
    if hardware == cell.hardware.name:
        return cell
    kept = _apart_from_hardware(cell)
    alike = project.select([f"{name} = {quote(value)}" for name, value in kept.items()]).cells
    found = [each for each in alike if each.hardware.name == hardware and _apart_from_hardware(each) == kept]
    if found:
        return max(reversed(found), key=lambda each: each.toolkit == cell.toolkit)
    row = {name: value for name, value in kept.items() if name != "suite"} | {"hardware": hardware}
    toolkit = TOOLKITS.get(project.catalog[hardware].vendor, "")
    suite = project.planner.rules.suites[cell.suite]
    for axes in [row | {toolkit: cell.axes[toolkit]}, row] if toolkit in cell.axes else [row]:
        plan = project.planner.plan([axes], [suite])
        if plan.cells:
            return plan.cells[0]
    why = plan.pruned[0].reason if plan.pruned else f"the suite '{cell.suite}' runs only when {suite.when}"
    raise InputError(f"--hardware: {describe(row)} cannot run: {why}")


def _apart_from_hardware(cell: Cell) -> dict[str, str]:
    return {name: value for name, value in cell.axes.items() if name not in _OF_THE_HARDWARE}


def advice_on_hardware(session: RunSession, cell: Cell) -> str | None:
    """What to do, if this machine lacks the cell's GPUs."""
    machine = ThisMachine(session, needs_gpus=True).gpus(session.unopened_backend().runtime.remote)
    present = [gpu.hardware for gpu in machine.gpus if gpu.hardware]
    needed = need_of(cell).least_gpus
    if present.count(cell.hardware.name) >= needed:
        return None
    usable = [name for name in dict.fromkeys(present) if present.count(name) >= needed]
    choices = " or ".join(f"--hardware {name}" for name in (*usable, "cpu"))
    return f"Run this on a machine with {needed} x {cell.hardware.name}, or add {choices} for the nearest cell here."
