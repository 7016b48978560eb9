"""Which packages a cell needs, layer by layer, and what a build is handed to install each."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from orchestrator.backend_context import BackendContext
from orchestrator.errors import NotBuilt
from orchestrator.packages.declared.conda import CondaEnvironment
from orchestrator.packages.declared.source_folders import with_source_folders
from orchestrator.packages.declared.wanted import Wanted, read_wanted
from orchestrator.packages.indexes.companions import Companions, from_their_vendors
from orchestrator.packages.indexes.latest import Latest
from orchestrator.packages.indexes.settings import Files, IndexSettings, credentials_in, placed
from orchestrator.packages.indexes.vendors import VendorIndexes
from orchestrator.packages.installed import Installed
from orchestrator.packages.layer import FORMAT, NO_PINS, PackageLayer
from orchestrator.packages.requirements import Requirements
from orchestrator.packages.script import REQUIREMENTS_FILE, TIED_FILE, layer_script
from orchestrator.packages.shortfalls import shortfalls
from orchestrator.packages.wanted_layer import wanted_layer
from orchestrator.plan.cell import FrameworkBuild, Pins
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.plan.verdicts import utc_today
from orchestrator.util.digests import digest
from orchestrator.util.memo import Memo

_PINNER = Path(__file__).with_name("pinner.py")


class Packages:
    """Plans package layers under this machine's index settings, for any builder."""

    def __init__(self, context: BackendContext) -> None:
        self._context = context
        self._requirements: Memo[tuple[Requirements, str]] = Memo()
        self._wanted: Memo[Wanted] = Memo()

    @cached_property
    def settings(self) -> IndexSettings:
        return IndexSettings(self._context.root)

    @cached_property
    def vendors(self) -> VendorIndexes:
        return VendorIndexes(self.settings)

    @cached_property
    def _companions(self) -> Companions:
        return Companions(self.settings, self.vendors)

    @cached_property
    def _latest(self) -> Latest:
        return Latest(self._context, self.settings, self.vendors)

    def wanted(self, spec: EnvironmentSpec) -> Wanted:
        """The project's files are read once in a run. Raises `NotBuilt`."""
        self._conceal(credentials_in(spec.pip))
        of_the_row = (spec.builds, spec.python, spec.packages, spec.conda_cuda)
        key = (of_the_row, spec.conda, spec.pip, spec.dependencies, spec.source.root)
        return self._wanted.get(key, lambda: read_wanted(spec, self._context.root))

    def completed(self, spec: EnvironmentSpec) -> EnvironmentSpec:
        """With what the project's files add to `install`, which planning cannot know."""
        return with_source_folders(spec, self.wanted(spec))

    def layers(
        self, spec: EnvironmentSpec, *, tools: tuple[str, ...], python: str, python_is_sure: bool, dry: bool
    ) -> list[PackageLayer]:
        """The layers, lowest first.

        `latest` is looked up for `python`, and pinned only if that is sure to be the environment's.
        """
        if spec.has_workers and "pytest" in tools:
            spec = dataclasses.replace(spec, pip=(*spec.pip, "pytest-xdist"))
        layers, wanted = [], self.wanted(spec)
        if conda := wanted.conda:
            layers.append(self._conda(conda))
            python, python_is_sure = conda.python or python, bool(conda.python)
        builds, moving = [], []
        for build in (build for build in spec.builds if build.requirements):
            if build.distribution in dict(spec.pins.recorded):
                pass  # Its release is settled.
            elif build.version == "nightly":
                moving.append(utc_today().isoformat())
            elif build.version == "latest" and (release := self._latest.release(spec, build, python, dry=dry)):
                moving.append(release)
                if python_is_sure:
                    build = replace(build, requirements=(*build.requirements, f"{build.distribution}=={release}"))
            builds.append(build)
        if builds or tools or spec.python:
            layers.append(self._frameworks(spec, tuple(builds), tools, moving))
        if spec.apt or spec.pip or spec.dependencies or wanted.requirements.wanted:
            newest = self._newest(spec, python, dry=dry)
            layers.append(wanted_layer(spec, wanted, newest, self.settings.digest, self._context))
        if spec.pins.recorded:
            preferred = Pins(recorded=spec.pins.recorded)
            layers = [
                each if each.conda else dataclasses.replace(each, pins=preferred, digest=digest(each.digest, preferred))
                for each in layers
            ]
        return [*layers, *self.pin_layers(spec)]

    def pin_layers(self, spec: EnvironmentSpec) -> list[PackageLayer]:
        """One, if the cell has pins. It goes on top of `install` as well, which may bring or move packages."""
        pins = Pins(recorded=spec.pins.recorded, forced=spec.pins.forced)
        if pins == NO_PINS:
            return []
        shown = " ".join(f"{name}=={version}" for name, version in pins.forced[-1:]) or "the recorded versions"
        sources = self.sources(spec)
        inputs = digest(sources.digest(), self.settings.digest, pins, spec.builds, _PINNER.read_bytes())
        return [
            PackageLayer(
                kind="packages",
                label=shown,
                digest=inputs,
                requirements=sources,
                apt=(),
                held=spec.builds,
                pins=pins,
                enforces=True,
                mixes_indexes=self.wanted(spec).mixes_indexes,
            )
        ]

    def sources(self, spec: EnvironmentSpec) -> Requirements:
        """The indexes and folders of wheels that the cell adds to this machine's."""
        links = [f"-f {link}" for build in spec.builds for link in build.find_links]
        return self._read((*links, *self.wanted(spec).requirements.sources))[0]

    def _read(self, lines: tuple[str, ...]) -> tuple[Requirements, str]:
        def read() -> tuple[Requirements, str]:
            try:
                requirements = Requirements(lines, self._context.root)
                return requirements, digest(FORMAT, requirements.digest(), self.settings.digest)
            except OSError as error:
                raise NotBuilt(f"pip: {error}", "config") from error

        return self._requirements.get(lines, read)

    def _frameworks(
        self, spec: EnvironmentSpec, builds: tuple[FrameworkBuild, ...], tools: tuple[str, ...], moving: list[str]
    ) -> PackageLayer:
        links = [f"-f {link}" for build in builds for link in build.find_links]
        lines = [line for build in builds for line in build.requirements]
        requirements, read = self._read((*lines, *links, *tools))
        apt = tuple(sorted({name for build in builds for name in build.apt}))
        mending = [(build.index, build.after_install) for build in builds]
        preferred = [line for build in builds for line in build.preferred]
        shown = [build.requirements[0] for build in builds] or tools
        return PackageLayer(
            kind="framework" if builds else "python",
            label=", ".join(shown) or f"Python {spec.python}",
            digest=digest(read, apt, mending, moving, spec.python, *preferred),
            requirements=requirements,
            apt=apt,
            builds=builds,
            tools=tools,
        )

    def _conda(self, conda: CondaEnvironment) -> PackageLayer:
        self._conceal(credentials_in([*conda.channels, *conda.specs]))
        return PackageLayer(
            kind="conda",
            label="conda's packages",
            digest=digest(FORMAT, conda),
            requirements=self._read(())[0],
            apt=(),
            conda=conda,
        )

    def _newest(self, spec: EnvironmentSpec, python: str, *, dry: bool) -> dict[str, str]:
        """By name, what `latest` and `nightly` among the row's `packages` are today."""
        newest = {}
        for axis in spec.packages:
            if axis.moves and axis.distribution not in dict(spec.pins.recorded):
                any_release = ["--pre"] if axis.version == "nightly" else []
                lines = (axis.requirement, *any_release, *self.wanted(spec).requirements.sources)
                build = FrameworkBuild(framework=axis.axis, version=axis.version, package=axis.axis, requirements=lines)
                newest[axis.distribution] = self._latest.release(spec, build, python, dry=dry)
        return newest

    def _conceal(self, secrets: set[str]) -> None:
        for secret in secrets:
            self._context.steps.conceal(secret)

    def context_files(self, layer: PackageLayer | None, secrets: dict[str, str]) -> Files:
        """The files that a build is handed. From now on their credentials are masked."""
        self._conceal(self.settings.secrets | set(secrets.values()))
        files = dict(self.settings.files)
        if layer is None:
            return files
        if layer.conda:
            files |= layer.conda.files()
        locked = [each.constraint for each in layer.lock.entries] if layer.lock else []
        settings = [file.decode(errors="replace") for file in [files.get("condarc")] if isinstance(file, bytes)]
        self._conceal(credentials_in([*layer.requirements.texts(), *locked, *settings, layer.tied_to_indexes]))
        listing = "\n".join([*layer.requirements.lines, ""]).encode()
        files |= placed(layer.project_folder, {**layer.requirements.files, REQUIREMENTS_FILE: listing})
        if layer.tied_to_indexes:
            files[TIED_FILE] = layer.tied_to_indexes.encode()
        if layer.query:
            files |= layer.query.files()
        if layer.has_pins:
            files |= {"pinner.py": _PINNER, "pins.json": self._orders(layer)}
        if layer.installs_packages and not layer.enforces:
            files |= self._companions.index_files(layer.held)
        return files

    def _orders(self, layer: PackageLayer) -> bytes:
        """What pinner.py reads."""
        with_extras = {build.distribution: build.package for build in layer.held}
        forced = {name: f"{with_extras.get(name, name)}=={version}" for name, version in layer.pins.forced}
        indexes = {}
        if layer.enforces:
            companions = [name for build in layer.held for name in build.companions]
            indexes = {name: self.vendors.choices(layer.held, name) for name in ("", *with_extras, *companions)}
        locked = [(each.name, each.constraint) for each in layer.lock.entries] if layer.lock else []
        orders = {"recorded": dict(layer.pins.recorded), "locked": locked, "forced": forced, "indexes": indexes}
        return json.dumps(orders).encode()

    def script(self, layer: PackageLayer, installed: Mapping[str, str]) -> str:
        """The commands that install a layer on top of `installed`. They need $build_context, $uv, $python and $venv."""
        if layer.conda:
            again = "--repodata-ttl=0" if self._context.looks_again else ""
            return f"conda_flags={again}\n{layer.conda.script()}"
        if not layer.installs_packages:
            return ""
        flags, out_of_reach = [], {}
        if not layer.enforces:
            flags = self.vendors.flags(layer.builds)
            out_of_reach = self._companions.out_of_reach(from_their_vendors(layer.held, installed))
        if self._context.looks_again:
            flags.append("--refresh")  # uv trusts what an index said for ten minutes.
        return layer_script(layer, installed, flags, out_of_reach)

    def notices(self, layer: PackageLayer, installed: Installed) -> list[str]:
        """What every run on a layer is to say of it, given what was there once it was made."""
        return [*self.vendors.notices(layer.builds), *shortfalls(layer, installed)]

    def companion_variables(
        self, builds: Sequence[FrameworkBuild], installed: Mapping[str, str], context: str
    ) -> dict[str, str]:
        """The variables with which the pip or uv in `install` finds the builds' companions too."""
        links = self._companions.links(from_their_vendors(builds, installed))
        if not links:
            return {}
        env = self.settings.env(context)
        self._conceal(credentials_in(links))
        for_pip = " ".join(filter(None, [env.get("PIP_FIND_LINKS"), *links]))
        for_uv = ",".join(filter(None, [env.get("UV_FIND_LINKS"), *links]))
        return {"PIP_FIND_LINKS": for_pip, "UV_FIND_LINKS": for_uv}
