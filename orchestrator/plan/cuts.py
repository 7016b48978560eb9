"""How a cell with `split` is cut: into how many chunks, and by which deal."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from orchestrator.agent.plugin.hwmatrix_pytest.dealing import MOST_CHUNKS, deal_by_weight
from orchestrator.plan.cell import Cell, Cut

#: For a duration, while nothing says how long the cell takes.
_CHUNKS_AT_FIRST = 4
#: The part of its `timeout` that a chunk is planned to fill, when it is made longer than was asked.
_OF_THE_TIMEOUT = 0.5
#: Seconds that recorded times leave out: pytest's own for each test, and importing a file.
_PER_TEST, _PER_FILE = 0.001, 0.1


class Times(NamedTuple):
    """What is on record of a cell, in seconds."""

    tests: Mapping[str, float] = {}
    whole: float | None = None

    @property
    def divisible(self) -> float | None:
        """Start-up does not get shorter with more chunks, and tests that overlap take less than their sum."""
        known = [seconds for seconds in (math.fsum(self.tests.values()), self.whole) if seconds]
        return min(known, default=None)


def chunks_wanted(cell: Cell, times: Times, room: int | None = None) -> int:
    """`room` is how many can run at once. More would only pay for more starts, unless the time limit needs them."""
    split, timeout, seconds = cell.settings.split, cell.settings.timeout, times.divisible
    if split is None or split.count:
        return split.count if split else 1
    if seconds is None:
        return _CHUNKS_AT_FIRST if timeout or not room else min(room, _CHUNKS_AT_FIRST)
    wanted = min(math.ceil(seconds / split.seconds), MOST_CHUNKS)
    needed = math.ceil(seconds / (_OF_THE_TIMEOUT * timeout)) if timeout else 1
    return min(wanted, max(room or wanted, needed))


def cut_into(count: int, times: Times) -> Cut:
    if count == 1 or not times.tests:
        return Cut(count=count)
    weights = {test: seconds + _PER_TEST for test, seconds in times.tests.items()}
    return Cut(count=count, deal=deal_by_weight(weights, count, per_file=_PER_FILE).as_text())


def chunk_word(cut: Cut) -> str:
    """For a selection. It holds the deal, so that a job needs no file to know its tests."""
    return f"chunk:{cut.index}/{cut.count}" + (f":{cut.deal}" if cut.deal else "")
