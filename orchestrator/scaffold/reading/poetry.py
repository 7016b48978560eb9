"""Poetry's tables of dependencies, in the words that pip takes."""

import re
from collections.abc import Iterator
from typing import Any

from orchestrator.scaffold.reading.documents import items, table, texts

_CONSTRAINT = re.compile(r"(\^|~=|~|[<>!=]=?)?\s*(\d[\w.*+]*)")


def requirements(entries: dict[str, Any], *, optional: bool = False) -> Iterator[str]:
    """Folders and repositories are left out, since an index may have something else under their names."""
    for name, alternatives in entries.items():
        for each in items(alternatives):
            entry = {"version": each} if isinstance(each, str) else table(each)
            if name == "python" or entry.keys() & {"path", "git", "url"} or (entry.get("optional") and not optional):
                continue
            extras = f"[{','.join(texts(entry['extras']))}]" if entry.get("extras") else ""
            yield f"{name}{extras}{specifiers(str(entry.get('version', '')))}{_marker(entry)}"


def specifiers(constraint: str) -> str:
    """pip has no "or", so of `A || B` only the bounds below A and above B are kept."""
    alternatives = [_bounds(each) for each in re.split(r"\|+", constraint)]
    if len(alternatives) == 1:
        return ",".join(alternatives[0])
    lowest = [bound for bound in alternatives[0] if bound.startswith(">")]
    return ",".join(lowest + [bound for bound in alternatives[-1] if bound.startswith("<")])


def _bounds(constraint: str) -> list[str]:
    bounds = []
    for operator, version in _CONSTRAINT.findall(constraint):
        if operator in ("^", "~"):
            bounds += [f">={version}", f"<{_ceiling(operator, version)}"]
        else:
            bounds.append(("==" if operator in ("", "=") else operator) + version)
    return bounds


def _ceiling(operator: str, version: str) -> str:
    numbers = [int(number) for number in re.findall(r"(?:^|\.)(\d+)", version)]
    if operator == "^":
        place = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
    else:
        place = min(1, len(numbers) - 1)
    return ".".join(map(str, [*numbers[:place], numbers[place] + 1]))


def _marker(entry: dict[str, Any]) -> str:
    pythons = _CONSTRAINT.findall(specifiers(str(entry.get("python", ""))))
    conditions = [f'python_version {operator} "{version}"' for operator, version in pythons]
    conditions += [f'sys_platform == "{name}"' for name in texts(entry.get("platform"))]
    conditions += [f"({marker})" for marker in texts(entry.get("markers"))]
    return f"; {' and '.join(conditions)}" if conditions else ""
