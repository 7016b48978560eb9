"""What is not done twice: `install` after an edit, and compiling after a first run. These need a Docker engine."""

import itertools
import json
import subprocess
from functools import partial

from harness import Bench, in_turn, tell

UNITS = 4
SETUP = """
from glob import glob
from setuptools import Extension, setup
setup(name="tiles", version="1", packages=["tiles"], ext_modules=[Extension("tiles._c", sorted(glob("csrc/*.cpp")))])
"""
MODULE = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_c", 0, -1};
PyMODINIT_FUNC PyInit__c() { return PyModule_Create(&module); }
"""
#: Takes a compiler seconds, as a kernel's templates do.
UNIT = """
#include <regex>
bool matches{unit}(const char *text) {{ return std::regex_match(text, std::regex("tile{edit}")); }}
"""
JAX_SUITE = """
import jax, jax.numpy as jnp, numpy, pytest

def loss(weights, x):
    for layer in weights:
        x = x + jax.nn.softmax(x @ layer @ x.T) @ jax.nn.gelu(x @ layer)
        x = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    return jnp.square(x).mean()

@pytest.mark.parametrize("tokens", [8, 24])
@pytest.mark.parametrize("width", [16, 32, 48, 64, 80, 96])
def test_gradients_are_finite(tokens, width):
    draw = numpy.random.default_rng(0).standard_normal
    gradients = jax.jit(jax.grad(loss))([draw((width, width)) for _ in range(6)], draw((tokens, width)))
    assert all(numpy.isfinite(each).all() for each in gradients)
"""


def compiled(bench: Bench) -> None:
    """An editable C++ extension. Each side is timed as a whole process, to its exit."""
    bench.use_bootstrap_base()
    settings = {
        "apt": ["ccache"],
        "install": "pip install --no-deps --no-build-isolation -e .",
        "install_from": ["csrc", "setup.py"],
    }
    bench.write("matrix.yaml", {"defaults": settings, "suites": {"unit": "pytest tests"}})
    bench.write("setup.py", SETUP)
    bench.write("tiles/__init__.py", "import tiles._c")
    bench.write("csrc/module.cpp", MODULE)
    for unit in range(UNITS):
        bench.write(f"csrc/unit{unit}.cpp", UNIT.format(unit=unit, edit=""))
    bench.output("git init")
    edits = itertools.count()

    def after_an_edit(command: str) -> float:
        bench.write("tests/test_it.py", f"import tiles\ndef test_it(): pass  # {next(edits)}")
        return bench.seconds(command)

    ours = f"hwmatrix run --out {bench.out}"
    try:
        after_an_edit("true")
        first = bench.seconds(ours)
        # Later edits supersede the top layer, so the bare run gets the one with `install`.
        image = bench.parent_of(bench.image())
        bare = f"docker run --rm --init -v {bench.root}/tests:/workspace/tests -w /workspace {image} pytest tests"
        bare += " -p no:cacheprovider"
        times = in_turn({"ours": partial(after_an_edit, ours), "bare": partial(after_an_edit, bare)}, 21)
        tell("an edit under install_from, to the result / docker run -v", times["ours"], times["bare"], 2.0)
        bench.write("csrc/unit0.cpp", UNIT.format(unit=0, edit="s"))
        tell(f"one of {UNITS} C++ files edited / the first run", bench.seconds(ours), first, None)
    finally:
        _remove_caches(bench)


def cache(bench: Bench) -> None:
    """Whole runs, with the image built beforehand."""
    bench.use_bootstrap_base()
    bench.write("matrix.yaml", {"matrix": {"jax": "latest"}, "suites": {"unit": {"run": "pytest", "cache": True}}})
    bench.write("test_gradients.py", JAX_SUITE)
    bench.image()
    run = partial(bench.seconds, f"hwmatrix run --out {bench.out}")

    def first_run() -> float:
        _remove_caches(bench)
        return run()

    try:
        times = in_turn({"first": first_run, "second": run}, 3)
        [cell] = json.loads((bench.out / "results.json").read_text())["cells"]
        tell(
            f"{len(cell['tests'])} JAX tests, a second run with cache / the first", times["second"], times["first"], 0.5
        )
    finally:
        _remove_caches(bench)


def _remove_caches(bench: Bench) -> None:
    labels = f"--filter label=hwmatrix.kind=cache --filter label=hwmatrix.checkout={bench.root}"
    if volumes := bench.output(f"docker volume ls -q {labels}").split():
        subprocess.run(["docker", "volume", "rm", *volumes], capture_output=True, check=True)
