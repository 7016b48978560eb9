"""What a bisection has done for it: runs of the cell with other versions or at other commits, and lists of releases."""

import dataclasses
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from packaging.version import Version

from orchestrator.bisect.notes import Notes
from orchestrator.bisect.steps import Inconclusive, is_the_machines
from orchestrator.errors import MACHINE_CAUSES, Cancelled, InputError, MachineError, NotBuilt, Refusal
from orchestrator.packages.indexes.releases import list_releases
from orchestrator.plan.cell import Cell, Pins, Selection
from orchestrator.plan.environment import environment_spec
from orchestrator.project import Project
from orchestrator.report.watch import watch_run, watched_session
from orchestrator.reproduce.cells import advice_on_hardware, nearest_cell, one_cell
from orchestrator.results.record import CellResult
from orchestrator.run.building.builds import prebuild
from orchestrator.run.folder import output_folder
from orchestrator.run.options import RunOptions
from orchestrator.run.session import RunSession
from orchestrator.source.from_commit import project_at
from orchestrator.util.paths import write_atomically
from orchestrator.util.text import escape_line


class CellChoice(NamedTuple):
    id: str
    #: If set, the nearest cell on this hardware runs in its place.
    hardware: str | None

    def cell_in(self, project: Project) -> Cell:
        cell = one_cell(project, [self.id])
        return nearest_cell(project, cell, self.hardware) if self.hardware else cell


class Untestable(Exception):
    """A commit of which the cell cannot even be planned."""


class Trials:
    """Each run gets a folder of its own in `out`."""

    def __init__(
        self,
        project: Project,
        choice: CellChoice,
        options: RunOptions,
        out: Path,
        notes: Notes,
        say: Callable[[str], None],
    ) -> None:
        self._project = project
        self._choice = choice
        self._cell = choice.cell_in(project)
        self._options = options
        self._out = out
        self._notes = notes
        self._say = say
        self._count = 0
        #: By folder, the command that repeats a step.
        self.repro: dict[str, str] = {}

    def run(self, pins: Pins, commit: str | None = None, *, again: bool = False) -> tuple[CellResult, str]:
        """The result, and its folder as it is shown. With no commit it is of the working tree."""
        self._count += 1
        if commit is None:
            result, folder = self._run(self._project, self._cell, pins)
        elif known := None if again else self._notes.recall(commit, pins):
            result, folder = known
        else:
            with self._at(commit) as (project, cell):
                result, folder = self._run(project, cell, pins)
            if not (again or is_the_machines(result)):
                self._notes.remember(commit, pins, folder)
        self.repro[_shown(folder)] = result.repro
        return result, _shown(folder)

    @contextmanager
    def _at(self, commit: str) -> Iterator[tuple[Project, Cell]]:
        with ExitStack() as stack:
            try:
                root = stack.enter_context(project_at(self._project.root, commit))
                planned = self._planned_in(root, commit)
            except InputError as error:
                raise Untestable(str(error)) from None
            yield planned

    def _planned_in(self, root: Path, commit: str) -> tuple[Project, Cell]:
        """By the commit's own matrix file, which may be what broke the cell; by today's if that lacks the cell."""
        today, file = self._project, root / self._project.file.name
        with suppress(InputError):
            project = Project(file)
            return project, self._choice.cell_in(project)
        self._say(f"note: the {file.name} of {commit[:12]} does not give {self._cell.id}, so the current one is used")
        for each in (today.file, *today.root.glob("images/*.yaml")):
            twin = root / each.relative_to(today.root)
            if twin.parent.resolve().is_relative_to(root):
                write_atomically(twin, each.read_bytes())
        project = Project(file)
        return project, self._choice.cell_in(project)

    def _run(self, project: Project, cell: Cell, pins: Pins) -> tuple[CellResult, Path]:
        folder = output_folder(self._project.root, self._out / f"step-{self._count}")
        is_of_a_commit = project is not self._project
        options = dataclasses.replace(
            self._options,
            out=folder,
            words=(cell.id,),
            rebuild=self._options.rebuild and self._count == 1,
            refresh=self._options.refresh and self._count == 1,
            # At a commit, another failure must not cut the search for the one that is sought short.
            until_fail=self._options.repeat != 1 and not is_of_a_commit,
            repro=(*self._options.repro, "--from", _shown(folder)),
            is_at_base=is_of_a_commit,
            unexcused=True,
        )
        run = watch_run(project, Selection(cells=(replace(cell, pins=pins),), picks_hardware=True), options)
        if run.results.interrupted:
            raise KeyboardInterrupt
        result = run.results.cells[0]
        if result.status == "unavailable":
            advice = advice_on_hardware(run.executor.session, cell)
            raise MachineError("\n".join(filter(None, [f"{cell.id}: {result.reason}", advice])))
        return result, folder

    def installs(self, pins: Pins) -> bool:
        """Whether the packages install, so that a failed build was the project's own."""
        settings = self._cell.settings
        if not (settings.install or settings.prepare):
            return False
        bare = replace(self._cell, pins=pins, settings=replace(settings, install=(), prepare=()))
        with self._between_runs() as session:
            built = prebuild(session, [bare])[bare.id]
        if isinstance(built, Refusal) and built.cause in MACHINE_CAUSES:
            raise MachineError(
                escape_line(f"The bisection stops, since the packages cannot be fetched: {built.reason}")
            )
        return not isinstance(built, Refusal)

    def releases(self, name: str, ends: tuple[Version, Version], python: str | None) -> list[Version]:
        spec = environment_spec(self._cell)
        with self._between_runs() as session:
            try:
                return list_releases(session.context(), spec, name, ends, python or platform.python_version())
            except NotBuilt as failure:
                error = MachineError if failure.cause in MACHINE_CAUSES else Inconclusive
                raise error(escape_line(f"The releases of {name} cannot be listed: {failure}")) from failure

    @contextmanager
    def _between_runs(self) -> Iterator[RunSession]:
        options = RunOptions(backends=self._options.backends, out=self._out, build_output=self._options.build_output)
        with watched_session(self._project, options, [self._cell]) as session:
            try:
                yield session
            except Cancelled:
                raise KeyboardInterrupt from None


def _shown(folder: Path) -> str:
    return os.path.relpath(folder) if folder.is_relative_to(Path.cwd()) else str(folder)
