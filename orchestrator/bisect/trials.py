"""What a bisection has done for it: runs of the cell with other versions, and lists of releases."""

import dataclasses
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from orchestrator.bisect.bisection import Inconclusive
from orchestrator.errors import MACHINE_CAUSES, Cancelled, MachineError, NotBuilt, Refusal
from orchestrator.packages.indexes.releases import list_releases
from orchestrator.plan.cell import Cell, Pins, Selection
from orchestrator.plan.environment import environment_spec
from orchestrator.project import Project
from orchestrator.report.watch import watch_run, watched_session
from orchestrator.reproduce.cells import advice_on_hardware
from orchestrator.results.record import CellResult
from orchestrator.run.builds import prebuild
from orchestrator.run.folder import output_folder
from orchestrator.run.options import RunOptions
from orchestrator.run.session import RunSession
from orchestrator.util.text import escape_line


class Trials:
    """Each run gets a folder of its own in `out`."""

    def __init__(self, project: Project, cell: Cell, options: RunOptions, out: Path) -> None:
        self._project = project
        self._cell = cell
        self._options = options
        self._out = out
        self._count = 0
        #: By folder, the command that repeats a step.
        self.repro: dict[str, str] = {}

    def run(self, pins: Pins) -> tuple[CellResult, str]:
        """The result, and its folder as it is shown."""
        self._count += 1
        folder = output_folder(self._project.root, self._out / f"step-{self._count}")
        shown = os.path.relpath(folder) if folder.is_relative_to(Path.cwd()) else str(folder)
        options = dataclasses.replace(
            self._options,
            out=folder,
            words=(self._cell.id,),
            rebuild=self._options.rebuild and self._count == 1,
            refresh=self._options.refresh and self._count == 1,
            until_fail=self._options.repeat != 1,
            repro=(*self._options.repro, "--from", shown),
            unexcused=True,
        )
        run = watch_run(self._project, Selection(cells=(replace(self._cell, pins=pins),), picks_hardware=True), options)
        if run.results.interrupted:
            raise KeyboardInterrupt
        result = run.results.cells[0]
        if result.status == "unavailable":
            advice = advice_on_hardware(run.executor.session, self._cell)
            raise MachineError("\n".join(filter(None, [f"{self._cell.id}: {result.reason}", advice])))
        self.repro[shown] = result.repro
        return result, shown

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
