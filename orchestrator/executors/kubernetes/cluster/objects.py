"""Makes and removes the run's objects. Every call may be made twice."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from orchestrator.executors.kubernetes.cluster.api import Api, Object, Rejected, core_path, jobs_path
from orchestrator.executors.kubernetes.cluster.watches import JOB_LABEL

#: Without this, the pods of a deleted Job stay, and keep their GPUs.
_WITH_PODS = {"propagationPolicy": "Background"}
_CLEARING_SECONDS = 20


def create(api: Api, job: Object, owned: Sequence[Object]) -> None:
    """Raises `Rejected`."""
    namespace, name = job["metadata"]["namespace"], job["metadata"]["name"]
    made = _create(api, jobs_path(namespace), job)
    if not owned:
        return
    made = made or api.call("GET", f"{jobs_path(namespace)}/{name}")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": made["metadata"]["uid"]}
    for item in owned:
        metadata = item["metadata"] | {"ownerReferences": [owner]}
        _create(api, core_path(namespace, f"{item['kind'].lower()}s"), item | {"metadata": metadata})


def delete_job(api: Api, job: Object) -> None:
    with suppress(Rejected):
        api.call("DELETE", f"{jobs_path(job['metadata']['namespace'])}/{job['metadata']['name']}", _WITH_PODS)


def pods_of(api: Api, namespace: str, job: str) -> list[Object]:
    with suppress(Rejected):
        return api.items(core_path(namespace, "pods"), labelSelector=f"{JOB_LABEL}={job}")
    return []


def clear(api: Api, namespaces: Collection[str], selector: str) -> int:
    """Removes all that has these labels. Gives how many pods are still there after a while, as on a lost node."""
    for namespace in namespaces:
        api.call("DELETE", jobs_path(namespace), _WITH_PODS, labelSelector=selector)
    deadline = time.monotonic() + _CLEARING_SECONDS
    while True:
        left = 0
        for path in (core_path(namespace, "pods") for namespace in namespaces):
            # Quicker than the garbage collector, and nobody will fetch what these pods would hold for it.
            with suppress(Rejected):
                api.call("DELETE", path, {"gracePeriodSeconds": 1}, labelSelector=selector)
            left += len(api.items(path, labelSelector=selector))
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(1)


def _create(api: Api, path: str, item: Object) -> Object | None:
    """None if it is there already."""
    try:
        return api.call("POST", path, item, fieldValidation="Strict")
    except Rejected as refusal:
        if refusal.status != 409:
            raise
        # Also what a server says that could not count the quota in time.
        if "already exists" not in str(refusal):
            raise Rejected(503, str(refusal)) from None
        return None
