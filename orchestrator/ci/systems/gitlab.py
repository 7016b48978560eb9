"""A child pipeline for GitLab."""

import re
from collections.abc import Sequence

from orchestrator.ci import scripts
from orchestrator.ci.documents import Document, as_yaml, refuse_above
from orchestrator.ci.jobs import CiJob, System
from orchestrator.errors import Exit, InputError

# Instances set their own limit on the jobs of a pipeline. This stays within the common 500, builds included.
SYSTEM = System("GitLab", most_jobs=450)
IMAGE = "python:3.12"
#: The artifact may take 5 MB, but by default GitLab reads no YAML file above 2 MB.
_MOST_BYTES = 2_000_000
#: Jobs of the generated file, and of its child.
PLAN_JOB, TRIGGER_JOB, REPORT_JOB = "hwmatrix plan", "hwmatrix", "report"

# The runner reads DOCKER_AUTH_CONFIG for itself; the Docker SDK wants the same text as a file, which must not outlast
# the job. All else comes along: the context says where a rootless or remote engine is.
_LOG_IN = """\
if [ -n "${DOCKER_AUTH_CONFIG:-}" ]; then
  runners_config=${DOCKER_CONFIG:-$HOME/.docker}
  export DOCKER_CONFIG="$PWD/.hwmatrix/docker"
  mkdir -p "$DOCKER_CONFIG"
  chmod 700 "$DOCKER_CONFIG"
  for entry in "$runners_config"/*; do
    if [ -e "$entry" ] && [ "${entry##*/}" != config.json ]; then ln -sf "$entry" "$DOCKER_CONFIG"; fi
  done
  if [ -z "${DOCKER_HOST:-}${DOCKER_CONTEXT:-}" ] && [ -r "$runners_config/config.json" ]; then
    DOCKER_CONTEXT=$(sed -n 's/.*"currentContext": *"\\([^"]*\\)".*/\\1/p' "$runners_config/config.json")
    export DOCKER_CONTEXT
  fi
  printenv DOCKER_AUTH_CONFIG > "$DOCKER_CONFIG/config.json"
fi"""


def pipeline(tests: Sequence[CiJob], builds: Sequence[CiJob], file: str) -> Document:
    """For `hwmatrix ci`: each job's script says all that it does."""
    jobs = {}
    for job in builds:
        # If it fails, the tests build for themselves, and their results say why they could not.
        jobs[f"build {job.name}"] = _job("build", job, scripts.build(job, file)) | {"allow_failure": True}
    for job in tests:
        script = scripts.run(job, file, f"{job.name}-$CI_JOB_ID")
        jobs[f"test {job.name}"] = _test(job, script) | {"allow_failure": {"exit_codes": [Exit.NOTHING_RAN.value]}}
    return _child(jobs | {REPORT_JOB: _report(scripts.report(), [scripts.REPORT])})


def stages(tests: Sequence[CiJob], builds: Sequence[CiJob], *, must_build: bool) -> Document:
    """For `hwmatrix pipeline`. The tests run even if a build fails, but with `must_build` the pipeline is then red."""
    # Only `needs` reaches the parent's artifacts, and a job that has it no longer waits for the stages before it.
    # So this job hands them on. It checks out too, which clears away what another pipeline left in its folder.
    jobs: dict[str, Document] = {
        "plan": {
            "stage": "plan",
            "image": IMAGE,
            "needs": [{"pipeline": "$PARENT_PIPELINE_ID", "job": PLAN_JOB}],
            "script": [f"ls {scripts.PLAN}"],
            "artifacts": {"paths": [scripts.PLAN], "expire_in": "1 week"},
        }
    }
    for job in builds:
        jobs[f"build {job.name}"] = _job("build", job, scripts.stage("build", job)) | {"allow_failure": not must_build}
    for job in tests:
        jobs[f"test {job.name}"] = _test(job, scripts.stage("test", job)) | {"when": "always"}
    return _child(jobs | {REPORT_JOB: _report(scripts.stage("report"), [scripts.REPORT, scripts.HISTORY])})


def _child(jobs: dict[str, Document]) -> Document:
    document: Document = {
        # Without this, a child of a merge request's pipeline has no jobs.
        "workflow": {"rules": [{"when": "always"}]},
        "stages": [*(["plan"] if "plan" in jobs else []), "build", "test", "report"],
        ".hwmatrix": {
            "image": IMAGE,
            "before_script": [scripts.INSTALL, _LOG_IN],
            "after_script": ["rm -rf .hwmatrix/docker"],
        },
        **jobs,
    }
    refuse_above(len(as_yaml(document)), _MOST_BYTES, "a GitLab child pipeline")
    return document


def _test(job: CiJob, command: str) -> Document:
    return _job("test", job, command) | {"artifacts": {"when": "always", "paths": [scripts.RESULTS]}}


def _report(command: str, kept: list[str]) -> Document:
    return {
        "extends": ".hwmatrix",
        "stage": "report",
        "when": "always",
        "script": [command],
        "artifacts": {"when": "always", "paths": kept, "reports": {"junit": f"{scripts.REPORT}/junit.xml"}},
    }


def _job(stage: str, job: CiJob, command: str) -> Document:
    if expanded := [label for label in job.runner if re.search(r"\$|%\w+%", label)]:
        raise InputError(f"GitLab would read a variable in the runner {expanded[0]!r}; use a tag without $ and %")
    return {
        "extends": ".hwmatrix",
        "stage": stage,
        **({"tags": list(job.runner)} if job.runner else {}),
        "script": [command],
        "retry": {"max": 2, "exit_codes": [Exit.MACHINE.value]},
    }
