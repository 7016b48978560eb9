"""Versions compare by as many parts as are written: 2.1.2 is both `= 2.1` and `<= 2.1`, and 2.10 is neither."""

import re
from functools import lru_cache
from typing import Any

_VERSION = re.compile(r"v?([0-9]{1,18}(?:\.[0-9]{1,18})*)(\D.{0,100})?")
_ABOVE_NUMBERS = {"latest": 1, "nightly": 2}


def is_version(text: str) -> bool:
    return text in _ABOVE_NUMBERS or _VERSION.fullmatch(text) is not None


@lru_cache(maxsize=1 << 14)
def compare(value: str, written: str) -> int | None:
    """-1, 0 or 1 as `value` is below, within or above `written`; None if they cannot be compared as versions."""
    if not (is_version(value) and is_version(written)):
        return None
    ours, theirs = _VERSION.fullmatch(value), _VERSION.fullmatch(written)
    if ours is None or theirs is None:
        return _order(_ABOVE_NUMBERS.get(value, 0), _ABOVE_NUMBERS.get(written, 0))
    wanted = _numbers(theirs)
    order = _order((_numbers(ours) + (0,) * len(wanted))[: len(wanted)], wanted)
    if order or not theirs[2] or value == written:
        return order
    release, wanted_release = _release(value if "+" in written else value.partition("+")[0]), _release(written)
    return None if release is None or wanted_release is None else _order(release, wanted_release)


def overlap(one: str, other: str) -> bool:
    """Whether two versions agree in the parts that both have: 12 and 12.6, or 6.2.4 and 6.2."""
    return compare(one, other) == 0 or compare(other, one) == 0


def is_before(one: str, other: str) -> bool:
    return not overlap(one, other) and (compare(one, other) or 0) < 0


@lru_cache(maxsize=1 << 14)
def sort_key(value: str) -> tuple[Any, ...]:
    """Orders versions: names, then numbers from old to new, then `latest` and `nightly`."""
    match = _VERSION.fullmatch(value)
    if match is None:
        return (_ABOVE_NUMBERS.get(value, -1), value)
    release = _release(value) or _release(match[1])
    return (0, release, value)


def _numbers(match: re.Match[str]) -> tuple[int, ...]:
    return tuple(map(int, match[1].split(".")))


def _release(text: str) -> Any:
    # Few comparisons get this far, and every `nox -l` would pay for the import.
    from packaging.version import InvalidVersion, Version

    try:
        return Version(text)
    except InvalidVersion:
        return None


def _order(left: Any, right: Any) -> int:
    return int(left > right) - int(left < right)
