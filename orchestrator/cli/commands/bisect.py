"""hwmatrix bisect"""

import argparse
import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from orchestrator.backends.api import BuildContext, Cancelled, NotBuilt
from orchestrator.bisect.bisection import Answer, Bisection, Inconclusive
from orchestrator.cli.options import positive
from orchestrator.cli.running import (
    add_build_options,
    backend_names,
    on_signals,
    output_folder,
    unopened_backend,
    watch_run,
)
from orchestrator.errors import MACHINE_CAUSES, Exit, InputError, MachineError, Problem
from orchestrator.packages.indexes.releases import list_releases
from orchestrator.packages.indexes.vendors import distribution
from orchestrator.plan.cell import Cell, Pins, Selection
from orchestrator.project import Project, open_project
from orchestrator.report.live import open_view
from orchestrator.reproduce.cells import advice_on_hardware, nearest_cell, one_cell
from orchestrator.reproduce.recorded_cell import open_recording, package_name, parse_version
from orchestrator.results.record import CellResult
from orchestrator.run.options import RunOptions
from orchestrator.run.prebuild import prebuild
from orchestrator.run.runner import new_context
from orchestrator.util.text import abbreviated_list, escape_line, print_json, print_lines, shorten

EXAMPLES = """\
examples:
  hwmatrix bisect mxnet1.9.1-unit --package numpy --good 1.23.2 --bad 1.26.4
  hwmatrix bisect jax_latest-a100-unit --good monday/ --bad tuesday/     over the packages that differ
  hwmatrix bisect jax_latest-a100-unit --good monday/ --bad tuesday/ --repeat 10 -- -k conv

The last line is the answer alone: the version, or without --package NAME==VERSION.
Exits 1 if there is none, and 3 if trouble with this machine stopped it.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cell", nargs="+", metavar="CELL", help="a cell's id, or words that select one cell")
    parser.add_argument("--package", metavar="P", help="the package whose releases to search")
    parser.add_argument("--good", required=True, help="a version that works; without --package, a run's results")
    parser.add_argument("--bad", required=True, help="a version that fails; without --package, a run's results")
    parser.add_argument("--repeat", type=positive, default=1, metavar="N", help="good means N passes in a row")
    parser.add_argument("--hardware", metavar="H", help="run the nearest cell on this hardware instead")
    add_build_options(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="for each step's results (default: .hwmatrix/repros/TIME)"
    )
    parser.add_argument("--json", action="store_true", help="print the answer and the steps as JSON")
    parser.set_defaults(args=[])


def execute(options: argparse.Namespace) -> int:
    project = open_project(options.file)
    named = one_cell(project, options.cell)
    cell = nearest_cell(project, named, options.hardware) if options.hardware else named
    versions = _versions(cell, options) if options.package is not None else None
    recorded = () if versions else _recorded_pins(named.id, options)
    stream = sys.stderr if options.json else sys.stdout

    def say(line: str) -> None:
        print_lines([escape_line(shorten(line))], stream)

    if cell is not named:
        say(f"note: on {options.hardware}, the nearest cell to {named.id} is {cell.id}")
    # A verdict on the whole cell would hide the very failure that is looked for.
    cell = replace(cell, verdicts=tuple(each for each in cell.verdicts if each.tests or each.kind == "skip"))
    names = backend_names(project, options)
    trials = _Trials(project, cell, options, names, output_folder(project, options.out, "repros"))
    bisection = Bisection(run=trials.run, installs=trials.installs, releases=trials.releases, say=say)
    answer = bisection.over_releases(*versions) if versions else bisection.over_packages(*recorded)
    if options.json:
        print_json(answer, sys.stdout)
        return Exit.OK
    last = answer.first_bad if versions else f"{answer.package}=={answer.first_bad}"
    print_lines([*map(escape_line, _account(answer, trials.repro)), last], sys.stdout)
    return Exit.OK


def _versions(cell: Cell, options: argparse.Namespace) -> tuple[str, Version, Version]:
    frameworks = {build.framework: distribution(build) for build in cell.builds}
    name = frameworks.get(options.package) or package_name(options.package)
    good, bad = parse_version(options.good), parse_version(options.bad)
    if name and good and bad and good != bad:
        return name, good, bad
    problems = [] if name else [f"--package: '{options.package}' is not a package's name, such as numpy"]
    for flag, text, version in (("--good", options.good, good), ("--bad", options.bad, bad)):
        if version is None:
            problems.append(f"{flag}: '{text}' is not a version, such as 1.26.4; results files go without --package")
    raise InputError(*problems or ["--good and --bad are the same version"])


def _recorded_pins(cell_id: str, options: argparse.Namespace) -> list[Pins]:
    pins: list[Pins] = []
    problems: list[Problem | str] = []
    for flag, text in (("--good", options.good), ("--bad", options.bad)):
        if parse_version(text) and not os.path.exists(text):
            problems.append(f"{flag}: {text} is a version; say of what with --package")
            continue
        try:
            recording = open_recording(Path(text), cell_id)
        except InputError as error:
            problems += error.problems
            continue
        if not recording.versions:
            problems.append(f"{flag}: {text} records no packages for {cell_id}, which was {recording.cell.status}")
        pins.append(recording.pins(with_image=False))
    if not problems and pins[0] == pins[1]:
        problems.append("both runs had the same packages in this cell; 'hwmatrix diff' shows what else changed")
    if problems:
        raise InputError(*problems)
    return pins


@dataclass
class _Trials:
    project: Project
    cell: Cell
    options: argparse.Namespace
    backends: tuple[str, ...]
    out: Path
    count: int = 0
    #: By folder, the command that repeats a step.
    repro: dict[str, str] = field(default_factory=dict)

    def run(self, pins: Pins) -> tuple[CellResult, str]:
        options = self.options
        self.count += 1
        folder = output_folder(self.project, self.out / f"step-{self.count}")
        shown = os.path.relpath(folder) if folder.is_relative_to(Path.cwd()) else str(folder)
        run_options = RunOptions(
            backends=self.backends,
            out=folder,
            words=(self.cell.id,),
            args=tuple(options.args),
            jobs=options.jobs,
            rebuild=options.rebuild and self.count == 1,
            repeat=options.repeat,
            until_fail=options.repeat > 1,
            repro=(*options.cell, *(("--hardware", options.hardware) if options.hardware else ()), "--from", shown),
        )
        selection = Selection(cells=(replace(self.cell, pins=pins),), picks_hardware=True)
        results = watch_run(
            self.project, selection, run_options, cell_output=options.verbose, build_output=options.verbose
        )
        if results.interrupted:
            raise KeyboardInterrupt
        result = results.cells[0]
        if result.status == "unavailable":
            with unopened_backend(self.project, self.backends[0]) as backend:
                advice = advice_on_hardware(self.project, self.cell, remote=backend.remote)
            raise MachineError("\n".join(filter(None, [f"{self.cell.id}: {result.reason}", advice])))
        self.repro[shown] = result.repro
        return result, shown

    def installs(self, pins: Pins) -> bool:
        settings = self.cell.settings
        if not (settings.install or settings.prepare):
            return False
        bare = replace(self.cell, pins=pins, settings=replace(settings, install=(), prepare=()))
        with self._context() as context:
            built = prebuild([bare], self.backends, context)[bare.id]
        if isinstance(built, NotBuilt) and built.cause in MACHINE_CAUSES:
            raise MachineError(escape_line(f"The bisection stops, since the packages cannot be fetched: {built}"))
        return not isinstance(built, NotBuilt)

    def releases(self, name: str, ends: tuple[Version, Version], python: str | None) -> list[Version]:
        with self._context() as context:
            try:
                return list_releases(context, self.cell, name, ends, python or platform.python_version())
            except NotBuilt as failure:
                error = MachineError if failure.cause in MACHINE_CAUSES else Inconclusive
                raise error(escape_line(f"The releases of {name} cannot be listed: {failure}")) from failure

    @contextmanager
    def _context(self) -> Iterator[BuildContext]:
        """For the work between steps."""
        stop, options = threading.Event(), RunOptions(backends=self.backends, out=self.out)
        with open_view(0, build_output=self.options.verbose) as view, on_signals(stop.set):
            try:
                yield new_context(self.project, (self.cell,), options, view, stop)[0]
            except Cancelled:
                raise KeyboardInterrupt from None


def _account(answer: Answer, repro: dict[str, str]) -> Iterator[str]:
    name = answer.package
    yield ""
    yield f"{name} {answer.first_bad} is the first release that fails; {answer.last_good} is the last that passes."
    if answer.skipped:
        yield f"The cause may be in one between them that could not be tested: {abbreviated_list(answer.skipped, 10)}"
    if answer.moved_with_it:
        yield f"These changed with it, so the cause may be in one of them: {abbreviated_list(answer.moved_with_it, 10)}"
    if not answer.same_failure:
        yield "It does not fail in the same way as the bad end, so a later release may break something else."
    yield f"To see it fail: {repro[answer.results]}"
