"""Takes images from the machine that built them to machines that lack them, through a shared folder."""

import json
import threading
from collections.abc import Iterator
from pathlib import Path

from orchestrator.backend_context import BackendContext
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.engine.connection import Engine, follow, troubles, unless_stopped
from orchestrator.backends.docker.images import find_image, made_image, tags_of
from orchestrator.backends.job import Environment
from orchestrator.plan.cell import Retry
from orchestrator.util import build_locks
from orchestrator.util.digests import digest

_CHUNK = 1 << 20


def save(engine: Engine, environment: Environment, folder: Path, context: BackendContext, retry: Retry) -> None:
    """Writes the archive, and beside it the names and ids of its images. Raises `NotBuilt`."""
    archive = _archive(folder, environment.name)

    def write_both() -> None:
        images = dict(_lineage(engine, environment))
        folder.mkdir(exist_ok=True)
        write(engine, list(images), archive)
        archive.with_suffix(".json").write_text(json.dumps(images))

    label = f"the archive of {environment.name}"
    context.steps.once(f"save-{environment.id}", label, retry, lambda log: unless_stopped(context.stop, write_both))


def write(engine: Engine, names: list[str], archive: Path) -> None:
    """The SDK saves only one name at a time."""
    api = engine.api
    url = f"{api.base_url}/v{api.api_version}/images/get"
    with troubles("save an image"), api.get(url, params={"names": names}, stream=True) as response:
        response.raise_for_status()
        with archive.open("wb") as file:
            file.writelines(response.iter_content(_CHUNK))


def load(engine: Engine, name: str, folder: Path, stop: threading.Event) -> None:
    """Loads the archive of that name, if there is one. Of a machine's runs, one loads while the others wait."""
    archive = _archive(folder, name)
    if not archive.exists():
        return
    with build_locks.building(f"load {name}", stop):
        if _is_loaded(engine, archive.with_suffix(".json")):
            return
        with archive.open("rb") as file:
            unless_stopped(stop, lambda: follow(f"load {name}", lambda: engine.api.load_image(file), lambda _: None))


def _is_loaded(engine: Engine, listing: Path) -> bool:
    if not listing.exists():
        return False
    for name, image_id in json.loads(listing.read_text()).items():
        found = find_image(engine, name)
        if found is None or found.id != image_id:
            return False
    return True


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
