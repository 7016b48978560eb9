"""The edit loop: what runs `install` again, and what cells see when it does not."""

import json
import shutil
import subprocess
import sys

import pytest
from support import needs
from support.backends import seen_by_the_cell, use

SETUP = """
from setuptools import Extension, setup
compiled = Extension("tiles._c", ["csrc/module.c", "csrc/size.c"])
setup(name="tiles", version="1", packages=["tiles"], ext_modules=[compiled])
"""
MODULE = """
#include <Python.h>
long size(void);
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_c", 0, -1};
PyMODINIT_FUNC PyInit__c(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "size", size());
    return made;
}
"""


def write_matrix(project, run, **defaults):
    project.write("matrix.yaml", json.dumps({"defaults": defaults, "suites": {"unit": run}}))


@pytest.mark.parametrize("backend", ["docker", "podman", "venv", "host"])
def test_edits_lie_on_top_of_what_install_built(request, backend):
    project = use(request, backend)
    for name in ("csrc/a.c", "csrc/notes.md", "lib/shipped.py", "tests/old/test_a.py", "tests/b.py", "was_file"):
        project.write(name, f"the first text of {name}")
    install = (
        "date +%N > tests/built; mkdir -p build tests/old/__pycache__; cp lib/* build; : > tests/old/__pycache__/a"
    )
    run = "cp tests/built tests/b.py build/shipped.py {{out}}; find tests was_file | sort > {{out}}/files"
    settings = {"install": install, "install_from": ["csrc", "!*.md"]}
    write_matrix(project, run, **settings)
    first = seen_by_the_cell(project)

    write_matrix(project, f"{run} # edited", **settings)
    project.write("tests/b.py", "edited")
    project.write("csrc/notes.md", "edited")
    shutil.rmtree(project.root / "tests/old")
    (project.root / "was_file").unlink()
    project.write("was_file/new", "")
    second = seen_by_the_cell(project, "--cached")
    assert (second["built"], second["b.py"]) == (first["built"], "edited")
    assert second["files"].split() == ["tests", "tests/b.py", "tests/built", "was_file", "was_file/new"]

    if backend == "podman":  # Slow, and the rest is the same as with Docker.
        return
    project.write("lib/shipped.py", "copied, so it counts as named")
    assert seen_by_the_cell(project)["shipped.py"] == "copied, so it counts as named"


@pytest.mark.parametrize("backend", ["docker", "host"])
def test_an_editable_extension_is_compiled_only_when_its_c_changes(request, backend, tmp_path):
    project = use(request, backend)
    settings = {"apt": ["ccache"]}
    if backend == "host":
        needs.program("ccache")
        subprocess.run([sys.executable, "-m", "uv", "venv", "-q", tmp_path / "host"], check=True)
        tools = ["pip", "install", "-q", "--python", tmp_path / "host", "pip", "setuptools"]
        subprocess.run([sys.executable, "-m", "uv", *tools], check=True)
        project.env["PATH"], settings = f"{tmp_path}/host/bin:/usr/bin:/bin", {}
    project.write("setup.py", SETUP)
    project.write("csrc/module.c", MODULE)
    project.write("csrc/size.c", "long size(void) { return 16; }")
    project.write("tiles/__init__.py", "from tiles._c import size\nword = 'old'")
    write_matrix(
        project,
        "cp built compiled {{out}}; cd /; python -c 'import tiles; print(tiles.size, tiles.word)' > {{out}}/answer",
        install=["pip install --no-deps --no-build-isolation -e .", "date +%N > built"],
        install_from=["csrc", "setup.py"],
        install_env={"CCACHE_STATSLOG": "{{source}}/compiled"},
        **settings,
    )
    first = seen_by_the_cell(project)
    assert (first["answer"], first["compiled"].count("\ncache_miss")) == ("16 old", 2)

    project.write("tiles/__init__.py", "from tiles._c import size\nword = 'new'")
    second = seen_by_the_cell(project)
    assert (second["answer"], second["built"]) == ("16 new", first["built"])

    project.write("csrc/size.c", "long size(void) { return 32; }")
    third = seen_by_the_cell(project)
    assert (third["answer"], third["compiled"].count("\ncache_miss")) == ("32 new", 1)

    project.write("csrc/size.c", "long size(void) { return 16; }")
    assert seen_by_the_cell(project)["answer"] == "16 new"
