"""hwmatrix ci"""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from orchestrator.ci import comments, scripts
from orchestrator.ci.documents import as_json, as_yaml
from orchestrator.ci.jobs import CiJob, plan_builds, plan_tests
from orchestrator.ci.systems import buildkite, github, gitlab
from orchestrator.cli.options import add_changed, add_cover, add_words, change_of, project_of
from orchestrator.errors import Exit, HwmatrixError, InputError
from orchestrator.history.durations import read_durations, read_test_durations
from orchestrator.history.project_history import History
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell, Selection
from orchestrator.plan.cuts import Times
from orchestrator.plan.select import condition_writer
from orchestrator.plan.verdicts import in_force, utc_today
from orchestrator.project import Project
from orchestrator.util.text import escape_line, print_lines

EXAMPLES = """\
examples:
  hwmatrix ci github L0 --cover 2                 a matrix, for fromJSON
  hwmatrix ci github --comment="/ci a100 L1"      what a comment asks for
  hwmatrix ci gitlab --durations results.json     a child pipeline of balanced jobs
  hwmatrix ci buildkite | buildkite-agent pipeline upload

With no job to print, the exit code is 5."""

_SYSTEMS = {"github": github.SYSTEM, "gitlab": gitlab.SYSTEM, "buildkite": buildkite.SYSTEM}


class NoJobs(HwmatrixError):
    """No system takes an empty pipeline, and none should be green."""

    exit_code = Exit.NOTHING_RAN


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("system", choices=list(_SYSTEMS))
    add_words(parser)
    add_cover(parser)
    add_changed(parser)
    parser.add_argument("--comment", metavar="TEXT", help="a pull request's comment, whose command narrows SEL")
    parser.add_argument("--durations", type=Path, metavar="FILE", help="an earlier results.json, to balance the jobs")
    parser.add_argument("--builds", action="store_true", help="github: the jobs that build the images instead")
    parser.add_argument("--build-runner", default="", metavar="LABELS", help="where images are built, with commas")
    parser.add_argument("--json", action="store_true", help="JSON instead of YAML; github's matrix always is")


def execute(options: argparse.Namespace) -> int:
    if options.builds and options.system != "github":
        raise InputError(f"--builds is for github; the {options.system} pipeline has them if HWMATRIX_REGISTRY is set")
    project = project_of(options)
    selection = _selection(project, options)
    print_lines(map(escape_line, selection.notices), sys.stderr)
    tests = _tests(project, selection, options)
    cells = list({cell.id: cell for job in tests for cell in job.cells}.values())
    build_runner = tuple(label.strip() for label in options.build_runner.split(",") if label.strip())
    builds = plan_builds(cells, _SYSTEMS[options.system], build_runner)
    if options.system == "github":
        if options.builds and not builds:
            raise NoJobs("no jobs: none of the images can be built on a CPU runner")
        document = github.matrix(builds if options.builds else tests)
    else:
        pipeline = gitlab.pipeline if options.system == "gitlab" else buildkite.pipeline
        document = pipeline(tests, builds if machine_settings().registry else [], scripts.file_option(project.file))
    print(as_json(document) if options.json or options.system == "github" else as_yaml(document))
    thinned = f" (of {selection.uncovered_count:,}, by --cover {selection.cover})" if selection.uncovered_count else ""
    print(f"cells: {len(cells):,}{thinned}; test jobs: {len(tests)}", file=sys.stderr)
    return Exit.OK


def _selection(project: Project, options: argparse.Namespace) -> Selection:
    words = [word for word in options.selection if word.strip()]
    select = partial(project.select, words, cover=options.cover, change=change_of(project, options))
    selection = select() if options.comment is None else _asked_in_comment(project, select, options)
    if any(cell.cut for cell in selection.cells):
        raise InputError("'chunk:' names one job of a plan, and ci makes a whole plan; give the suite a `split`")
    if selection.part:
        raise InputError("'part:' names one job of a plan, and ci makes a whole plan; leave it out")
    return selection


def _asked_in_comment(project: Project, select: Callable[..., Selection], options: argparse.Namespace) -> Selection:
    asked = comments.selection_in(options.comment)
    if asked is None:
        raise NoJobs(f"no jobs: the comment has no line that starts with {comments.FORMS}")
    try:
        return select(within=asked or None)
    except InputError as unknown:
        # The names that people see on the pull request are those of jobs.
        try:
            jobs = _tests(project, select(), options)
        except HwmatrixError:
            raise unknown from None
    return select(within=comments.with_job_names(asked, jobs))


def _tests(project: Project, selection: Selection, options: argparse.Namespace) -> list[CiJob]:
    cells = [cell for cell in selection.cells if not in_force(cell, utc_today()).skip]
    if not cells:
        raise NoJobs("no jobs: " + ("rules skip every selected cell" if selection.cells else "no cell is selected"))
    durations = read_durations(options.durations) if options.durations else {}
    speller = None
    if selection.cover is None and len(condition_writer.ids(cells)) > condition_writer.MOST_CHARACTERS:
        # A condition is exact only against the whole matrix, which may be too large to list.
        with suppress(InputError):
            speller = condition_writer.ConditionWriter(project.select().cells)
    return plan_tests(cells, _SYSTEMS[options.system], durations, speller, _times(project, cells, options, durations))


def _times(
    project: Project, cells: Sequence[Cell], options: argparse.Namespace, durations: Mapping[str, float]
) -> dict[str, Times]:
    """Of the cells with `split`. What --durations says of one comes before this machine's history."""
    split = [cell for cell in cells if cell.settings.split]
    if not split:
        return {}
    history = History(project.file)
    given = read_test_durations(options.durations, split) if options.durations else {}
    whole = history.durations() | dict(durations)
    return {cell.id: Times(given.get(cell.id) or history.test_durations(cell), whole.get(cell.id)) for cell in split}
