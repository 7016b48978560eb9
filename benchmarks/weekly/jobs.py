"""Executes CI jobs with their faults, and reruns a red one whole unless a test is really broken."""

import subprocess
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import NamedTuple

from weekly.events import Event
from weekly.project import Project, Row, Step, steps_in

Try = list[Step]


class Job(NamedTuple):
    row: Row
    command: str
    #: The same for jobs that run the same tests, in whichever row or run.
    work: Hashable
    #: The same for jobs that deal with a failure in the same way.
    manner: Hashable = None


class Jobs:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._done: dict[Hashable, list[Try]] = {}
        self.executed = 0

    def tries(self, job: Job, event: Event) -> list[Try]:
        """A job is executed once with each set of faults. A lost runner costs the tests up to the one that it ran."""
        [clean] = self._once(job, {})
        own = {step.test for step in clean}
        faults = {test: kind for test, kind in faults_of(job, event).items() if test in own}
        tries = self._once(job, raised_by_tests(faults))
        lost = [clean[: index + 1] for index, step in enumerate(clean) if faults.get(step.test) == "lost"]
        return [*lost, *tries]

    def until_settled(self, job: Job, faults: Mapping[str, str], pace: float = 0) -> tuple[list[Try], Path]:
        """Its tries, and the folder in which they left their results."""
        folder = self._project.begin_job(faults, pace)
        tries: list[Try] = []
        while True:
            is_green = self.execute(job.command, folder, len(tries) + 1)
            tries.append(steps_in(folder)[sum(map(len, tries)) :])
            met = {step.fault for step in tries[-1] if step.fault}
            if is_green and "broken" in met:
                raise SystemExit(f"{job.command} passed with a broken test")
            if is_green or "broken" in met:
                return tries, folder
            if not met:
                raise SystemExit(f"{job.command} failed with no fault:\n{(folder / 'output').read_text()[-3000:]}")

    def execute(self, command: str, folder: Path, number: int = 1) -> bool:
        self.executed += 1
        own = {"WEEK_JOB": folder, "OUT": folder / f"results-{number}", "HWMATRIX_HISTORY": folder / "history.db"}
        env = self._project.env | {name: str(path) for name, path in own.items()}
        with (folder / "output").open("w") as log:
            done = subprocess.run(command, shell=True, cwd=self._project.root, env=env, stdout=log, stderr=log)
        return done.returncode == 0

    def _once(self, job: Job, faults: Mapping[str, str]) -> list[Try]:
        key = (job.work, job.manner, frozenset(faults.items())) if faults else job.work
        if key not in self._done:
            self._done[key], _ = self.until_settled(job, faults)
        return self._done[key]


def faults_of(job: Job, event: Event) -> dict[str, str]:
    return {fault.test: fault.kind for fault in event.faults if fault.row == job.row}


def raised_by_tests(faults: Mapping[str, str]) -> dict[str, str]:
    """A lost runner is only modelled."""
    return {test: kind for test, kind in faults.items() if kind != "lost"}
