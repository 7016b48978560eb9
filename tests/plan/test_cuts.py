"""Into how many chunks a cell is cut, and which tests each gets."""

from collections import Counter, defaultdict
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.agent.plugin.hwmatrix_pytest.dealing import Deal, deal_by_count, deal_by_weight
from orchestrator.hardware.model import Hardware
from orchestrator.plan.cell import Cell, Settings
from orchestrator.plan.cuts import Times, chunks_wanted, cut_into
from orchestrator.plan.settings import values

WEIGHTS = st.dictionaries(
    st.builds("f{}.py::t{}".format, st.integers(0, 6), st.integers(0, 40)), st.floats(0.001, 100), min_size=1
)


def loads(deal, weights):
    found = Counter()
    for test, weight in weights.items():
        found[deal.chunk_of(test)] += weight
    return found


@settings(max_examples=60)
@given(WEIGHTS, st.integers(2, 9), st.text())
def test_a_deal_is_total_keeps_short_files_whole_and_ignores_order(weights, count, stranger):
    deal = deal_by_weight(weights, count)
    read = Deal.from_text(count, deal.as_text())
    assert deal.as_text() == deal_by_weight(dict(reversed(weights.items())), count).as_text()
    for test in (*weights, stranger, f"f0.py::{stranger}"):
        assert 1 <= read.chunk_of(test) == deal.chunk_of(test) <= count
    files = defaultdict(dict)
    for test, weight in weights.items():
        files[test.partition("::")[0]][test] = weight
    for tests in files.values():
        assert len(loads(deal, tests)) == 1 or sum(tests.values()) > 0.999 * sum(weights.values()) / count


@pytest.mark.parametrize(("tests", "count"), [(8, 8), (7, 3), (100, 8), (5000, 4)])
def test_one_file_is_dealt_evenly_by_count(tests, count):
    ids = [f"a.py::t[{number}]" for number in range(tests)]
    assert max(loads(deal_by_count(ids, count), dict.fromkeys(ids, 1)).values()) <= 1.02 * -(-tests // count)


def test_a_script_of_small_runs_does_not_fill_the_first_chunk():
    chunks = Counter(deal_by_count([test], 4).chunk_of(test) for test in (f"f{n}.py::t" for n in range(200)))
    assert min(chunks[index] for index in (1, 2, 3, 4)) > 30


def test_thousands_of_uneven_files_are_even_by_a_short_word_and_new_ones_spread():
    random = Random(1)
    weights = {f"f{file}.py::t{n}": random.lognormvariate(0, 2) for file in range(2000) for n in range(3)}
    weights |= {f"long.py::t{n}": random.expovariate(0.1) for n in range(1000)}
    cut = cut_into(8, Times(weights))
    deal = Deal.from_text(8, cut.deal)
    assert len(cut.deal) < 2000
    assert max(loads(deal, weights).values()) < 1.03 * sum(weights.values()) / 8
    assert min(loads(deal, {f"new{n}.py::t": 1 for n in range(800)}).values()) > 70


@pytest.mark.parametrize(
    ("split", "timeout", "times", "room", "count"),
    [
        ("8", None, Times(), 1, 8),
        ("10m", None, Times(), None, 4),
        ("10m", None, Times(), 2, 2),
        ("10m", 900, Times(), 1, 4),
        ("10m", None, Times(whole=2500), None, 5),
        ("10m", None, Times(whole=2500), 2, 2),
        ("10m", 900, Times(whole=2500), 1, 5),
        ("10m", None, Times({"t": 500}, whole=2500), None, 1),
        ("10m", None, Times({"t": 5000}, whole=1000), None, 2),
        ("1s", None, Times(whole=2500), None, 100),
    ],
)
def test_how_many_chunks(split, timeout, times, room, count):
    chosen = Settings(split=values.split(split), timeout=timeout)
    cell = Cell(id="a", axes={}, facts={}, suite="a", hardware=Hardware(name="t4", vendor="nvidia"), settings=chosen)
    assert chunks_wanted(cell, times, room) == count


@pytest.mark.parametrize("text", ["0", "101", "2.5", "-1", "true", "0m", "10 minutes", ""])
def test_a_bad_split_is_refused_with_both_forms(text):
    with pytest.raises(ValueError, match="a number of chunks up to 100, or their length"):
        values.split(text)
