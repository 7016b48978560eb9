"""Checks the keys of `docker:` against the SDK's `containers.create`."""

import re
from typing import Any

from docker.errors import DockerException
from docker.models import containers

from orchestrator.errors import suggestion

_DEVICES = "a cell gets only the devices that it leases; use 'hardware' and 'gpus'"
_OWN = "hwmatrix sets it, to start, follow and remove the container"
_REFUSED = {
    **dict.fromkeys(("devices", "device_requests", "device_cgroup_rules", "privileged", "volumes_from"), _DEVICES),
    **dict.fromkeys(("labels", "name", "auto_remove", "remove", "detach", "restart_policy", "log_config"), _OWN),
    **dict.fromkeys(("stdin_open", "tty", "version"), _OWN),
    "command": "use 'run'",
    "entrypoint": "use 'run', or 'image: {entrypoint: true}' to keep the image's own",
    "image": "use the setting 'image'",
    "environment": "use 'env' or 'pass_env'",
    "working_dir": "use 'workdir' or 'source: {path: ...}'",
}
#: Arguments that the SDK rewrites before it sorts the rest into its two lists.
_REWRITTEN = ("ports", "volumes", "network", "networking_config")


def docker_option_mistake(key: str, value: Any) -> str | None:
    if key in _REFUSED:
        return f"docker: '{key}' is not allowed: {_REFUSED[key]}"
    sdk: Any = containers
    known = [*sdk.RUN_CREATE_KWARGS, *sdk.RUN_HOST_CONFIG_KWARGS, *_REWRITTEN]
    if key not in known:
        allowed = sorted(set(known) - set(_REFUSED))
        return f"docker: containers.create has no argument '{key}'{suggestion(key, allowed)}"
    if key in ("volumes", "mounts") and re.search(r"'/dev(/(dri|kfd|nvidia)[^']*|/?(:[^']*)?)'", repr(value)):
        return f"docker: '{key}' cannot bring in GPU devices: {_DEVICES}"
    if "{{" in repr(value) or value is None or key == "networking_config":
        return None
    try:
        # The SDK's own conversion, which needs no engine, finds values of the wrong type.
        sdk._create_container_args({"image": "image", "command": None, "version": "1.44", key: value})
    except (DockerException, TypeError, ValueError, AttributeError, LookupError) as error:
        return f"docker: '{key}' cannot be {value!r}: {error}"
    return None
