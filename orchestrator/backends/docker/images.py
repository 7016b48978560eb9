"""Images as the engine holds them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from orchestrator.backends.docker import layout
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.errors import BackendError
from orchestrator.packages.installed import Installed
from orchestrator.util.digests import digest
from orchestrator.util.disk_cache import recall


@dataclass(frozen=True)
class Image:
    name: str
    details: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.details["Id"])

    @property
    def created(self) -> float:
        """To within a day, since engines differ in how they write fractions and zones."""
        return datetime.fromisoformat(self.details["Created"][:19]).replace(tzinfo=timezone.utc).timestamp()

    @property
    def config(self) -> dict[str, Any]:
        return self.details.get("Config") or {}

    @property
    def labels(self) -> dict[str, str]:
        return self.config.get("Labels") or {}

    @property
    def env(self) -> dict[str, str]:
        return {name: value for name, _, value in (entry.partition("=") for entry in self.config.get("Env") or ())}

    @property
    def runs_as_root(self) -> bool:
        return (self.config.get("User") or "0").split(":")[0] in ("0", "root")

    @property
    def entrypoint(self) -> list[str]:
        return list(self.config.get("Entrypoint") or ())

    @property
    def keeps_entrypoint(self) -> bool:
        return bool(self.labels.get(layout.ENTRYPOINT))

    def with_labels(self, labels: Mapping[str, str]) -> "Image":
        """As if it had these too."""
        return Image(self.name, self.details | {"Config": self.config | {"Labels": {**self.labels, **labels}}})

    @property
    def inventory(self) -> Installed | None:
        """None for a base, even one that someone built on a layer and so inherits its labels."""
        is_layer = self.name.startswith(f"hwmatrix-{self.labels.get(layout.KIND)}:") and layout.PARENT in self.labels
        return Installed.read(self.labels[layout.INVENTORY]) if is_layer else None

    @property
    def notices(self) -> list[str]:
        return list(json.loads(self.labels.get(layout.NOTICES) or "[]"))


def tags_of(details: Mapping[str, Any]) -> list[str]:
    """Of an image that was inspected or listed. Podman puts a registry before names that were given without one."""
    tags = (tag for tag in details.get("RepoTags") or () if tag != "<none>:<none>")
    return [tag.removeprefix("localhost/").removeprefix("docker.io/library/") for tag in tags]


def find_image(engine: Engine, name: str) -> Image | None:
    details = engine.find(f"inspect the image {name}", lambda: engine.api.inspect_image(name))
    return None if details is None else Image(name, details)


def pulled_for(image_id: str) -> str | None:
    """The checkout that a layer was pulled for. Its labels tell of the machine that built it."""
    return recall(layout.PULLED, digest(image_id))


def made_image(engine: Engine, name: str) -> Image:
    if image := find_image(engine, name):
        return image
    raise BackendError(f"the Docker engine broke off before the image {name} was complete", cause="engine")
