"""A job as the objects that run it: a Job, and what its pod needs beside it. It asks nothing of any cluster."""

import base64
import json
import math
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.agent import pod as agent_pod
from orchestrator.backends.command_line import IMAGE_TOP, PIP_VARIABLES, launch, places_in_image, time_limit
from orchestrator.backends.job import Job
from orchestrator.executors.kubernetes.cluster.api import Object
from orchestrator.executors.kubernetes.cluster.watches import JOB_LABEL
from orchestrator.executors.kubernetes.placement import Placement, is_file
from orchestrator.executors.kubernetes.pods.affinity import with_affinity
from orchestrator.hardware.devices import NO_NVIDIA
from orchestrator.plan.cell import Cell
from orchestrator.plan.settings.kubernetes import CONTAINER, merged
from orchestrator.util.digests import digest

RUN_LABEL = "hwmatrix/run"
#: The pod's own folder.
POD_FOLDER = f"{IMAGE_TOP}/pod"
#: The largest record that goes into the log, and for how long a larger one waits to be fetched.
MOST_INLINE_BYTES, HOLD_SECONDS = 4 << 20, 600

_MANAGED = {"app.kubernetes.io/managed-by": "hwmatrix"}
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_JOB_ANNOTATION = "hwmatrix/job"
_UNDISTURBED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
_JOB_FOLDER, _FILES_FOLDER = f"{IMAGE_TOP}/job", f"{IMAGE_TOP}/files"
_COMMAND = ("python3", "-I", "-S", f"{IMAGE_TOP}/agent/pod.py", f"{_JOB_FOLDER}/job.json")
#: A volume of the user's with this name makes $HWMATRIX_CACHE last.
_CACHE_VOLUME = "cache"
_TERMINATION_LOG = "/dev/termination-log"
_DAY = 86400
#: Seconds: for pulling the image and handing the record over; for a cell with no `timeout`; to wait for a node; and
#: for a Job that has ended to wait for `--attach`.
_MARGIN, _LONGEST_RUN, _LONGEST_WAIT, _KEPT = 1800 + HOLD_SECONDS, _DAY, 2 * _DAY, 3 * _DAY
_GPU_SHM = 1 << 30
#: A ConfigMap holds 1 MiB.
_PART_BYTES = 1_000_000
#: They differ from Job to Job for the sake of `network: host`, and lie below the node ports and the ephemeral ones.
_MEETING_PORTS = range(20000, 29000)
_DRIVER_CAPABILITIES = "NVIDIA_DRIVER_CAPABILITIES"


@dataclass(frozen=True, kw_only=True)
class PodRequest:
    """All that the manifests of one job are made from."""

    run: str
    #: Tells the job from the run's others. The name follows from it, so that no job is made twice.
    key: str
    cell: Cell
    job: Job
    placement: Placement
    #: The values of `pass_env`.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Nodes that earlier attempts were on, and whether no other will do.
    tried_nodes: tuple[str, ...] = ()
    must_move: bool = False
    most_inline_bytes: int = MOST_INLINE_BYTES

    @property
    def name(self) -> str:
        """Short enough for a host name with an index after it."""
        readable = re.sub(r"[^a-z0-9]+", "-", self.cell.id.lower())[:22].strip("-")
        return "-".join(filter(None, ["hwmatrix", self.run, readable, digest(self.cell.id, self.key)[:10]]))


class Manifests(NamedTuple):
    job: Object
    #: They are made after the Job, which owns them, so that they go when it does.
    owned: list[Object]


def manifests_of(request: PodRequest) -> Manifests:
    secrets, files = _secrets(request), _file_parts(request)
    annotations = {_JOB_ANNOTATION: _instructions(request), **_UNDISTURBED}
    pod = _pod(request, secrets, files)
    queue = request.cell.settings.kubernetes.queue
    job = _object(request, "batch/v1", "Job", request.name)
    job["spec"] = {
        # Retries are hwmatrix's to decide.
        "backoffLimit": 0,
        # This runs while the pod waits for a node too, which the pod's own deadline does not.
        "activeDeadlineSeconds": _LONGEST_WAIT + _deadline(request.job),
        "ttlSecondsAfterFinished": _KEPT,
        "template": {"metadata": {"labels": _labels(request), "annotations": annotations}, "spec": pod},
    }
    if queue:
        job["metadata"]["labels"][_QUEUE_LABEL] = queue
        job["spec"]["suspend"] = True
    if meeting := request.job.instructions.meeting:
        # With a plain `backoffLimit`, the first pod to fail would have the others deleted, and their logs with them.
        del job["spec"]["backoffLimit"]
        count = meeting.nodes
        job["spec"] |= {
            "completionMode": "Indexed",
            "completions": count,
            "parallelism": count,
            "backoffLimitPerIndex": 0,
        }
    return Manifests(job, [*secrets, *files, *([_service(request)] if meeting else [])])


def has_lasting_cache(cell: Cell) -> bool:
    volumes = cell.settings.kubernetes.pod.get("volumes") or ()
    return any(volume["name"] == _CACHE_VOLUME for volume in volumes)


def _deadline(job: Job) -> int:
    """Only a backstop, since the agent keeps the time."""
    return math.ceil(time_limit(job) or _LONGEST_RUN) + _MARGIN


def _labels(request: PodRequest) -> dict[str, str]:
    return {**_MANAGED, RUN_LABEL: request.run}


def _object(request: PodRequest, version: str, kind: str, name: str) -> Object:
    metadata = {
        "name": name,
        "namespace": request.placement.namespace,
        "labels": _labels(request),
        "annotations": {"hwmatrix/cell": request.cell.id},
    }
    return {"apiVersion": version, "kind": kind, "metadata": _without_nulls(metadata)}


def _secrets(request: PodRequest) -> list[Object]:
    data = {
        name: base64.b64encode(os.fsencode(value)).decode()
        for name, value in request.secrets.items()
        if name not in NO_NVIDIA
    }
    return [_object(request, "v1", "Secret", request.name) | {"immutable": True, "data": data}] if data else []


def _service(request: PodRequest) -> Object:
    """It gives each pod of an Indexed Job the name JOB-INDEX.JOB."""
    spec = {"clusterIP": "None", "selector": {JOB_LABEL: request.name}, "publishNotReadyAddresses": True}
    return _object(request, "v1", "Service", request.name) | {"spec": spec}


def _file_parts(request: PodRequest) -> list[Object]:
    if not request.job.files:
        return []
    files = {name: content.decode("latin-1") for name, content in request.job.files.items()}
    packed = zlib.compress(json.dumps(files).encode())
    parts = []
    for number, start in enumerate(range(0, len(packed), _PART_BYTES)):
        data = {f"part-{number:04}": base64.b64encode(packed[start : start + _PART_BYTES]).decode()}
        parts.append(_object(request, "v1", "ConfigMap", f"{request.name}-{number}") | {"binaryData": data})
    return parts


def _instructions(request: PodRequest) -> str:
    """For `agent/pod.py`. They reach it as a file, since the kubelet would expand $(NAME) in a command or a value."""
    job = request.job
    if job.instructions.meeting:
        port = _MEETING_PORTS[zlib.crc32(request.name.encode()) % len(_MEETING_PORTS)]
        job = job.meeting_at(f"{request.name}-0.{request.name}", port, node=None)
    places = places_in_image(job)
    started = launch(job, places, in_container=True)
    env = started.env if job.only_runs_pytest else PIP_VARIABLES | started.env
    instructions = {
        "argv": started.words,
        "workdir": started.folder,
        "env": {name: value for name, value in env.items() if name not in NO_NVIDIA},
        "time_limit": time_limit(job),
        "out": places.out,
        "folder": POD_FOLDER,
        "files": _FILES_FOLDER,
        "termination_log": _TERMINATION_LOG,
        "most_inline_bytes": request.most_inline_bytes,
        "hold_seconds": HOLD_SECONDS,
    }
    return json.dumps(instructions)


def _pod(request: PodRequest, secrets: list[Object], files: list[Object]) -> Object:
    job, placement = request.job, request.placement
    volumes = _volumes(request, files)
    container = _container(request, secrets) | {"volumeMounts": [mount for _, mount in volumes]}
    pod: Object = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": _deadline(job),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "containers": [container],
        "volumes": [volume for volume, _ in volumes],
    }
    if placement.resource:
        taints = dict.fromkeys([f"{job.vendor}.com/gpu", placement.resource])
        pod["tolerations"] = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in taints]
    if job.network == "host":
        pod |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
    pod = merged(pod, request.cell.settings.kubernetes.pod)
    peers = None
    if job.instructions.meeting:
        pod["subdomain"], peers = request.name, {JOB_LABEL: request.name}
    if not (placement.gpus and job.vendor == "nvidia"):
        # A CUDA image would otherwise bring in every GPU of the node. With GPUs, the device plugin sets it.
        hidden = [{"name": name, "value": value, "valueFrom": None} for name, value in NO_NVIDIA.items()]
        pod = merged(pod, {"containers": [{"name": CONTAINER, "env": hidden}]})
    apart_from = _MANAGED if request.cell.settings.exclusive else peers
    return with_affinity(_without_nulls(pod), placement, request.tried_nodes, request.must_move, apart_from)


def _container(request: PodRequest, secrets: list[Object]) -> Object:
    job, placement = request.job, request.placement
    limits = {"cpu": job.cpus and f"{math.ceil(job.cpus * 1000)}m", "memory": job.memory and str(job.memory)}
    if placement.resource:
        limits[placement.resource] = str(placement.gpus)
    env: list[Object] = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": secret["metadata"]["name"], "key": name}}}
        for secret in secrets
        for name in secret["data"]
    ]
    if placement.gpus and job.vendor == "nvidia":
        # The node reads this one, so it cannot wait for the agent.
        chosen = job.env[_DRIVER_CAPABILITIES].value if _DRIVER_CAPABILITIES in job.env else None
        env.append({"name": _DRIVER_CAPABILITIES, "value": (chosen or "all").replace("$", "$$")})
    return {
        "name": CONTAINER,
        "image": job.environment.published or job.environment.name,
        "args" if job.environment.keeps_entrypoint else "command": list(_COMMAND),
        "env": env,
        "resources": {"limits": limits},
        "terminationMessagePath": _TERMINATION_LOG,
        # How the submitter's one watch learns that a record waits to be fetched.
        "readinessProbe": {
            "exec": {"command": ["sh", "-c", f"test ! -e {POD_FOLDER}/{agent_pod.SEAL}"]},
            "periodSeconds": 3,
            "timeoutSeconds": 10,
            "failureThreshold": 1,
        },
    }


def _volumes(request: PodRequest, files: list[Object]) -> list[tuple[Object, Object]]:
    """Each with its mount."""
    job = request.job
    item = {"path": "job.json", "fieldRef": {"fieldPath": f"metadata.annotations['{_JOB_ANNOTATION}']"}}
    volumes = [
        _volume("hwmatrix-job", _JOB_FOLDER, {"downwardAPI": {"items": [item]}}),
        _volume("hwmatrix-pod", POD_FOLDER, {"emptyDir": {}}),
    ]
    if files:
        sources = [{"configMap": {"name": part["metadata"]["name"]}} for part in files]
        volumes.append(_volume("hwmatrix-files", _FILES_FOLDER, {"projected": {"sources": sources}}))
    if shm := job.shm or (_GPU_SHM if request.placement.gpus else None):
        volumes.append(_volume("hwmatrix-shm", "/dev/shm", {"emptyDir": {"medium": "Memory", "sizeLimit": str(shm)}}))
    if job.cache:
        unless_given: Object = {} if has_lasting_cache(request.cell) else {"emptyDir": {}}
        volume, mounted = _volume(_CACHE_VOLUME, str(places_in_image(job).cache), unless_given)
        volumes.append((volume, mounted | {"subPath": job.cache.key}))
    for number, mount in enumerate(job.mounts):
        source = {"hostPath": {"path": mount.host, "type": "File" if is_file(mount) else "Directory"}}
        volumes.append(_volume(f"hwmatrix-mount-{number}", mount.path, source, read_only=not mount.writable))
    return volumes


def _volume(name: str, path: str, source: Object, *, read_only: bool = False) -> tuple[Object, Object]:
    return {"name": name, **source}, {"name": name, "mountPath": path, "readOnly": read_only or None}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
