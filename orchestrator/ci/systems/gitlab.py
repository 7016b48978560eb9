"""A child pipeline for GitLab."""

import re
from collections.abc import Sequence
from textwrap import indent

from orchestrator.ci import scripts
from orchestrator.ci.documents import Document, as_yaml, refuse_above
from orchestrator.ci.jobs import CiJob, System
from orchestrator.errors import Exit, InputError

# Instances set their own limit on the jobs of a pipeline. This stays within the common 500, builds included.
SYSTEM = System("GitLab", most_jobs=450)
IMAGE = "python:3.12"
#: The artifact may take 5 MB, but by default GitLab reads no YAML file above 2 MB.
_MOST_BYTES = 2_000_000

# The runner reads DOCKER_AUTH_CONFIG for itself; the Docker SDK wants the same text as a file.
_LOG_IN = f"""\
if [ -n "${{DOCKER_AUTH_CONFIG:-}}" ]; then
{indent(scripts.own_docker_config("$PWD/.hwmatrix/docker"), "  ")}
  printenv DOCKER_AUTH_CONFIG > "$DOCKER_CONFIG/config.json"
fi"""


def pipeline(tests: Sequence[CiJob], builds: Sequence[CiJob], file: str) -> Document:
    document: Document = {
        # Without this, a child of a merge request's pipeline has no jobs.
        "workflow": {"rules": [{"when": "always"}]},
        "stages": ["build", "test", "report"],
        ".hwmatrix": {
            "image": IMAGE,
            "before_script": [scripts.INSTALL, _LOG_IN],
            "after_script": ["rm -rf .hwmatrix/docker"],
        },
    }
    for job in builds:
        # If it fails, the tests build for themselves, and their results say why they could not.
        document[f"build {job.name}"] = _job("build", job, scripts.build(job, file)) | {"allow_failure": True}
    for job in tests:
        document[f"test {job.name}"] = _job("test", job, scripts.run(job, file, f"{job.name}-$CI_JOB_ID")) | {
            "allow_failure": {"exit_codes": [Exit.NOTHING_RAN.value]},
            "artifacts": {"when": "always", "paths": [scripts.RESULTS]},
        }
    document["report"] = {
        "extends": ".hwmatrix",
        "stage": "report",
        "when": "always",
        "script": [scripts.report()],
        "artifacts": {"when": "always", "paths": [scripts.REPORT], "reports": {"junit": f"{scripts.REPORT}/junit.xml"}},
    }
    refuse_above(len(as_yaml(document)), _MOST_BYTES, "a GitLab child pipeline")
    return document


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
