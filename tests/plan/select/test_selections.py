import pytest
from support.matrices import load

from orchestrator.errors import InputError
from orchestrator.plan.cell import Part

MATRIX = """
    matrix:
      framework: {jax: 0.10.2, mxnet: 1.9.1}
      hardware: [cpu, a100, mi300x]
    suites:
      unit: {tier: L0, run: pytest}
      slow: {tier: L2, run: pytest, when: framework = jax}
    profiles:
      pr: {select: tier <= L2, cover: 1}
      nightly: slow not cpu
"""


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    return load(tmp_path_factory.mktemp("selections"), MATRIX)


@pytest.mark.parametrize(
    ("words", "expected", "picks_hardware"),
    [
        ("jax mxnet A100 L0", "jax0.10.2-a100-unit mxnet1.9.1-a100-unit", True),
        ("cpu slow ampere", "", True),
        ("cpu slow a100", "jax0.10.2-cpu-slow jax0.10.2-a100-slow", True),
        ("jax and mxnet", "", False),
        ("1.9.1 not nvidia", "mxnet1.9.1-cpu-unit", False),
        ("mxnet hardware != cpu", "mxnet1.9.1-a100-unit", False),
        ("tier>L0 cc>=8", "jax0.10.2-a100-slow", True),
        ("nightly", "jax0.10.2-a100-slow jax0.10.2-mi300x-slow", False),
        ("mxnet1.9.1-cpu-unit jax0.10.2-cpu-slow", "jax0.10.2-cpu-slow mxnet1.9.1-cpu-unit", True),
        ("mxnet not mxnet1.9.1-cpu-unit", "mxnet1.9.1-a100-unit", False),
        ("h100", "", True),
        ("torch", "", False),
    ],
)
def test_words(matrix, words, expected, picks_hardware):
    selection = matrix.select(words.split())
    assert [cell.id for cell in selection.cells] == expected.split()
    assert selection.picks_hardware is picks_hardware
    assert matrix.select([words]) == selection


def test_within_intersects_even_with_words_of_its_kind(matrix):
    assert [cell.id for cell in matrix.select(["cpu a100 slow"], within="a100").cells] == ["jax0.10.2-a100-slow"]


@pytest.mark.parametrize("words", ["mxnet amd L0", "mxnet1.9.1-mi300x-unit"])
def test_matching_pruned_rows_come_along(matrix, words):
    selection = matrix.select([words])
    assert (selection.cells, [row.axes["hardware"] for row in selection.pruned]) == ((), ["mi300x"])
    assert matrix.select(["jax"]).pruned == ()


def test_a_profile_brings_its_cover_but_not_to_what_is_joined_to_it(matrix):
    selection = matrix.select(["pr"])
    assert (len(selection.cells), selection.cover, selection.uncovered_count) == (3, 1, 8)
    assert [matrix.select([words]).cover for words in ("pr jax", "pr nightly", "pr or jax")] == [1, None, None]
    assert matrix.select(["pr"], cover=2).cover == 2


def test_parts(matrix):
    selection = matrix.select(["slow part:2/3:abc123 cpu"])
    assert (len(selection.cells), selection.part) == (1, Part(2, 3, "abc123"))
    shards = [matrix.select(shard=(index, 3)) for index in (1, 2, 3)]
    assert sorted(cell.id for each in shards for cell in each.cells) == sorted(c.id for c in matrix.select().cells)
    assert [each.part.index for each in shards] == [1, 2, 3]


def test_every_wrong_word_is_named(matrix):
    with pytest.raises(InputError) as caught:
        matrix.select(["jaxx", "jax0.10.2-cpu-unti", "part:4/3:a", "driver > 1", "suite = slwo", "python"])
    for expected in (
        "mean 'jax'",
        "mean 'jax0.10.2-cpu-unit'",
        "part:I/N",
        "run time",
        "mean 'slow'",
        "python = VALUE",
    ):
        assert expected in str(caught.value)
