"""hwmatrix bisect"""

import argparse
import dataclasses
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from orchestrator.bisect.bisection import Answer, Bisection
from orchestrator.bisect.trials import Trials
from orchestrator.cli.options import positive
from orchestrator.cli.running import add_build_options, add_executor_option, build_options_of
from orchestrator.errors import Exit, InputError, Problem
from orchestrator.plan.cell import Cell, Pins
from orchestrator.project import open_project
from orchestrator.reproduce.cells import nearest_cell, one_cell
from orchestrator.reproduce.recorded_cell import open_recording, package_name, parse_version
from orchestrator.run.folder import output_folder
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
    add_executor_option(parser)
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
    out = output_folder(project.root, options.out, "repros")
    run_options = dataclasses.replace(
        build_options_of(project, options, out),
        chosen_backend=None,
        executor=options.on or "local",
        args=tuple(options.args),
        repeat=options.repeat,
        repro=(*options.cell, *(("--hardware", options.hardware) if options.hardware else ())),
    )
    trials = Trials(project, cell, run_options, out)
    bisection = Bisection(run=trials.run, installs=trials.installs, releases=trials.releases, say=say)
    answer = bisection.over_releases(*versions) if versions else bisection.over_packages(*recorded)
    if options.json:
        print_json(answer, sys.stdout)
        return Exit.OK
    last = answer.first_bad if versions else f"{answer.package}=={answer.first_bad}"
    print_lines([*map(escape_line, _account(answer, trials.repro)), last], sys.stdout)
    return Exit.OK


def _versions(cell: Cell, options: argparse.Namespace) -> tuple[str, Version, Version]:
    frameworks = {build.framework: build.distribution for build in cell.builds}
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
