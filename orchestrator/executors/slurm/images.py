"""Takes Docker images from the machine that built them to nodes that lack them, through the run's folder."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from orchestrator.backends.api import BuildContext, Log
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.engine.connection import Engine, follow, troubles, unless_stopped
from orchestrator.backends.docker.images import find_image, made_image, tags_of
from orchestrator.backends.job import Environment
from orchestrator.plan.cell import Retry
from orchestrator.util import build_locks
from orchestrator.util.digests import digest

_CHUNK = 1 << 20


def save(environment: Environment, folder: Path, context: BuildContext, retry: Retry) -> dict[str, str]:
    """Gives the names and ids of the images in the archive. Raises `NotBuilt`."""

    def write(engine: Engine) -> dict[str, str]:
        images, api = dict(_lineage(engine, environment)), engine.api
        folder.mkdir(exist_ok=True)
        # The SDK saves only one name at a time.
        url = f"{api.base_url}/v{api.api_version}/images/get"
        with troubles("save an image"), api.get(url, params={"names": list(images)}, stream=True) as response:
            response.raise_for_status()
            with _archive(folder, environment.name).open("wb") as archive:
                archive.writelines(response.iter_content(_CHUNK))
        return images

    def work(log: Log) -> dict[str, str]:
        with closing(Engine()) as engine:
            return unless_stopped(context.stop, lambda: write(engine))

    return context.steps.once(f"save-{environment.id}", f"the archive of {environment.name}", retry, work)


def load(name: str, images: Mapping[str, str], folder: Path, stop: threading.Event) -> None:
    """Of a node's jobs, one loads while the others wait. Raises `Trouble` or `Unusable`."""
    with closing(Engine()) as engine, build_locks.building(f"load {name}", stop):
        if all((found := find_image(engine, each)) and found.id == id for each, id in images.items()):
            return
        with _archive(folder, name).open("rb") as archive:
            unless_stopped(stop, lambda: follow(f"load {name}", lambda: engine.api.load_image(archive), lambda _: None))


def _archive(folder: Path, name: str) -> Path:
    return folder / f"{digest(name)}.tar"


def _lineage(engine: Engine, environment: Environment) -> Iterator[tuple[str, str]]:
    """A run looks for every layer by its name, from the base up."""
    image = made_image(engine, environment.id)
    while image.id != environment.base_id:
        yield from ((name, image.id) for name in tags_of(image.details) if layout.is_layer_name(name))
        parent = find_image(engine, image.labels[layout.PARENT])
        if parent is None:
            return  # Layers that were once pulled came without their base.
        image = parent
    yield str(environment.base), image.id
