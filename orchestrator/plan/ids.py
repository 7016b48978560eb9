"""Cells' ids, and the way back from an id to its axes for a matrix too large to search."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import islice, product
from operator import xor

from orchestrator.plan.facts import Axes
from orchestrator.plan.matrix.vocabulary import Vocabulary

MAX_LENGTH = 100

Pair = tuple[str, str]

_UNSAFE = re.compile(r"[^A-Za-z0-9._-]+|^[.-]+|\.{2,}")
_PREFIXES = {"hardware": "", "name": "", "suite": "", "python": "py"}
_MAX_GUESSES = 4096


class Ids:
    """Spells the ids of one matrix."""

    def __init__(self, vocabulary: Vocabulary, block_axes: Iterable[str]) -> None:
        self._frameworks = vocabulary.recipes.keys() & vocabulary.axes
        order = (*sorted(self._frameworks), "framework", "hardware", "cuda", "rocm", "python", *block_axes)
        self._order = tuple(
            name for name in dict.fromkeys((*order, *sorted(vocabulary.axes))) if name in vocabulary.axes
        )

    def _essential(self, axes: Axes) -> Axes:
        """Without `framework`, where the one framework that is installed already says it."""
        if "framework" in axes and len(self._frameworks.intersection(axes)) == 1:
            return {name: value for name, value in axes.items() if name != "framework"}
        return axes

    def identity(self, axes: Axes) -> tuple[str | None, ...]:
        """The same for identical rows."""
        return tuple(map(self._essential(axes).get, self._order))

    def stem(self, axes: Axes) -> str:
        """What the ids of a row's cells start with."""
        if "name" in axes:
            return _token("name", axes["name"]) + "-"
        axes = self._essential(axes)
        return "".join([_token(name, axes[name]) + "-" for name in self._order if name in axes])

    def of(self, axes: Axes, suite: str, stem: str | None = None, *, hashed: bool = False) -> str:
        readable = (self.stem(axes) if stem is None else stem) + _token("suite", suite)
        if len(readable) <= MAX_LENGTH and not hashed:
            return readable
        pairs = [*self._essential(axes).items(), ("suite", suite)]
        # More axes need more bits, for `candidates` to work back from them.
        digits = min(8 + 2 * len(pairs), 64)
        room = MAX_LENGTH - digits - 1
        start = f"{readable}-"[: room + 1].rpartition("-")[0] or readable[:room]
        return f"{start}-{reduce(xor, (_hash(pair, digits) for pair in pairs)):0{digits}x}"

    def candidates(self, cell_id: str, values: Mapping[str, Sequence[str]]) -> Iterator[Axes]:
        """Axes, `suite` among them, that may have this id. The caller checks each by making its id."""
        found = {}
        for name, choices in values.items():
            spelt = [value for value in choices if f"-{_token(name, value)}-" in f"-{cell_id}-"]
            if spelt:
                found[name] = spelt
        if tail := re.search(r"-([0-9a-f]{10,64})$", cell_id):
            # What the readable part spells leaves fewer unknowns, unless it does so by accident.
            for known in (found, {}):
                pairs = [(name, value) for name, choices in values.items() for value in known.get(name, choices)]
                yield from map(dict, _subsets_with_hash(pairs, int(tail[1], 16), len(tail[1])))
        for chosen in islice(product(*found.values()), _MAX_GUESSES):
            yield dict(zip(found, chosen, strict=True))


@lru_cache(maxsize=1 << 16)
def _token(name: str, value: str) -> str:
    prefix = _PREFIXES.get(name, name)
    joined = not prefix or (value[:1].isdigit() and not prefix[-1].isdigit())
    plain = prefix + value if joined else f"{prefix}_{value}"
    safe = _UNSAFE.sub("_", plain)
    # Values that differ only in what was replaced must not share an id.
    return plain if safe == plain and plain else f"{safe}.{_hash((name, value), 6):06x}".lstrip(".")


@lru_cache(maxsize=1 << 16)
def _hash(pair: Pair, digits: int) -> int:
    return int(hashlib.sha256("\0".join(pair).encode(errors="replace")).hexdigest()[:digits], 16)


def _subsets_with_hash(pairs: Sequence[Pair], target: int, digits: int) -> Iterator[list[Pair]]:
    """A row's hash is the XOR of its pairs' hashes, so Gaussian elimination over bits finds the pairs."""
    basis: dict[int, tuple[int, int]] = {}

    def eliminate(bits: int, members: int) -> tuple[int, int]:
        while row := basis.get(bits.bit_length()):
            bits, members = bits ^ row[0], members ^ row[1]
        return bits, members

    cancelling = []
    for index, pair in enumerate(pairs):
        bits, members = eliminate(_hash(pair, digits), 1 << index)
        if bits:
            basis[bits.bit_length()] = (bits, members)
        else:
            cancelling.append((0, members))
    rest, solution = eliminate(target, 0)
    for extra in islice(product(*cancelling), 0 if rest else _MAX_GUESSES):
        members = reduce(xor, extra, solution)
        yield [pair for index, pair in enumerate(pairs) if members >> index & 1]
