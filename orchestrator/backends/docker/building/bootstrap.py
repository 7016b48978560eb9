"""A base image from Debian's packages, for a machine that reaches no registry."""

import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from orchestrator.backends.api import BackendError, BackendUnavailable, Log
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.engine.connection import Engine, troubles
from orchestrator.backends.docker.images import find_image, made_image
from orchestrator.errors import MachineError
from orchestrator.util import build_locks

#: With Python's headers, as the base that this stands in for has them and `install` may compile an extension.
_PACKAGES = "python3,python3-pip,python3-venv,python-is-python3,libpython3-dev,ca-certificates,libgomp1,libquadmath0"


def bootstrap(log: Log) -> str:
    """Gives the image's name, and makes it only if it is missing."""
    engine, name = Engine(), layout.BOOTSTRAP_IMAGE
    try:
        with build_locks.building(name, threading.Event()):
            if find_image(engine, name) is None:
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
    with tempfile.TemporaryDirectory(prefix="hwmatrix-") as folder:
        archive = Path(folder, "base.tar")
        words = ["mmdebstrap", "--variant=apt", f"--include={_PACKAGES}", '--aptopt=Acquire::Retries "3"']
        words += [f"--dpkgopt=path-exclude=/usr/share/{unused}/*" for unused in ("doc", "man", "locale")]
        words += ['--customize-hook=rm -f "$1"/usr/lib/python3*/EXTERNALLY-MANAGED', suite, str(archive)]
        with subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            for line in process.stdout or ():
                log(line)
        if process.returncode:
            raise MachineError(
                f"mmdebstrap failed with exit code {process.returncode}; it needs Debian's mirrors, "
                "the package debian-archive-keyring, and either root or user namespaces"
            )
        with troubles("import the image"), archive.open("rb") as file:
            changes = ["ENV LANG=C.UTF-8", 'CMD ["bash"]']
            answer = engine.api.import_image_from_data(file, repository=repository, tag=suite, changes=changes)
    log(answer.encode())
    made_image(engine, name)
