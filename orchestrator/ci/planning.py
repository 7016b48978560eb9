"""From what was asked for to the test jobs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.ci import comments
from orchestrator.ci.jobs import CiJob, Runner, System, plan_tests
from orchestrator.ci.systems import buildkite, github, gitlab
from orchestrator.errors import Exit, HwmatrixError, InputError
from orchestrator.history.durations import read_durations, read_test_durations
from orchestrator.history.project_history import History
from orchestrator.plan.cell import Cell, Selection
from orchestrator.plan.cuts import Times
from orchestrator.plan.select import condition_writer
from orchestrator.plan.verdicts import in_force, utc_today
from orchestrator.project import Project

SYSTEMS = {"github": github.SYSTEM, "gitlab": gitlab.SYSTEM, "buildkite": buildkite.SYSTEM}


class NoJobs(HwmatrixError):
    """No system takes an empty pipeline, and none should be green."""

    exit_code = Exit.NOTHING_RAN


def runner_from(labels: str) -> Runner:
    return tuple(label.strip() for label in labels.split(",") if label.strip())


def runnable(selection: Selection) -> list[Cell]:
    return [cell for cell in selection.cells if not in_force(cell, utc_today()).skip]


def cells_to_run(selection: Selection) -> list[Cell]:
    if any(cell.cut for cell in selection.cells):
        raise InputError("'chunk:' names one job of a plan, and ci makes a whole plan; give the suite a `split`")
    if selection.part:
        raise InputError("'part:' names one job of a plan, and ci makes a whole plan; leave it out")
    if cells := runnable(selection):
        return cells
    raise NoJobs("no jobs: " + ("rules skip every selected cell" if selection.cells else "no cell is selected"))


class JobPlanner:
    def __init__(self, project: Project, system: System, recorded: Mapping[str, float] | Path) -> None:
        """`recorded` has the seconds by which jobs are balanced: by cell id, or in a file."""
        self._project = project
        self._system = system
        self._file = recorded if isinstance(recorded, Path) else None
        self._durations = read_durations(recorded) if isinstance(recorded, Path) else recorded

    def tests(self, selection: Selection) -> list[CiJob]:
        cells = cells_to_run(selection)
        speller = None
        if selection.cover is None and len(condition_writer.ids(cells)) > condition_writer.MOST_CHARACTERS:
            # A condition is exact only against the whole matrix, which may be too large to list.
            with suppress(InputError):
                speller = condition_writer.ConditionWriter(self._project.select().cells)
        return plan_tests(cells, self._system, self._durations, speller, self._times(cells))

    def asked_in(self, comment: str, select: Callable[..., Selection]) -> Selection:
        """What the comment's command leaves of `select()`."""
        asked = comments.selection_in(comment)
        if asked is None:
            raise NoJobs(f"no jobs: the comment has no line that starts with {comments.FORMS}")
        try:
            return select(within=asked or None)
        except InputError as unknown:
            # The names that people see on the pull request are those of jobs.
            try:
                jobs = self.tests(select())
            except HwmatrixError:
                raise unknown from None
        return select(within=comments.with_job_names(asked, jobs))

    def _times(self, cells: Sequence[Cell]) -> dict[str, Times]:
        """Of the cells with `split`. What the file says of one comes before this machine's history."""
        split = [cell for cell in cells if cell.settings.split]
        if not split:
            return {}
        history = History(self._project.file)
        given = read_test_durations(self._file, split) if self._file else {}
        whole = history.durations() | dict(self._durations)
        return {c.id: Times(given.get(c.id) or history.test_durations(c), whole.get(c.id)) for c in split}
