"""The values under `kubernetes`. Each parser raises ValueError with the remedy."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

#: The name of the container that runs the commands.
CONTAINER = "cell"

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_VALUE = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_DOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_OWN = "hwmatrix sets it, to start the commands and follow them"
_REFUSED_IN_THE_CONTAINER = {
    "image": "use the setting 'image'",
    "command": "use 'run'",
    "args": "use 'run'",
    "workingDir": "use 'workdir'",
    **dict.fromkeys(("readinessProbe", "restartPolicy", "terminationMessagePath", "tty", "stdin"), _OWN),
}


def _checked(text: str, pattern: str, what: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError(f"'{text}' is not {what}")
    return str(text)


def namespace(text: str) -> str:
    return _checked(text, _LABEL, "a namespace, which has at most 63 lower-case letters, digits and '-'")


def queue(text: str) -> str:
    return _checked(text, rf"(?=.{{,63}}\Z){_DOMAIN}", "a queue's name: lower-case letters, digits, '-' and '.'")


def resource(text: str) -> str:
    return _checked(text, rf"{_DOMAIN}/{_VALUE}", "a resource such as nvidia.com/gpu; the count comes from 'gpus'")


def label_name(text: str) -> str:
    return _checked(text, rf"(?:{_DOMAIN}/)?{_VALUE}", "a label's name, such as nvidia.com/gpu.product")


def label_value(text: str) -> str:
    return _checked(text, f"(?:{_VALUE})?", "a label's value: letters, digits, '-', '_' and '.', with no wildcard")


PARSERS = {"namespace": namespace, "queue": queue, "resource": resource}


def pod_mistakes(pod: Mapping[str, Any]) -> Iterator[str]:
    """The cluster checks the rest, before anything is built."""
    for key in pod.keys() & {"spec", "metadata", "kind", "apiVersion"}:
        yield f"'pod' is merged into the pod's spec, so it has no '{key}'; write what goes under 'spec'"
    if "restartPolicy" in pod:
        yield "'restartPolicy' is not allowed: use 'retry'"
    if not _are_named(pod.get("volumes", [])):
        yield "'volumes' takes a list of mappings, each with a 'name'"
    containers = pod.get("containers", [])
    if not _are_named(containers):
        yield f"'containers' takes a list of mappings, each with a 'name'; the commands run in '{CONTAINER}'"
        return
    for container in containers:
        if container["name"] == CONTAINER:
            for key in container.keys() & _REFUSED_IN_THE_CONTAINER.keys():
                yield f"'{key}' is not allowed in the container '{CONTAINER}': {_REFUSED_IN_THE_CONTAINER[key]}"


def merged(base: Any, patch: Any) -> Any:
    """Mappings merge by key. Lists add up, but for items of one `name`, which merge. A null stays, to delete."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: merged(base.get(key), value) for key, value in patch.items()}
    if not (isinstance(base, list) and isinstance(patch, list)):
        return patch
    if not (_are_named(base) and _are_named(patch)):
        return base + [item for item in patch if item not in base]
    names = {item["name"] for item in base}
    changes = {item["name"]: item for item in patch}
    changed = [merged(item, changes.get(item["name"], {})) for item in base]
    return changed + [item for item in patch if item["name"] not in names]


def _are_named(items: object) -> bool:
    if not isinstance(items, list):
        return False
    return all(isinstance(item, dict) and isinstance(item.get("name"), str) for item in items)
