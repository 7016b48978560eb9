"""Apptainer, with a base image that is small enough to convert in seconds."""

import fcntl
import os
import tempfile
from pathlib import Path

import docker
import pytest

from orchestrator.util.digests import digest
from support import needs

#: Quicker to write and to read.
UNCOMPRESSED = {"APPTAINER_MKSQUASHFS_ARGS": "-noI -noD -noF"}
#: Writes an archive of Python, pip and a few programs.
_PICK = """
programs=$(for name in sh bash cat cp date env grep id ln ls mkdir rm setsid sleep stty tee touch true uname; do
    type -P $name; done; echo /usr/bin/python3 /usr/bin/pip)
libraries=$(ldd $programs /usr/lib/python3*/lib-dynload/_{bz2,ctypes,lzma,ssl}.* | grep -o '/[^ ]* (' | tr -d '(')
printf '%s\\n' $programs /bin/sh $libraries /lib/*/lib{dl,m,pthread,rt,util,gcc_s}.so.? /usr/lib/python3* \\
    /etc/{passwd,group,ssl/certs/ca-certificates.crt} /root /tmp | sort -u |
    tar -ch --hard-dereference --exclude='config-3*' --exclude=test -T -
"""


@pytest.fixture(scope="session")
def small_image(base_image):
    client = docker.from_env()
    name = f"hwmatrix-tests-small:{digest(client.images.get(base_image).id, _PICK)}"
    with open(Path(tempfile.gettempdir(), f"hwmatrix-tests-{os.getuid()}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not client.images.list(name):
            container = client.containers.run(base_image, ["bash", "-c", f"({_PICK}) >/small.tar"], detach=True)
            try:
                container.wait()
                archive = b"".join(container.get_archive("/small.tar")[0])[512:]  # Less the outer archive's header.
            finally:
                container.remove(force=True)
            client.api.import_image_from_data(archive, *name.split(":"), changes=["ENV OF_IMAGE=$(id)`id`"])
    return name


@pytest.fixture(scope="session")
def apptainer():
    """Its variables. Root too gets a user namespace, as the users of a cluster do."""
    needs.program("apptainer")
    return {"APPTAINER_USERNS": "1"}


@pytest.fixture
def apptainer_project(project, apptainer, small_image):
    project.env |= apptainer | UNCOMPRESSED | {"HWMATRIX_BASE_IMAGE": small_image, "HWMATRIX_BACKEND": "apptainer"}
    return project
