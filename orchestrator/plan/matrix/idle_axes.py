"""Axes of the user's own that change nothing in a cell, though its id says otherwise."""

import re
from collections.abc import Collection, Iterator

from orchestrator.errors import Problem
from orchestrator.plan.matrix.vocabulary import TOOLKITS, Vocabulary, variable_for
from orchestrator.spec.versions import is_version

_VERSION_OF = re.compile(r"(.+?)[-_.]?(?:versions?|ver)", re.IGNORECASE)
_ABBREVIATIONS = {"py": "python", "cu": "cuda", "cudatoolkit": "cuda", "cuda-toolkit": "cuda", "cuda_toolkit": "cuda"}


def installing_axis(axis: str, vocabulary: Vocabulary) -> str | None:
    """The axis that would install what a name such as `torch-version` speaks of."""
    match = _VERSION_OF.fullmatch(axis)
    stem = (match[1] if match else axis).lower()
    name = vocabulary.axis_name(_ABBREVIATIONS.get(stem, stem))
    return name if name in (*vocabulary.recipes, *TOOLKITS.values(), "python") else None


def idle_axes(
    vocabulary: Vocabulary, in_settings: Collection[str], choosing_suites: Collection[str]
) -> Iterator[Problem]:
    """An axis that only chooses suites is at work, unless it seems to name a package or a card."""
    for axis, values in vocabulary.axes.items():
        if not vocabulary.is_plain(axis) or axis in in_settings:
            continue
        place = vocabulary.axis_places[axis]
        unread = f"no setting reads it, as {{{{{axis}}}}} or ${variable_for(axis)}"
        if meant := installing_axis(axis, vocabulary):
            yield Problem(
                f"the axis '{axis}' installs nothing, and {unread}; to install those versions, rename it '{meant}'",
                place,
            )
        elif values and all(value.lower() in vocabulary.spellings["hardware"] for value in values):
            yield Problem(
                f"the axis '{axis}' gives cells no GPU, and {unread}; to run on those GPUs, rename it 'hardware'", place
            )
        elif axis not in choosing_suites:
            message = f"nothing in this file reads the axis '{axis}', as {{{{{axis}}}}} or ${variable_for(axis)}"
            if values and all(map(is_version, values)):
                message += ", so it installs nothing; to install those versions, move it under 'packages'"
            yield Problem(message, place)
