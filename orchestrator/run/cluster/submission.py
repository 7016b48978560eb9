"""The record of a run that is on a cluster, and how its options and cells are read back from it."""

from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.backends.job import Environment
from orchestrator.plan.cell import Cell, Cut, ForBaseline, OnlyTests, Pins
from orchestrator.plan.verdicts import unexcused
from orchestrator.project import Project, open_project
from orchestrator.results.record import CellResult, Results
from orchestrator.run.executor import Submitted
from orchestrator.run.options import RunOptions

#: What a cell asks of the cluster, in the executor's own terms.
R = TypeVar("R")


class Planned(Struct, Generic[R], frozen=True, kw_only=True, omit_defaults=True):
    """What a cell's attempts need that the matrix file does not say."""

    request: R
    #: The name of the environment that was built for it, and its place in `Submission.environments`.
    environment: str | None = None
    built: int | None = None
    pins: Pins = Pins()
    for_baseline: ForBaseline = ForBaseline()
    only: OnlyTests | None = None
    #: For all of its chunks.
    cut: Cut | None = None


class Submission(Struct, Generic[R], kw_only=True):
    """A run that is on a cluster. Fields are only added, since hwmatrix may be upgraded while attempts wait."""

    #: Blank, but for the cells that need no attempt.
    results: Results
    #: The matrix file in the checkout.
    file: str
    backend: str
    args: tuple[str, ...]
    most_jobs: int | None
    fail_fast: bool
    cells: dict[str, Planned[R]]
    environments: list[Environment] = []
    repeat: int | None = 1
    until_fail: bool = False
    repro: tuple[str, ...] = ()
    unexcused: bool = False
    is_at_base: bool = False
    #: The variables of `pass_env` that had a value.
    secret_names: tuple[str, ...] = ()


def submitted_run(submission: Submission[Any], executor: str, source: Path, out: Path) -> Submitted:
    """`source` is the frozen project."""
    project = open_project(source / Path(submission.file).name)
    options = RunOptions(
        backends=(submission.backend,),
        executor=executor,
        out=out,
        args=submission.args,
        jobs=submission.most_jobs,
        fail_fast=submission.fail_fast,
        repeat=submission.repeat,
        until_fail=submission.until_fail,
        repro=submission.repro,
        is_at_base=submission.is_at_base,
    )
    cells = [
        (submitted_cell(project, submission, blank), _environment(submission, blank.id))
        for blank in submission.results.cells
        if blank.id in submission.cells
    ]
    return Submitted(project, options, submission.results, cells)


def submitted_cell(project: Project, submission: Submission[Any], blank: CellResult) -> Cell:
    """Planned from its axes, since `repro --hardware` makes cells that no selection has."""
    row = {name: value for name, value in blank.axes.items() if name != "suite"}
    [cell] = project.planner.plan([row], [project.planner.rules.suites[blank.axes["suite"]]]).cells
    planned = submission.cells[blank.id]
    cell = replace(cell, id=blank.id, pins=planned.pins, for_baseline=planned.for_baseline, only=planned.only)
    # A cell that was submitted whole stays so, whatever has been learnt of its length since.
    cell = replace(cell, cut=replace(planned.cut or Cut(count=1), index=blank.chunk[0] if blank.chunk else None))
    return unexcused(cell) if submission.unexcused else cell


def _environment(submission: Submission[Any], cell: str) -> Environment:
    planned = submission.cells[cell]
    if planned.built is None:
        return Environment(name=planned.environment or "", id="")
    return submission.environments[planned.built]
