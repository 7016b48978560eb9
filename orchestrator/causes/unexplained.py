"""Decides by evidence what no pattern explains: outside the tests, another try shows whether a failure is real."""

import re

from orchestrator.causes.patterns import Diagnosis
from orchestrator.errors import Phase

_TEMPORARY_NAME = re.compile(r"(?<=/)(?:\.?tmp|pip-(?:[a-z]+-)+)\w{6,}")
_GENERATED_ID = re.compile(r"\b[a-z0-9]{25}\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{8,}\b")
#: With the unit of a duration or a size, which changes as the number grows.
_NUMBER = re.compile(r"0x[0-9a-f]+|(?:\d+(?:\.\d+)?(?: ?(?:[mµn]?s|[kmg]i?b)\b|[hm](?=\d))?)+")


def deserves_another_try(diagnosis: Diagnosis, phase: Phase) -> bool:
    """A second pull, start or build step cannot hide a bug, as a second run of a test can.

    The caller knows what a try costs, and stops when it meets the `same_failure` again.
    """
    return phase != "test" and not diagnosis.known


def same_failure(one: Diagnosis, other: Diagnosis) -> bool:
    """Whether they differ only in what changes from try to try: numbers, ids and temporary names."""
    return one.cause == other.cause and _lasting_part(one.evidence) == _lasting_part(other.evidence)


def _lasting_part(evidence: str) -> str:
    text = " ".join(evidence.lower().split())
    for changing in (_TEMPORARY_NAME, _GENERATED_ID, _NUMBER):
        text = changing.sub("#", text)
    return text
