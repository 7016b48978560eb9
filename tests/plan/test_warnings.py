"""What `check` and a run point out in a file that is valid."""

import json
from datetime import date

import pytest
from support.matrices import cells, load

from orchestrator.plan import lint


def warned(folder, **spec):
    project = load(folder, json.dumps({"suites": {"unit": "pytest"}, **spec}))
    return [problem.message for problem in lint.warnings(project.planner, date.min)]


@pytest.mark.parametrize(
    ("axis", "meant"),
    [
        ("torch-version", "pytorch"),
        ("pytorch-version", "pytorch"),
        ("PYTORCH_VERSION", "pytorch"),
        ("tf_version", "tensorflow"),
        ("cuda-version", "cuda"),
        ("rocm_ver", "rocm"),
        ("py", "python"),
    ],
)
def test_an_axis_of_a_github_matrix_says_what_would_install(tmp_path, axis, meant):
    matrix = {axis: ["2.1", "2.2"]}
    [warning] = warned(tmp_path, matrix=matrix, suites={"unit": {"when": f"{axis} > 1", "run": "pytest"}})
    assert f"'{axis}' installs nothing" in warning
    assert warning.endswith(f"rename it '{meant}'")
    assert warned(tmp_path, matrix=matrix, defaults={"env": {"V": f"{{{{{axis}}}}}"}}) == []


def test_python_version_is_python_unless_a_setting_reads_it(tmp_path):
    [cell] = cells(tmp_path, "matrix: {python_version: 3.10}")
    assert (cell.python, cell.axes["python"]) == ("3.10", "3.10")
    for use in ("{{python_version}}", "$MATRIX_PYTHON_VERSION"):
        [cell] = cells(tmp_path, f"matrix: {{python_version: 3.10}}\nsuites: {{unit: 'tox -e {use}'}}")
        assert list(cell.axes) == ["python_version", "suite"]


def test_naming_an_axis_is_not_reading_it(tmp_path):
    matrix = {"numpy": ["1.26", "2.1", "2.2"], "exclude": ["numpy = 2.2"]}
    named = {"profiles": {"old": "1.26"}, "rules": [{"when": "numpy = 2.1", "xfail": "not yet"}]}
    assert any("reads the axis 'numpy'" in warning for warning in warned(tmp_path, matrix=matrix, **named))
    assert warned(tmp_path, matrix={"mode": ["a", "b"]}, rules=[{"when": "mode = a", "env": {"A": "1"}}]) == []
    assert "rename it 'hardware'" in warned(tmp_path, matrix={"gpu": ["A100", "h100"]})[0]


@pytest.mark.parametrize(
    ("commands", "count"),
    [
        (["export A=1", "cd tests", "source env.sh", ". .venv/bin/activate", "pytest"], 4),
        (["export A='x; y' && cd tests\nset -x\n", "A=1", "conda activate ci", "pytest"], 3),
        (["cd tests"], 1),
        (["cd tests && pytest", "export A=1\npytest", "A=1 pytest", "export | grep A", "source qa/test.sh"], 0),
    ],
)
def test_a_command_that_only_sets_up_its_own_shell(tmp_path, commands, count):
    warnings = warned(tmp_path, suites={"unit": commands})
    assert ["has a shell of its own" in warning for warning in warnings] == [True] * count


@pytest.mark.parametrize(
    ("settings", "literal"),
    [
        ({"env": {"PATH": "/opt/bin:$PATH"}}, ["$PATH"]),
        ({"install_env": {"FLAGS": {"append": "-I${CUDA_HOME}/include"}}}, ["${CUDA_HOME}"]),
        ({"artifacts": ["${BUILD:-build}/*.xml"]}, ["${BUILD:-build}"]),
        ({"env": {"LDFLAGS": "-rpath,$ORIGIN"}, "mounts": ["${DATA}:/data"], "install": "echo ${A}"}, []),
    ],
)
def test_a_variable_that_stays_literal(tmp_path, settings, literal):
    assert [warning.split("'")[1] for warning in warned(tmp_path, defaults=settings)] == literal
