import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Cell, Settings
from orchestrator.plan.select.shards import plan_digest, shard

CPU = Hardware(name="cpu", vendor="cpu")


def cells(images):
    return [
        Cell(id=f"c{number}", axes={}, facts={}, suite="unit", hardware=CPU, settings=Settings(pip=(f"lib=={image}",)))
        for number, image in enumerate(images)
    ]


@given(st.lists(st.integers(0, 4), max_size=30), st.integers(1, 8))
def test_shards_are_an_even_partition_that_parts_few_images(images, count):
    plan = cells(images)
    parts = [shard(plan, index, count) for index in range(1, count + 1)]
    assert sorted(cell.id for chosen, _ in parts for cell in chosen) == sorted(cell.id for cell in plan)
    sizes = [len(chosen) for chosen, _ in parts]
    assert max(sizes) - min(sizes) <= 1
    assert sum(len({cell.settings.pip for cell in chosen}) for chosen, _ in parts) <= len(set(images)) + count - 1
    assert {part.digest for _, part in parts} == {plan_digest(plan)}
    assert shard(plan[::-1], 1, count)[0] == parts[0][0][::-1]


def test_another_plan_has_another_digest():
    assert plan_digest(cells([1, 2])) != plan_digest(cells([1, 2, 3]))


@pytest.mark.parametrize(("index", "count"), [(0, 2), (3, 2), (1, 0)])
def test_a_shard_that_cannot_be_is_refused(index, count):
    with pytest.raises(InputError, match="there is no shard"):
        shard(cells([1]), index, count)
