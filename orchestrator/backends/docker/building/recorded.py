"""The packages of an earlier run's image, without that run's source."""

from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.stacks import Stack
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.images import Image, find_image, tags_of
from orchestrator.packages.installed import Installed
from orchestrator.plan.cell import Pins


def find_recorded(engine: Engine, image_id: str) -> Stack | None:
    """Its topmost layer of packages, or its base. None unless hwmatrix made it, and that much of it is here."""
    top = image = _by_id(engine, image_id)
    if top is None or not _holds_source(top):
        return None
    while image and _holds_source(image):
        image = _by_id(engine, image.labels[layout.PARENT])
    return Stack((image,), Stack.pulled(top, 0).ancestry) if image else None


def has_recorded_versions(installed: Installed | None, pins: Pins) -> bool:
    """A layer's name says what was asked for, which may have given other versions on another day."""
    held = installed.packages if installed else {}
    return bool(held) and {(name, version.partition("+")[0]) for name, version in held.items()} <= set(pins.recorded)


def _holds_source(image: Image) -> bool:
    return image.inventory is not None and image.labels[layout.KIND] in ("source", "install")


def _by_id(engine: Engine, image_id: str) -> Image | None:
    """Under the name that it was made with, which a rebuild may since have taken."""
    image = find_image(engine, image_id)
    if image is None:
        return None
    tags = tags_of(image.details)
    name = image.labels.get(layout.NAME)
    # An image that someone built on a layer inherits its labels, but has a name of its own.
    return Image(name if name and (name in tags or not tags) else next(iter(tags), image_id), image.details)
