"""A login to the registry that lasts for one job."""

import base64
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.machine_settings import expanded, machine_settings, with_variables

_CONFIG = "config.json"
_LOGINS = ("auths", "credsStore", "credHelpers")


@contextmanager
def logged_in(parent: Path) -> Iterator[None]:
    """It lies in a folder under `parent`, and takes the place of the runner's own logins.

    All else comes along: the context says where a rootless or remote engine is, and plugins and keys lie there too.
    """
    settings = machine_settings()
    user, password = (settings.environ.get(f"HWMATRIX_REGISTRY_{name}", "") for name in ("USER", "PASSWORD"))
    if not (settings.registry and password):
        yield
        return
    runners = expanded(settings.environ.get("DOCKER_CONFIG") or "~/.docker").absolute()
    config = {}
    with suppress(OSError, ValueError, AttributeError):
        whole = json.loads((runners / _CONFIG).read_bytes())
        config = {key: value for key, value in whole.items() if key not in _LOGINS}
    login = base64.b64encode(f"{user}:{password.strip()}".encode()).decode()
    config["auths"] = {settings.registry.partition("/")[0]: {"auth": login}}
    with tempfile.TemporaryDirectory(prefix="docker-", dir=parent.absolute()) as folder:
        for entry in runners.glob("*"):
            if entry.name != _CONFIG:
                Path(folder, entry.name).symlink_to(entry)
        Path(folder, _CONFIG).write_text(json.dumps(config))
        with with_variables(DOCKER_CONFIG=folder, HWMATRIX_REGISTRY_PASSWORD=None):
            yield
