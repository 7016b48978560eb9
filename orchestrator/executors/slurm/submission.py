"""Reads a submitted run back: its options, and its cells as the frozen matrix file plans them."""

from pathlib import Path

from msgspec.structs import replace

from orchestrator.backends.job import Environment
from orchestrator.executors.slurm.folder import Folder, Submission
from orchestrator.plan.cell import Cell
from orchestrator.plan.verdicts import unexcused
from orchestrator.project import Project, open_project
from orchestrator.results.record import CellResult
from orchestrator.run.executor import Submitted
from orchestrator.run.options import RunOptions


def submitted_run(folder: Folder) -> Submitted:
    submission = folder.submission()
    project = open_project(folder.source / Path(submission.file).name)
    options = RunOptions(
        backends=(submission.backend,),
        executor="slurm",
        out=folder.out,
        args=submission.args,
        jobs=submission.most_jobs,
        fail_fast=submission.fail_fast,
        repeat=submission.repeat,
        until_fail=submission.until_fail,
        repro=submission.repro,
    )
    cells = [
        (submitted_cell(project, submission, blank), _environment(submission, blank.id))
        for blank in submission.results.cells
        if blank.id in submission.cells
    ]
    return Submitted(project, options, submission.results, cells)


def submitted_cell(project: Project, submission: Submission, blank: CellResult) -> Cell:
    """Planned from its axes, since `repro --hardware` makes cells that no selection has."""
    row = {name: value for name, value in blank.axes.items() if name != "suite"}
    [cell] = project.planner.plan([row], [project.planner.rules.suites[blank.axes["suite"]]]).cells
    planned = submission.cells[blank.id]
    cell = replace(cell, id=blank.id, pins=planned.pins, for_baseline=planned.for_baseline)
    return unexcused(cell) if submission.unexcused else cell


def _environment(submission: Submission, cell: str) -> Environment:
    planned = submission.cells[cell]
    if planned.built is None:
        return Environment(name=planned.environment or "", id="")
    return submission.environments[planned.built]
