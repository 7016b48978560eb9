"""The bill, and the tests that it names."""

import json

import pytest
from support.runs import write_counter, write_inventory, write_matrix

from orchestrator.report.wording.costs import cost_remarks
from orchestrator.results.merge import merge
from orchestrator.results.record import Attempt, CellResult, Plan, Results, TestResult


def results_of(*cells, **fields):
    return Results(format=1, complete=True, cells=list(cells), **fields)


def test_time_is_spent_lost_and_saved():
    two = ["GPU-0", "GPU-1"]
    retried = [
        Attempt(seconds=300, gpus=two, cause="network", retried=True),
        Attempt(seconds=60, gpus=two, cause="network", retried=True, kept_seconds=240),
        Attempt(seconds=120, gpus=two, kept_seconds=270),
    ]
    results = results_of(
        CellResult(id="retried", attempts=retried),
        CellResult(id="half", attempts=[Attempt(seconds=240, gpus=["GPU-2"], gpu_share=0.5, cause="test")]),
        CellResult(id="cpu", attempts=[Attempt(seconds=900)]),
        CellResult(id="cached", cached=True, gpu_seconds_cached=600),
        plan=Plan(gpu_seconds_not_selected=30),
    )
    line = (
        "GPU-minutes: 18.0 spent, 3.0 lost to retries, "
        "27.5 saved (10.0 by --cached, 0.50 by --changed, 17.0 by keeping passed tests)"
    )
    merged = merge([results, results])
    assert list(cost_remarks(results)) == list(cost_remarks(merged)) == [line]
    assert (merged.gpu_seconds, [cell.gpu_seconds for cell in merged.cells]) == (1080, [960, 120, 0, 0])


def test_the_slowest_tests_and_those_that_never_ran_are_named():
    def cell(name, **tests):
        listed = [
            TestResult(id=test.replace("_", ".py::"), status="passed" if seconds else "skipped", seconds=seconds)
            for test, seconds in tests.items()
        ]
        return CellResult(id=name, tests=listed)

    old = cell("old", a_fp8=0, a_fp4=0, a_slow=70, a_quick=0.1, **{"b.py": 0, "c.py": 0})
    new = cell("new", a_fp8=2, a_fp4=0, a_slow=5, a_quick=0.1, b_one=0.1, **{"c.py": 0})
    assert list(cost_remarks(results_of(old, new))) == [
        "Slowest: a.py::slow (1m 10s), a.py::fp8 (2.0s)",
        "Skipped in every cell: a.py::fp4, c.py",
    ]


def test_the_skipped_parameters_of_one_function_are_named_once():
    names = ["a.py::tf[1]", "a.py::tf[2]", "a.py::cupy[1]", "b[1].py::x", "b[2].py::x"]
    skipped = CellResult(id="a", tests=[TestResult(id=name, status="skipped") for name in names])
    assert list(cost_remarks(results_of(skipped))) == [
        "Skipped in every cell: a.py::tf (2 cases), a.py::cupy[1], b[1].py::x, b[2].py::x"
    ]


def test_a_real_run_is_billed_and_prices_the_next(project):
    write_inventory(project, "a100", "a100")
    write_counter(project)
    project.write("test_a.py", "import time\ndef test_slow(): time.sleep(0.2)\ndef test_flake(runs): assert runs > 1")
    suites = {"wide": {"run": "pytest", "gpus": 2}, "half": {"run": "true", "gpus": 0.5}}
    write_matrix(project, suites, matrix={"hardware": "a100"}, rules=[{"tests": "*flake", "flaky": "at first"}])
    assert "no durations on record for 2 GPU cells" in project.hwmatrix("run", "--dry-run").stderr

    wide, half = project.run().values()
    first, second = wide["attempts"]
    assert (first["retried"], second["retried"]) == (True, False)
    assert second["kept_seconds"] >= 0.2
    assert wide["gpu_seconds"] == pytest.approx(2 * (first["seconds"] + second["seconds"]))
    assert half["gpu_seconds"] == pytest.approx(half["attempts"][0]["seconds"] / 2, abs=0.001)
    total = project.results()["gpu_seconds"]
    assert total == pytest.approx(wide["gpu_seconds"] + half["gpu_seconds"])
    for report in (project.last.stdout, *((project.out / name).read_text() for name in ("summary.md", "report.html"))):
        assert "by keeping passed tests" in report

    assert json.loads(project.hwmatrix("run", "--dry-run", "--json").stdout)["gpu_seconds"] == pytest.approx(total)
    assert project.run("--cached", "half")["a100-half"]["gpu_seconds_cached"] == half["gpu_seconds"]
    assert project.results()["gpu_seconds"] == 0
