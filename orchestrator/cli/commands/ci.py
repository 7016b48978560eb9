"""hwmatrix ci"""

import argparse
import sys
from functools import partial
from pathlib import Path

from orchestrator.ci import scripts
from orchestrator.ci.documents import as_json, as_yaml
from orchestrator.ci.jobs import plan_builds
from orchestrator.ci.planning import SYSTEMS, JobPlanner, NoJobs, runner_from
from orchestrator.ci.systems import buildkite, github, gitlab
from orchestrator.cli.options import add_changed, add_cover, add_words, change_of, project_of
from orchestrator.errors import Exit, InputError
from orchestrator.machine_settings import machine_settings
from orchestrator.util.text import escape_line, print_lines

EXAMPLES = """\
examples:
  hwmatrix ci github L0 --cover 2                 a matrix, for fromJSON
  hwmatrix ci github --comment="/ci a100 L1"      what a comment asks for
  hwmatrix ci gitlab --durations results.json     a child pipeline of balanced jobs
  hwmatrix ci buildkite | buildkite-agent pipeline upload

With no job to print, the exit code is 5."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("system", choices=list(SYSTEMS))
    add_words(parser)
    add_cover(parser)
    add_changed(parser)
    parser.add_argument(
        "--comment", metavar="TEXT", help="a pull request's comment, such as '/ci a100', which narrows SEL"
    )
    parser.add_argument("--durations", type=Path, metavar="FILE", help="an earlier results.json, to balance the jobs")
    parser.add_argument(
        "--builds", action="store_true", help="with github: print the jobs that build the images, not those that test"
    )
    parser.add_argument(
        "--build-runner",
        default="",
        metavar="LABELS",
        help="the labels, with commas, of the runner that builds the images",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of YAML (for github it is always JSON)")


def execute(options: argparse.Namespace) -> int:
    if options.builds and options.system != "github":
        raise InputError(f"--builds is for github; the {options.system} pipeline has them if HWMATRIX_REGISTRY is set")
    project = project_of(options)
    planner = JobPlanner(project, SYSTEMS[options.system], options.durations or {})
    words = [word for word in options.selection if word.strip()]
    select = partial(project.select, words, cover=options.cover, change=change_of(project, options))
    selection = select() if options.comment is None else planner.asked_in(options.comment, select)
    print_lines(map(escape_line, selection.notices), sys.stderr)
    tests = planner.tests(selection)
    cells = list({cell.id: cell for job in tests for cell in job.cells}.values())
    builds = plan_builds(cells, SYSTEMS[options.system], runner_from(options.build_runner))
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
