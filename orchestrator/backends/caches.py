"""The folders that outlast a run: which one a job gets, and the variables that point into it."""

import json
import re
from pathlib import Path

from orchestrator.machine_settings import machine_settings
from orchestrator.source.snapshot import original
from orchestrator.util.digests import digest

_FOLDERS = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "JAX_COMPILATION_CACHE_DIR": "jax",
    "CUDA_CACHE_PATH": "cuda",
    "CUPY_CACHE_DIR": "cupy",
    "CCACHE_DIR": "ccache",
    # Not HF_HOME, where a login would leave its token.
    "HF_HUB_CACHE": "huggingface-hub",
    "HF_DATASETS_CACHE": "huggingface-datasets",
}
#: By default JAX keeps only what took a second to compile, and CUDA far less than its greatest size.
_SETTINGS = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0", "CUDA_CACHE_MAXSIZE": str(4 << 30)}
#: GitHub events that can run a fork's code, and do not say whether they do.
_EVENTS_IN_DOUBT = ("issue_comment", "workflow_run")


def cache_variables(folder: str) -> dict[str, str]:
    return {name: f"{folder}/{part}" for name, part in _FOLDERS.items()} | _SETTINGS


def cache_name(root: Path, *users: object) -> str:
    """For one checkout and scope. `users` tell apart those of its jobs that are not to share a cache."""
    return f"hwmatrix-cache-{digest(bytes(original(root).resolve()), cache_scope(), users)}"


def cache_scope() -> str:
    """Runs of different scopes share no cache. It is empty for a project's own code."""
    return machine_settings().environ.get("HWMATRIX_CACHE_SCOPE") or ("forks" if may_be_of_a_fork() else "")


def may_be_of_a_fork() -> bool:
    variable = machine_settings().environ.get
    if variable("CI_MERGE_REQUEST_SOURCE_PROJECT_ID") != variable("CI_MERGE_REQUEST_PROJECT_ID"):
        return True
    asking = variable("BUILDKITE_PULL_REQUEST_REPO")
    if asking and _repository(asking) != _repository(variable("BUILDKITE_REPO", "")):
        return True
    event = variable("GITHUB_EVENT_NAME", "")
    if not event.startswith("pull_request"):
        return event in _EVENTS_IN_DOUBT
    try:
        head = json.loads(Path(variable("GITHUB_EVENT_PATH", "")).read_bytes())["pull_request"]["head"]
        return bool(head["repo"]["full_name"] != variable("GITHUB_REPOSITORY"))
    except (OSError, ValueError, LookupError, TypeError):
        return True


def _repository(address: str) -> str:
    """Buildkite may name one repository by ssh for the pipeline, and by https for a pull request."""
    return re.sub(r"^(\w+://)?([^@/]+@)?|\.git$", "", address).replace(":", "/").lower()
