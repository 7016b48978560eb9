"""The containers in which builds happen, and how one becomes an image.

Variables and credentials travel in the build context, a volume that a commit leaves out.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import msgspec
from docker.types import Mount

from orchestrator.agent import inventory
from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.command_line import Places, launch, secret_values
from orchestrator.backends.docker import archives, entrypoints, layout
from orchestrator.backends.docker.engine.connection import Engine, follow, may_pass, unless_stopped
from orchestrator.backends.docker.images import Image
from orchestrator.backends.docker.runtime.arguments import bind_mounts
from orchestrator.backends.docker.runtime.containers import LOCKS_LABEL, RUN_LABEL, Container, Containers
from orchestrator.backends.docker.volumes import create_volume, labelled_volume
from orchestrator.backends.job import Job
from orchestrator.errors import BackendError, Cause
from orchestrator.packages.declared import conda
from orchestrator.packages.indexes.settings import Files
from orchestrator.packages.installed import Installed
from orchestrator.packages.layers import Packages

#: The last file that is written before a script starts.
SCRIPT_FILE = f"{layout.CONTEXT}/build.sh"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_DEVICES = "NVIDIA_VISIBLE_DEVICES"
#: Parts an answer from what an entrypoint printed before it.
_ANSWER = "hwmatrix-answer"


@dataclass(frozen=True, kw_only=True)
class Script:
    """Shell lines for a build's container, with what they need."""

    #: For messages: "WHAT failed".
    what: str
    lines: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    #: By path in the build context.
    files: Files = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    as_root: bool = False
    #: An archive to unpack at / first. Podman can lose what is put into a container just after its end.
    unpacked: IO[bytes] | None = None


class Workshop:
    def __init__(self, engine: Engine, containers: Containers, context: BackendContext, packages: Packages) -> None:
        self._engine = engine
        self._containers = containers
        self._context = context
        self._packages = packages

    def script_of(self, what: str, job: Job, source: str, volume: Mount, env: dict[str, str]) -> Script:
        """`install` or `prepare`, through the agent."""
        secrets = secret_values(job.secrets)
        places = Places(agent=layout.AGENT, source=source, out=f"{layout.CONTEXT}/out")
        started = launch(job, places, in_container=True)
        return Script(
            what=what,
            lines=['mkdir "$HWMATRIX_OUT"', f"cd {shlex.quote(started.folder)}", shlex.join(started.words)],
            env=env | secrets | started.env,
            files=self._packages.context_files(None, secrets),
            mounts=[*bind_mounts(job), volume],
        )

    @contextmanager
    def run(self, script: Script, image: Image, log: Log) -> Iterator[Container]:
        """Gives the container once the script has succeeded in it."""
        env = {**self._packages.settings.env(layout.CONTEXT), **script.env}
        exports = [f"export {name}={shlex.quote(value)}" for name, value in env.items() if name.isidentifier()]
        take_stock = f'({inventory.SCRIPT}) >"$build_context/inventory.json"'
        lines = [f"build_context={layout.CONTEXT}", *exports, *script.lines, take_stock, ""]
        files = script.files | {"build.sh": "\n".join(lines).encode(errors="surrogateescape")}
        arguments = _idle(image, f". {SCRIPT_FILE}")
        arguments |= {"network_mode": "host", "mounts": [*script.mounts, Mount(layout.CONTEXT, None)]}
        if script.as_root and not image.runs_as_root:
            arguments["user"] = "0:0"
        # A `prepare` that is tried again must first remove the volume that its container used.
        with self._containers.create(arguments, may_linger=script.what != "prepare") as container:
            if script.unpacked:
                container.put("/", script.unpacked)
            with archives.packed(archives.file_members(files)) as archive:
                container.put(layout.CONTEXT, archive)
            tail = entrypoints.Tail(log)
            ending = container.run(tail)
            if ending.exit_code:
                if tail.misses_a_program_or_module and (advice := entrypoints.advice(image)):
                    self._context.steps.notice(advice)
                cause: Cause | None = "oom" if ending.oom_killed else None
                message = f"{script.what} failed with exit code {ending.exit_code}"
                raise BackendError(message, cause=cause, exit_code=ending.exit_code)
            yield container

    def try_entrypoint(self, image: Image, log: Log) -> None:
        """One that ignores its command, or that command's exit code, would make every cell pass."""
        with self._containers.create(_idle(image, entrypoints.TRIAL) | {"network_mode": "host"}) as container:
            ending = container.run(log, entrypoints.TRIAL_SECONDS)
        entrypoints.check_trial(image, ending.exit_code)

    def unstarted(self, image: Image, *mounts: Mount) -> AbstractContextManager[Container]:
        """For putting files in and getting them out."""
        return self._containers.create(_idle(image, "true") | ({"mounts": list(mounts)} if mounts else {}))

    def volume(self, target: str, name: str, kind: str, checkout: str, more: dict[str, str] | None = None) -> Mount:
        mount = labelled_volume(target, name, kind, checkout, more)
        create_volume(self._engine, mount)
        return mount

    def installed_in(self, container: Container) -> Installed:
        """What a script has left."""
        return Installed.read(_file_in(container, f"{layout.CONTEXT}/inventory.json"))

    def commit(self, container: Container, parent: Image, name: str, labels: dict[str, str]) -> None:
        found = self.installed_in(container)
        path = parent.env.get("PATH", _PATH)
        env = {}
        if found.prefix == layout.VENV and layout.VENV not in path:
            of_conda = _file_in(container, f"{layout.VENV}/{conda.VARIABLES_FILE}")
            env = conda.activation(of_conda, layout.VENV) if of_conda else {"VIRTUAL_ENV": layout.VENV}
            env["PATH"] = f"{layout.VENV}/bin:{path}"
        labels = labels | {layout.INVENTORY: encoded(found)}
        if labels.get(layout.KIND) == "install" != parent.labels.get(layout.KIND):
            labels[layout.BEFORE_INSTALL] = parent.labels.get(layout.INVENTORY, "")
        self.save(container, parent, name, labels, env, parent.config.get("WorkingDir"))

    def save(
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

    def load(self, name: str, parent: Image, config: dict[str, Any], layer: IO[bytes], log: Log) -> bool:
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
        errors: list[bytes] = []
        with self._containers.create(_idle(image, f"echo {_ANSWER}; ({script}) 2>/dev/null")) as container:
            ending = container.run(output.append, stderr=errors.append)
        if ending.exit_code:
            raise BackendError(
                f"{image.name} cannot run `sh`: {b''.join(output + errors).decode(errors='replace')}", cause="config"
            )
        return b"".join(output).rpartition(f"{_ANSWER}\n".encode())[2]

    def inventory(self, image: Image) -> Installed:
        return image.inventory or Installed.read(self._ask(image, inventory.SCRIPT))

    def owner(self, image: Image) -> archives.Owner:
        if image.runs_as_root:
            return archives.ROOT
        user, group = self._ask(image, "id -u; id -g").split()
        return int(user), int(group)


def _file_in(container: Container, path: str) -> bytes:
    with container.get(path) as archive:
        return archives.only_file(archive) if archive else b""


def _idle(image: Image, script: str) -> dict[str, Any]:
    """A container with no device, no network, and no variable that a commit must not keep."""
    return {
        **entrypoints.shell(image, script),
        "environment": {_DEVICES: "void"},
        "network_mode": "none",
        "use_config_proxy": False,
    }


def encoded(found: Installed) -> str:
    return msgspec.json.encode(found).decode()
