"""A week of FlashInfer's CI: hwmatrix's pipeline against a plain matrix of `docker run pytest` jobs.

python benchmarks/week.py play DATA CLONE    the week; CLONE is a whole clone of flashinfer-ai/flashinfer
python benchmarks/week.py check DATA         the model of time against the clock, in Docker

recorded.py says what DATA holds. docs/contributing/week.md says what is executed, and what is modelled.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from weekly import assumptions as given
from weekly import clock, tables
from weekly.events import Event, Fault, week_of
from weekly.jobs import Jobs
from weekly.pool import Bill, Spell
from weekly.project import Project, Row
from weekly.sides import Pipeline, Plain, Side, judge, play_a_night, write_matrices
from weekly.stand_in import BREAKS
from weekly.tables import Outcome

SIDES: dict[str, Side] = {
    tables.PLAIN: Plain(),
    tables.TUNED: Plain(is_tuned=True),
    tables.OURS: Pipeline(),
    "  without the pr profile": Pipeline(profile=False),
    "  without --changed": Pipeline(changed=False),
    "  without split": Pipeline(split=False),
    "  building in every job": Pipeline(builds_once=False),
    "  retrying all tests": Pipeline(keeps_passes=False),
    "  rerunning known flakes": Pipeline(excuses_flakes=False),
}


def play(folder: Path, data: Path, clone: Path) -> None:
    project = Project(folder, data)
    write_matrices(project)
    project.commit()
    jobs = Jobs(project)
    events = week_of(project, clone)
    flakes = tuple(fault for event in events for fault in event.faults if fault.kind == "flake")
    play_a_night(project, jobs, Event("night", -given.DAY, faults=flakes))

    weeks: dict[str, list[Outcome]] = {name: [] for name in SIDES}
    for number, event in enumerate(events, 1):
        print(f"{number} of {len(events)}: a {event.kind}; {jobs.executed} jobs executed so far", file=sys.stderr)
        _check_out(project, event)
        if event.has("broken", "flake"):
            _print_verdict(project, jobs, event)
        for name, side in SIDES.items():
            weeks[name].append(_outcome(project, jobs, side, event))
    tables.print_all(weeks)


def _check_out(project: Project, event: Event) -> None:
    project.output("git switch --detach main" if event.kind == "pull request" else "git switch main")
    if event.kind != "night":
        project.commit([*event.changed, BREAKS] if event.has("broken") else event.changed)


def _print_verdict(project: Project, jobs: Jobs, event: Event) -> None:
    is_green, report = judge(project, jobs, event)
    story = "breaks tests" if event.has("broken") else "meets a known flake"
    print(f"the pull request that {story} is {'green' if is_green else 'red'}")
    for cell in report.cells:
        for test in cell.tests:
            if test.status == "failed":
                print(f"  {test.standing}: {test.id} in {cell.id}", flush=True)


def _outcome(project: Project, jobs: Jobs, side: Side, event: Event) -> Outcome:
    planned = side.plan(project, event)
    before, in_a_job, after = side.overheads(has_jobs=bool(planned))
    spells, ran = [], set()
    for job in planned:
        tries = jobs.tries(job, event)
        spells.append(Spell(job.row.gpu, tuple(in_a_job + sum(step.seconds for step in each) for each in tries)))
        ran |= {(job.row, step.test) for each in tries for step in each}
    suites = [tests for tests in project.tests.values() if any(test in tests for _, test in ran)]
    _require_whole_cells(project, ran)
    met: frozenset[Fault] = frozenset(fault for fault in event.faults if (fault.row, fault.test) in ran)
    return Outcome(event, Bill(event.time, spells, before, after), len(suites), met)


def _require_whole_cells(project: Project, ran: set[tuple[Row, str]]) -> None:
    """No side may save time by losing tests."""
    for row in project.rows:
        for suite, tests in project.tests.items():
            if 0 < sum((row, test) in ran for test in tests) < len(tests):
                raise SystemExit(f"only some tests of {suite} ran in {row}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    playing, checking = commands.add_parser("play"), commands.add_parser("check")
    for command in (playing, checking):
        command.add_argument("data", type=Path, metavar="DATA")
    playing.add_argument("clone", type=Path, metavar="CLONE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.command == "play":
            play(Path(folder), options.data, options.clone)
        else:
            clock.check(Path(folder), options.data)


if __name__ == "__main__":
    main()
