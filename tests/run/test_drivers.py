"""The first run on a GPU machine whose driver is older than the newest toolkit needs."""

import json
from pathlib import Path

import pytest
from support.runs import write_inventory

RECIPE = """
    package: "toy-cu{{major}}"
    releases:
      1.0: {cuda: {12.6: {}, 13.0: {}}}
"""


@pytest.fixture
def toy(project, index):
    index.publish("toy_cu12", "1.0")
    (index.folder / "toy_cu12").rename(index.folder / "toy-cu12")
    project.write("images/toy.yaml", RECIPE)
    write_inventory(project, "a100", driver="570.172.08")


def write_row(project, more=""):
    suites = "suites: {unit: 'test $MATRIX_CUDA = 12.6'}"
    project.write("matrix.yaml", f"backend: venv\nmatrix: {{toy: 1.0, hardware: a100{more}}}\n{suites}")


def test_a_row_with_no_toolkit_is_planned_again_under_its_id(project, toy):
    write_row(project)
    [(cell_id, cell)] = project.run().items()
    assert (cell_id, cell["status"], cell["facts"]["cuda"]) == ("toy1.0-a100-unit", "passed", ["12.6"])
    assert "toy-cu12" in cell["packages"]
    assert any("too old for CUDA 13.0" in notice and "get 12.6" in notice for notice in project.results()["notices"])


def test_a_row_that_names_its_toolkit_is_an_error_before_any_build(project, toy):
    write_row(project, ", cuda: 13.0")
    (cell,) = project.run(code=3).values()
    assert (cell["status"], cell["cause"]) == ("error", "host")
    assert "has 570.172.08; write `cuda: 12.6` for this row" in cell["reason"]
    assert not list(project.env["HWMATRIX_HOME"].glob("trees/*"))


@pytest.mark.parametrize("driver", ["535.216.03", "570.172.08", "580.95.05"])
def test_doctor_rules_out_none_of_our_own_a100_cells(podman, podman_project, driver):
    """On Podman, whose CDI file can give stand-in devices."""
    ours = Path(__file__).parents[2] / "matrix.yaml"
    podman.write_cdi(write_inventory(podman_project, *["a100"] * 8, driver=driver))
    try:
        done = podman_project.hwmatrix("doctor", "-f", ours, "--backend", "docker", "--json", code=None)
    finally:
        podman.write_cdi()
    assert [cell["reason"] for cell in json.loads(done.stdout)["cells"] if "-a100-" in cell["id"]] == [None] * 17
