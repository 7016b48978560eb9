"""Sizes and durations as people write them."""

import re

_NUMBER = r"(\d{1,18}(?:\.\d{1,18})?|\.\d{1,18})"
_SIZE = re.compile(_NUMBER + r"\s*(?:([kmgt])i?)?b?", re.IGNORECASE)
_DURATION = re.compile(rf"(?:{_NUMBER}\s*h\s*)?(?:{_NUMBER}\s*m(?:in)?\s*)?(?:{_NUMBER}\s*s?)?")


def parse_size(text: str) -> int:
    """The bytes in a size such as `16G`. As in Docker, K, M, G and T are powers of 1024."""
    match = _SIZE.fullmatch(text.strip())
    size = int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower())) if match else 0
    if size <= 0:
        raise ValueError(f"'{text}' is not a size; write one above zero, such as 512M or 16G")
    return size


def parse_duration(text: str, *, allow_zero: bool = False) -> float:
    """The seconds in a duration such as `20m`."""
    match = _DURATION.fullmatch(text.strip())
    if match and match.lastindex:
        seconds = sum(float(part or 0) * unit for part, unit in zip(match.groups(), (3600, 60, 1), strict=True))
        if seconds or allow_zero:
            return seconds
    raise ValueError(f"'{text}' is not a duration; write one above zero, such as 90, 90s, 20m or 2h")
