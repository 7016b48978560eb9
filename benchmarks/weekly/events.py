"""The week's runs: FlashInfer's real merges, and the faults that wait for whoever runs a test."""

import random
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from weekly import assumptions as given
from weekly.project import Project, Row


class Fault(NamedTuple):
    row: Row
    test: str
    kind: str


class Event(NamedTuple):
    kind: Literal["pull request", "push", "night"]
    #: Seconds since the week began.
    time: float
    changed: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()

    def has(self, *kinds: str) -> bool:
        return any(fault.kind in kinds for fault in self.faults)


def week_of(project: Project, clone: Path) -> list[Event]:
    """Each merge is tested once as a pull request, halfway from the merge before it, and once as a push."""
    events = [Event("night", day * given.DAY) for day in range(7)]
    before = 0.0
    for time, changed in _merges(clone):
        events += [Event("pull request", (before + time) / 2, changed), Event("push", time, changed)]
        before = time
    chance = random.Random(given.SEED)
    events.sort(key=lambda event: event.time)
    return _with_failures(project, [event._replace(faults=_trouble(project, chance)) for event in events])


def _merges(clone: Path) -> list[tuple[float, tuple[str, ...]]]:
    start = int(given.MONDAY.timestamp())
    log = ["git", "-C", str(clone), "log", "--first-parent", "--reverse", "--no-renames", "--name-only"]
    log += ["--format=%x00%ct", f"--since={start}", f"--until={start + 7 * given.DAY}", given.COMMIT]
    done = subprocess.run(log, capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(f"{clone} has no commits of that week; give a whole clone of FlashInfer\n{done.stderr}")
    commits = [list(filter(None, commit.splitlines())) for commit in done.stdout.split("\0")[1:]]
    return [(int(time) - start, tuple(changed)) for time, *changed in commits]


def _trouble(project: Project, chance: random.Random) -> tuple[Fault, ...]:
    """It strikes a test of one row, a long one more often, so a side that runs less meets less."""
    seconds = project.durations
    return tuple(
        Fault(chance.choice(project.rows), chance.choices(list(seconds), list(seconds.values()))[0], kind)
        for kind, rate in given.TROUBLE.items()
        if chance.random() < rate
    )


def _with_failures(project: Project, events: list[Event]) -> list[Event]:
    """Of the pull requests that edit a test file, the first breaks tests of its suite, and the second meets a flake."""
    candidates = (
        (index, untouched)
        for index, event in enumerate(events)
        if event.kind == "pull request" and (untouched := _beside_an_edited_test(project, event.changed))
    )
    for plant, (index, tests) in zip((_breaks, _flake), candidates, strict=False):
        events[index] = events[index]._replace(faults=(*events[index].faults, *plant(project.rows, tests)))
    return events


def _beside_an_edited_test(project: Project, changed: Iterable[str]) -> list[str]:
    """The tests of the first suite with an edited file, but not those in such a file."""
    edited = tuple(f"{file}::" for file in changed)
    for tests in project.tests.values():
        if any(test.startswith(edited) for test in tests):
            return [test for test in tests if not test.startswith(edited)]
    return []


def _breaks(rows: list[Row], tests: list[str]) -> list[Fault]:
    """One test fails everywhere, one for each GPU only on that GPU, and one for each row only in that row."""
    places = [rows, *([row for row in rows if row.gpu == gpu] for gpu in given.GPUS), *([row] for row in rows)]
    return [Fault(row, test, "broken") for place, test in zip(places, tests, strict=False) for row in place]


def _flake(rows: list[Row], tests: list[str]) -> list[Fault]:
    return [Fault(row, tests[0], "flake") for row in rows if row.gpu == given.GPUS[0]]
