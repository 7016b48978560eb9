"""The limit on a matrix's size. A long file is held to it from its sketch, since reading one in full takes seconds."""

import math
from typing import Any

from orchestrator.errors import InputError, Place, Problem
from orchestrator.spec.yaml_limits import Sketch

#: The most combinations of axis values and suites that are walked through one by one.
MAX_COMBINATIONS = 500_000
#: A shorter file is read in full first, so that its mistakes are named before its size.
_LONG_IN_VALUES = 5_000
_LONG_IN_CHARACTERS = 50_000
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_CASELESS = ("hardware", "framework")


def approximately(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"about 10^{round(math.log10(count))}"


def limit_products(count: int, place: Place | None) -> None:
    if count > MAX_COMBINATIONS:
        message = (
            f"the matrix has {approximately(count)} combinations, and the limit is {MAX_COMBINATIONS:,}; "
            "take a few that have every pair of values with --cover 2, or select fewer"
        )
        raise InputError(Problem(message, place))


def limit_includes(count: int, place: Place | None) -> None:
    if count > MAX_COMBINATIONS:
        message = f"'include' and the suites make {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}"
        raise InputError(Problem(f"{message}; write axes instead, which --cover can thin out", place))


def limit_sketch(sketch: Sketch, *, every_cell: bool) -> None:
    """What a sketch leaves in doubt is not counted, and the planner counts again."""
    if sketch.values < _LONG_IN_VALUES and sketch.characters < _LONG_IN_CHARACTERS:
        return
    top = _mapping(sketch.content)
    suites = len(_mapping(top.get("suites")))
    products = included = 0
    for block in filter(None, map(_mapping, _list(top.get("matrix")))):
        axes = {name: _values(name, written) for name, written in block.items() if name not in ("include", "exclude")}
        products += math.prod(map(len, axes.values())) if axes else 0
        included += sum(_is_new_row(entry, axes) for entry in _list(block.get("include")) if entry)
    limit_includes(included * suites, sketch.places.get("matrix"))
    if every_cell:
        limit_products(products * suites, sketch.places.get("matrix"))


def _is_new_row(entry: Any, axes: dict[str, set[str]]) -> bool:
    for name, value in _mapping(entry).items():
        is_plain = name in axes and name.lower() != "framework" and type(value) is str and value not in _NULLS
        if is_plain and _values(name, value).isdisjoint(axes[name]):
            return True
    return not axes


def _values(name: str, written: Any) -> set[str]:
    if type(written) is str:
        values = {written}
    elif isinstance(written, dict):
        return {f"{key} {version}" for key, versions in _mapping(written).items() for version in _values(key, versions)}
    else:
        values = {value for value in written if type(value) is str}
    if not _NULLS.isdisjoint(values):
        values = values - _NULLS | {""}
    return set(map(str.lower, values)) if name.lower() in _CASELESS else values


def _list(written: Any) -> list[Any]:
    return written if isinstance(written, list) else [written]


def _mapping(written: Any) -> dict[str, Any]:
    """With its merge key resolved."""
    if not isinstance(written, dict):
        return {}
    if "<<" not in written:
        return written
    merged = {key: value for part in reversed(_list(written["<<"])) for key, value in _mapping(part).items()}
    return merged | {key: value for key, value in written.items() if key != "<<"}
