"""A project's conda environment."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from orchestrator.scaffold.reading.declarations import named_requirements
from orchestrator.scaffold.reading.documents import items, read_yaml, table, texts

_FILE = re.compile(
    r"((\.?ci|conda|devtools|tests?)/(\w+/)?)?((dev|test)[-_])?env(ironment)?([-_.](dev|tests?|ci))?\.ya?ml"
)
_SPEC = re.compile(r"(?:\S*::)?([\w.-]+)\s*(?:={1,2}\s*(\d[\d.]*\d)|([<>]=?[\d.]+(?:,[<>]=?[\d.]+)?))?")


class CondaFile(NamedTuple):
    path: str
    #: Its packages, as pip would name them.
    requirements: list[Requirement]


def find_conda_file(root: Path, files: list[str], of_the_workflow: Path | None) -> CondaFile | None:
    names = sorted(filter(_FILE.fullmatch, files), key=lambda name: ("test" not in name, "dev" not in name, len(name)))
    if of_the_workflow:
        names.insert(0, os.path.relpath(of_the_workflow, root.resolve()))
    for name in names:
        entries = items(read_yaml(root / name).get("dependencies"))
        lines = [_for_pip(found) for found in map(_SPEC.match, texts(entries)) if found]
        lines += [line for entry in entries for line in texts(table(entry).get("pip"))]
        if lines:
            return CondaFile(name, list(named_requirements(lines)))
    return None


def _for_pip(spec: re.Match[str]) -> str:
    name = "torch" if spec[1] == "pytorch" else spec[1]
    return f"{name}=={spec[2]}.*" if spec[2] else name + (spec[3] or "")
