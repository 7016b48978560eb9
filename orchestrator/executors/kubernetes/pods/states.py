"""What a Job's and a pod's status mean: why it waits, whether waiting can help, and what took it away."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from orchestrator.errors import Cause
from orchestrator.executors.kubernetes.cluster.api import Object
from orchestrator.plan.settings.kubernetes import CONTAINER

#: By an event's reason: the latest message for each Job or pod.
Events = Callable[[str], Mapping[str, str]]

#: Seconds: for an autoscaler to speak up, or a Secret to appear; for a registry to come back; for a node to.
_MOMENT, _PULL_PATIENCE, _NODE_PATIENCE = 20.0, 90.0, 900.0
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ImageInspectError", "ErrImageNeverPull", "InvalidImageName")
_LASTING_PULL_FAILURE = re.compile(
    r"not found|manifest unknown|denied|unauthorized|no basic auth|forbidden|no match for platform|x509"
    r"|HTTP response to HTTPS|invalid reference|ErrImageNeverPull|InvalidImageName",
    re.IGNORECASE,
)
_BUSY = re.compile(r"Insufficient|Too many pods|anti-affinity|free ports")
_NODES_ARE_DOWN = re.compile(r"node\.kubernetes\.io/|were unschedulable|no nodes available|unbound .*VolumeClaims")
_OWN_LIMIT = re.compile(r"Usage of EmptyDir|ephemeral storage limit|ephemeral local storage usage exceeds")
_DISRUPTIONS: dict[str, tuple[Cause, str]] = {
    "PreemptionByScheduler": ("contention", "was pre-empted"),
    "EvictionByEvictionAPI": ("contention", "was evicted"),
    "TerminationByKubelet": ("contention", "was ended by its node"),
    "DeletionByTaintManager": ("engine", "was lost with its node"),
    "DeletionByPodGC": ("engine", "was lost with its node"),
}


class Loss(NamedTuple):
    """Why a job gives no result."""

    cause: Cause | Literal["cancelled", "unavailable"]
    text: str


class Wait(NamedTuple):
    """Why a job has not started. With a `cause`, it is given up once it has waited so for `patience` seconds."""

    why: str
    cause: Cause | Literal["unavailable"] | None = None
    patience: float = 0.0


def condition(item: Object, *kinds: str) -> Object | None:
    conditions = item["status"].get("conditions", ())
    return next((each for each in conditions if each["type"] in kinds and each["status"] == "True"), None)


def container_status(pod: Object) -> Object:
    statuses = pod["status"].get("containerStatuses", ())
    return next((each for each in statuses if each["name"] == CONTAINER), {"state": {}})


def end_state(pod: Object) -> Object | None:
    ended: Object | None = container_status(pod)["state"].get("terminated")
    return ended


def has_started(pod: Object) -> bool:
    return bool(container_status(pod)["state"].keys() & {"running", "terminated"})


def has_ended(pod: Object) -> bool:
    return end_state(pod) is not None or pod["status"].get("phase") in ("Succeeded", "Failed")


def is_being_removed(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def index_of(pod: Object) -> int:
    """Which of a cell's nodes it is."""
    return int(pod["metadata"]["labels"].get("batch.kubernetes.io/job-completion-index", 0))


def gets_no_more_pods(job: Object, index: int) -> bool:
    spans = [span.split("-") for span in job["status"].get("failedIndexes", "").split(",") if span]
    has_failed = any(int(span[0]) <= index <= int(span[-1]) for span in spans)
    return has_failed or condition(job, "Complete", "Failed", "FailureTarget") is not None


def wait_of_job(job: Object, events: Events) -> Wait:
    """For one that has no pod."""
    if job["spec"].get("suspend"):
        return Wait("suspended, until Kueue admits it")
    refusal = events("FailedCreate").get(job["metadata"]["name"], "").removeprefix("Error creating: ")
    if not refusal:
        return Wait("")
    if "exceeded quota" in refusal and not _is_beyond_quota(refusal):
        return Wait("the namespace's quota is used up")
    # A webhook that is down, or a quota that is being counted, may answer better next time.
    is_lasting = "is forbidden" in refusal or "denied the request" in refusal or "is invalid" in refusal
    if is_lasting and "status unknown for quota" not in refusal:
        return Wait(f"Kubernetes refuses its pod: {refusal}", "host")
    return Wait(f"Kubernetes cannot make its pod: {refusal}", "engine", _PULL_PATIENCE)


def wait_of_pod(pod: Object, events: Events) -> Wait:
    """For one whose commands have not started."""
    if not pod["spec"].get("nodeName"):
        return _wait_for_node(pod, events)
    status = pod["status"]
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = container["state"].get("waiting", {})
        said = f"{waiting.get('reason')}: {waiting.get('message', '')}"
        if waiting.get("reason") in _PULL_FAILURES:
            why = f"the node {pod['spec']['nodeName']} cannot pull the image: {said}"
            return Wait(why, "host") if _LASTING_PULL_FAILURE.search(said) else Wait(why, "network", _PULL_PATIENCE)
        if waiting.get("reason") in ("CreateContainerConfigError", "CreateContainerError"):
            return Wait(f"the container cannot be made: {said}", "config", _MOMENT)
    mount = events("FailedMount").get(pod["metadata"]["name"], "")
    if "hostPath type check failed" in mount:
        return Wait(f"the node {pod['spec']['nodeName']} lacks a mount: {mount}", "unavailable")
    # The event stays after the volume has come, while the image may still be on its way.
    if "not found" in mount and "hwmatrix-files" not in mount:
        return Wait(f"a volume cannot be mounted: {mount}", "config", _MOMENT)
    return Wait(f"starting on {pod['spec']['nodeName']}")


def loss_of_job(job: Object, last_pod: Object | None) -> Loss:
    """For one that is over with no pod to read."""
    if (failed := condition(job, "Failed", "FailureTarget")) and failed.get("reason") == "DeadlineExceeded":
        return Loss("host", "its Job found no node before its deadline")
    return (last_pod and loss_of_pod(last_pod, is_gone=True)) or Loss("contention", "its pod was removed")


def loss_of_pod(pod: Object, *, is_gone: bool) -> Loss | None:
    """What the cluster did to it, if anything."""
    status, node = pod["status"], pod["spec"].get("nodeName")
    which = f"the pod on {node}" if node else "the pod"
    reason, message = status.get("reason", ""), status.get("message", "")
    if reason == "DeadlineExceeded":
        return Loss("timeout", f"{which} reached its deadline")
    if reason == "Evicted" and _OWN_LIMIT.search(message):
        return Loss("config", f"{which} went over its own limit: {message}")
    if reason == "UnexpectedAdmissionError":
        return Loss("device", f"{which} did not get its devices: {message}")
    if (disruption := condition(pod, "DisruptionTarget")) and disruption.get("reason") in _DISRUPTIONS:
        cause, what = _DISRUPTIONS[disruption["reason"]]
        return Loss(cause, f"{which} {what}" + (f": {message}" if message else ""))
    if reason:
        return Loss("contention", f"{which} was ended by its node: {reason}: {message}")
    if is_gone or is_being_removed(pod):
        return Loss("contention", f"{which} was deleted")
    return None


def _wait_for_node(pod: Object, events: Events) -> Wait:
    conditions = pod["status"].get("conditions", ())
    unscheduled: Object = next((each for each in conditions if each["type"] == "PodScheduled"), {})
    if unscheduled.get("reason") != "Unschedulable":
        return Wait(unscheduled.get("message", ""))
    said, _, preemption = unscheduled.get("message", "").partition(" preemption: ")
    said = said.removesuffix(" no new claims to deallocate,")
    # Pre-emption is "not helpful" on a node that would not do even if it were empty.
    reasons = preemption.partition("available: ")[2].split(", ")
    none_would_do = all("Preemption is not helpful" in reason for reason in reasons)
    if (_BUSY.search(said) and not none_would_do) or pod["status"].get("nominatedNodeName"):
        return Wait(f"no node is free: {said}")
    name = pod["metadata"]["name"]
    if name in events("TriggeredScaleUp") or name in events("Nominated"):
        return Wait(f"a node is being added: {said}")
    return Wait(f"no node can take it: {said}", "host", _NODE_PATIENCE if _NODES_ARE_DOWN.search(said) else _MOMENT)


def _is_beyond_quota(refusal: str) -> bool:
    """Whether the pod alone asks for more than the quota allows."""
    from kubernetes.utils import parse_quantity

    def amounts(word: str) -> dict[str, str]:
        listed = re.search(rf"{word}: (\S+)", refusal)
        return dict(re.findall(r"([^,=]+)=([^,]+)", listed[1])) if listed else {}

    asked, limits = amounts("requested"), amounts("limited")
    return any(parse_quantity(asked[name]) > parse_quantity(limits[name]) for name in asked.keys() & limits.keys())
