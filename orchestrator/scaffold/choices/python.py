"""The Python of the first run."""

import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet

#: That of the built-in bases, which is also the only one of the bootstrap image.
USUAL = "3.11"
_PYTHONS = (USUAL, "3.12", "3.13", "3.10", "3.14", "3.9", "3.8", "3.15")


def choose_python(bounds: Iterable[str]) -> str | None:
    """None where every backend's own will do: the base's in a container, and this one without."""
    allowed = SpecifierSet()
    for text in bounds:
        with suppress(InvalidSpecifier):
            allowed &= SpecifierSet(text)
    suitable = [python for python in _PYTHONS if any(allowed.contains(f"{python}.{patch}") for patch in range(1, 30))]
    running = f"{sys.version_info.major}.{sys.version_info.minor}"
    return None if not suitable or {USUAL, running} <= set(suitable) else suitable[0]


def tested_pythons(axes: Mapping[str, list[str]]) -> list[str]:
    values = [
        value for name, values in axes.items() if re.match(r"(?i)py(thon)?([-_]?ver|$)", name) for value in values
    ]
    versions = {value for value in values if re.fullmatch(r"3\.\d+t?", value)}
    return sorted(versions, key=lambda version: (int(version[2:].removesuffix("t")), version))
