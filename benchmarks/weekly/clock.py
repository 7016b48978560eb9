"""Holds the model against the clock: one suite in Docker, with tests that really sleep, on a few runners."""

import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import tell

from weekly.events import Event
from weekly.jobs import Job, Jobs
from weekly.pool import Bill, Spell, waits
from weekly.project import Project
from weekly.sides import Pipeline, Plain, play_a_night

SUITE, RUNNERS = "moe", 2
#: An hour of tests sleeps for a minute.
PACE = 1 / 60


def check(folder: Path, data: Path) -> None:
    project = Project(folder, data, gpus=["cpu"])
    project.tests = {SUITE: project.tests[SUITE]}
    project.write("matrix.yaml", project.matrix(mounts=[f"{project.jobs}:{project.jobs}:rw"]))
    project.commit()
    project.env["HWMATRIX_BACKEND"] = "docker"
    project.use_bootstrap_base()
    jobs, night = Jobs(project), Event("night", 0)
    play_a_night(project, jobs, night)

    mounts = f"-v {project.root}:/project:ro -v {project.jobs}:{project.jobs}"
    start = f"docker run --rm --init {mounts} -e WEEK_JOB -w /project {project.image()}"
    plain = [job._replace(command=f"{start} {job.command}") for job in Plain().plan(project, night)]
    tests = list(project.tests[SUITE])
    faults = {tests[len(tests) // 2]: "device"}
    for name, planned in (("plain", plain), ("hwmatrix", Pipeline().plan(project, night))):
        _compare(name, jobs, planned, faults)


def _compare(name: str, jobs: Jobs, planned: Sequence[Job], faults: dict[str, str]) -> None:
    """The model gets the tests' stated times, and what a job takes here when its tests take none."""

    def timed(job: Job, faults: dict[str, str], pace: float) -> tuple[list[float], float]:
        began = time.perf_counter()
        tries, _ = jobs.until_settled(job, faults if job.row == planned[0].row else {}, pace)
        return [sum(step.seconds for step in steps) for steps in tries], time.perf_counter() - began

    with ThreadPoolExecutor(RUNNERS) as runners:
        overhead = statistics.median(seconds for _, seconds in runners.map(lambda job: timed(job, {}, 0), planned))
        stated = [tries for tries, _ in runners.map(lambda job: timed(job, faults, 0), planned)]
        began = time.perf_counter()
        held = sum(seconds for _, seconds in runners.map(lambda job: timed(job, faults, PACE), planned))
        wait = time.perf_counter() - began
    bill = Bill(0, [Spell("cpu", tuple(overhead + PACE * each for each in tries)) for tries in stated])
    print(f"{name}: {len(planned)} jobs, each of which takes {overhead:.1f} s beside its tests")
    tell(f"{name}, runners' time: the model / the clock", bill.gpu_seconds, held, None)
    tell(f"{name}, the wait: the model / the clock", waits([bill], RUNNERS)[0], wait, None)
