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


def pipeline(tests: Sequence[CiJob], builds: Sequence[CiJob], file: str) -> Document:
    # If a build fails, the tests build for themselves, and their results say why they could not.
    steps: list[Document | str] = [_job("build", job, scripts.build(job, file)) | {"soft_fail": True} for job in builds]
    if builds:
        steps.append("wait")
    for job in tests:
        steps.append(
            _job("test", job, scripts.run(job, file, f"{job.name}-$BUILDKITE_JOB_ID"))
            | {"soft_fail": [{"exit_status": Exit.NOTHING_RAN.value}], "artifact_paths": [f"{scripts.RESULTS}/**/*"]}
        )
    download = f"buildkite-agent artifact download --include-retried-jobs '{scripts.RESULTS}/**/*' ."
    steps.append({"wait": None, "continue_on_failure": True})
    kept = "**/*" if sum(len(job.cells) for job in tests) <= _MOST_CELLS_WITH_LOGS else "*"
    steps.append(_step("report", download, scripts.report()) | {"artifact_paths": [f"{scripts.REPORT}/{kept}"]})
    return {"steps": steps}


def literal(text: str) -> str:
    """Text that is the same after the upload has put in its variables."""
    if re.search(r"(?<!\\)(\\\\)*\\\$", text):
        raise InputError(f"Buildkite has no way to write a backslash before a dollar sign, as in {text!r}; rename it")
    return text.replace("$", "$$")


def _step(label: str, *commands: str) -> Document:
    return {"label": literal(label), "command": literal("\n".join([scripts.INSTALL, *commands]))}


def _job(kind: str, job: CiJob, command: str) -> Document:
    return {
        **_step(f"{kind} {job.name}", command),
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
