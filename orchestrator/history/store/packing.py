"""Sets of tests as bits, and their times as 16-bit floats. This is what keeps millions of outcomes small."""

import functools
import re
import struct
import zlib
from collections.abc import Collection, Sequence

#: Bit N stands for the test with id N.
TestSet = int
#: The largest 16-bit float; it is 18 hours.
_LONGEST = 65504.0


def test_set(ids: Collection[int]) -> TestSet:
    bits = bytearray(max(ids, default=0) // 8 + 1)
    for number in ids:
        bits[number // 8] |= 1 << number % 8
    return int.from_bytes(bits, "little")


@functools.lru_cache(maxsize=128)
def members(tests: TestSet) -> Sequence[int]:
    """In ascending order. Most cells have the same ones."""
    return [digit.start() for digit in re.finditer("1", f"{tests:b}"[::-1])]


def has(tests: TestSet, test: int) -> bool:
    return bool(tests >> test & 1)


def pack_set(tests: TestSet) -> bytes:
    return zlib.compress(tests.to_bytes(tests.bit_length() // 8 + 1, "little"))


def unpack_set(packed: bytes) -> TestSet:
    return int.from_bytes(zlib.decompress(packed), "little")


def pack_times(seconds: Sequence[float]) -> bytes:
    possible = [min(value, _LONGEST) if value > 0 else 0.0 for value in seconds]
    return zlib.compress(struct.pack(f"<{len(possible)}e", *possible))


def unpack_times(packed: bytes) -> tuple[float, ...]:
    content = zlib.decompress(packed)
    return struct.unpack_from(f"<{len(content) // 2}e", content)
