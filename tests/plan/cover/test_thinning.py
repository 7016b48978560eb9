"""Searching a matrix must give what listing it gives."""

import json
from itertools import combinations
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.matrices import ids, load

from orchestrator.errors import InputError
from orchestrator.plan import planner
from orchestrator.plan.select import selection


def some(*choices):
    return st.lists(st.sampled_from(choices), max_size=3, unique_by=str)


SKIPS = (
    {"when": "a = 1 and hardware = cpu,a100", "skip": "broken"},
    {"when": "framework = mxnet and suite = unit or a > 2", "skip": "broken", "until": "2020-01-01"},
)
FILES = st.fixed_dictionaries(
    {
        "matrix": st.fixed_dictionaries(
            {
                "framework": st.sampled_from([{"jax": ["0.9.2", "0.10.2"], "mxnet": "1.9.1"}, ["jax", "mxnet"]]),
                "hardware": st.just(["cpu", "v100", "a100", "mi300x"]),
                "a": st.just(["1", "2", None]),
                "exclude": some({"a": "1", "hardware": "cpu"}, "cc < 8 or a = 2", {"framework": "jax", "a": None}),
                "include": some(
                    {"a": "3"},
                    {"a": "1", "extra": "x"},
                    {"hardware": "a100", "extra": "y"},
                    {"cuda": "12.6", "more": "z"},
                    {"hardware": "cpu", "python": "3.12"},
                ).filter(lambda entries: {"cuda": "12.6", "more": "z"} not in entries or {"a": "3"} not in entries),
            },
            optional={"cuda": st.just(["11.2", "12.6"])},
        ),
        "suites": st.fixed_dictionaries(
            {
                "unit": st.just("pytest"),
                "wide": st.sampled_from(["gpus > 1", "cuda >= 12", "onednn > 1 or a = 1"]).map(
                    lambda when: {"run": "pytest", "gpus": "2", "tier": "L1", "when": when}
                ),
            }
        ),
        "rules": some({"when": "suite = wide and a = 1", "prune": False}, {"when": "a = 2", "gpus": "1"}, *SKIPS),
    }
)


def combinations_in(cells, strength):
    return {each for cell in cells for each in combinations(sorted(cell.axes.items()), strength)}


def unskipped(cells):
    return [cell for cell in cells if not cell.verdicts]


@settings(max_examples=25)
@given(FILES, st.sampled_from([1, 2]), st.sampled_from(["", "jax", "not cpu L1", "a = 1 or nvidia"]))
def test_covers_are_valid_complete_and_selectable_by_id(tmp_path_factory, file, strength, words):
    text, folder = json.dumps(file), tmp_path_factory.mktemp("cover")
    project = load(folder, text)
    everything = project.select([words]).cells
    with patch.object(planner, "QUICK_TO_LIST", 0), patch.object(selection, "QUICK_TO_LIST", 0):
        searched = load(folder, text)
        assert {cell.id for cell in searched.select([words]).cells} == {cell.id for cell in everything}
        built = searched.select([words], cover=strength).cells
        if built:
            by_id = searched.select([cell.id for cell in built]).cells
            assert {cell.id: cell for cell in by_id} == {cell.id: cell for cell in built}
    for cover in (built, project.select([words], cover=strength).cells):
        assert all(cell in everything for cell in cover)
        assert combinations_in(cover, strength) == combinations_in(everything, strength)
        assert combinations_in(unskipped(cover), strength) == combinations_in(unskipped(everything), strength)
        assert all(cell in cover for cell in everything if cell.axes.get("a") == "3")


def test_a_small_product_gets_the_smallest_cover(tmp_path):
    project = load(tmp_path, "matrix: " + json.dumps({name: [1, 2, 3] for name in "abcd"}))
    assert len(project.select(cover=2).cells) == 9


@pytest.mark.parametrize("values", [2, 12], ids=["listed", "searched"])
def test_a_skipped_cell_covers_nothing_that_another_could(tmp_path, values):
    axes = {"a": [0, 1], "b": [0, 1], **{name: list(range(values)) for name in "cdef"}}
    project = load(tmp_path, f"matrix: {json.dumps(axes)}\nrules: [{{when: a = 0 or b = 0, skip: broken}}]")
    cover = project.select(cover=1).cells
    assert len(combinations_in(unskipped(cover), 1)) == 2 + 4 * values + 1
    assert len(unskipped(cover)) == values
    assert {("a", "0"), ("b", "0")} <= {pair for cell in cover for pair in cell.axes.items()}


def test_an_included_version_does_not_stand_for_latest(tmp_path):
    text = "matrix: {framework: [jax, mxnet], include: [{framework: jax, jax: 0.9.2}]}"
    expected = ["jax_latest-unit", "mxnet_latest-unit", "jax0.9.2-unit"]
    assert ids(tmp_path, text, cover=1) == expected
    with patch.object(selection, "QUICK_TO_LIST", 0):
        assert ids(tmp_path, text, cover=1) == expected


def test_a_product_too_large_to_list(tmp_path):
    axes = {f"option{n}": ["on", "off", "auto"] for n in range(40)}
    project = load(tmp_path, "matrix: " + json.dumps(axes | {"exclude": ["option0 = on and option39 != on"]}))
    with pytest.raises(InputError, match=r"10\^19 combinations.*--cover"):
        project.select()
    cover = project.select(["option7 = auto"], cover=1).cells
    assert len(combinations_in(cover, 1)) == 39 * 3 + 2
    assert all(cell.axes["option39"] == "on" for cell in cover if cell.axes["option0"] == "on")
    assert max(len(cell.id) for cell in cover) <= 100
    assert project.select([cell.id for cell in cover]).cells == cover
    with pytest.raises(InputError, match="unknown word"):
        project.select([cover[0].id[:-4] + "0000"])
    assert len(project.select([f"option{n} = on" for n in range(1, 40)]).cells) == 3
