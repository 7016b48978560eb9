"""Removes images and volumes that hwmatrix made, and never one that a live run or a container uses."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.backends.docker import layout
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.images import find_image, pulled_for, tags_of
from orchestrator.errors import BackendError, MachineError
from orchestrator.util import build_locks
from orchestrator.util.disk_cache import forget

Labels = Mapping[str, str]
_TOP_DOWN = ("install", "source", "packages", "framework", "python", "conda", "base")


def prune(root: Path | None) -> list[str]:
    """Gives the names of what was removed. The bootstrap image always stays. Raises `Unusable` with no engine.

    With `root` None, everything goes, caches too. Otherwise only what was built for that checkout and is
    superseded: source and `install` images that are not the newest of their environment, images that a rebuild
    replaced, and their prepared data.
    """
    engine = Engine()
    try:
        if root is None:
            forget(layout.INSTALLS)
            return remove_matching(engine, lambda labels: True)
        return drop_superseded(engine, root, None, newest=1)
    except BackendError as error:
        raise MachineError(str(error)) from error
    finally:
        engine.close()


def remove_matching(engine: Engine, chosen: Callable[[Labels], bool]) -> list[str]:
    images = [image for image in _images(engine) if chosen(image["Labels"])]
    return _remove_images(engine, images) + _remove_volumes(engine, chosen)


def drop_superseded(engine: Engine, root: Path, families: Collection[str] | None, *, newest: int = 2) -> list[str]:
    checkout = layout.checkout(root)
    by_family, replaced = defaultdict(list), []
    for image in _images(engine):
        family, owner = image["Labels"].get(layout.FAMILY), image["Labels"].get(layout.CHECKOUT)
        if (families is not None and family not in families) or checkout not in (owner, pulled_for(image["Id"])):
            continue
        if not tags_of(image):
            replaced.append(image)
        elif image["Labels"][layout.KIND] in ("source", "install"):
            by_family[family].append(image)
    for images in by_family.values():
        if len(images) > newest:  # The list has whole seconds only.
            images.sort(key=lambda image: _created(engine, image["Id"]), reverse=True)
    old = [image for images in by_family.values() for image in images[newest:]]
    removed = _remove_images(engine, old + replaced)
    return removed + _remove_volumes(
        engine, lambda labels: labels.get(layout.CHECKOUT) == checkout and layout.IMAGE in labels
    )


def _created(engine: Engine, image_id: str) -> str:
    image = find_image(engine, image_id)
    return str(image.details["Created"]).rstrip("Z") if image else ""


def _images(engine: Engine) -> list[dict[str, Any]]:
    """Not the images that others built on these, which inherit the labels."""
    listed = engine.call("list images", lambda: engine.api.images(filters={"label": layout.KIND}))
    return [
        image
        for image in listed
        # The first releases with containerd's store filter by labels, but list none.
        if (kind := (image.get("Labels") or {}).get(layout.KIND)) in _TOP_DOWN
        and all(tag.startswith(f"hwmatrix-{kind}:") for tag in tags_of(image))
    ]


def _remove_images(engine: Engine, images: list[dict[str, Any]]) -> list[str]:
    removed = []
    for image in sorted(images, key=lambda image: _TOP_DOWN.index(image["Labels"][layout.KIND])):
        for name in tags_of(image) or [image["Id"]]:
            # The engine refuses to remove what a container uses.
            with (
                suppress(BackendError),
                build_locks.if_unused(name) as unused,
                build_locks.if_unused(f"id {image['Id']}") as free,
            ):
                if unused and free:
                    engine.call("remove an image", partial(engine.api.remove_image, name))
                    removed.append(name)
    return removed


def _remove_volumes(engine: Engine, chosen: Callable[[Labels], bool]) -> list[str]:
    """Prepared data stays for as long as its image does."""
    listed = engine.call("list volumes", lambda: engine.api.volumes(filters={"label": layout.KIND}))
    removed = []
    for volume in listed["Volumes"] or ():
        labels = volume["Labels"]
        if chosen(labels) and not (layout.IMAGE in labels and find_image(engine, labels[layout.IMAGE])):
            with suppress(BackendError):
                engine.call("remove a volume", partial(engine.api.remove_volume, volume["Name"]))
                removed.append(volume["Name"])
    return removed
