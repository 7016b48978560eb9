"""The rehearsal's checks can fail. Running it on real wheels takes too long for the suite."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import needs

from orchestrator.errors import InputError

TOOLS = Path(__file__).parents[2] / "tools"
probe = SimpleNamespace(**runpy.run_path(TOOLS / "rehearsal_probe.py"))
LAST_LINE = "JAX cannot compute on the GPU (device 0): it finds no GPU\n"
NO_DRIVER = f"operation cuInit(0) failed: Unknown CUDA error 303\n{LAST_LINE}"


def make_library(path, *needed):
    path.parent.mkdir(exist_ok=True)
    argv = [needs.program("cc"), "-shared", f"-Wl,-soname,{path.name},--no-as-needed", "-o", path, *needed]
    subprocess.run([*argv, "-x", "c", os.devnull], check=True)
    return path


def test_only_the_drivers_and_optional_libraries_may_be_missing(tmp_path):
    absent = [make_library(tmp_path / "gone" / name) for name in ("libcuda.so.1", "libmpi.so.40", "libcudart.so.99")]
    neighbour = make_library(tmp_path / "nvidia" / "libcublas.so.99")
    make_library(tmp_path / "framework" / "_C.so", neighbour, *absent)
    libraries = probe.shared_libraries([tmp_path / "nvidia", tmp_path / "framework"])
    assert probe.unresolved(libraries) == {"libcudart.so.99": ["_C.so"]}


def test_a_library_that_is_opened_by_name_is_missed_too():
    program = "import ctypes; ctypes.CDLL('libm.so.6'); ctypes.CDLL('libcusolver.so.99')"
    done = subprocess.run([sys.executable, "-c", program], env={"LD_DEBUG": "libs"}, capture_output=True, text=True)
    assert probe.sought_in_vain(done.stderr) == {"libcusolver.so.99"}


def test_what_was_found_is_not_missed_when_the_load_stops_at_the_driver(tmp_path):
    driver = make_library(tmp_path / "gone" / "libcuda.so.99")
    framework = make_library(tmp_path / "lib" / "libours.so", make_library(tmp_path / "lib" / "libcudnn.so.99"), driver)
    env = {"LD_DEBUG": "libs", "LD_LIBRARY_PATH": framework.parent}
    program = f"import ctypes; ctypes.CDLL('{framework}')"
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert probe.sought_in_vain(done.stderr) == {"libcuda.so.99"}


@pytest.mark.parametrize(
    ("exit_code", "output", "not_found", "problems"),
    [
        (1, NO_DRIVER, {"libcuda.so.1"}, []),
        (0, "", set(), ["it passed, so it fell back to the CPU or this machine has a GPU"]),
        (1, LAST_LINE, set(), ["nothing in its output says that there is no driver"]),
        (1, NO_DRIVER, {"libcudnn.so.9"}, ["it looked in vain for libcudnn.so.9"]),
        (1, f"x.so: undefined symbol: f\n{NO_DRIVER}", set(), ["x.so: undefined symbol: f"]),
        (-11, "no NVIDIA driver", set(), ["it ended with exit code -11, and its last line is not its own"]),
    ],
)
def test_the_canary_must_fail_for_want_of_a_driver_alone(exit_code, output, not_found, problems):
    assert probe.canary_problems(exit_code, output, not_found) == problems


def test_the_project_is_the_gpu_rows_and_a_build_that_does_not_exist_is_refused(tmp_path):
    write_project = runpy.run_path(TOOLS / "rehearse.py")["write_project"]
    write_project(tmp_path, {"jax": "0.10.2", "hardware": "a100", "cuda": "12"})
    assert '"JAX_PLATFORMS": "cuda' in (tmp_path / "build.json").read_text()
    with pytest.raises(InputError, match="CUDA 13"):
        write_project(tmp_path, {"tensorflow": "2.20.0", "hardware": "a100", "cuda": "13"})


def test_the_table_of_checks_has_each_build_once_and_refuses_one_that_no_recipe_lists():
    tool = SimpleNamespace(**runpy.run_path(TOOLS / "support_table.py"))
    checks = [tool.Check("rehearsed", "jax", "0.10.2", "13"), tool.Check("ran on a GPU", "jax", "0.10.1", "7", "rocm")]
    rows = {release: rest for release, *rest in tool.check_rows(checks)}
    assert rows["JAX 0.10"] == ["ROCm 7 (0.10.1)", "CUDA 13 (0.10.2)", "CUDA 12"]
    assert rows["JAX 0.11"] == ["-", "-", "CUDA 12 13, ROCm 7"]
    with pytest.raises(SystemExit, match="no recipe lists"):
        list(tool.check_rows([tool.Check("rehearsed", "jax", "0.10.2", "11")]))
