"""The backends and executors, by name. Each is a folder that only these tables lead to, imported when it is used."""

import pkgutil
from typing import Any

#: Each takes a `BackendContext`, and gives a `Builder` and a `Runtime`.
BACKENDS = {
    "docker": "orchestrator.backends.docker.backend:create",
    "apptainer": "orchestrator.backends.apptainer.backend:create",
    "venv": "orchestrator.backends.local.venv:create",
    "host": "orchestrator.backends.local.host:create",
}
#: Each is an `Executor`.
EXECUTORS = {
    "local": "orchestrator.executors.local.executor:LocalExecutor",
    "slurm": "orchestrator.executors.slurm.executor:SlurmExecutor",
    "kubernetes": "orchestrator.executors.kubernetes.executor:KubernetesExecutor",
}
CLUSTERS = [name for name in EXECUTORS if name != "local"]
#: What `run --job-attempts` does, inside a Slurm job.
SLURM_WORKER = "orchestrator.executors.slurm.worker:work_in_job"
#: Makes a base image where no registry is in reach.
BOOTSTRAP = "orchestrator.backends.docker.building.bootstrap:bootstrap"
#: Whether the engine has that image. It raises `MachineError` if there is no engine.
IS_BOOTSTRAPPED = "orchestrator.backends.docker.building.bootstrap:is_bootstrapped"
_DOCKER_OPTION_CHECK = "orchestrator.backends.docker.options:docker_option_mistake"


def load(entry: str) -> Any:
    return pkgutil.resolve_name(entry)


def docker_option_mistake(key: str, value: object) -> str | None:
    """What is wrong with one entry of `docker:`. Only the backend knows, so the planner is handed this."""
    mistake: str | None = load(_DOCKER_OPTION_CHECK)(key, value)
    return mistake
