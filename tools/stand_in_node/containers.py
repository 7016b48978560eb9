"""A pod's first container as arguments of the Docker SDK, by the rules that the Kubernetes API documents."""

import base64
import os
import re
from pathlib import Path
from typing import Any

from docker.types import Mount
from kubernetes.utils import parse_quantity

from stand_in_node.api import Admin, Object
from stand_in_node.names import LOOPBACK

TERMINATION_LOG, HOSTS = "termination-log", "hosts"


class MissingPath(Exception):
    """A hostPath is not what its type says."""


def arguments_of(pod: Object, gpus: list[str], folder: Path, admin: Admin, network: str) -> dict[str, Any]:
    """Fills `folder` with the volumes. Raises `requests.HTTPError` for a Secret or ConfigMap that is not there."""
    container = pod["spec"]["containers"][0]
    env = _variables(pod, gpus, admin)
    limits = container.get("resources", {}).get("limits", {})
    memory = int(parse_quantity(limits["memory"])) if "memory" in limits else None
    arguments = {
        "image": container["image"],
        "entrypoint": [expanded(word, env) for word in container.get("command", ())] or None,
        "command": [expanded(word, env) for word in container.get("args", ())] or None,
        "working_dir": container.get("workingDir"),
        "environment": env,
        "network_mode": "host" if pod["spec"].get("hostNetwork") else network,
        "mem_limit": memory,
        "memswap_limit": memory,
        "user": container.get("securityContext", {}).get("runAsUser"),
        "labels": {"hwmatrix-stand-in-pod": pod["metadata"]["name"]},
    }
    (folder / TERMINATION_LOG).touch()
    (folder / TERMINATION_LOG).chmod(0o666)
    mounts = [Mount(container["terminationMessagePath"], str(folder / TERMINATION_LOG), type="bind")]
    if pod["spec"].get("subdomain") and not pod["spec"].get("hostNetwork"):
        # It has peers to reach.
        arguments |= {"hostname": pod["spec"]["hostname"], "network_mode": "bridge" if network == "none" else network}
    if pod["spec"].get("subdomain"):
        (folder / HOSTS).write_text(LOOPBACK)
        mounts.append(Mount("/etc/hosts", str(folder / HOSTS), type="bind"))
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
    for mount in container.get("volumeMounts", ()):
        volume = volumes[mount["name"]]
        if mount["mountPath"] == "/dev/shm":
            arguments["shm_size"] = int(parse_quantity(volume["emptyDir"]["sizeLimit"]))
            continue
        source = _volume(pod, volume, folder / volume["name"], admin)
        if "subPath" in mount:
            source = _shared_folder(source / mount["subPath"])
        mounts.append(Mount(mount["mountPath"], str(source), type="bind", read_only=mount.get("readOnly", False)))
    return arguments | {"mounts": mounts}


def expanded(text: str, env: dict[str, str]) -> str:
    """$(NAME) becomes its value if it has one, and $$ becomes $."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: "$" if found[0] == "$$" else env.get(found[1], found[0]), text)


def _variables(pod: Object, gpus: list[str], admin: Admin) -> dict[str, str]:
    """The container's own come after the device plugin's, and so win."""
    env = {"NVIDIA_VISIBLE_DEVICES": ",".join(gpus)} if gpus else {}
    for variable in pod["spec"]["containers"][0].get("env", ()):
        if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
            data = _fetched(pod, "secrets", secret["name"], admin)["data"]
            env[variable["name"]] = base64.b64decode(data[secret["key"]]).decode()
        elif field := variable.get("valueFrom", {}).get("fieldRef"):
            env[variable["name"]] = _field(pod, field)
        else:
            env[variable["name"]] = expanded(variable.get("value", ""), env)
    return env


def _volume(pod: Object, volume: Object, folder: Path, admin: Admin) -> Path:
    if host := volume.get("hostPath"):
        if not (os.path.isfile if host.get("type") == "File" else os.path.isdir)(host["path"]):
            raise MissingPath(f"hostPath type check failed: {host['path']} is not a {host.get('type', '').lower()}")
        return Path(host["path"])
    _shared_folder(folder)
    for item in volume.get("downwardAPI", {}).get("items", ()):
        (folder / item["path"]).write_text(_field(pod, item["fieldRef"]), encoding="utf-8")
    for source in volume.get("projected", {}).get("sources", ()):
        if "configMap" in source:
            for name, data in _fetched(pod, "configmaps", source["configMap"]["name"], admin)["binaryData"].items():
                (folder / name).write_bytes(base64.b64decode(data))
    return folder


def _field(pod: Object, reference: Object) -> str:
    """A label or an annotation, as in metadata.labels['NAME']."""
    kind, name, _ = reference["fieldPath"].split("'")
    return str(pod["metadata"][kind.removeprefix("metadata.").removesuffix("[")][name])


def _shared_folder(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    return folder


def _fetched(pod: Object, kind: str, name: str, admin: Admin) -> Object:
    return admin.call("GET", f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind}/{name}")
