"""Converts each environment's image once, and runs `prepare` in it. Both are kept as trees, which nodes can share."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.api import Builder
from orchestrator.backends.apptainer import scratch
from orchestrator.backends.apptainer.converted import Converted, is_installed
from orchestrator.backends.apptainer.origins import Origin, Origins
from orchestrator.backends.apptainer.program import PROGRAM, Apptainer
from orchestrator.backends.apptainer.runtime import ApptainerRuntime
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.recorded import has_recorded_versions
from orchestrator.backends.job import Environment, Job, job_of
from orchestrator.backends.local import prune, trees
from orchestrator.backends.local.runtime import file_errors_as_the_hosts
from orchestrator.backends.local.trees import RECEIPT, Built
from orchestrator.errors import BackendError, NotBuilt
from orchestrator.packages.installed import Installed
from orchestrator.plan.cell import Pins
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.source.snapshot import original
from orchestrator.util import build_locks, paths
from orchestrator.util.digests import digest
from orchestrator.util.disk_cache import recall, remember

#: The topic under which the tree that each image's name last led to is remembered.
_LAST = "converted"


class ApptainerBuilder(Builder):
    image_backend = "docker"

    def __init__(
        self, context: BackendContext, apptainer: Apptainer, origins: Origins, runtime: ApptainerRuntime
    ) -> None:
        self._context = context
        self._apptainer = apptainer
        self._runtime = runtime
        self._origins = origins
        self._uses = build_locks.Uses()
        self._grown_families: set[str] = set()
        #: In a Slurm job: the image that was converted for it, and the folder with the notes of `export`.
        self._submitted: tuple[str, Path] | None = None

    def open(self, specs: Sequence[EnvironmentSpec]) -> None:
        self._origins.open(specs)

    def planned(self, spec: EnvironmentSpec) -> Environment:
        name = self._origins.planned_name(spec, dry=True)
        environment = self._named(spec, self._last(spec, name) or Converted(trees.tree(PROGRAM, name)))
        # With no snapshot, a dry run's line works in the image's own source, which has what `install` built.
        return replace(environment, snapshot="") if is_installed(name) else environment

    def build(self, spec: EnvironmentSpec) -> Environment:
        try:
            converted = self._as_submitted(spec, *self._submitted) if self._submitted else self._converted(spec)
            environment = self._described(spec, converted)
            if spec.prepare and environment.data:
                prepare = partial(self._prepare, job_of(spec.prepare), environment)
                family = digest(self._family(spec), spec.prepare.digest)
                self._ensure(spec, Path(environment.data).parent, f"data for {spec.suite}", prepare, family)
        except OSError as error:
            raise NotBuilt(str(error), "host") from error
        return environment

    def export(self, spec: EnvironmentSpec, environment: Environment, folder: Path) -> list[Path]:
        note = _note(spec, environment.name, folder)
        paths.write_atomically(note, b"")
        for path in filter(None, [environment.name, environment.data]):
            trees.hold(Path(path).parent, note)
        return [trees.folder_of_all()]

    def restore(self, name: str, folder: Path) -> None:
        self._submitted = name, folder

    def prune(self, root: Path | None) -> list[str]:
        scratch.clear_dead_runs()
        return prune.prune(root)

    def close(self) -> None:
        prune.after_a_run(self._grown_families)
        self._uses.release()
        self._origins.close()

    def _as_submitted(self, spec: EnvironmentSpec, name: str, folder: Path) -> Converted:
        """A Slurm job holds GPUs, so it converts nothing."""
        converted = Converted(Path(name).parent)
        if not _note(spec, name, folder).exists():
            remedy = "give the oldest driver in `hardware: {NAME: {driver: VERSION}}`"
            raise NotBuilt(f"this node's driver needs another CUDA than the image was made for; {remedy}", "host")
        if not converted.is_whole:
            raise NotBuilt(f"{name} has been removed since the run was submitted; submit it again", "host")
        return converted

    def _converted(self, spec: EnvironmentSpec) -> Converted:
        if spec.pins.recorded and (recorded := self._as_recorded(spec)):
            return recorded
        if not self._origins.lack_of_engine:
            return self._convert(spec, self._origins.built(spec))
        if spec.pins.recorded or spec.pins.forced:
            remedy = "run this on a machine with Docker, or with `--backend venv`"
            raise NotBuilt(f"no image has the pinned versions, and no engine can build one; {remedy}", "host")
        converted = self._pushed(spec)
        if converted is None:
            raise self._origins.missing(spec)
        if path := self._outdated_by(spec, converted):
            raise self._origins.missing(spec, f"holds a copy of {path}, which has changed")
        return converted

    def _pushed(self, spec: EnvironmentSpec) -> Converted | None:
        """What was converted before serves where the registry does not answer, or no longer has it."""
        last = self._last(spec, self._origins.planned_name(spec, dry=False))
        try:
            origin = self._origins.pushed(spec)
        except NotBuilt as error:
            if last is None:
                raise
            self._context.steps.notice(f"images that were converted before are used: {error}")
            origin = None
        converted = self._convert(spec, origin) if origin else last
        for notice in self._origins.notices(spec, converted.image()) if converted else ():
            self._context.steps.notice(notice)
        return converted

    def _as_recorded(self, spec: EnvironmentSpec) -> Converted | None:
        """The image that the recorded run would have used, if it still has that run's versions."""
        if spec.pins.forced or self._context.rebuild:
            return None
        as_then = dataclasses.replace(spec, pins=Pins(latest=spec.pins.recorded))

        def serves(converted: Converted | None) -> bool:
            built = converted and trees.receipt(converted.tree)
            if not converted or not built or self._outdated_by(spec, converted):
                return False
            return has_recorded_versions(built.inventory, spec.pins)

        if serves(last := self._last(as_then, self._origins.planned_name(as_then, dry=False))):
            return last
        pushed = self._pushed(as_then) if self._origins.lack_of_engine else None
        return pushed if serves(pushed) else None

    def _outdated_by(self, spec: EnvironmentSpec, converted: Converted) -> str | None:
        record = converted.record()
        return record.outdated_by(self._context.sources.of(spec.source)) if record else None

    def _last(self, spec: EnvironmentSpec, name: str) -> Converted | None:
        tree = recall(_LAST, self._key(spec, name))
        converted = Converted(trees.folder_of_all() / tree) if tree else None
        return converted if converted and converted.is_whole else None

    def _key(self, spec: EnvironmentSpec, image: str) -> str:
        """With all that a tree holds beside the image."""
        return digest(image, layout.source_path(spec.source), self._origins.keeps_entrypoint(spec))

    def _convert(self, spec: EnvironmentSpec, origin: Origin) -> Converted:
        image = origin.image

        def make(draft: Path, log: Log) -> Built:
            converted = Converted(draft)
            with self._apptainer.scratch() as folder:
                origin.stage(folder)
                self._apptainer.convert(origin.uri, converted.file, folder, origin.env, log)
            installed = converted.complete(self._apptainer, image, layout.source_path(spec.source), log)
            if is_installed(image.name) and spec.install_from is None and self._has_converted(spec):
                self._context.steps.notice("every edit converts the image again; `install_from` would spare that")
            return Built(id=image.id, inventory=installed)

        tree = trees.tree(PROGRAM, self._key(spec, image.id))
        self._ensure(spec, tree, f"SIF file of {image.name}", make, self._family(spec))
        remember(_LAST, self._key(spec, self._origins.planned_name(spec, dry=False)), tree.name)
        return Converted(tree)

    def _has_converted(self, spec: EnvironmentSpec) -> bool:
        return any(built.family == self._family(spec) for _, built in trees.newest_first())

    def _family(self, spec: EnvironmentSpec) -> str:
        """Shared by the images that succeed one another, as the source is edited or `latest` moves."""
        declared = (spec.image, spec.python, spec.builds, spec.conda, spec.apt, spec.packages, spec.pip)
        more = (spec.dependencies, spec.has_workers, spec.source, spec.install and spec.install.digest)
        is_pinned = bool(spec.pins.recorded or spec.pins.forced)
        return digest(PROGRAM, layout.checkout(self._context.root), declared, more, is_pinned)

    def _named(self, spec: EnvironmentSpec, converted: Converted) -> Environment:
        snapshot = self._context.sources.of(spec.source).digest
        identity = digest(converted.tree.name, snapshot)
        data = trees.tree("data", identity, spec.prepare.digest, spec.prepare.mounts) if spec.prepare else None
        return Environment(
            name=str(converted.file),
            id=identity,
            data=str(data / "data") if data else None,
            source=layout.source_path(spec.source),
            snapshot=snapshot,
            keeps_entrypoint=self._origins.keeps_entrypoint(spec),
        )

    def _described(self, spec: EnvironmentSpec, converted: Converted) -> Environment:
        self._uses.add(str(converted.tree))
        image, built = converted.image(), trees.receipt(converted.tree) or Built(id="")
        if spec.install_from is not None and (record := converted.record()):
            for notice in record.notices(self._context.sources.of(spec.source), spec.install_from):
                self._context.steps.notice(notice)
        is_layer = image.inventory is not None
        before_install = Installed.read(image.labels.get(layout.BEFORE_INSTALL, "") if is_installed(image.name) else "")
        return replace(
            self._named(spec, converted),
            base=image.labels[layout.BASE] if is_layer else image.name,
            base_id=image.labels[layout.BASE_ID] if is_layer else image.id,
            python=built.inventory.python,
            packages=built.inventory.packages,
            before_install=before_install.packages,
        )

    def _prepare(self, job: Job, environment: Environment, draft: Path, log: Log) -> Built:
        (draft / "data").mkdir()
        job = replace(job, environment=replace(environment, data=str(draft / "data")))
        with self._apptainer.scratch() as folder:
            if code := self._runtime.launch(job, folder, log, writes_data=True).exit_code:
                raise BackendError(f"prepare failed with exit code {code}", exit_code=code)
        return Built(id=environment.id)

    def _ensure(
        self, spec: EnvironmentSpec, tree: Path, label: str, make: Callable[[Path, Log], Built], family: str
    ) -> None:
        """It is made under another name, since the lock does not reach other machines that share the folder."""
        context = self._context

        def is_current() -> bool:
            return trees.receipt(tree) is not None and not (context.rebuild and (tree / "data").exists())

        def build(log: Log) -> None:
            with file_errors_as_the_hosts(), build_locks.building(str(tree), context.stop):
                if is_current():
                    return
                with scratch.folder(scratch.beside_the_trees(), context.run_id) as folder:
                    (draft := folder / "tree").mkdir()
                    built = replace(make(draft, log), family=family, checkout=digest(str(original(context.root))))
                    (draft / RECEIPT).write_bytes(msgspec.json.encode(built))
                    if not is_current():
                        trees.discard(tree)
                        tree.parent.mkdir(exist_ok=True)
                        draft.rename(tree)
                self._grown_families.add(family)

        self._uses.add(str(tree))
        if not is_current():
            context.steps.once(f"{PROGRAM}-{tree.name}", label, spec.retry, build)
        with suppress(OSError):
            os.utime(tree / RECEIPT)  # Pruning keeps what was used last.


def _note(spec: EnvironmentSpec, name: str, folder: Path) -> Path:
    """It says that this image was made for these builds, and keeps the image from being pruned."""
    return folder / digest(name, spec.builds, spec.conda_cuda)
