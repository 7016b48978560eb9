"""Covers taken from a given list of rows: a set cover, found greedily and then improved by swaps."""

import heapq
import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from random import Random

from orchestrator.errors import InputError

#: The swaps stop after about this many operations on sets.
_MOST_WORK = 600_000
_WORK_PER_ROW = 1_000
_CANDIDATES = 200
#: Counted once for each row that has one.
_MOST_COMBINATIONS = 20_000_000


def cover_rows(rows: Sequence[Mapping[str, str]], strength: int, *, keep: Collection[int] = ()) -> list[int]:
    """The rising indices of a few of `rows`, `keep` among them, that have every combination that `rows` have."""
    if sum(math.comb(len(row), strength) for row in rows) > _MOST_COMBINATIONS:
        raise InputError(
            f"a cover of {strength} would have to weigh more than {_MOST_COMBINATIONS:,} combinations; "
            "ask for a lower number, or select fewer values"
        )
    chosen = set(keep)
    numbers: dict[tuple[str, str], int] = {}
    coded = [sorted(numbers.setdefault(item, len(numbers)) for item in sorted(row.items())) for row in rows]
    lengths = {len(row) for row in coded}
    # A row with too few axes for a full combination must still have its values tested together.
    for size in sorted({min(strength, length) for length in lengths}, reverse=True):
        covered = {each for index in chosen for each in combinations(coded[index], size)}
        holders: dict[tuple[int, ...], list[int]] = {}
        for index, row in enumerate(coded):
            for combination in combinations(row, size):
                if combination not in covered:
                    holders.setdefault(combination, []).append(index)
        chosen.update(_SetCover(list(holders.values()), len(rows)).solve())
    return sorted(chosen)


class _SetCover:
    def __init__(self, holders: list[list[int]], count: int) -> None:
        #: For each combination, the rows that have it; and for each row, a bit for each of its combinations.
        self._holders = holders
        self._masks = [0] * count
        for number, indices in enumerate(holders):
            bit = 1 << number
            for index in indices:
                self._masks[index] |= bit
        self._all = (1 << len(holders)) - 1
        self._random = Random(0).random

    def solve(self) -> list[int]:
        best = self._greedy()
        chosen, added, dropped = best.copy(), -1, -1
        # Longer integers make each operation dearer.
        work = min(_MOST_WORK, _WORK_PER_ROW * len(self._masks)) // (1 + len(self._holders) // 1000)
        while work > 0 and len(best) > 1:
            missing, once = self._tally(chosen)
            if not missing:
                best = chosen.copy()
            if len(chosen) >= len(best) - bool(missing) and chosen:
                dropped = min(chosen, key=lambda index: (index == added, self._share(index, once)))
                chosen.remove(dropped)
            else:
                candidates = self._candidates(missing)
                added = max(candidates, key=lambda index: (index != dropped, self._share(index, missing)))
                chosen.append(added)
                work -= len(candidates)
            work -= len(chosen) + 10
        return best

    def _greedy(self) -> list[int]:
        chosen, missing = [], self._all
        # A row's gain only ever falls, so an old figure is a bound and few need to be counted again.
        heap = sorted((-mask.bit_count(), index) for index, mask in enumerate(self._masks))
        while missing:
            bound, index = heapq.heappop(heap)
            gain = (self._masks[index] & missing).bit_count()
            if gain == -bound:
                chosen.append(index)
                missing &= ~self._masks[index]
            elif gain:
                heapq.heappush(heap, (-gain, index))
        return chosen

    def _tally(self, chosen: list[int]) -> tuple[int, int]:
        """The combinations that no chosen row has, and those that just one has."""
        seen = again = 0
        for index in chosen:
            again |= seen & self._masks[index]
            seen |= self._masks[index]
        return self._all ^ seen, seen ^ again

    def _share(self, index: int, combinations: int) -> float:
        return (self._masks[index] & combinations).bit_count() + self._random()

    def _candidates(self, missing: int) -> list[int]:
        """Some of the rows that have one of the missing combinations."""
        start = int(self._random() * missing.bit_length())
        rest = missing >> start
        holders = self._holders[start + (rest & -rest).bit_length() - 1]
        if len(holders) <= _CANDIDATES:
            return holders
        return [holders[int(self._random() * len(holders))] for _ in range(_CANDIDATES)]
