"""Deals tests to chunks. Pure: the host makes a deal from recorded times, and a cell that has none from counts."""

from __future__ import annotations

import base64
import hashlib
import heapq
import math
import struct
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate
from typing import Iterable, Mapping, NamedTuple, Sequence

MOST_CHUNKS = 100
#: A deal names only the longest files and tests, so that it fits in a word of a command line.
_NAMED_PER_CHUNK, _MOST_NAMED = 16, 256
#: Long files are cut finer only while the longest chunk is further than this above the mean.
_EVEN_ENOUGH = 1.02
_PIECES_PER_CHUNK = (1, 2, 4, 8, 16)
#: A test that is more than this part of a chunk is placed by name.
_HEAVY = 0.02
_ENTRY = struct.Struct(">IHB")
_LAST_SPOT = 0xFFFF


class Entry(NamedTuple):
    """Of the file or test with this key, the tests up to this spot go to this chunk, from 0."""

    key: int
    last_spot: int
    chunk: int


def fingerprint(name: str) -> int:
    """64 bits, the same in every process."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8], "big")


def _key(name: str) -> int:
    return fingerprint(name) >> 32


def _spot(test: str) -> int:
    return fingerprint(test) & _LAST_SPOT


def _file_of(test: str) -> str:
    return test.partition("::")[0]


class Deal:
    """Gives every id exactly one chunk, whether it was known when the deal was made or not."""

    def __init__(self, count: int, entries: Iterable[Entry]) -> None:
        self.count = count
        self._entries: dict[int, list[Entry]] = {}
        for entry in sorted(entries):
            self._entries.setdefault(entry.key, []).append(entry)

    @classmethod
    def from_text(cls, count: int, text: str) -> Deal:
        """Raises ValueError for what no deal of so many chunks has written."""
        packed = base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
        entries = [] if len(packed) % _ENTRY.size else [Entry(*each) for each in _ENTRY.iter_unpack(packed)]
        if not entries or any(entry.chunk >= count for entry in entries):
            raise ValueError(text)
        return cls(count, entries)

    def as_text(self) -> str:
        packed = b"".join(_ENTRY.pack(*entry) for entries in self._entries.values() for entry in entries)
        return base64.urlsafe_b64encode(packed).decode().rstrip("=")

    def chunk_of(self, test: str) -> int:
        """From 1."""
        file = _key(_file_of(test))
        for entry in self._entries.get(_key(test)) or self._entries.get(file) or ():
            if _spot(test) <= entry.last_spot:
                return entry.chunk + 1
        return file % self.count + 1


class _Piece(NamedTuple):
    """What goes to one chunk together: a file, or a part of one."""

    weight: float
    #: The key and the last spot of each of its entries.
    names: list[tuple[int, int]]


class _LongFile:
    """One that is too long for a chunk. Its heavy tests are placed by name, and the others by ranges of spots."""

    def __init__(self, name: str, tests: Mapping[str, float], share: float, most_named: int) -> None:
        self._key = _key(name)
        self.weight = math.fsum(tests.values())
        heaviest = heapq.nlargest(most_named, ((weight, test) for test, weight in tests.items()))
        self._heavy = {test: weight for weight, test in heaviest if weight > _HEAVY * share}
        light = sorted((_spot(test), weight) for test, weight in tests.items() if test not in self._heavy)
        self._spots = [spot for spot, _ in light]
        self._before = [0.0, *accumulate(weight for _, weight in light)]

    def pieces(self, count: int) -> list[_Piece]:
        heavy = [_Piece(weight, [(_key(test), _LAST_SPOT)]) for test, weight in self._heavy.items()]
        loads = [0.0] * count
        names: list[list[tuple[int, int]]] = [[] for _ in loads]
        for piece, place in _heaviest_first(heavy, loads):
            names[place] += piece.names
        # The light tests fill the pieces up to one level, the fullest piece first.
        taken = 0
        order = sorted(range(count), key=lambda place: -loads[place])
        for position, place in enumerate(order):
            rest = order[position:]
            level = (self._before[-1] - self._before[taken] + sum(loads[each] for each in rest)) / len(rest)
            end = max(taken, self._nearest(self._before[taken] + level - loads[place]))
            if len(rest) == 1:
                end = len(self._spots)
                names[place].append((self._key, _LAST_SPOT))
            elif end > taken:
                names[place].append((self._key, self._spots[end - 1]))
            loads[place] += self._before[end] - self._before[taken]
            taken = end
        return [_Piece(loads[place], names[place]) for place in order if names[place]]

    def _nearest(self, weight: float) -> int:
        """How many of the light tests come closest to that weight."""
        above = min(bisect_left(self._before, weight), len(self._spots))
        return min(max(0, above - 1), above, key=lambda end: abs(self._before[end] - weight))


def deal_by_weight(weights: Mapping[str, float], count: int, *, per_file: float = 0.0, first: int = 0) -> Deal:
    """The same for the same weights in any order. Of chunks that are equally full, `first` is served first."""
    files: dict[str, dict[str, float]] = defaultdict(dict)
    for test, weight in weights.items():
        files[_file_of(test)][test] = weight
    totals = {name: math.fsum(tests.values()) + per_file for name, tests in files.items()}
    share = math.fsum(totals.values()) / count
    most_named = min(_NAMED_PER_CHUNK * count, _MOST_NAMED)

    unnamed = [0.0] * count
    whole, long = [], []
    for rank, name in enumerate(sorted(files, key=lambda name: (-totals[name], name))):
        if totals[name] > share and len(files[name]) > 1:
            long.append(_LongFile(name, files[name], share, math.ceil(most_named * totals[name] / share / count)))
        elif rank < most_named:
            whole.append(_Piece(totals[name], [(_key(name), _LAST_SPOT)]))
        else:
            unnamed[_key(name) % count] += totals[name]

    best: list[tuple[_Piece, int]] = []
    shortest = math.inf
    for fineness in _PIECES_PER_CHUNK:
        cut = [piece for file in long for piece in file.pieces(math.ceil(fineness * file.weight / share) or 1)]
        loads = list(unnamed)
        placed = _heaviest_first([*whole, *cut], loads, first)
        if max(loads) * _EVEN_ENOUGH < shortest:
            best, shortest = placed, max(loads)
        if shortest <= _EVEN_ENOUGH * share:
            break
    return Deal(count, (Entry(key, spot, chunk) for piece, chunk in best for key, spot in piece.names))


def deal_by_count(tests: Sequence[str], count: int) -> Deal:
    """Runs of pytest with few tests start at different chunks, so that a script with many of them is even too."""
    return deal_by_weight(dict.fromkeys(tests, 1.0), count, first=_key(min(tests, default="")) % count)


def _heaviest_first(pieces: Sequence[_Piece], loads: list[float], first: int = 0) -> list[tuple[_Piece, int]]:
    """Each piece with the place that was lightest when its turn came. Adds them to `loads`."""
    places = [*range(first, len(loads)), *range(first)]
    placed = []
    for piece in sorted(pieces, key=lambda piece: -piece.weight):
        lightest = min(places, key=loads.__getitem__)
        loads[lightest] += piece.weight
        placed.append((piece, lightest))
    return placed
