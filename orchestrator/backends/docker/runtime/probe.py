"""Finds out whether an engine can hand out NVIDIA GPUs, which none says unless it is asked to."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from orchestrator.backends.docker import archives
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.backends.docker.runtime.devices import Access, Route, container_devices
from orchestrator.errors import BackendError
from orchestrator.hardware.model import Gpu


def refusal_of_gpus(engine: Engine, containers: Containers, gpus: Sequence[Gpu], route: Route) -> str:
    """The words with which the engine refuses to start an empty image on these GPUs.

    It looks for the toolkit before it looks for the program, which is not there. So nothing runs, and no lease is
    needed.
    """
    devices = container_devices(gpus, Access(engine.flavour, route, lifts_memlock=False))
    arguments = {"command": ["/absent"], "network_mode": "none", **devices.arguments}
    try:
        with _empty_image(engine) as image, containers.create(arguments | {"image": image}) as container:
            container.run(lambda output: None)
    except BackendError as error:
        return str(error)
    return ""


@contextmanager
def _empty_image(engine: Engine) -> Iterator[str]:
    with archives.packed([archives.folder("/tmp")]) as archive:
        content = archive.read()
    answer = engine.call("import an image", lambda: engine.api.import_image_from_data(content))
    image = json.loads(answer.splitlines()[-1]).get("status")
    if not image:
        raise BackendError(f"cannot import an image: {answer}")
    try:
        yield image
    finally:
        with suppress(BackendError):
            engine.find("remove an image", lambda: engine.api.remove_image(image))
