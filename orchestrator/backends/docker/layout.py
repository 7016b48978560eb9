"""Where things lie in an image, and the labels by which hwmatrix knows what it made."""

import re
from pathlib import Path

from orchestrator.backends.command_line import IMAGE_TOP
from orchestrator.plan.cell import Source
from orchestrator.source.snapshot import original
from orchestrator.util.digests import digest

TOP = IMAGE_TOP
AGENT = f"{TOP}/agent"
OUT = f"{TOP}/out"
DATA = f"{TOP}/data"
#: Volumes, so that nothing in them reaches a layer.
CACHE = f"{TOP}/cache"
CONTEXT = f"{TOP}/context"
#: Made only if the base lacks the row's Python.
VENV = f"{TOP}/python"


BOOTSTRAP_IMAGE = "hwmatrix-bootstrap:bookworm"
UV_VOLUME = "hwmatrix-uv-cache"

NAME = "hwmatrix.name"
KIND = "hwmatrix.kind"
PARENT = "hwmatrix.parent"
CHECKOUT = "hwmatrix.checkout"
#: Shared by the images that succeed one another as the source is edited.
FAMILY = "hwmatrix.family"
INVENTORY = "hwmatrix.inventory"
BEFORE_INSTALL = "hwmatrix.before-install"
NOTICES = "hwmatrix.notices"
#: Under `install_from`: names the record of `install`.
INSTALL_RECORD = "hwmatrix.install-record"
#: Not empty where commands go through the entrypoint.
ENTRYPOINT = "hwmatrix.entrypoint"
#: On a volume of prepared data: the image that it belongs to.
IMAGE = "hwmatrix.image"
#: What a layer really stands on. The origin is empty for a recipe's base, of which any edition serves.
ANCESTRY = BASE, BASE_ID, ORIGIN = "hwmatrix.base", "hwmatrix.base-id", "hwmatrix.origin"
#: The origin where the bootstrap image stood in for a recipe's base.
STAND_IN = "bootstrap"
#: The topic under which the images that came from a registry are remembered.
PULLED = "pulled"
#: The topic under which copies of the records of `install` are kept.
INSTALLS = "installs"


def image_name(kind: str, *inputs: object) -> str:
    # No slash: `docker run` would look for such a name in a stranger's account on the default registry.
    return f"hwmatrix-{kind}:{digest(*inputs)}"


def is_layer_name(name: str) -> bool:
    return bool(re.fullmatch(r"hwmatrix-[a-z]+:[0-9a-f]+", name))


def source_path(source: Source) -> str:
    return (source.path or "/workspace").rstrip("/")


def checkout(root: Path) -> str:
    return str(original(root).resolve()).encode(errors="replace").decode()
