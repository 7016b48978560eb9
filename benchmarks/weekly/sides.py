"""The contenders: which jobs each starts for a run, and what they cost beside their tests."""

import json
import shlex
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple, Protocol

from orchestrator.results import store
from orchestrator.results.record import Results
from weekly import assumptions as given
from weekly.events import Event
from weekly.jobs import Job, Jobs, faults_of, raised_by_tests
from weekly.project import Project, Row

_JUDGING = "--baseline main --allow-known"


class Overheads(NamedTuple):
    """Seconds: on CPU runners before and after the GPU jobs, and in each of those."""

    before: float
    in_a_job: float
    after: float


class Side(Protocol):
    def plan(self, project: Project, event: Event) -> list[Job]: ...

    def overheads(self, has_jobs: bool) -> Overheads: ...


@dataclass(frozen=True)
class Plain:
    """A job for each row and suite. Tuned, it builds once and shards its long suites with pytest-split."""

    is_tuned: bool = False

    def plan(self, project: Project, event: Event) -> list[Job]:
        if event.kind != "night" and all(map(_is_not_tested, event.changed)):
            return []
        commands = []
        for suite in project.tests:
            count = project.chunks(suite) if self.is_tuned else 1
            shards = [f" -p pytest_split.plugin --splits {count} --group {n + 1}" for n in range(count)]
            commands += [project.pytest(suite) + (shard if count > 1 else "") for shard in shards]
        return [Job(row, command, work=command) for command in commands for row in project.rows]

    def overheads(self, has_jobs: bool) -> Overheads:
        return _building(once=self.is_tuned, has_jobs=has_jobs)


@dataclass(frozen=True)
class Pipeline:
    """The commands of the workflow that `hwmatrix init --ci github` writes. Each field switches a feature."""

    profile: bool = True
    changed: bool = True
    split: bool = True
    builds_once: bool = True
    keeps_passes: bool = True
    excuses_flakes: bool = True

    @property
    def file(self) -> str:
        return "unsplit.yaml" if not self.split else "matrix.yaml" if self.keeps_passes else "start-over.yaml"

    def plan(self, project: Project, event: Event) -> list[Job]:
        words = [f"--file={self.file}"]
        if event.kind == "pull request":
            words += ["pr"] * self.profile + ["--changed=main"] * self.changed
        if _durations(project).exists():
            words.append(f"--durations={_durations(project)}")
        printed = project.plan(f"hwmatrix ci github {shlex.join(words)} || [ $? = 5 ]")
        return [self._job(project, job["select"], event) for job in (json.loads(printed)["include"] if printed else [])]

    def overheads(self, has_jobs: bool) -> Overheads:
        before, in_a_job, _ = _building(once=self.builds_once, has_jobs=has_jobs)
        # The gate and the plan come first, and the report last.
        return Overheads(2 * given.SMALL_JOB + before, given.SET_UP_OF_HWMATRIX + in_a_job, given.SMALL_JOB)

    def _job(self, project: Project, select: str, event: Event) -> Job:
        chunk = [word for word in select.split() if word.startswith("chunk:")]
        [row] = [row for row in project.rows if _id_of(row) in select]
        suites = [suite for suite in project.tests if f"{_id_of(row)}{suite}" in select]
        judging = _JUDGING if self.excuses_flakes and event.kind == "pull request" else ""
        command = f'hwmatrix run --file={self.file} {shlex.quote(select)} --require-hardware {judging} --out "$OUT"'
        return Job(row, command, work=(*chunk, *suites), manner=(self.keeps_passes, judging))


def write_matrices(project: Project) -> None:
    project.write(Pipeline().file, project.matrix())
    project.write(Pipeline(split=False).file, project.matrix(split=False))
    project.write(Pipeline(keeps_passes=False).file, project.matrix(retry={"tests": "all"}))


def play_a_night(project: Project, jobs: Jobs, event: Event) -> None:
    """Every job of it, with red ones rerun. It leaves the history and the durations that the week starts from."""
    folders = [jobs.until_settled(job, faults_of(job, event))[1] for job in Pipeline().plan(project, event)]
    results = [each for folder in folders for each in sorted(folder.glob("results-*"))]
    for each in results:
        _set_the_clock(each)
    project.output(f"hwmatrix report {shlex.join(map(str, results))} --out {_durations(project).parent}")
    project.output(f"hwmatrix history add {_durations(project)}")


def judge(project: Project, jobs: Jobs, event: Event) -> tuple[bool, Results]:
    """Executes every job of a pull request once. Gives whether the report is green, and what it says."""
    results = []
    for job in Pipeline().plan(project, event):
        folder = project.begin_job(raised_by_tests(faults_of(job, event)))
        jobs.execute(job.command, folder)
        results.append(str(folder / "results-1"))
    # As in the workflow, the report's copy of the history also gets what the jobs ran at the base.
    at_base = "[ ! -d .hwmatrix/baselines ] || hwmatrix history add .hwmatrix/baselines"
    report = f"hwmatrix report {shlex.join(results)} {_JUDGING} --out {project.out}"
    is_green = jobs.execute(f"{at_base}; {report}", project.begin_job({}))
    return is_green, store.load(project.out)


def _set_the_clock(folder: Path) -> None:
    """The tests took no time, so each cell's attempt is given the time that they state."""
    results = store.load(folder)
    for cell in results.cells:
        cell.attempts[-1].seconds = sum(test.seconds for test in cell.tests)
    store.save(results, folder)


def _building(*, once: bool, has_jobs: bool) -> Overheads:
    if once:
        return Overheads(has_jobs * (given.JOB_START + given.INSTALL), given.JOB_START + given.PULL_OF_INSTALL, 0)
    return Overheads(0, given.JOB_START + given.INSTALL, 0)


def _is_not_tested(file: str) -> bool:
    return any(fnmatch(file, pattern) or file.startswith(f"{pattern}/") for pattern in given.NOT_TESTED)


def _id_of(row: Row) -> str:
    return f"{row.gpu}-toolkit_{row.toolkit}-"


def _durations(project: Project) -> Path:
    return project.root.parent / "last-night" / "results.json"
