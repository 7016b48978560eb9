"""hwmatrix bisect"""

import argparse
import dataclasses
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from packaging.version import Version

from orchestrator.bisect.between_runs import between_runs, package_search
from orchestrator.bisect.bisection import Answer
from orchestrator.bisect.commit_range import parse_range
from orchestrator.bisect.commit_search import CommitAnswer, CommitSearch
from orchestrator.bisect.notes import Notes
from orchestrator.bisect.steps import Inconclusive, Steps
from orchestrator.bisect.trials import CellChoice, Trials
from orchestrator.cli.headings import OUTPUT, under
from orchestrator.cli.options import add_one_cell, positive
from orchestrator.cli.running import add_build_options, add_executor_option, build_options_of
from orchestrator.errors import Exit, InputError, Problem
from orchestrator.plan.cell import Cell, Pins
from orchestrator.project import Project, open_project
from orchestrator.reproduce.cells import one_cell
from orchestrator.reproduce.recorded_cell import RecordedCell, open_recording, package_name, parse_version
from orchestrator.run.folder import output_folder
from orchestrator.util.text import abbreviated_list, escape_line, print_json, print_lines, shorten

EXAMPLES = """\
examples:
  hwmatrix bisect jax_latest-a100-unit --commits v1.2..HEAD              over commits; the checkout is not touched
  hwmatrix bisect mxnet1.9.1-unit --package numpy --good 1.23.2 --bad 1.26.4
  hwmatrix bisect jax_latest-a100-unit --good monday/ --bad tuesday/     over the commits or the packages that differ
  hwmatrix bisect jax_latest-a100-unit --good monday/ --bad tuesday/ --repeat 10 -- -k conv

The last line of output is the answer: a commit's hash, a version under --package, or else NAME==VERSION.
Exits 1 if there is no answer, and 3 if trouble with this machine stopped it.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CELL (--commits GOOD..BAD | [--package NAME] --good G --bad B) [options] [-- ARGS]"
    add_one_cell(parser)
    search = under(parser, "what to search")
    search.add_argument(
        "--commits", metavar="GOOD..BAD", help="the commits after GOOD, where it passes, up to BAD, where it fails"
    )
    search.add_argument("--package", metavar="NAME", help="the releases of this package between --good and --bad")
    search.add_argument(
        "--good", metavar="G", help="a version that passes; without --package, the results of a run that passed"
    )
    search.add_argument(
        "--bad", metavar="B", help="a version that fails; without --package, the results of a run that failed"
    )
    search.add_argument(
        "--repeat",
        type=positive,
        default=1,
        metavar="N",
        help="for a flaky failure: a step counts as good only after N passes in a row",
    )
    add_executor_option(parser)
    add_build_options(parser)
    output = under(parser, OUTPUT)
    output.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for each step's results (default: a new one in .hwmatrix)"
    )
    output.add_argument("--json", action="store_true", help="print the answer and the steps as JSON")
    parser.set_defaults(args=[])


def execute(options: argparse.Namespace) -> int:
    _check(options)
    project = open_project(options.file)
    choice = CellChoice(one_cell(project, options.cell).id, options.hardware)
    cell = choice.cell_in(project)
    commits = parse_range(project.root, options.commits) if options.commits is not None else None
    versions = _versions(cell, options) if options.package is not None else None
    recordings = [] if commits or versions else _recordings(choice.id, options)
    stream = sys.stderr if options.json else sys.stdout
    steps = Steps(say=lambda line: print_lines([escape_line(shorten(line))], stream))
    if cell.id != choice.id:
        steps.say(f"note: on {options.hardware}, the nearest cell to {choice.id} is {cell.id}")

    ends = (commits.good, commits.bad) if commits else [each.run.run for each in recordings]
    with _trials(project, choice, options, ends, steps) as trials:
        answer: Answer | CommitAnswer
        if commits:
            answer = CommitSearch(trials, steps, commits, Pins()).answer()
        elif versions:
            answer = package_search(trials, steps).over_releases(*versions)
        else:
            answer = between_runs(recordings[0], recordings[1], project.root, trials, steps)
    if options.json:
        print_json(answer, sys.stdout)
    elif isinstance(answer, CommitAnswer):
        print_lines([*map(escape_line, _account_of_commit(answer)), answer.first_bad], sys.stdout)
    else:
        last = answer.first_bad if versions else f"{answer.package}=={answer.first_bad}"
        print_lines([*map(escape_line, _account(answer, trials.repro)), last], sys.stdout)
    return Exit.OK


def _check(options: argparse.Namespace) -> None:
    given = [f"--{name}" for name in ("good", "bad", "package") if getattr(options, name) is not None]
    if options.commits is not None and given:
        raise InputError(f"--commits names both ends, so it cannot go with {' or '.join(given)}; drop one")
    if options.commits is None and (options.good is None or options.bad is None):
        raise InputError("say what to search: --commits GOOD..BAD, or both --good and --bad")


@contextmanager
def _trials(
    project: Project, choice: CellChoice, options: argparse.Namespace, ends: Sequence[str], steps: Steps
) -> Iterator[Trials]:
    """A search that ends, with an answer or without, leaves nothing to take up."""
    out = output_folder(project.root, options.out, "repros")
    run_options = dataclasses.replace(
        build_options_of(project, options, out),
        chosen_backend=None,
        executor=options.on or "local",
        args=tuple(options.args),
        repeat=options.repeat,
        repro=(*options.cell, *(("--hardware", options.hardware) if options.hardware else ())),
    )
    place = (project.file, project.file.read_bytes(), run_options.backends, run_options.executor)
    notes = Notes(place, choice, ends, options.args, options.repeat)
    if options.rebuild or options.refresh:
        notes.forget()
    if notes.exist():
        steps.say("Resuming an interrupted search: the commits that it tried are not run again.")
    try:
        yield Trials(project, choice, run_options, out, notes, steps.say)
    except (Inconclusive, InputError):
        notes.forget()
        raise
    notes.forget()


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


def _recordings(cell_id: str, options: argparse.Namespace) -> list[RecordedCell]:
    recordings = []
    problems: list[Problem | str] = []
    for flag, text in (("--good", options.good), ("--bad", options.bad)):
        if parse_version(text) and not os.path.exists(text):
            problems.append(f"{flag}: {text} is a version; name its package with --package")
            continue
        try:
            recording = open_recording(Path(text), cell_id)
        except InputError as error:
            problems += error.problems
            continue
        if not recording.versions:
            advice = "; search the commits instead, with --commits GOOD..BAD" if recording.run.commit else ""
            problems.append(
                f"{flag}: {text} records no packages for {cell_id}, which was {recording.cell.status}{advice}"
            )
        recordings.append(recording)
    if problems:
        raise InputError(*problems)
    return recordings


def _account_of_commit(answer: CommitAnswer) -> Iterator[str]:
    yield ""
    yield f"{answer.title} is the first commit with this failure; {answer.last_good[:12]} is the last without it:"
    yield f"  {shorten(answer.failure or '')}"
    if answer.skipped:
        names = abbreviated_list([commit[:12] for commit in answer.skipped], 10)
        yield f"The cause may be in one between them that could not be tested: {names}"
    elif answer.is_merge:
        yield "It is a merge, and neither of its parents has the failure."
    if answer.failing_later:
        yield f"These fail only after a later commit: {abbreviated_list(answer.failing_later)}"
    yield f"Its results are in {answer.results}"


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
