"""Planning for a driver and a processor, and reading the toolkit back from what was installed."""

import pytest
from msgspec import structs
from support.matrices import cells, load, mistakes

from orchestrator.hardware.model import Gpu
from orchestrator.plan.cell import Pins
from orchestrator.plan.frameworks.installed import installed_toolkit
from orchestrator.plan.frameworks.processors import processor_problem
from orchestrator.project import open_project
from orchestrator.util import paths


def a100(driver):
    return Gpu(id="GPU-a", hardware="a100", vendor="nvidia", driver=driver)


def only_cell(folder, row, rest=""):
    project = load(folder, f"matrix: {{{row}}}\n{rest}")
    (cell,) = project.select().cells
    return project, cell


@pytest.mark.parametrize(
    ("row", "driver", "toolkit", "first"),
    [
        ("jax: 0.10.2", "535", "12.9", "jax[cuda12]==0.10.2"),
        ("jax: 0.10.2", "580", "13.0", "jax[cuda13]==0.10.2"),
        ("jax: 0.10.2", "580.10", "12.9", "jax[cuda12]==0.10.2"),
        ("pytorch: 2.13.0", "570.172.08", "12.6", "torch==2.13.0"),
        ("pytorch: 2.7.1", "470", "11.8", "torch==2.7.1"),
        ("pytorch: latest", "535", "12.6", "torch<2.15"),
        ("pytorch: 2.11, jax: 0.10.2", "535", "12.8", "torch==2.11.*"),
        # No build fits, or the row names its toolkit: the cell stays, for the fleet's newer machines.
        ("pytorch: 2.16.0", "535", "13.2", "torch==2.16.0"),
        ("pytorch: nightly", "535", "13.2", "torch"),
        ("jax: 0.10.2, cuda: 13", "535", "13", "jax[cuda13]==0.10.2"),
    ],
)
def test_the_files_driver_steers_the_toolkit_and_no_id(tmp_path, row, driver, toolkit, first):
    _, plain = only_cell(tmp_path, f"{row}, hardware: a100")
    _, cell = only_cell(tmp_path, f"{row}, hardware: a100", f"hardware: {{A100: {{driver: {driver}}}}}")
    assert (cell.id, cell.toolkit, cell.builds[0].requirements[0]) == (plain.id, toolkit, first)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("a100: {driver: 12.4}", "such as 535"),
        ("a100: {driver: r535}", "such as 535"),
        ("mi300x: {driver: 535}", "nvidia"),
    ],
)
def test_a_driver_that_is_none(tmp_path, entry, words):
    [(line, message)] = mistakes(tmp_path, f"matrix: {{jax: latest}}\nhardware: {{{entry}}}")
    assert line == 2
    assert words in message


def test_rules_templates_and_pins_follow_a_replanned_cell(tmp_path):
    rest = """\
suites: {unit: "echo {{cuda}}"}
rules:
  - {when: cuda < 13, pip: cupy-cuda12x, xfail: old}
  - {when: cuda >= 13, pip: cupy-cuda13x}
"""
    project, cell = only_cell(tmp_path, "jax: 0.10.2, hardware: a100", rest)
    cell = structs.replace(cell, pins=Pins(forced=(("numpy", "2.0"),)))
    again = project.replanned(cell, "535.216.03")
    assert (again.id, again.axes, again.pins, again.hardware) == (cell.id, cell.axes, cell.pins, cell.hardware)
    assert (again.facts["cuda"], again.settings.run, again.settings.pip) == (
        ("12.9",),
        ("echo 12.9",),
        ("cupy-cuda12x",),
    )
    assert ([verdict.kind for verdict in again.verdicts], cell.verdicts) == (["xfail"], ())
    assert project.replanned(cell, "580.95.05") is cell
    assert project.select().cells[0].toolkit == "13.0"


def test_a_replanned_cell_keeps_the_pins_for_its_card(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "ours.yaml").write_text(
        'cuda: {pip_below_cc: {9.0: "old-cu{{major}}"}}\n'
        "releases: {1: {cuda: {12.4: {}, 12.8: {min_driver: 570}, 13.0: {}}}}"
    )
    project, cell = only_cell(tmp_path, "ours: 1.0.0, hardware: a100")
    again = [project.replanned(cell, driver) for driver in ("570.1", "535.1")]
    assert [(each.toolkit, each.builds[0].requirements[1]) for each in again] == [
        ("12.8", "old-cu12"),
        ("12.4", "old-cu12"),
    ]


@pytest.mark.parametrize(
    ("row", "rest", "remedy"),
    [
        ("pytorch: 2.13.0, cuda: 13.0", "", "write `cuda: 12.6` for this row"),
        ("pytorch: 2.16.0", "", "upgrade the driver, or test a release"),
        ("pytorch: latest, cuda: 13.2", "", "upgrade the driver, or test a release"),
        ("jax: 0.10.2", "suites: {unit: {run: pytest, when: cuda >= 13}}", "upgrade the driver, or test a release"),
    ],
)
def test_what_cannot_be_replanned_is_told_the_remedy(tmp_path, row, rest, remedy):
    project, cell = only_cell(tmp_path, f"{row}, hardware: a100", rest)
    assert project.replanned(cell, "535.216.03") is None
    assert remedy in project.driver_problem(cell, a100("535.216.03"))
    assert project.driver_problem(cell, a100("580.95.05")) is None


@pytest.mark.parametrize("driver", ["535.216.03", "570.172.08", "580.95.05"])
def test_every_a100_cell_of_our_own_matrix_has_a_build(driver):
    project = open_project(paths.IMAGES.parent)
    planned = project.select(["hardware = a100"]).cells
    again = [project.replanned(cell, driver) for cell in planned]
    assert planned
    assert [cell.id for cell in again] == [cell.id for cell in planned]
    assert [project.driver_problem(cell, a100(driver)) for cell in again] == [None] * len(planned)


@pytest.mark.parametrize(
    ("row", "processor", "start"),
    [
        ("tensorflow: 2.20.0", "arm64", "tensorflow 2.20.0 has no CPU wheel for aarch64; run this cell on x86_64"),
        ("tensorflow: 2.20.0", "amd64", None),
        ("tensorflow: preinstalled", "aarch64", None),
        ("paddle: 3.3.1", "aarch64", "paddle 3.3.1 has no CPU wheel"),
        ("paddle: 3.2.2", "aarch64", None),
        ("paddle: 3.2.2, hardware: a100", "aarch64", "paddle 3.2.2 has no CUDA 12.9 wheel"),
        ("jax: 0.10.2, hardware: a100", "aarch64", None),
    ],
)
def test_a_processor_with_no_wheel(tmp_path, row, processor, start):
    problem = processor_problem(only_cell(tmp_path, row)[1], processor)
    assert problem.startswith(start) if start else problem is None


def test_prune_false_overrules_the_processor_too(tmp_path):
    (cell,) = cells(tmp_path, "matrix: {tensorflow: 2.20.0}\nrules: [{prune: false}]")
    assert processor_problem(cell, "aarch64") is None


@pytest.mark.parametrize(
    ("row", "packages", "toolkit"),
    [
        ("jax: 0.10.2, hardware: a100", {"nvidia-cuda-runtime": "13.5.1"}, "13.5"),
        ("jax: 0.10.2, hardware: a100, cuda: 12.1", {"nvidia-cuda-runtime-cu12": "12.9.79"}, "12.9"),
        (
            "jax: 0.10.2, hardware: v100",
            {"nvidia-cuda-runtime": "13.5.1", "nvidia-cuda-runtime-cu12": "12.8.90"},
            "12.8",
        ),
        ("pytorch: 2.13.0, hardware: a100", {"torch": "2.13.0+cu126"}, "12.6"),
        ("pytorch: preinstalled, hardware: mi300x", {"torch": "2.13.0+rocm7.1"}, "7.1"),
        ("pytorch: 2.13.0", {"torch": "2.13.0", "nvidia-cuda-runtime": "13.0.96"}, None),
        ("mxnet: 1.9.1, hardware: a100", {"nvidia-cuda-runtime-cu11": "11.8.89"}, None),
        ("hardware: a100", {}, None),
    ],
)
def test_the_installed_toolkit(tmp_path, row, packages, toolkit):
    assert installed_toolkit(only_cell(tmp_path, row)[1], packages) == toolkit


@pytest.mark.parametrize(
    ("row", "rest", "python", "first"),
    [
        ("", "", "3.12", "tensorflow-rocm==2.20.0.dev0"),
        ("python: 3.10", "", "3.10", "tensorflow-rocm==2.20.0.dev0"),
        ("python: 3.11", "", "3.11", "tensorflow-rocm==2.20.0"),
        ("", "defaults: {image: ours}", None, "tensorflow-rocm==2.20.0.dev0"),
    ],
)
def test_a_build_with_few_pythons(tmp_path, row, rest, python, first):
    _, cell = only_cell(tmp_path, f"tensorflow: 2.20.0, hardware: mi300x, {row}", rest)
    assert (cell.python, cell.builds[0].requirements[0]) == (python, first)


def test_a_python_that_the_named_build_lacks_is_pruned(tmp_path):
    (row,) = load(tmp_path, "matrix: {tensorflow: 2.20.0, hardware: mi300x, rocm: 7.2, python: 3.11}").select().pruned
    assert row.reason == "TensorFlow 2.20.0 for ROCm 7.2 has no wheel for Python 3.11, only for 3.12 and 3.10"


@pytest.mark.parametrize(("row", "pins"), [("cuda: 12.6", ["12.6.*"]), ("cuda: 12", []), ("", [])])
def test_only_a_declared_minor_is_pinned(tmp_path, row, pins):
    _, cell = only_cell(tmp_path, f"jax: 0.10.2, hardware: a100, {row}")
    assert [line.partition("==")[2] for line in cell.builds[0].preferred] == pins


@pytest.mark.parametrize(
    ("row", "is_set"),
    [
        ("pytorch: 2.7.1", True),
        ("pytorch: 2.8.0", False),
        ("paddle: 3.3.1, cuda: 12.6", True),
        ("paddle: 3.3.1", False),
    ],
)
def test_the_nccl_releases_that_fail_in_containers_are_steered_round_it(tmp_path, row, is_set):
    _, cell = only_cell(tmp_path, f"hardware: a100, {row}")
    assert (("NCCL_CUMEM_HOST_ENABLE", "0") in cell.builds[0].gpu_env) == is_set
