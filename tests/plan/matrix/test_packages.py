"""Axes under `packages`."""

from datetime import date

import pytest
from support.matrices import cells, ids, load, mistakes

from orchestrator.plan import lint
from orchestrator.plan.select.shards import image_key

MATRIX = """
    matrix:
      packages:
        numpy: [1.26, 2.1.0, latest, null]
        Scikit-Learn: nightly
      hardware: cpu
      exclude: [{packages: {numpy: 2.1.0}}]
      include: [{hardware: a100, packages: {scipy: 1.10}}, {hardware: cpu, numpy: 1.24}]
    suites:
      unit: echo {{numpy}}
"""


def test_each_key_is_an_axis_that_installs(tmp_path):
    found = cells(tmp_path, MATRIX)
    assert {cell.id: [each.requirement for each in cell.packages] for cell in found} == {
        "cpu-numpy1.26-Scikit-Learn_nightly-unit": ["scikit-learn", "numpy==1.26.*"],
        "cpu-numpy_latest-Scikit-Learn_nightly-unit": ["scikit-learn", "numpy"],
        "cpu-Scikit-Learn_nightly-unit": ["scikit-learn"],
        "a100-scipy1.10-unit": ["scipy==1.10.*"],
        "cpu-numpy1.24-unit": ["numpy==1.24.*"],
    }
    assert found[0].settings.run == ("echo 1.26",)
    assert len(set(map(image_key, found))) == len(found)
    warnings = lint.warnings(load(tmp_path, MATRIX).planner, date.today())
    assert [warning.message for warning in warnings] == ["numpy=2.1.0 reaches no cell"]


@pytest.mark.parametrize(("words", "count"), [("numpy < 2", 2), ("numpy >= 2", 1), ("numpy=latest", 1)])
def test_they_are_facts(tmp_path, words, count):
    assert len(ids(tmp_path, MATRIX, words)) == count


def test_a_list_under_that_name_is_still_an_axis_of_the_users_own(tmp_path):
    found = cells(tmp_path, "matrix: {packages: [minimal, full], python: 3.11, exclude: [{packages: full}]}")
    assert [(cell.id, cell.packages) for cell in found] == [("py3.11-packages_minimal-unit", ())]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("packages: {numpy: lastest}", "did you mean 'latest'?"),
        ("packages: {numpy: '>=1.26'}", "is not a version of numpy"),
        ("packages: {torch: 2.13}", "write 'pytorch:' beside 'packages'"),
        ("packages: {'ray[tune]': 2.9}", "any extras in 'pip'"),
        ("packages: {numpy: 1.26}, numpy: 2", "keep one"),
        ("packages: {numpy: []}", "has no values"),
        ("packages: {vendor: 1}", "hwmatrix defines for conditions"),
    ],
)
def test_mistakes(tmp_path, written, words):
    [(line, message)] = mistakes(tmp_path, f"matrix:\n  {{{written}}}")
    assert line == 2
    assert words in message
