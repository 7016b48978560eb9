"""build_logs/ holds what pip and uv printed for small projects that lacked one thing each, with shorter paths."""

from pathlib import Path

import pytest
from support.runs import write_matrix

from orchestrator.causes.classify import classify
from orchestrator.causes.failed_builds import explain

LOGS = Path(__file__).parent / "build_logs"
EXPECTED = {
    "no-compiler": ("'g++'", "`apt: [g++]`"),
    "no-python-header": ("Python.h: No such file", "`apt: [python3-dev]`"),
    "no-header": ("hdf5.h: No such file", "`apt: [libhdf5-dev]`"),
    "no-library": ("cannot find -lopenblas", "`apt: [libopenblas-dev]`"),
    "no-cmake": ("'cmake'", "`pip: [cmake]`"),
    "cmake-no-compiler": ("Unix Makefiles", "`apt: [make, g++]`"),
    "cmake-no-nvcc": ("Failed to find nvcc", "an `image` that has the CUDA"),
    "no-rust": ("can't find Rust compiler", "`apt: [cargo-web]`"),
    "no-git": ("it", "`apt: [git]`"),
    "no-backend": ("No module named 'scikit_build_core'", "`pip: [scikit-build-core]`"),
    "no-build-dependency": ("No module named 'Cython'", "`pip: [cython]`"),
    "isolated-torch": ("No module named 'torch'", "`--no-build-isolation`"),
    "no-scm": ("unable to detect version", "SETUPTOOLS_SCM_PRETEND_VERSION: 0.0.0"),
    "old-python": (">=3.13", "`python: 3.13`"),
    "compile-error": ("a.cpp:1:18: error:", ""),
}


@pytest.mark.parametrize("tool", ["pip", "uv"])
@pytest.mark.parametrize("case", EXPECTED)
def test_real_logs(case, tool):
    log = (LOGS / f"{case}.{tool}.txt").read_text(encoding="utf-8")
    error, _, remedy = explain(log).reason.partition("; ")
    assert EXPECTED[case][0] in error
    assert EXPECTED[case][1] in remedy
    assert classify(log, phase="image", exit_code=1).cause in ("config", "incompatible")


@pytest.mark.parametrize(
    "log",
    [
        "build.sh: line 1: git: command not found\nthe tiles do not fit\ninstall failed with exit code 1",
        "ModuleNotFoundError: No module named 'ninja'\nRuntimeError: the tiles do not fit",
        "a.c:1:1: error: optional\nSuccessfully installed tiles-1\nthe tiles do not fit",
    ],
)
def test_trouble_that_was_overcome_gives_no_advice(log):
    assert explain(log) is None


ANCIENT = """\
Resolved 24 packages in 3.62s
   Building numba==0.53.1
error: Failed to build `numba==0.53.1`
  cause: The build backend returned an error
         Traceback (most recent call last):
           File "<string>", line 47, in _guard_py_ver
         RuntimeError: Cannot install on Python version 3.12.15; only versions >=3.6,<3.10 are supported.

hint: `numba` (v0.53.1) was included because `sparse` (v0.19.3) depends on `numba`
"""


def test_a_dependency_that_cannot_be_built_is_named():
    assert explain(ANCIENT).reason == (
        "building numba 0.53.1: RuntimeError: Cannot install on Python version 3.12.15; only versions >=3.6,<3.10 are "
        "supported; if that release is an old one, add `pip: ['numba>0.53.1']`"
    )
    lacking = explain("error: Failed to build `h5py==3.1.0`\nh5.c:1:2: fatal error: hdf5.h: No such file").reason
    assert lacking.startswith("building h5py 3.1.0: h5.c:1:2: fatal error")
    assert "`apt: [libhdf5-dev]`" in lacking


def test_a_dependency_that_gave_way_to_another_release_is_not_blamed():
    assert explain(f"{ANCIENT}Resolved 24 packages in 1s\nInstalled 3 packages in 1s\nValueError: no tiles") is None


def test_a_missing_cargo_gets_the_package_that_init_writes():
    assert "`apt: [cargo-web]`" in explain("sh: 1: cargo: not found\ninstall failed with exit code 127").reason


def test_a_package_that_conda_lacks_is_named():
    log = """
    error    libmamba Could not solve for environment specs
        The following package could not be installed
        └─ tiles =* * does not exist (perhaps a typo or a missing channel).
    critical libmamba Could not solve for environment specs
    """
    assert explain(log).reason.startswith("tiles =* * does not exist")


def test_the_summary_has_the_errors_and_the_remedy(project):
    project.write("a.c", "int f(void) { return first; }\nint g(void) { return second; }")
    suites = {"broken": {"install": "gcc -c a.c; echo never"}, "lacking": {"install": "PATH=/nowhere; gfortran a.f"}}
    write_matrix(project, suites, run="true")
    project.run(code=1)
    assert "  a.c:1:22: error: " in project.last.stdout
    assert "  | a.c:2:22: error: " in project.last.stdout
    assert "gfortran: command not found; add `apt: [gfortran]`" in project.last.stdout


def test_a_source_that_hides_the_built_module_is_pointed_out(project):
    project.write("tiles/__init__.py", "from tiles import _C")
    project.write("test_a.py", "import tiles")
    write_matrix(project, {"unit": "pytest"})
    project.run(code=1)
    assert "has no tiles._C; if a build makes that, write `install: pip install -e .`" in project.last.stdout
