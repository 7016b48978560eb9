import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Base
from orchestrator.plan.frameworks.builds import fit
from orchestrator.plan.frameworks.kernels import missing_target
from orchestrator.spec.recipe import Recipe, load_recipes
from orchestrator.util import paths

RECIPES = load_recipes(paths.IMAGES.parent)
CATALOG = {**load_catalog(), "unknown": Hardware(name="unknown", vendor="nvidia")}


def row(hardware, toolkit=None, python="3.11", recipes=RECIPES, **frameworks):
    return fit(frameworks, recipes, CATALOG[hardware], toolkit, python)


@pytest.mark.parametrize(
    ("kernel", "runs", "fails"),
    [
        ("sm_86", "8.6 8.9", "8.0 8.7 9.0"),
        ("sm_61", "6.1", "6.0"),
        ("sm_100", "10.0 10.3", "12.0"),
        ("sm_101", "10.1", "10.3"),
        ("compute_90", "9.0 12.0", "8.9"),
        ("sm_100a", "10.0", "10.3"),
        ("compute_90a", "9.0", "10.0"),
        ("compute_100f", "10.0 10.3", "12.0"),
    ],
)
def test_sass_and_ptx(kernel, runs, fails):
    cards = [Hardware(name="card", vendor="nvidia", cc=cc) for cc in f"{runs} {fails}".split()]
    assert [card.cc for card in cards if not missing_target([kernel], card)] == runs.split()


def test_amd_targets_match_exactly():
    assert [missing_target(["gfx942"], CATALOG[name]) for name in ("mi300x", "navi31")] == [None, "gfx1100"]


@pytest.mark.parametrize(
    ("frameworks", "hardware", "toolkit", "first"),
    [
        ({"pytorch": "2.13.0"}, "v100", "12.6", "torch==2.13.0"),
        ({"pytorch": "2.13"}, "a100", "13.2", "torch==2.13.*"),
        ({"pytorch": "2.13.0"}, "mi300x", "7.2", "torch==2.13.0"),
        ({"jax": "0.10.2"}, "v100", "12.9", "jax[cuda12]==0.10.2"),
        ({"jax": "0.9"}, "navi31", "7.2", "jax[rocm7-local]==0.9.*"),
        ({"jax": "0.7"}, "mi300x", "6.4", "jax[rocm]==0.7.*"),
        ({"jax": "0.7.1"}, "mi300x", "7.1", "jax==0.7.1"),
        ({"jax": "0.8.0"}, "mi300x", "7.2", "jax==0.8.0"),
        ({"jax": "0.8.2"}, "mi300x", "7.2", "jax[rocm]==0.8.2"),
        ({"tensorflow": "2.20.0"}, "mi300x", "7.1", "tensorflow-rocm==2.20.0"),
        ({"jax": "latest"}, "h100", "13.0", "jax[cuda13]"),
        ({"jax": "7"}, "v100", "12.9", "jax[cuda12]==7.*"),
        ({"tensorflow": "2.21.0"}, "b200", "12.8", "tensorflow[and-cuda]==2.21.0"),
        ({"tensorflow": "nightly"}, "cpu", None, "tf-nightly-cpu"),
        ({"mxnet": "1.7.0.post2"}, "v100", "10.2", "mxnet-cu102==1.7.0.post1"),
        ({"mxnet": "1.9.1"}, "l4", "11.2", "mxnet-cu112==1.9.1"),
        ({"pytorch": "2.1.2"}, "a100", None, "torch==2.1.2"),
        ({"pytorch": "2.13.0", "tensorflow": "2.20.0"}, "a100", "12.6", "torch==2.13.0"),
    ],
)
def test_the_newest_toolkit_that_works_is_chosen(frameworks, hardware, toolkit, first):
    result = row(hardware, **frameworks)
    assert (result.problem, result.toolkit, result.builds[0].requirements[0]) == (None, toolkit, first)


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (row("v100", "12.8", pytorch="2.11"), "PyTorch 2.11 for CUDA 12.8 has no sm_70 kernels; CUDA 12.6 has"),
        (row("v100", pytorch="latest"), "has no sm_70 kernels; PyTorch 2.14 for CUDA 12.6 has"),
        (row("a100", "12.8", pytorch="2.13.0"), "no CUDA 12.8 build, only 12.6, 13.0 and 13.2; CUDA 13.0 works"),
        (row("a100", mxnet="1.7.0.post2"), "has no sm_80 kernels; MXNet 1.8 for CUDA 11.0 has"),
        (row("h100", mxnet="1.9.1"), "no sm_90 kernels; no known release runs on h100"),
        (row("mi300x", mxnet="1.9.1"), "MXNet has no ROCm build; it has builds for CPU and CUDA"),
        (row("cpu", mxnet="nightly"), "MXNet has no nightly CPU build; use latest"),
        (row("cpu", jax="0.11.0"), "no wheel for Python 3.11, only for 3.12+; JAX 0.10 has"),
        (row("gh200", tensorflow="2.21.0"), "aarch64 host, only for x86_64"),
        (row("v100", "13.0"), "CUDA 13.0 no longer supports v100, whose last is 12.9"),
        (row("b200", "12.6", jax="preinstalled"), "CUDA 12.6 is too old for b200, which needs 12.8 or later"),
        (row("a100", jax="0.6.2", mxnet="1.9.1"), "on a100: JAX 0.6.2 has 12; MXNet 1.9.1 has 11.0, 11.2"),
    ],
)
def test_a_problem_names_the_reason_and_the_way_out(result, reason):
    assert result.problem.endswith(reason)


@pytest.mark.parametrize(
    "result",
    [
        row("v100", "12.1", pytorch="2.1.2"),
        row("a100", "14.0", python="3.19", pytorch="9.0"),
        row("a100", "14.0", pytorch="latest"),
        row("cpu", python="3.19", jax="latest"),
        row("unknown", "11.2", mxnet="1.9.1"),
        row("mi300x", "7.2", tensorflow="2.22.0"),
        row("a100", "12.1", jax="0.10.2"),
        row("v100", "12", pytorch="2.11"),
        row("l4", "11.2", mxnet="1.9.1"),
        row("cpu", python=None, jax="0.11.0"),
    ],
)
def test_what_works_or_is_not_known_is_kept(result):
    assert result.problem is None


def test_a_row_without_a_framework_keeps_its_toolkit():
    assert [row("a100", toolkit).toolkit for toolkit in (None, "12.4")] == [None, "12.4"]


def test_latest_is_the_newest_for_the_rows_python():
    assert row("v100", python="3.9", pytorch="latest").toolkit == "12.9"


def test_preinstalled_installs_nothing_but_is_still_checked():
    result = row("mi300x", paddle="preinstalled", jax="preinstalled")
    assert (result.problem, result.toolkit) == (None, None)
    assert [(build.requirements, build.base, bool(build.canary)) for build in result.builds] == [((), None, True)] * 2
    assert result.builds[1].gpu_env == (("JAX_PLATFORMS", "rocm,cpu"),)


def test_the_default_index_serves_only_where_it_has_the_build():
    rows = [("cpu", None, "2.13.0"), ("a100", "13.0", "2.13.0"), ("a100", "12.6", "2.13.0"), ("cpu", None, "nightly")]
    builds = [row(hardware, toolkit, pytorch=version).builds[0] for hardware, toolkit, version in rows]
    assert [(build.index.partition("/whl/")[2], build.default_index_serves) for build in builds] == [
        ("cpu", True),
        ("cu130", True),
        ("cu126", False),
        ("nightly/cpu", False),
    ]


def test_bases_drivers_bundles_and_pins_for_old_cards():
    result = row("v100", mxnet="1.9.1")
    (build,) = result.builds
    assert build.base == Base(dockerfile="cuda/Dockerfile", args=(("CUDA", "11.2"), ("CUDNN", "8")), builtin=True)
    assert (paths.IMAGES / build.base.dockerfile).is_file()
    assert (build.min_driver, result.bundles) == ("450.80.02", {"onednn": "2.4.4"})
    pins = [row(card, "12.9", jax="0.10.2").builds[0].requirements[1:] for card in ("v100", "t4")]
    assert pins == [("nvidia-cudnn-cu12<9.11",), ()]


def test_an_empty_recipe_serves_everything():
    recipes = {"ours": Recipe()}
    assert row("mi300x", recipes=recipes, ours="1.2.3").builds[0].requirements == ("ours==1.2.3",)
    assert row("a100", recipes=recipes, ours="nightly").builds[0].requirements == ("ours", "--pre")


def test_the_canary_tries_each_gpu_and_ends_in_one_plain_line():
    code = "print(gpu)\nif gpu == 2:\n    raise OSError('no {kernel}\\n100%')"
    (build,) = row("a100", recipes={"ours": Recipe(title="O'urs", canary=code)}, ours="1").builds

    def run(gpus):
        env = {**os.environ, "HWMATRIX_GPUS": gpus}
        done = subprocess.run([sys.executable, "-O", "-c", build.canary], env=env, capture_output=True, text=True)
        return done.returncode, done.stdout.split(), done.stderr.splitlines()[-1:]

    assert run("2") == (0, ["0", "1"], [])
    assert run("4") == (1, ["0", "1", "2"], ["O'urs cannot compute on the GPU (device 2): no {kernel} 100%"])


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ("log(exc_info=OSError('Unable to load cuDNN')); raise RuntimeError('no backend')", "Unable to load cuDNN"),
        ("log(); raise RuntimeError('no backend')", "no backend"),
        ("raise AssertionError", "it finds no GPU"),
    ],
)
def test_the_canary_of_jax_ends_with_the_reason_that_jax_only_logs(tmp_path, behaviour, reason):
    (tmp_path / "jax.py").write_text(
        "import logging\n"
        "def log(**options): logging.getLogger('jax._src.xla_bridge').error('plugin error', **options)\n"
        f"def local_devices(backend): {behaviour}\n"
    )
    (build,) = row("a100", jax="0.10.2").builds
    done = subprocess.run([sys.executable, "-c", build.canary], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == f"JAX cannot compute on the GPU (device 0): {reason}"


VERSIONS = st.sampled_from(
    ["latest", "nightly", "preinstalled", "0.10.2", "1.7", "2", "2.6.2", "2.11", "2.20.0", "3.3"]
)


@given(st.dictionaries(st.sampled_from(sorted(RECIPES)), VERSIONS, max_size=2), st.sampled_from(sorted(CATALOG)))
def test_a_chosen_toolkit_gives_the_same_builds_as_declaring_it(frameworks, hardware):
    chosen = row(hardware, **frameworks)
    declared = row(hardware, chosen.toolkit, **frameworks)
    unpinned = tuple(structs.replace(build, preferred=()) for build in declared.builds)
    assert (unpinned, bool(declared.problem)) == (chosen.builds, bool(chosen.problem))
    assert [build.framework for build in chosen.builds] == list(frameworks)
    assert not any("{{" in text for build in chosen.builds for text in (*build.requirements, build.index or ""))
