"""The layers above the packages: the source and `install`, in the order that `install_from` decides."""

import dataclasses
import shlex
from collections.abc import Iterator
from functools import partial
from itertools import chain

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.caches import cache_name, cache_scope
from orchestrator.backends.command_line import PIP_VARIABLES
from orchestrator.backends.docker import archives, layout
from orchestrator.backends.docker.building import install_records
from orchestrator.backends.docker.building.layer_maker import LayerMaker
from orchestrator.backends.docker.building.stacks import Layer
from orchestrator.backends.docker.building.workshop import Script, Workshop, encoded
from orchestrator.backends.docker.images import Image
from orchestrator.backends.job import job_of
from orchestrator.packages.layers import Packages
from orchestrator.plan.environment import BuildCommands, EnvironmentSpec
from orchestrator.source.git_history import git_history
from orchestrator.source.install_record import InstallRecord, named_digest
from orchestrator.util.digests import digest
from orchestrator.util.memo import Memo

_HISTORY = f"{layout.CONTEXT}/git"
_EDITS = f"{layout.CONTEXT}/edits"


class SourceLayers:
    """Without `install_from`, `install` stands on the source. With it, the edits since `install` lie on top."""

    def __init__(self, context: BackendContext, workshop: Workshop, maker: LayerMaker, packages: Packages) -> None:
        self._context = context
        self._sources = context.sources
        self._workshop = workshop
        self._maker = maker
        self._packages = packages
        self._records: Memo[InstallRecord] = Memo()

    def plan(self, spec: EnvironmentSpec, below: str) -> list[Layer]:
        source, agent = self._sources.of(spec.source), self._sources.agent()
        path, family = layout.source_path(spec.source), digest(below, spec.source)
        if spec.install is None or spec.install_from is None:
            name = layout.image_name("source", below, source.digest, agent.digest, path)
            whole = Layer("source", name, "source layer", partial(self._make_source, spec), family)
            return [whole, *(self._plan_install(spec, spec.install, name, family) if spec.install else ())]
        named = digest(below, named_digest(source, spec.install_from), spec.source, agent.digest, cache_scope())
        install = self._plan_install(spec, spec.install, named, family)
        name = layout.image_name("source", install[-1].name, source.digest)
        family = digest(install[-1].family, "source")
        return [*install, Layer("source", name, "source layer", partial(self._make_edits, spec), family)]

    def notices(self, spec: EnvironmentSpec, top: Image) -> list[str]:
        if spec.install_from is None:
            return []
        return self._record(top).notices(self._sources.of(spec.source), spec.install_from)

    def _plan_install(self, spec: EnvironmentSpec, install: BuildCommands, inputs: str, family: str) -> list[Layer]:
        serves = None if spec.install_from is None else partial(self._still_serves, spec)
        make = partial(self._make_install, spec, install)
        name, family = layout.image_name("install", inputs, install.digest), digest(family, install.digest)
        layers = [Layer("install", name, f"install layer for {spec.cell}", make, family, serves)]
        for pins in self._packages.pin_layers(spec):
            name, family = layout.image_name("install", name, pins.digest), digest(family)
            make = partial(self._maker.packages, spec, pins)
            layers.append(Layer("install", name, f"install layer with {pins.label}", make, family, serves))
        return layers

    def _record(self, image: Image) -> InstallRecord:
        read = partial(install_records.record_of, image, self._workshop)
        return self._records.get(image.labels[layout.INSTALL_RECORD], read)

    def _still_serves(self, spec: EnvironmentSpec, image: Image) -> bool:
        return self._record(image).outdated_by(self._sources.of(spec.source)) is None

    def _make_source(self, spec: EnvironmentSpec, parent: Image, name: str, labels: dict[str, str], log: Log) -> None:
        path = layout.source_path(spec.source)
        labels = {**parent.labels, **labels, layout.INVENTORY: encoded(self._workshop.inventory(parent))}
        with archives.packed(self._whole_source(spec, parent)) as layer:
            config = {**parent.config, "Labels": labels, "WorkingDir": path}
            if not self._workshop.load(name, parent, config, layer, log):
                with self._workshop.unstarted(parent) as container:
                    container.put("/", layer)
                    self._workshop.save(container, parent, name, labels, {}, path)

    def _make_edits(self, spec: EnvironmentSpec, parent: Image, name: str, labels: dict[str, str], log: Log) -> None:
        """On an image that holds an earlier source, and what `install` built in it."""
        source, path = self._sources.of(spec.source), layout.source_path(spec.source)
        overlay, owner = self._record(parent).overlay(source), self._workshop.owner(parent)
        labels = parent.labels | labels
        written = archives.snapshot_members(source, path, owner, only=overlay.entries)
        with archives.packed(
            chain(_shared_folders(), written, archives.whiteouts(overlay.removed, path, owner))
        ) as layer:
            if self._workshop.load(name, parent, {**parent.config, "Labels": labels, "WorkingDir": path}, layer, log):
                return
        lines = [shlex.join(["rm", "-rf", f"{path}/{gone}"]) for gone in overlay.cleared]
        lines.append(shlex.join(["cp", "-RPp", f"{_EDITS}/.", path]))
        edits = archives.snapshot_members(source, _EDITS, owner, only=overlay.entries)
        with archives.packed(chain(_shared_folders(), edits)) as archive:
            script = Script(what="copying your edits over what `install` built", lines=lines, unpacked=archive)
            with self._workshop.run(script, parent, log) as ran:
                self._workshop.save(ran, parent, name, labels, {}, path)

    def _make_install(
        self, spec: EnvironmentSpec, install: BuildCommands, parent: Image, name: str, labels: dict[str, str], log: Log
    ) -> None:
        path, source = layout.source_path(spec.source), self._sources.of(spec.source)
        script = self._install_script(spec, install, parent)
        lines, members = list(script.lines), []
        with git_history(self._context.root, spec.source, source) as history:
            if history:
                link = shlex.quote(f"{path}/.git")
                lines = [f"echo 'gitdir: {_HISTORY}' >{link}", *lines, f"rm -rf {link}"]
                members.append(archives.folder_members(history, _HISTORY, self._workshop.owner(parent)))
            if spec.install_from is not None:
                # The source goes into this layer, since one of its own would be named by all of its files.
                members += [self._whole_source(spec, parent), install_records.listing_members(source)]
                lines += install_records.tracing_lines(path)
                labels = labels | install_records.new_label()
            with archives.packed(chain.from_iterable(members)) as archive:
                script = dataclasses.replace(script, lines=lines, unpacked=archive if members else None)
                with self._workshop.run(script, parent, log) as ran:
                    self._workshop.commit(ran, parent, name, labels)

    def _install_script(self, spec: EnvironmentSpec, install: BuildCommands, parent: Image) -> Script:
        checkout = layout.checkout(self._context.root)
        volume = cache_name(self._context.root, "install", parent.config.get("User"))
        cache = self._workshop.volume(layout.CACHE, volume, "cache", checkout)
        env = {
            "HWMATRIX_CACHE": layout.CACHE,
            "UV_CACHE_DIR": f"{layout.CACHE}/uv",
            "PIP_CACHE_DIR": f"{layout.CACHE}/pip",
            **PIP_VARIABLES,
            "UV_LINK_MODE": "copy",
        }
        held = self._workshop.inventory(parent).packages
        env |= self._packages.companion_variables(spec.builds, held, layout.CONTEXT)
        job, path = job_of(install, is_install=True), layout.source_path(spec.source)
        return self._workshop.script_of("install", job, path, cache, env)

    def _whole_source(self, spec: EnvironmentSpec, parent: Image) -> Iterator[archives.Member]:
        path, owner = layout.source_path(spec.source), self._workshop.owner(parent)
        yield from _shared_folders()
        yield from archives.snapshot_members(self._sources.agent(), layout.AGENT, mode=0o444)
        yield from archives.snapshot_members(self._sources.of(spec.source), path, owner)


def _shared_folders() -> Iterator[archives.Member]:
    """A new volume takes its permissions from these."""
    yield archives.folder(layout.TOP)
    for shared in (layout.OUT, layout.DATA, layout.CACHE, layout.CONTEXT):
        yield archives.folder(shared, 0o1777)
