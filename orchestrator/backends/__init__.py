"""Where cells run: each backend provides an environment and runs a Job in it."""

import importlib
from typing import TYPE_CHECKING

from orchestrator.errors import InputError, suggestion

if TYPE_CHECKING:
    from orchestrator.backends.api import Backend, BuildContext

_CLASSES = {
    "docker": ("docker.backend", "DockerBackend"),
    "venv": ("local.venv", "VenvBackend"),
    "host": ("local.host", "HostBackend"),
}
NAMES = tuple(_CLASSES)


def create(name: str, context: "BuildContext") -> "Backend":
    if name not in _CLASSES:
        raise InputError(f"unknown backend '{name}'{suggestion(name, NAMES)}")
    module, class_name = _CLASSES[name]
    backend: Backend = getattr(importlib.import_module(f"{__name__}.{module}"), class_name)(context)
    return backend
