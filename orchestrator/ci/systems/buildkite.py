"""Steps for `buildkite-agent pipeline upload`."""

import re
from collections.abc import Sequence

from orchestrator.ci import scripts
from orchestrator.ci.documents import Document
from orchestrator.ci.jobs import CiJob, Runner, System
from orchestrator.errors import Exit, InputError

# An upload takes 500 steps. The rest are the builds, two waits and the report.
SYSTEM = System("Buildkite", most_jobs=450)
# A job may upload 5,000 files. Past this, the logs are left with the test jobs, and the report goes without them.
_MOST_CELLS_WITH_LOGS = 500
_GET_PLAN = f"buildkite-agent artifact download '{scripts.PLAN}/*' ."
_GET_RESULTS = f"buildkite-agent artifact download --include-retried-jobs '{scripts.RESULTS}/**/*' ."
_ANNOTATE = f"trap 'buildkite-agent annotate --context hwmatrix < {scripts.REPORT}/summary.md || true' EXIT"
_WAIT: Document = {"wait": None, "continue_on_failure": True}


def pipeline(tests: Sequence[CiJob], builds: Sequence[CiJob], file: str) -> Document:
    """For `hwmatrix ci`: each step's command says all that it does."""
    # If a build fails, the tests build for themselves, and their results say why they could not.
    steps: list[Document | str] = [_job("build", job, scripts.build(job, file)) | {"soft_fail": True} for job in builds]
    if builds:
        steps.append("wait")
    for job in tests:
        command = scripts.run(job, file, f"{job.name}-$BUILDKITE_JOB_ID")
        steps.append(_test(job, command) | {"soft_fail": [{"exit_status": Exit.NOTHING_RAN.value}]})
    report = _step("report", _GET_RESULTS, scripts.report()) | {"artifact_paths": [_report_files(tests)]}
    return {"steps": [*steps, _WAIT, report]}


def stages(tests: Sequence[CiJob], builds: Sequence[CiJob], *, must_build: bool) -> Document:
    """For `hwmatrix pipeline`. The tests run even if a build fails, but with `must_build` the build is then red."""
    building = [_job("build", job, _GET_PLAN, scripts.stage("build", job)) for job in builds]
    building = [step | {"soft_fail": not must_build} for step in building]
    testing = [_test(job, _GET_PLAN, scripts.stage("test", job)) for job in tests]
    report = _step("report", _GET_PLAN, *([_GET_RESULTS] if tests else []), _ANNOTATE, scripts.stage("report"))
    report["artifact_paths"] = [_report_files(tests), f"{scripts.HISTORY}/*"]
    return {"steps": [*(step for some in (building, testing) if some for step in (*some, _WAIT)), report]}


def _test(job: CiJob, *commands: str) -> Document:
    return _job("test", job, *commands) | {"artifact_paths": [f"{scripts.RESULTS}/**/*"]}


def _report_files(tests: Sequence[CiJob]) -> str:
    has_logs = sum(len(job.cells) for job in tests) <= _MOST_CELLS_WITH_LOGS
    return f"{scripts.REPORT}/{'**/*' if has_logs else '*'}"


def literal(text: str) -> str:
    """Text that is the same after the upload has put in its variables."""
    if re.search(r"(?<!\\)(\\\\)*\\\$", text):
        raise InputError(f"Buildkite has no way to write a backslash before a dollar sign, as in {text!r}; rename it")
    return text.replace("$", "$$")


def _step(label: str, *commands: str) -> Document:
    return {"label": literal(label), "command": literal("\n".join([scripts.INSTALL, *commands]))}


def _job(kind: str, job: CiJob, *commands: str) -> Document:
    return {
        **_step(f"{kind} {job.name}", *commands),
        **({"agents": _agents(job.runner)} if job.runner else {}),
        "retry": {"automatic": [{"exit_status": Exit.MACHINE.value, "limit": 2}]},
    }


def _agents(runner: Runner) -> dict[str, str]:
    """KEY=VALUE is an agent's tag. The first other label is the queue, if none is named; the rest must be `true`."""
    tags = dict(label.split("=", 1) for label in runner if "=" in label)
    for label in runner:
        if "=" not in label:
            tags.update({label: "true"} if "queue" in tags else {"queue": label})
    return {literal(key): literal(value) for key, value in tags.items()}
