"""Which packages a cell needs, layer by layer, and the shell script that installs each."""

import dataclasses
import json
import shlex
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from orchestrator.build_context import BuildContext
from orchestrator.errors import NotBuilt
from orchestrator.packages.indexes.latest import Latest
from orchestrator.packages.indexes.settings import Files, IndexSettings, credentials_in, nested_folder, placed
from orchestrator.packages.indexes.vendors import VendorIndexes, distribution
from orchestrator.packages.requirements import Requirements
from orchestrator.plan.cell import FrameworkBuild, Pins
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.util.digests import digest
from orchestrator.util.memo import Memo

#: Raise it when the same inputs would now give another layer.
_FORMAT = 1
_PINNER = Path(__file__).with_name("pinner.py")
_NO_PINS = Pins()


@dataclass(frozen=True, kw_only=True)
class PackageLayer:
    kind: Literal["python", "framework", "packages"]
    label: str
    digest: str
    requirements: Requirements
    apt: tuple[str, ...]
    #: Installed by this layer, and already there.
    builds: tuple[FrameworkBuild, ...] = ()
    held: tuple[FrameworkBuild, ...] = ()
    tools: tuple[str, ...] = ()
    pins: Pins = _NO_PINS
    #: Whether it only puts `pins` in place of what the layers below installed.
    enforces: bool = False


class Packages:
    def __init__(self, context: BuildContext) -> None:
        self._context = context
        self._requirements: Memo[tuple[Requirements, str]] = Memo()

    @cached_property
    def settings(self) -> IndexSettings:
        return IndexSettings(self._context.root)

    @cached_property
    def vendors(self) -> VendorIndexes:
        return VendorIndexes(self.settings)

    @cached_property
    def _latest(self) -> Latest:
        return Latest(self._context, self.settings, self.vendors)

    def layers(
        self, spec: EnvironmentSpec, *, tools: tuple[str, ...], python: str, python_is_sure: bool, dry: bool
    ) -> list[PackageLayer]:
        """`latest` is looked up for `python`, and pinned only if that is sure to be the environment's."""
        builds, moving = [], []
        for build in (build for build in spec.builds if build.requirements):
            if distribution(build) in dict(spec.pins.recorded):
                pass  # Its release is settled.
            elif build.version == "nightly":
                moving.append(datetime.now(timezone.utc).date().isoformat())
            elif build.version == "latest" and (release := self._latest.release(spec, build, python, dry=dry)):
                moving.append(release)
                if python_is_sure:
                    build = replace(build, requirements=(*build.requirements, f"{distribution(build)}=={release}"))
            builds.append(build)
        layers = []
        if builds or tools or spec.python:
            layers.append(self._frameworks(spec, tuple(builds), tools, moving))
        if spec.apt or spec.pip:
            layers.append(self._extras(spec))
        if spec.pins.recorded:
            preferred = Pins(recorded=spec.pins.recorded)
            layers = [
                dataclasses.replace(each, pins=preferred, digest=digest(each.digest, preferred)) for each in layers
            ]
        return [*layers, *self.pin_layers(spec)]

    def pin_layers(self, spec: EnvironmentSpec) -> list[PackageLayer]:
        """One, if the cell has pins. It goes on top of `install` as well, which may bring or move packages."""
        pins = Pins(recorded=spec.pins.recorded, forced=spec.pins.forced)
        if pins == _NO_PINS:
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
            )
        ]

    def sources(self, spec: EnvironmentSpec) -> Requirements:
        """The indexes and folders of wheels that the cell adds to this machine's."""
        self._conceal(credentials_in(spec.pip))
        links = [f"-f {link}" for build in spec.builds for link in build.find_links]
        return self._read((*links, *self._read(spec.pip)[0].sources))[0]

    def _read(self, lines: tuple[str, ...]) -> tuple[Requirements, str]:
        def read() -> tuple[Requirements, str]:
            try:
                requirements = Requirements(lines, self._context.root)
                return requirements, digest(_FORMAT, requirements.digest(), self.settings.digest)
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
        return PackageLayer(
            kind="framework" if builds else "python",
            label=", ".join(build.requirements[0] for build in builds) or ", ".join(tools) or f"Python {spec.python}",
            digest=digest(read, apt, mending, moving, spec.python),
            requirements=requirements,
            apt=apt,
            builds=builds,
            tools=tools,
        )

    def _extras(self, spec: EnvironmentSpec) -> PackageLayer:
        requirements, read = self._read(spec.pip)
        self._conceal(credentials_in(spec.pip))
        shown = [*spec.apt, *(line for line in spec.pip if "://" not in line)]
        return PackageLayer(
            kind="packages",
            label=" ".join(shown[:3]) + (" …" if len(shown) > 3 else "") or "packages",
            digest=digest(read, sorted(spec.apt), [distribution(build) for build in spec.builds]),
            requirements=requirements,
            apt=spec.apt,
            held=spec.builds,
        )

    def _conceal(self, secrets: set[str]) -> None:
        for secret in secrets:
            self._context.steps.conceal(secret)

    def kit(self, layer: PackageLayer | None, secrets: dict[str, str]) -> Files:
        """The files that a build is handed. From now on their credentials are masked."""
        self._conceal(self.settings.secrets | set(secrets.values()))
        if layer is None:
            return dict(self.settings.files)
        self._conceal(credentials_in(layer.requirements.texts()))
        listing = {"hwmatrix-requirements.txt": "\n".join([*layer.requirements.lines, ""]).encode()}
        pinner: Files = {} if layer.pins == _NO_PINS else {"pinner.py": _PINNER, "pins.json": self._orders(layer)}
        return self.settings.files | placed(_project(layer), {**layer.requirements.files, **listing}) | pinner

    def _orders(self, layer: PackageLayer) -> bytes:
        with_extras = {distribution(build): build.package for build in layer.held}
        orders = {
            "recorded": dict(layer.pins.recorded),
            "forced": {name: f"{with_extras.get(name, name)}=={version}" for name, version in layer.pins.forced},
            "indexes": {name: self.vendors.choices(layer.held, name) for name in ("", *with_extras) if layer.enforces},
        }
        return json.dumps(orders).encode()

    def script(self, layer: PackageLayer, installed: dict[str, str]) -> str:
        """Needs $kit, $uv and $python. `installed` is what the layers below hold."""
        if not (layer.requirements.wanted or layer.enforces):
            return ""
        names = [name for name in map(distribution, layer.held) if name in installed and not layer.enforces]
        pins = [f"{name}=={installed[name]}" for name in names]
        flags = [*layer.requirements.flags, *([] if layer.enforces else self.vendors.flags(layer.builds))]
        flags += ["--refresh"] if self._context.rebuild else []  # uv trusts what an index said for ten minutes.
        pinner = f'"$python" -I "$kit/pinner.py" {"enforce" if layer.enforces else "prefer"} '
        mended = layer.held if layer.enforces else layer.builds
        warm_ups = [["-m", tool, "--help"] for tool in layer.tools]
        warm_ups += [["-c", f"import {build.module}"] for build in layer.builds if build.module]
        return "\n".join(
            [
                f'cd "$kit"/{_project(layer)}',
                f"printf '%s\\n' {shlex.join(pins)} >>hwmatrix-requirements.txt",
                ("" if layer.pins == _NO_PINS else pinner)
                + '"$uv" pip install --python "$python" --break-system-packages --no-progress '
                + shlex.join([*flags, "-r", "hwmatrix-requirements.txt"]),
                "cd /",
                *(f"sh -ec {shlex.quote(command)}" for build in mended for command in build.after_install),
                # Writes the bytecode that is in use, in a fraction of the time that compiling all of it takes.
                *(
                    f'PYTHONDONTWRITEBYTECODE= "$python" {shlex.join(each)} >/dev/null 2>&1 || true'
                    for each in warm_ups
                ),
            ]
        )


def _project(layer: PackageLayer) -> str:
    return nested_folder("project", layer.requirements.files)
