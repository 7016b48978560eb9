"""What the bases hold, and how an older bootstrap image is replaced."""

import os
import re
import subprocess
import uuid

import docker
import pytest

from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.bootstrap import SYSTEM_PACKAGES, bootstrap, what_it_lacks
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.images import made_image
from orchestrator.errors import MachineError
from orchestrator.project import open_project
from orchestrator.util import paths

EXTENSION = """
#include <Python.h>
#include <string>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "made"};
PyMODINIT_FUNC PyInit_made() { return std::string("made").empty() ? nullptr : PyModule_Create(&module); }
"""
USES = """
git init -q .
echo 'int main(void) { return 0; }' | cc -x c - && ./a.out
echo "$1" | c++ -x c++ -shared -fPIC -I"$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" \\
    -o made.so -
python -c 'import ctypes, made; [ctypes.CDLL(f"lib{name}") for name in ("atomic.so.1", "gomp.so.1", "quadmath.so.0")]'
echo usable
"""


@pytest.mark.parametrize("name", ["python", "cuda", "rocm"])
def test_each_dockerfile_adds_what_the_bootstrap_image_has(name):
    installed = re.search(r"--no-install-recommends (.*) \\", (paths.IMAGES / name / "Dockerfile").read_text())
    assert tuple(installed[1].split()) == SYSTEM_PACKAGES


def test_the_bootstrap_image_compiles_an_extension_and_has_git_and_the_libraries(base_image):
    command = ["sh", "-ec", USES, "sh", EXTENSION]
    said = docker.from_env().containers.run(base_image, command, working_dir="/tmp", network_mode="none", remove=True)
    assert said == b"usable\n"


@pytest.fixture
def older_image(base_image, tmp_path, monkeypatch):
    """An empty image with no label, under a name that takes the bootstrap image's place."""
    api, repository = docker.from_env().api, f"hwmatrix-older-{uuid.uuid4().hex}"
    name = f"{repository}:bookworm"
    archive = subprocess.run(["tar", "-cT", os.devnull], capture_output=True, check=True).stdout
    api.import_image_from_data(archive, repository=repository, tag="bookworm")
    older = api.inspect_image(name)["Id"]
    monkeypatch.setattr(layout, "BOOTSTRAP_IMAGE", name)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    yield lambda: api.inspect_image(name)["Id"]
    for image in {older, api.inspect_image(name)["Id"]}:
        api.remove_image(image)


def play_mmdebstrap(folder, script):
    (folder / "mmdebstrap").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "mmdebstrap").chmod(0o755)


def test_an_older_image_is_replaced_once_and_stays_for_the_runs_that_hold_it(older_image, tmp_path):
    script = f'for archive do :; done\necho made\ntar -cf "$archive" -T {os.devnull}\n'
    play_mmdebstrap(tmp_path, script)
    older, output = older_image(), []
    bootstrap(output.append)
    bootstrap(output.append)
    assert output.count(b"made\n") == 1
    assert older_image() != older
    assert docker.from_env().api.inspect_image(older)


def test_an_older_image_keeps_its_name_if_the_new_one_cannot_be_made(older_image, tmp_path):
    play_mmdebstrap(tmp_path, "exit 25")
    older = older_image()
    with pytest.raises(MachineError, match="mmdebstrap failed with exit code 25"):
        bootstrap(lambda output: None)
    assert older_image() == older


def test_an_older_image_is_pointed_out(older_image):
    [notice] = what_it_lacks(made_image(Engine(), layout.BOOTSTRAP_IMAGE), [])
    assert "`hwmatrix images bootstrap` replaces it" in notice


@pytest.mark.parametrize(
    ("row", "lacking"),
    [
        ("mxnet: 1.9.1, hardware: a100", ["CUDA 11.2, which mxnet needs"]),
        ("jax: 0.10.2, hardware: mi300x", ["ROCm 7.2, which jax needs"]),
        ("jax: 0.10.2, hardware: a100", []),
    ],
)
def test_the_stand_in_says_which_toolkit_it_lacks(project, base_image, row, lacking):
    project.write("matrix.yaml", f"matrix: {{{row}}}\nsuites: {{a: exit}}")
    [cell] = open_project(project.root).select().cells
    notices = " ".join(what_it_lacks(made_image(Engine(), base_image), cell.builds))
    assert re.findall(r"has no (.*?) on a GPU", notices) == lacking
