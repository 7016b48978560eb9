"""Named volumes, with the labels by which `prune` knows them."""

from docker.types import Mount

from orchestrator.backends.docker import layout
from orchestrator.backends.docker.engine.connection import Engine


def labelled_volume(target: str, name: str, kind: str, checkout: str, more: dict[str, str] | None = None) -> Mount:
    return Mount(target, name, labels={layout.KIND: kind, layout.CHECKOUT: checkout, **(more or {})})


def create_volume(engine: Engine, mount: Mount) -> None:
    """Podman drops the labels of a volume that a mount makes."""
    labels = mount["VolumeOptions"]["Labels"]
    engine.call("create a volume", lambda: engine.api.create_volume(mount["Source"], labels=labels))
