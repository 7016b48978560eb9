"""Which suites a change leaves out. In doubt, a suite runs."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from orchestrator.util import globs


class Change(NamedTuple):
    """How the working tree differs from its merge base with `ref`."""

    ref: str
    #: From the folder of the matrix file, so those outside it begin with `..`.
    files: Collection[str]
    matrix_file: str


class Effect(NamedTuple):
    left_out: tuple[str, ...]
    #: Why these suites are left out, or why none is.
    reason: str


def effect_of(change: Change, paths: Mapping[str, Sequence[str]], ignored: Sequence[str]) -> Effect:
    """`paths` has each suite of the file that names any."""
    if not paths:
        return Effect((), "no suite has `paths`")
    if change.matrix_file in change.files:
        return Effect((), f"{change.matrix_file} has changed")
    touched: set[str] = set()
    for file in sorted(change.files):
        naming = {suite for suite, patterns in paths.items() if globs.is_chosen(file, patterns)}
        if not naming and not globs.is_chosen(file, ignored):
            return Effect((), f"{file} has changed, and is in no suite's `paths` and not in `ignore_changes`")
        touched |= naming
    left_out = tuple(suite for suite in paths if suite not in touched)
    if not left_out:
        return Effect((), "every suite's `paths` has a changed file")
    return Effect(left_out, f"nothing in its `paths` has changed since {change.ref}")
