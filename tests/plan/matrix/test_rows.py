import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.matrices import cells, ids, load, rows


def test_the_product_has_the_last_axis_fastest_and_keeps_text(tmp_path):
    assert ids(tmp_path, "matrix: {python-version: [3.9, 3.10], mode: [a, b, a]}") == [
        "py3.9-mode_a-unit",
        "py3.9-mode_b-unit",
        "py3.10-mode_a-unit",
        "py3.10-mode_b-unit",
    ]


def test_no_matrix_is_one_row_on_the_cpu(tmp_path):
    project = load(tmp_path, "")
    [cell] = project.select().cells
    assert (cell.id, cell.axes, cell.facts["hardware"]) == ("unit", {"suite": "unit"}, ("cpu",))
    assert project.hardware_names == ("cpu",)


def test_include_extends_original_rows_or_else_adds_one(tmp_path):
    text = """
        matrix:
          size: [s, m, l]
          exclude: [{size: l}]
          include:
            - {speed: slow}
            - {size: m, speed: fast}
            - {size: l}
            - {size: l, speed: odd}
            - {size: l}
    """
    assert rows(tmp_path, text) == [
        {"size": "s", "speed": "slow"},
        {"size": "m", "speed": "fast"},
        {"size": "l"},
        {"size": "l", "speed": "odd"},
    ]


def test_a_mapping_excludes_exact_values_and_a_condition_whole_series(tmp_path):
    matrix = "matrix: {v: [1.2, 1.2.3, null], exclude: [%s]}"
    assert rows(tmp_path, matrix % "{v: 1.2}") == [{"v": "1.2.3"}, {}]
    assert rows(tmp_path, matrix % "v = 1.2") == [{}]
    assert rows(tmp_path, matrix % "{v: null}") == [{"v": "1.2"}, {"v": "1.2.3"}]


def test_toolkits_go_only_to_their_vendor(tmp_path):
    text = "matrix: {cuda: [12.6, 12.8], rocm: 7.0, hardware: [A100, cpu, mi300x], include: [{cuda: 12.8, n: 1}]}"
    assert ids(tmp_path, text) == ["a100-cuda12.6-unit", "cpu-unit", "mi300x-rocm7.0-unit", "a100-cuda12.8-n1-unit"]
    text = "matrix: {hardware: [a100, cpu], include: [{cuda: 12.8}]}"
    assert ids(tmp_path, text) == ["a100-cuda12.8-unit", "cpu-unit"]


def test_frameworks(tmp_path):
    text = """
        matrix:
          - framework: {JAX: [0.9.2, nightly], tf: preinstalled}
            include: [{jax: 0.9.2, n: 1}]
          - framework: [PyTorch]
          - {torch: latest}
          - {torch: 2.13.0, jax: 0.10.2}
    """
    found = cells(tmp_path, text)
    assert [cell.id for cell in found] == [
        "jax0.9.2-n1-unit",
        "jax_nightly-unit",
        "tensorflow_preinstalled-unit",
        "pytorch_latest-unit",
        "jax0.10.2-pytorch2.13.0-unit",
    ]
    assert found[3].axes == {"framework": "pytorch", "pytorch": "latest", "suite": "unit"}
    assert {build.framework for build in found[4].builds} == set(found[4].facts["framework"]) == {"jax", "pytorch"}


@pytest.mark.parametrize("matrix", ["{include: [{framework: jax}]}", "{Framework: jax}", "{framework: jax}"])
def test_a_framework_with_no_version_is_the_latest_however_it_is_named(tmp_path, matrix):
    [cell] = cells(tmp_path, f"matrix: {matrix}")
    assert (cell.id, [build.version for build in cell.builds]) == ("jax_latest-unit", ["latest"])


def test_a_chosen_toolkit_is_a_fact_but_not_an_axis(tmp_path):
    [cell] = cells(tmp_path, "matrix: {mxnet: 1.9.1, hardware: a100}")
    assert cell.id == "mxnet1.9.1-a100-unit"
    assert "cuda" not in cell.axes
    assert cell.facts["cuda"] == (cell.toolkit,)
    assert (cell.facts["cc"], cell.facts["sm"], cell.facts["family"]) == (("8.0",), ("80",), ("ampere",))


def test_pruning_and_overruling_it(tmp_path):
    text = "matrix: {mxnet: 1.9.1, hardware: [cpu, mi300x]}\nsuites: {a: x, b: x}\n"
    project = load(tmp_path, text)
    [pruned] = project.select().pruned
    assert pruned.axes == {"mxnet": "1.9.1", "hardware": "mi300x"}
    assert "ROCm" in pruned.reason or "AMD" in pruned.reason
    assert project.hardware_names == ("cpu", "mi300x")
    assert ids(tmp_path, text + "rules: [{when: suite = b, prune: false}]", "amd") == ["mxnet1.9.1-mi300x-b"]


def test_a_name_replaces_all_but_the_suite(tmp_path):
    assert ids(tmp_path, "matrix: {a: [1, 2], include: [{a: 2, name: edge}]}") == ["a1-unit", "edge-unit"]


def test_ids_that_are_spelt_alike_stay_apart(tmp_path):
    assert len(set(ids(tmp_path, "matrix: {a: [x, x-y]}\nsuites: {z: x, y-z: x}"))) == 4


VALUES = st.lists(st.text("aA1 ._-/+é", max_size=4) | st.just("x" * 120), min_size=2, max_size=4, unique=True)


@settings(max_examples=25)
@given(VALUES, VALUES)
def test_ids_are_unique_safe_short_stable_and_select_their_cell(tmp_path_factory, first, second):
    folder = tmp_path_factory.mktemp("ids")
    fewer = ids(folder, "matrix: " + json.dumps({"p": first[1:], "q": second[1:]}))
    project = load(folder, "matrix: " + json.dumps({"p": first, "q": second}))
    found = [cell.id for cell in project.select().cells]
    assert len(set(found)) == len(first) * len(second)
    assert all(re.fullmatch(r"\w[\w.-]{0,99}", each, re.ASCII) for each in found)
    assert [cell.id for cell in project.select(fewer).cells] == fewer
