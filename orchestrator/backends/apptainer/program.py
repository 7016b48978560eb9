"""Calls the `apptainer` program: to find out what it can do here, to convert an image, and to run a container."""

import dataclasses
import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

from orchestrator.backend_context import BackendContext, Log
from orchestrator.backends.apptainer import scratch
from orchestrator.backends.apptainer.container import Container, options, variables_script
from orchestrator.backends.command_line import IMAGE_TOP
from orchestrator.backends.docker.entrypoints import Tail
from orchestrator.backends.job import JobExit
from orchestrator.backends.local.process import OWNER, run_process
from orchestrator.backends.local.runtime import file_errors_as_the_hosts
from orchestrator.backends.terminal import on_own_terminal
from orchestrator.errors import BackendError, BackendUnavailable
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Mount

PROGRAM = "apptainer"
#: What Apptainer needs of the host's variables to start a container. Others would add mounts, GPUs or variables.
_FOR_CONTAINERS = re.compile(
    r"PATH|HOME|TMPDIR|LD_LIBRARY_PATH|APPTAINER_(USERNS|UNSQUASH|TMPDIR|CONFIGDIR|CONFIG_FILE|DEBUG)"
)
#: Every kernel reads gzip. By default it takes several times as long, for a file that is a tenth smaller.
_QUICK_COMPRESSION = {"APPTAINER_MKSQUASHFS_ARGS": "-comp gzip -Xcompression-level 1"}
_PRIVATE = f"{IMAGE_TOP}/private"
#: The file is emptied since it holds the secrets, which also shows that the container has started.
_ENTER = f'. {_PRIVATE}/variables && : >{_PRIVATE}/variables && exec "$@"'
#: Apptainer's own script for the image's variables, which fails on some values.
_IMAGE_VARIABLES = "/.singularity.d/env/10-docker2singularity.sh"
#: Apptainer clears its own variables, so it is by the container's that a dead run's processes are found.
_AS_OWNED = ("sh", "-c", f'APPTAINERENV_{OWNER}=${OWNER} exec "$@"', "sh")
_ON_DISK, _IN_MEMORY = ("--overlay", "overlay"), ("--writable-tmpfs",)
_TRIAL_SECONDS = 120
_PROGRAMS = ("/usr", "/bin", "/lib", "/lib64")
_REMEDIES = {
    r"(?i)capabilit": "set APPTAINER_USERNS=1",
    r"(?i)fuse": "where FUSE cannot be used, set APPTAINER_UNSQUASH=1",
    r"(?i)user namespace": "ask for user namespaces to be allowed, or for a setuid installation",
}


class NotStarted(BackendError):
    """Apptainer gave up before the container's first command."""

    def __init__(self, output: bytes) -> None:
        reason = _last_words(output)
        remedy = next((f"; {text}" for sign, text in _REMEDIES.items() if re.search(sign, reason)), "")
        super().__init__(f"Apptainer cannot start a container ({reason}){remedy}", cause="host")


class Apptainer:
    def __init__(self, context: BackendContext) -> None:
        self._context = context

    def scratch(self) -> AbstractContextManager[Path]:
        return scratch.folder(scratch.on_this_node(), self._context.run_id)

    def version(self) -> str:
        output = Tail(lambda output: None)
        run_process(self._context, [PROGRAM, "--version"], _for_containers(), Path("/"), output)
        return output.end.decode(errors="replace").strip().rpartition(" ")[2]

    @cached_property
    def writes_to_disk(self) -> bool:
        """Whether changes to an image can go to a folder, and not only to memory. Raises `BackendUnavailable`."""
        if not shutil.which(PROGRAM, path=machine_settings().environ.get("PATH")):
            raise BackendUnavailable(f"`{PROGRAM}` is not on PATH; install Apptainer, or load the module that has it")
        try:
            try:
                self._try(_ON_DISK)
            except NotStarted:
                self._try(_IN_MEMORY)
                return False
        except BackendError as error:
            raise BackendUnavailable(str(error)) from error
        return True

    def convert(self, origin: str, file: Path, folder: Path, env: Mapping[str, str], log: Log) -> None:
        """`origin` is one of Apptainer's URIs, with any path relative to `folder`, which is also its scratch."""
        env = {**_QUICK_COMPRESSION, **machine_settings().environ, **env, "APPTAINER_TMPDIR": str(folder)}
        # Its cache would keep every layer a second time, in the user's home.
        words, output = [PROGRAM, "build", "--disable-cache", str(file), origin], Tail(log)
        if code := run_process(self._context, words, env, folder, output).exit_code:
            raise BackendError(f"Apptainer cannot convert the image: {_last_words(output.end)}", exit_code=code)

    def run(
        self,
        container: Container,
        folder: Path,
        log: Log,
        *,
        limit: float | None = None,
        descriptors: Sequence[int] = (),
        cpuset: str | None = None,
        interactive: bool = False,
        unwanted: threading.Event | None = None,
    ) -> JobExit:
        """`folder` is a scratch folder, for all that the container writes. Raises `NotStarted`."""
        if not self.writes_to_disk:
            container = dataclasses.replace(container, home=None)
        output = Tail(log)
        with (
            _started(container, folder, _ON_DISK if self.writes_to_disk else _IN_MEMORY, output) as words,
            on_own_terminal(words) if interactive else nullcontext(words) as argv,
        ):
            env = _for_containers()
            return run_process(
                self._context,
                argv,
                env,
                folder,
                output,
                limit=limit,
                descriptors=descriptors,
                cpuset=cpuset,
                unwanted=unwanted,
            )

    def _try(self, changes: Sequence[str]) -> None:
        """There may be no image yet, so this machine's own programs make one."""
        output = Tail(lambda output: None)
        with file_errors_as_the_hosts(), self.scratch() as folder:
            for mount_point in ("dev", "proc", "sys", "tmp", "var/tmp"):
                (folder / "image" / mount_point).mkdir(parents=True)
            programs = [Mount(host=path, path=path) for path in _PROGRAMS if os.path.exists(path)]
            container = Container(image=folder / "image", command=["true"], mounts=programs)
            with _started(container, folder, changes, output) as words:
                run_process(self._context, words, _for_containers(), folder, output, limit=_TRIAL_SECONDS)


@contextmanager
def _started(container: Container, folder: Path, changes: Sequence[str], output: Tail) -> Iterator[list[str]]:
    """Gives the words that start it from `folder`, and afterwards sees that they did."""
    for name in ("overlay", "work", "private/home"):
        (folder / name).mkdir(parents=True)
    variables = folder / "private" / "variables"
    variables.write_bytes(os.fsencode(variables_script(container, f"{_PRIVATE}/home")))
    private = Mount(host=str(folder / "private"), path=_PRIVATE, writable=True)
    (folder / "empty").touch()
    silenced = Mount(host=str(folder / "empty"), path=_IMAGE_VARIABLES)
    container = dataclasses.replace(container, mounts=[private, silenced, *container.mounts])
    # The two paths are relative, since these flags split theirs at commas and colons.
    words = [PROGRAM, "--quiet", "exec", *changes, "--workdir", "work", *options(container), str(container.image)]
    yield [*_AS_OWNED, *words, "sh", "-c", _ENTER, "sh", *container.command]
    if variables.stat().st_size:
        raise NotStarted(output.end)


def _for_containers() -> dict[str, str]:
    return {name: value for name, value in machine_settings().environ.items() if _FOR_CONTAINERS.fullmatch(name)}


def _last_words(output: bytes) -> str:
    """Apptainer's last error, which may take several lines."""
    text = re.split(r"(?:FATAL|ERROR) *:", re.sub(r"\x1b\[[\d;]*m", "", output.decode(errors="replace")))[-1]
    return " ".join(text.split())[-500:] or "it gave no reason"
