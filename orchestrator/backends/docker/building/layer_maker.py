"""Makes one layer on another. Variables and credentials travel in the build context, which no commit keeps."""

import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
from docker.types import Mount

from orchestrator.backends.command_line import Places, launch, secret_values
from orchestrator.backends.docker import archives, layout
from orchestrator.backends.docker.building.bases import DEFAULT_PYTHON
from orchestrator.backends.docker.engine.connection import Engine, follow, may_pass, unless_stopped
from orchestrator.backends.docker.images import Image
from orchestrator.backends.docker.runtime.arguments import bind_mounts
from orchestrator.backends.docker.runtime.containers import LOCKS_LABEL, RUN_LABEL, Container, Containers
from orchestrator.backends.job import Job
from orchestrator.build_context import BuildContext, Log
from orchestrator.errors import BackendError, Cause
from orchestrator.packages import installed
from orchestrator.packages.indexes.settings import Files
from orchestrator.packages.installed import Installed
from orchestrator.packages.layer import PackageLayer
from orchestrator.packages.layers import Packages
from orchestrator.packages.uv import uv_path
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.source.snapshot import Snapshot
from orchestrator.util.digests import digest

_SCRIPTS = Path(__file__).parent
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_DEVICES = "NVIDIA_VISIBLE_DEVICES"
#: An exit code of setup.sh.
_NO_SUCH_PYTHON = 86


class LayerMaker:
    def __init__(self, engine: Engine, containers: Containers, context: BuildContext, packages: Packages) -> None:
        self._engine = engine
        self._containers = containers
        self._context = context
        self._packages = packages

    def packages(
        self, spec: EnvironmentSpec, layer: PackageLayer, parent: Image, name: str, labels: dict[str, str], log: Log
    ) -> None:
        secrets = secret_values(spec.secrets)
        below = self._inventory(parent).packages if layer.held else {}
        files: Files = {
            **self._packages.context_files(layer, secrets),
            "uv": Path(uv_path()),
            "apt.conf": _apt_settings(),
        }
        env = {
            "UV_CACHE_DIR": f"{layout.CACHE}/uv",
            "UV_LINK_MODE": "copy",
            "UV_PYTHON_INSTALL_DIR": f"{layout.TOP}/pythons",
        }
        values = {
            "apt": " ".join(layer.apt),
            "wanted_python": spec.python or "",
            "default_python": DEFAULT_PYTHON,
            "needs_python": "yes" if spec.python or layer.requirements.wanted or layer.enforces else "",
            "equip": "yes" if layer.tools else "",
            "venv": layout.VENV,
            "no_such_python": str(_NO_SUCH_PYTHON),
        }
        script = [f"{key}={shlex.quote(value)}" for key, value in values.items()]
        script += [f"find_python() {{{installed.FIND_PYTHON}}}", (_SCRIPTS / "setup.sh").read_text()]
        script.append(self._packages.script(layer, below))
        arguments: dict[str, Any] = {"mounts": [self._volume(layout.CACHE, layout.UV_VOLUME, "cache", "")]}
        arguments |= {} if parent.runs_as_root else {"user": "0:0"}
        notices = json.dumps(parent.notices + self._packages.vendors.notices(layer.builds))
        what = f"installing {layer.label}"
        try:
            with self._run(what, parent, "\n".join(script), env | secrets, files, arguments, log) as ran:
                self._commit(ran, parent, name, labels | {layout.NOTICES: notices})
        except BackendError as error:
            if error.exit_code != _NO_SUCH_PYTHON:
                raise
            lacking = f"{parent.name} has no Python {spec.python or DEFAULT_PYTHON}, and uv could not download one"
            raise BackendError(f"{lacking}; use a base that has it", cause="host") from error

    def source(
        self, source: Snapshot, agent: Snapshot, path: str, parent: Image, name: str, labels: dict[str, str], log: Log
    ) -> None:
        found = self._inventory(parent)
        members = chain(
            [archives.folder(layout.TOP)],
            [archives.folder(shared, 0o1777) for shared in (layout.OUT, layout.DATA, layout.CACHE, layout.CONTEXT)],
            archives.snapshot_members(agent, layout.AGENT, mode=0o444),
            archives.snapshot_members(source, path, self._owner(parent)),
        )
        labels = {**parent.labels, **labels, layout.INVENTORY: _encoded(found)}
        with archives.packed(members) as layer:
            if not self._load(name, parent, {**parent.config, "Labels": labels, "WorkingDir": path}, layer, log):
                with self._containers.create(_idle(parent, "true")) as container:
                    container.put("/", layer)
                    self._save(container, parent, name, labels, {}, path)

    def install(
        self, spec: EnvironmentSpec, job: Job, path: str, parent: Image, name: str, labels: dict[str, str], log: Log
    ) -> None:
        checkout = layout.checkout(self._context.root)
        cache = self._volume(
            layout.CACHE, f"hwmatrix-cache-{digest(checkout, parent.config.get('User'))}", "cache", checkout
        )
        env = {
            "HWMATRIX_CACHE": layout.CACHE,
            "UV_CACHE_DIR": f"{layout.CACHE}/uv",
            "PIP_CACHE_DIR": f"{layout.CACHE}/pip",
        }
        env |= {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_ROOT_USER_ACTION": "ignore", "UV_LINK_MODE": "copy"}
        env |= self._packages.companion_variables(spec.builds, self._inventory(parent).packages, layout.CONTEXT)
        with self._chore("install", job, path, parent, cache, env, log) as ran:
            self._commit(ran, parent, name, labels)

    def prepare(self, job: Job, path: str, image: Image, volume: str, log: Log) -> None:
        data = self._data_volume(image, volume)
        with self._chore("prepare", job, path, image, data, {"HWMATRIX_DATA": layout.DATA}, log):
            pass

    def save_data(self, image: Image, volume: str, file: Path) -> None:
        with self._with_data(image, volume) as container, container.get(layout.DATA) as archive:
            if archive is None:
                raise BackendError(f"the volume {volume} is gone", cause="engine")
            with file.open("wb") as saved:
                shutil.copyfileobj(archive, saved)

    def load_data(self, image: Image, volume: str, file: Path) -> None:
        with self._with_data(image, volume) as container, file.open("rb") as archive:
            container.put(layout.TOP, archive)

    def _with_data(self, image: Image, volume: str) -> AbstractContextManager[Container]:
        return self._containers.create(_idle(image, "true") | {"mounts": [self._data_volume(image, volume)]})

    def _data_volume(self, image: Image, name: str) -> Mount:
        checkout = layout.checkout(self._context.root)
        return self._volume(layout.DATA, name, "data", checkout, {layout.IMAGE: image.name})

    @contextmanager
    def _chore(
        self, what: str, job: Job, path: str, image: Image, volume: Mount, env: dict[str, str], log: Log
    ) -> Iterator[Container]:
        secrets = secret_values(job.secrets)
        started = launch(job, Places(agent=layout.AGENT, source=path, out=f"{layout.CONTEXT}/out"), in_container=True)
        script = f'mkdir "$HWMATRIX_OUT"\ncd {shlex.quote(path)}\n{shlex.join(started.words)}'
        files = self._packages.context_files(None, secrets)
        arguments = {"mounts": [*bind_mounts(job), volume]}
        with self._run(what, image, script, env | secrets | started.env, files, arguments, log) as ran:
            yield ran

    @contextmanager
    def _run(
        self,
        what: str,
        image: Image,
        script: str,
        env: dict[str, str],
        files: Files,
        arguments: dict[str, Any],
        log: Log,
    ) -> Iterator[Container]:
        env = self._packages.settings.env(layout.CONTEXT) | env
        exports = [f"export {name}={shlex.quote(value)}" for name, value in env.items() if name.isidentifier()]
        lines = [
            f"build_context={layout.CONTEXT}",
            *exports,
            script,
            f'({installed.SCRIPT}) >"$build_context/inventory.json"',
            "",
        ]
        arguments = _idle(image, f". {layout.CONTEXT}/build.sh") | arguments | {"network_mode": "host"}
        arguments["mounts"] = [*arguments["mounts"], Mount(layout.CONTEXT, None)]
        files = files | {"build.sh": "\n".join(lines).encode(errors="surrogateescape")}
        # A `prepare` that is tried again must first remove the volume that its container used.
        with self._containers.create(arguments, may_linger=what != "prepare") as container:
            with archives.packed(archives.file_members(files)) as archive:
                container.put(layout.CONTEXT, archive)
            ending = container.run(log)
            if ending.exit_code:
                cause: Cause | None = "oom" if ending.oom_killed else None
                raise BackendError(
                    f"{what} failed with exit code {ending.exit_code}", cause=cause, exit_code=ending.exit_code
                )
            yield container

    def _volume(self, target: str, name: str, kind: str, checkout: str, more: dict[str, str] | None = None) -> Mount:
        labels = {layout.KIND: kind, layout.CHECKOUT: checkout, **(more or {})}
        # Podman drops the labels of a volume that a mount makes, and `prune` would not know it.
        self._engine.call("create a volume", lambda: self._engine.api.create_volume(name, labels=labels))
        return Mount(target, name, labels=labels)

    def _commit(self, container: Container, parent: Image, name: str, labels: dict[str, str]) -> None:
        with container.get(f"{layout.CONTEXT}/inventory.json") as archive:
            found = Installed.read(archives.only_file(archive) if archive else b"")
        path = parent.env.get("PATH", _PATH)
        is_new_venv = found.prefix == layout.VENV and layout.VENV not in path
        env = {"PATH": f"{layout.VENV}/bin:{path}", "VIRTUAL_ENV": layout.VENV} if is_new_venv else {}
        labels = labels | {layout.INVENTORY: _encoded(found)}
        self._save(container, parent, name, labels, env, parent.config.get("WorkingDir"))

    def _save(
        self,
        container: Container,
        parent: Image,
        name: str,
        labels: dict[str, str],
        env: dict[str, str],
        folder: str | None,
    ) -> None:
        """A commit takes from the container whatever is not said here."""
        config = {
            "Env": [f"{key}={value}" for key, value in (parent.env | env).items()],
            "Labels": labels | {RUN_LABEL: "", LOCKS_LABEL: ""},
            "Entrypoint": parent.config.get("Entrypoint") or [],
            "Cmd": parent.config.get("Cmd") or ["sh"],
            "User": parent.config.get("User"),
            "WorkingDir": folder,
        }
        repository, tag = name.split(":")

        def commit() -> None:
            self._engine.call(
                "commit a layer", lambda: self._engine.api.commit(container.name, repository, tag, conf=config)
            )

        unless_stopped(self._context.stop, commit)

    def _load(self, name: str, parent: Image, config: dict[str, Any], layer: IO[bytes], log: Log) -> bool:
        """Much faster than a commit, which compares whole file systems; but only Docker's classic store takes it."""
        if not self._engine.flavour.loads_bare_layers:
            return False
        with archives.packed(archives.image_members(name, parent.details, config, layer)) as archive:
            try:
                follow("load the source layer", lambda: self._engine.api.load_image(archive), log)
            except BackendError as error:
                if may_pass(error):
                    raise BackendError(str(error), cause="engine") from error
                return False
        return True

    def _ask(self, image: Image, script: str) -> bytes:
        output: list[bytes] = []
        with self._containers.create(_idle(image, f"({script}) 2>/dev/null")) as container:
            ending = container.run(output.append)
        if ending.exit_code:
            raise BackendError(
                f"{image.name} cannot run `sh`: {b''.join(output).decode(errors='replace')}", cause="config"
            )
        return b"".join(output)

    def _inventory(self, image: Image) -> Installed:
        return image.inventory or Installed.read(self._ask(image, installed.SCRIPT))

    def _owner(self, image: Image) -> archives.Owner:
        if image.runs_as_root:
            return archives.ROOT
        user, group = self._ask(image, "id -u; id -g").split()
        return int(user), int(group)


def _idle(image: Image, script: str) -> dict[str, Any]:
    """A container with no device, no network, and no variable that a commit must not keep."""
    return {
        "image": image.id,
        "entrypoint": ["sh"],
        "command": ["-ec", script],
        "environment": {_DEVICES: "void"},
        "network_mode": "none",
        "use_config_proxy": False,
    }


def _encoded(found: Installed) -> str:
    return msgspec.json.encode(found).decode()


def _apt_settings() -> bytes:
    """How this machine's own apt reaches its mirrors."""
    if not shutil.which("apt-config"):
        return b""
    dump = subprocess.run(["apt-config", "dump"], capture_output=True).stdout
    return b"\n".join([*re.findall(rb"(?mi)^Acquire::(?:https?::Proxy(?:::\S+)?|Check-[\w-]+) .*", dump), b""])
