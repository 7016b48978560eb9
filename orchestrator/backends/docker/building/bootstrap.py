"""A base image from Debian's packages, for a machine that reaches no registry."""

import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from orchestrator.backend_context import Log
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.engine.connection import Engine, troubles
from orchestrator.backends.docker.images import Image, find_image, made_image
from orchestrator.errors import BackendError, BackendUnavailable, MachineError
from orchestrator.plan.cell import FrameworkBuild
from orchestrator.util import build_locks

#: What the official Python image has, headers included.
_PYTHON = ("python3", "python3-pip", "python3-venv", "python-is-python3", "libpython3-dev", "ca-certificates")
#: What each built-in Dockerfile adds.
SYSTEM_PACKAGES = ("ccache", "g++", "gcc", "git", "libatomic1", "libgomp1", "libquadmath0")
_PACKAGES = (*_PYTHON, *SYSTEM_PACKAGES)
#: Only saves time, so an image that lacks it is not replaced for that.
_OPTIONAL = {"ccache"}
#: The label that lists what the image was made with.
_MADE_WITH = "hwmatrix.bootstrap-packages"


def is_outdated(image: Image) -> bool:
    """Whether a bootstrap image, or a layer on one, lacks a package. One from a later hwmatrix may have more."""
    return not set(_PACKAGES) - _OPTIONAL <= set(image.labels.get(_MADE_WITH, "").split(","))


def what_it_lacks(image: Image, builds: Sequence[FrameworkBuild]) -> Iterator[str]:
    """Notices for an image in which the bootstrap image stands in for these builds' base."""
    name = layout.BOOTSTRAP_IMAGE
    if is_outdated(image):
        yield f"{name} was made by an older hwmatrix and lacks packages; `hwmatrix images bootstrap` replaces it"
    for build in builds:
        if build.base and build.base.toolkit:
            yield (
                f"{name} has no {build.base.toolkit}, which {build.framework} needs on a GPU; "
                "give those cells an `image` that has it"
            )


def is_bootstrapped() -> bool:
    try:
        with closing(Engine()) as engine:
            return find_image(engine, layout.BOOTSTRAP_IMAGE) is not None
    except (BackendError, BackendUnavailable) as error:
        raise MachineError(str(error)) from error


def bootstrap(log: Log) -> str:
    """Makes the image if it is missing or outdated, and gives its name.

    The name moves only once the new image is whole. Runs under way hold the older one by its id, so they go on.
    """
    engine, name = Engine(), layout.BOOTSTRAP_IMAGE
    try:
        with build_locks.building(name, threading.Event()):
            present = find_image(engine, name)
            if present is None or is_outdated(present):
                _make(engine, name, log)
    except (BackendError, BackendUnavailable) as error:
        raise MachineError(str(error)) from error
    finally:
        engine.close()
    return name


def _make(engine: Engine, name: str, log: Log) -> None:
    if not shutil.which("mmdebstrap"):
        raise MachineError("mmdebstrap is not installed; on Debian or Ubuntu: sudo apt-get install mmdebstrap")
    repository, suite = name.split(":")
    packages = ",".join(_PACKAGES)
    with tempfile.TemporaryDirectory(prefix="hwmatrix-") as folder:
        archive = Path(folder, "base.tar")
        argv = ["mmdebstrap", "--variant=apt", f"--include={packages}", '--aptopt=Acquire::Retries "3"']
        argv += [f"--dpkgopt=path-exclude=/usr/share/{unused}/*" for unused in ("doc", "man", "locale")]
        argv += ['--customize-hook=rm -f "$1"/usr/lib/python3*/EXTERNALLY-MANAGED', suite, str(archive)]
        with subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            for line in process.stdout or ():
                log(line)
        if process.returncode:
            raise MachineError(
                f"mmdebstrap failed with exit code {process.returncode}; it needs Debian's mirrors, "
                "the package debian-archive-keyring, and either root or user namespaces"
            )
        with troubles("import the image"), archive.open("rb") as file:
            changes = ["ENV LANG=C.UTF-8", 'CMD ["bash"]', f"LABEL {_MADE_WITH}={packages}"]
            answer = engine.api.import_image_from_data(file, repository=repository, tag=suite, changes=changes)
    log(answer.encode())
    made_image(engine, name)
