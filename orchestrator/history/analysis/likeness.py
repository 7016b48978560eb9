"""Whether two failures of a test are the same error."""

import functools
import re
from collections.abc import Iterable, Sequence

from orchestrator.history.tries import Error
from orchestrator.results.analysis.failures import essence

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_NO_MEASUREMENT = re.compile(r"0x[0-9a-fA-F]+|\b[0-9a-f]{8}[0-9a-f-]*\b|/tmp/\S+")
_MOST_GROWTH = 10
#: Below this a whole number is a count or a code, and not a port or a process.
_SMALL = 1000


@functools.lru_cache(maxsize=4096)
def _kind(error: Error) -> Error:
    return error._replace(message=essence(error.message))


def all_among(errors: Iterable[Error], known: Iterable[Error]) -> bool:
    """By the message without its numbers and addresses, the file, and the statement that failed."""
    return set(map(_kind, errors)) <= set(map(_kind, known))


def unusual_number(error: Error, known: Sequence[Error]) -> str | None:
    """In words, a number that is unlike those which the same error had: a wrong result may have got worse."""
    ours = _numbers(error)
    earlier = [_numbers(each) for each in known if _kind(each) == _kind(error)]
    for place, text in enumerate(ours):
        seen = [numbers[place] for numbers in earlier if len(numbers) == len(ours)]
        if seen and text not in seen and not _is_near(text, seen):
            return f"{text} where it had {seen[-1]}"
    return None


def _numbers(error: Error) -> list[str]:
    return _NUMBER.findall(_NO_MEASUREMENT.sub("", error.message))


def _is_near(text: str, seen: list[str]) -> bool:
    sizes = [abs(float(each)) for each in seen]
    is_count = text.lstrip("-").isdigit() and sizes[0] < _SMALL
    if len(set(seen)) == 1 and is_count:
        return False
    return min(sizes) / _MOST_GROWTH <= abs(float(text)) <= max(sizes) * _MOST_GROWTH
