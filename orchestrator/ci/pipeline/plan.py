"""Decides what one run of the pipeline builds and tests, and writes it down for the later stages."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from orchestrator.ci import scripts
from orchestrator.ci.jobs import CiJob, Runner, is_portable, plan_builds
from orchestrator.ci.planning import SYSTEMS, JobPlanner, cells_to_run, runnable, runner_from
from orchestrator.ci.services.service import Occasion
from orchestrator.errors import InputError
from orchestrator.history.project_history import History
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Selection
from orchestrator.plan.select.condition_writer import ids
from orchestrator.project import Project
from orchestrator.source.changes import base_of_change, change_since
from orchestrator.source.checkout import path_in_repository
from orchestrator.util.paths import write_atomically

PROFILE = "pr"
_FILE = Path(scripts.PLAN, "plan.json")


class PipelinePlan(msgspec.Struct, kw_only=True):
    system: str
    #: The matrix file, from the top of the repository.
    file: str
    #: The words after `hwmatrix`, by the name of the job.
    builds: dict[str, list[str]]
    tests: dict[str, list[str]]
    #: The options by which the tests and the report judge a change.
    judging: list[str]
    feeds_history: bool
    notices: list[str]
    not_selected: list[str]
    gpu_seconds_not_selected: float

    def save(self) -> None:
        write_atomically(_FILE, msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def load(cls) -> "PipelinePlan":
        try:
            return msgspec.json.decode(_FILE.read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            reason = getattr(error, "strerror", error)
            raise InputError(f"{_FILE}: {reason}; the plan job leaves it, so run the whole pipeline again") from None


class Planned(NamedTuple):
    plan: PipelinePlan
    builds: list[CiJob]
    tests: list[CiJob]


def plan_pipeline(project: Project, system: str, occasion: Occasion, *, on: str | None, has_images: bool) -> Planned:
    """`on` is the cluster, if one job is to run every cell there. `has_images` is whether a registry can serve."""
    history = History(project.file)
    planner = JobPlanner(project, SYSTEMS[system], history.durations())
    selection = _selection(project, planner, occasion)
    if selection.not_selected and not runnable(selection):
        tests = []
    else:
        tests = [_cluster_job(selection, on)] if on else planner.tests(selection)

    build_runner = _runner("HWMATRIX_BUILD_RUNNER")
    # A cluster's job holds no GPU, so it builds for itself unless another runner is named.
    builds_first = has_images and occasion.may_push and bool(build_runner or not on)
    builds = plan_builds(runnable(selection), SYSTEMS[system], build_runner) if builds_first else []

    is_night = occasion.kind == "night"
    judging = ["--baseline", base_of_change(occasion.target, project.file), "--allow-known"] if occasion.target else []
    testing = ["--require-hardware", *(["--on", on] if on else []), *judging]
    prices = history.prices()
    plan = PipelinePlan(
        system=system,
        file=path_in_repository(project.file),
        builds={job.name: _build_words(job, is_night) for job in builds},
        tests={job.name: ["run", job.select, *testing, *_freshness(job, builds, is_night)] for job in tests},
        judging=judging,
        feeds_history=occasion.kind in ("push", "night"),
        notices=list(selection.notices),
        not_selected=[each.suite for each in selection.not_selected],
        gpu_seconds_not_selected=sum(prices.get(cell, 0.0) for each in selection.not_selected for cell in each.cells),
    )
    return Planned(plan, builds, tests)


def _selection(project: Project, planner: JobPlanner, occasion: Occasion) -> Selection:
    if occasion.comment is not None:
        return planner.asked_in(occasion.comment, project.select)
    within = machine_settings().environ.get("HWMATRIX_SELECT", "").strip() or None
    if occasion.target is None:
        return project.select(within=within)
    words = [PROFILE] if PROFILE in project.spec.profiles else []
    return project.select(words, within=within, change=change_since(occasion.target, project.file))


def _cluster_job(selection: Selection, on: str) -> CiJob:
    cells = cells_to_run(selection)
    return CiJob(on, _runner("HWMATRIX_CLUSTER_RUNNER"), ids(cells), tuple(cells))


def _runner(variable: str) -> Runner:
    return runner_from(machine_settings().environ.get(variable, ""))


def _build_words(job: CiJob, is_night: bool) -> list[str]:
    """`install` lies on the source, which is otherwise kept out of the registry."""
    source = ["--source"] if any(cell.settings.install for cell in job.cells) else []
    return ["images", "push", job.select, *source, "--refresh" if is_night else "--pull"]


def _freshness(job: CiJob, builds: Sequence[CiJob], is_night: bool) -> list[str]:
    """Under --refresh a job pulls nothing, so only one whose images no other job builds is given it."""
    if builds and all(map(is_portable, job.cells)):
        return ["--pull"]
    return ["--refresh"] if is_night else []
