"""Whether the project's Dockerfile is the place for its tests. Most are for deployment."""

import re
from pathlib import Path
from typing import NamedTuple

from orchestrator.scaffold.reading.documents import read_text

_DOCKERFILE = re.compile(r"((\.?ci|docker|tests?)/)?((test|ci)\.Dockerfile|Dockerfile([.-](tests?|ci|dev))?)")
_TEST_STAGE = re.compile(r"(?im)^FROM\s.*\sAS\s+(test(?:s|ing)?|ci)\s*$")
_HAS_A_TOOLKIT = re.compile(r"(?im)^FROM\s.*(devel|nvcr\.io|rocm)")


class Dockerfile(NamedTuple):
    path: str
    target: str | None
    #: Why it is used; None if it is only offered.
    reason: str | None
    text: str


def choose_dockerfile(root: Path, files: list[str], *, declares_nothing: bool, has_cuda: bool) -> Dockerfile | None:
    found = []
    for path in filter(_DOCKERFILE.fullmatch, files):
        text = read_text(root / path)
        stage, reason = _TEST_STAGE.search(text), None
        if stage or re.search("test|ci", path):
            reason = "it is named for tests"
        elif declares_nothing:
            reason = "nothing else says what the project needs"
        elif has_cuda and _HAS_A_TOOLKIT.search(text):
            reason = "the build needs its GPU toolkit"
        found.append(Dockerfile(path, stage[1] if stage else None, reason, text))
    return min(found, key=lambda each: (each.reason is None, len(each.path)), default=None)
