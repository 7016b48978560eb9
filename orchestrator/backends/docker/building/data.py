"""What `prepare` makes, in a volume: made once on an engine, and carried to others as an archive."""

import functools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from docker.types import Mount

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.workshop import Workshop
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.images import Image, made_image
from orchestrator.backends.job import Environment, job_of
from orchestrator.errors import BackendError
from orchestrator.plan.environment import BuildCommands, EnvironmentSpec
from orchestrator.util import build_locks
from orchestrator.util.digests import digest
from orchestrator.util.memo import Memo


def volume_name(spec: EnvironmentSpec, image: str) -> str | None:
    return f"hwmatrix-data-{digest(image, spec.prepare.digest, spec.prepare.mounts)}" if spec.prepare else None


class PreparedData:
    """A volume's labels are fixed when it is made, so a second, empty one says that the first is complete."""

    def __init__(self, engine: Engine, context: BackendContext, workshop: Workshop) -> None:
        self._engine = engine
        self._context = context
        self._workshop = workshop
        self._made: Memo[None] = Memo()
        self._exports: Path | None = None

    def get(self, spec: EnvironmentSpec, image: Image) -> str | None:
        """The volume, filled. None if there is nothing to prepare."""
        volume = volume_name(spec, image.name)
        if volume and spec.prepare:
            self._made.get((volume, image.id), functools.partial(self._ensure, spec, spec.prepare, image, volume))
        return volume

    def export(self, spec: EnvironmentSpec, environment: Environment, folder: Path) -> None:
        volume = environment.data
        if volume is None:
            return

        def save(log: Log) -> None:
            folder.mkdir(exist_ok=True)
            image = made_image(self._engine, environment.id)
            with self._archive(image, volume) as archive, (folder / f"{volume}.tar").open("wb") as saved:
                shutil.copyfileobj(archive, saved)

        self._context.steps.once(f"save-{volume}", f"the archive of the data for {spec.suite}", spec.retry, save)

    @contextmanager
    def in_one_image(self, environment: Environment) -> Iterator[Image]:
        """The environment's image with its data as one more layer, which lasts only as long as the block."""
        image, volume = made_image(self._engine, environment.id), environment.data
        if volume is None:
            yield image
            return
        name = layout.image_name("data", self._context.run_id, image.id, volume)
        with self._archive(image, volume) as archive, self._workshop.unstarted(image) as container:
            container.put(layout.TOP, archive)
            self._workshop.save(container, image, name, image.labels, {}, environment.source)
        try:
            yield made_image(self._engine, name)
        finally:
            self._engine.find("remove an image", lambda: self._engine.api.remove_image(name, force=True, noprune=True))

    @contextmanager
    def _archive(self, image: Image, volume: str) -> Iterator[IO[bytes]]:
        with self._workshop.unstarted(image, self._mount(image, volume)) as box, box.get(layout.DATA) as archive:
            if archive is None:
                raise BackendError(f"the volume {volume} is gone", cause="engine")
            yield archive

    def look_in(self, folder: Path) -> None:
        """From now on, data that was exported to this folder is unpacked, and not prepared again."""
        self._exports = folder

    def _ensure(self, spec: EnvironmentSpec, commands: BuildCommands, image: Image, volume: str) -> None:
        def fill(log: Log) -> None:
            with build_locks.building(volume, self._context.stop):
                if self._is_complete(volume, image):
                    return
                self._remove(volume)
                archive = self._exports and self._exports / f"{volume}.tar"
                if archive and archive.exists():
                    self._load(image, volume, archive)
                else:
                    self._prepare(spec, commands, image, volume, log)
                self._mark_complete(volume, image)

        if not self._is_complete(volume, image):
            self._context.steps.once(volume, f"data for {spec.suite}", spec.retry, fill)

    def _prepare(self, spec: EnvironmentSpec, commands: BuildCommands, image: Image, volume: str, log: Log) -> None:
        source, mount = layout.source_path(spec.source), self._mount(image, volume)
        script = self._workshop.script_of("prepare", job_of(commands), source, mount, {"HWMATRIX_DATA": layout.DATA})
        with self._workshop.run(script, image, log):
            pass

    def _load(self, image: Image, volume: str, file: Path) -> None:
        with self._workshop.unstarted(image, self._mount(image, volume)) as container, file.open("rb") as archive:
            container.put(layout.TOP, archive)

    def _mount(self, image: Image, volume: str) -> Mount:
        checkout = layout.checkout(self._context.root)
        return self._workshop.volume(layout.DATA, volume, "data", checkout, {layout.IMAGE: image.name})

    def _is_complete(self, volume: str, image: Image) -> bool:
        if self._context.rebuild:
            return False
        inspect = self._engine.api.inspect_volume
        receipt = self._engine.find("inspect a volume", lambda: inspect(_receipt(volume)))
        if not receipt or receipt["Labels"].get(layout.PARENT) != image.id:
            return False
        return bool(self._engine.find("inspect a volume", lambda: inspect(volume)))

    def _remove(self, volume: str) -> None:
        for name in (_receipt(volume), volume):
            self._engine.find("remove a volume", functools.partial(self._engine.api.remove_volume, name))

    def _mark_complete(self, volume: str, image: Image) -> None:
        labels = {
            layout.KIND: "data",
            layout.IMAGE: image.name,
            layout.PARENT: image.id,
            layout.CHECKOUT: layout.checkout(self._context.root),
        }
        self._engine.call("create a volume", lambda: self._engine.api.create_volume(_receipt(volume), labels=labels))


def _receipt(volume: str) -> str:
    return f"{volume}-done"
