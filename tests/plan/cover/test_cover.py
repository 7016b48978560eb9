import hashlib
import json
from collections import Counter
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.plan.cover.rows import Constraint, cover, cover_rows


def axes(model):
    return {
        f"p{size}x{i}": [str(value) for value in range(size)] for size, count in model.items() for i in range(count)
    }


def held(rows, strength):
    """Every combination of up to `strength` values in these rows."""
    present = [sorted((name, value) for name, value in row.items() if value is not None) for row in rows]
    return {each for row in present for size in range(1, strength + 1) for each in combinations(row, size)}


def every_row(domains, constraints=()):
    rows = (dict(zip(domains, values, strict=True)) for values in product(*domains.values()))
    return [row for row in rows if all(each.allows({name: row[name] for name in each.axes}) for each in constraints)]


def forbid(**values):
    return Constraint(tuple(values), lambda row: dict(row) != values)


@pytest.mark.parametrize(
    ("model", "strength", "most"),
    [
        ({3: 4}, 2, 9),
        ({3: 13}, 2, 15),
        ({4: 15, 3: 17, 2: 29}, 2, 29),
        ({4: 1, 3: 39, 2: 35}, 2, 21),
        ({2: 100}, 2, 10),
        ({10: 20}, 2, 181),
        ({7: 8}, 2, 49),
        ({8: 9}, 2, 64),
        ({9: 10}, 2, 81),
        ({5: 6}, 3, 125),
        ({5: 1, 3: 6}, 1, 5),
    ],
    ids=str,
)
def test_sizes_on_standard_models(model, strength, most):
    domains = axes(model)
    rows = cover(domains, strength)
    assert len(rows) <= most
    for names in combinations(domains, strength):
        assert {tuple(row[name] for name in names) for row in rows} == set(product(*(domains[name] for name in names)))


@st.composite
def problems(draw):
    values = st.lists(st.sampled_from(["a", "b", "c", None]), min_size=1, max_size=3, unique=True)
    domains = draw(st.dictionaries(st.sampled_from("vwxyz"), values, min_size=2))
    constraints = []
    for names in draw(st.lists(st.lists(st.sampled_from(list(domains)), min_size=1, unique=True), max_size=6)):
        constraints.append(forbid(**{name: draw(st.sampled_from(domains[name])) for name in names}))
    seeds = draw(st.lists(st.sampled_from(every_row(domains)), max_size=2))
    return domains, constraints, seeds, draw(st.integers(1, 3))


@given(problems())
def test_a_cover_is_valid_and_holds_all_that_can_occur(problem):
    domains, constraints, seeds, strength = problem
    valid = every_row(domains, constraints)
    rows = cover(domains, strength, constraints=constraints, seeds=seeds)
    assert all(row in valid and row not in seeds and rows.count(row) == 1 for row in rows)
    assert held(rows + seeds, strength) >= held(valid, strength)


@given(problems(), st.data())
def test_a_subset_holds_all_that_the_rows_hold(problem, data):
    domains, constraints, _, strength = problem
    rows = [{name: value for name, value in row.items() if value} for row in every_row(domains, constraints)]
    keep = data.draw(st.sets(st.sampled_from(range(len(rows))), max_size=2)) if rows else set()
    chosen = cover_rows(rows, strength, keep=keep)
    assert chosen == sorted(keep.union(chosen))
    assert held([rows[index] for index in chosen], strength) == held(rows, strength)


def test_a_subset_of_a_product_is_as_small_as_can_be():
    assert len(cover_rows(every_row(axes({3: 4})), 2)) == 9


def test_a_pair_ruled_out_only_by_a_chain_is_found_without_multiplying_the_other_axes():
    free = axes({4: 30})
    names = list(free)
    domains = {**free, "first": ["0", "1"], "middle": ["0", "1"], "last": ["0", "1"]}
    asked = Counter()

    def same(a, b):
        def allows(row):
            asked[tuple(row.items())] += 1
            return row[a] == row[b]

        return Constraint((a, b), allows)

    links = [forbid(**{a: "0", b: "0"}) for a, b in zip(names, [*names[1:], "first"], strict=True)]
    rows = cover(domains, 2, constraints=[*links, same("first", "middle"), same("middle", "last")])
    assert {(row["first"], row["last"]) for row in rows} == {("0", "0"), ("1", "1")}
    assert set(asked.values()) == {1}


def test_seeds_that_cover_everything_leave_nothing_to_add():
    domains = axes({2: 2})
    assert cover(domains, 2, seeds=every_row(domains)) == []


def test_no_valid_row_gives_no_rows():
    assert cover({"x": ["a"], "y": ["b"]}, 2, constraints=[forbid(x="a")]) == []


def test_the_cover_is_the_same_on_every_machine():
    # CI jobs and shards work out the cover each for itself. A change here makes versions of hwmatrix disagree.
    rows = cover(axes({4: 2, 3: 5}), 2, constraints=[forbid(p4x0="1", p3x2="0")])
    assert hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:12] == "00893a8549f9"


def test_a_strength_that_would_fill_the_memory_is_refused():
    with pytest.raises(InputError, match="ask for a lower number"):
        cover(axes({10: 20}), 4)
