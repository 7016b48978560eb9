"""How the combinations of a matrix are counted against the limit."""

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.matrix import size
from orchestrator.project import open_project

ANCHOR = "x-axes: &axes {a: [1, 2, 3], b: [x, X]}\n"
SUITES = "suites: {<<: {one: x, two: x}, two: y}\n"
#: Each with its combinations, for one suite.
PRODUCTS = {
    "{a: [1, 2, 2, null, ~], hardware: [A100, a100, cpu], exclude: [a = 1], include: [{c: 1}]}": 6,
    "{framework: {jax: [0.9.2, latest], pytorch: 2.13.0}, python: 3.12}": 3,
    "{framework: [jax, JAX, pytorch]}": 2,
    "[*axes, {<<: *axes, a: 4}]": 8,
    "*axes": 6,
}
NEW_ROWS = {
    "{include: [{a: 1}, {a: 2}]}": 2,
    "{a: [1, 2], hardware: a100, include: [{a: 1, b: 1}, {hardware: A100, b: 2}, {a: 3}, {a: 1, hardware: cpu}]}": 2,
}


def refusal(tmp_path, monkeypatch, text, limit):
    monkeypatch.setattr(size, "MAX_COMBINATIONS", limit)
    (tmp_path / "matrix.yaml").write_text(text)
    with pytest.raises(InputError) as caught:
        open_project(tmp_path).select()
    return [(problem.place.line, problem.message.partition(", and the limit")[0]) for problem in caught.value.problems]


@pytest.mark.parametrize("matrix", PRODUCTS)
def test_products(tmp_path, monkeypatch, matrix):
    text, count = f"{ANCHOR}matrix: {matrix}\n{SUITES}", 2 * PRODUCTS[matrix]
    expected = [(2, f"the matrix has {count} combinations")]
    assert refusal(tmp_path, monkeypatch, text, count - 1) == expected


@pytest.mark.parametrize("matrix", NEW_ROWS)
def test_included_rows(tmp_path, monkeypatch, matrix):
    text, count = f"matrix: {matrix}\n{SUITES}", 2 * NEW_ROWS[matrix]
    expected = [(1, f"'include' and the suites make {count} combinations")]
    assert refusal(tmp_path, monkeypatch, text, count - 1) == expected


def test_a_typo_is_named_before_the_size(tmp_path, monkeypatch):
    [(_, message)] = refusal(tmp_path, monkeypatch, f"matrix: {{exlude: [a, b]}}\n{SUITES}", 3)
    assert "did you mean 'exclude'" in message
