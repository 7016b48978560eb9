"""The job of a repository's GitHub workflows that runs its ordinary tests."""

import itertools
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.scaffold.instructions.commands import ALL, Instructions
from orchestrator.scaffold.instructions.expressions import expanded, holds
from orchestrator.scaffold.reading.documents import items, read_yaml, table, texts

#: GitHub's own limit.
_MOST_ROWS = 256
_OTHER_SYSTEM = re.compile(r"(?i)windows|macos")
_UNUSUAL_ROW = re.compile(
    r"(?i)(?<![a-z])(nightly|dev|pre|rc|min\w*|oldest|lowest|pypy\w*|main|master|arm\w*)(?![a-z])"
)
_UNUSUAL_JOB = re.compile(
    r"(?i)nightly|upstream|minim|oldest|lowest|lint|typ(e|ing)|docs?\b|bench|release|publish|deploy|wheel|sdist|gpu|cuda"
    r"|integration|notebook|example|slow|downstream|e2e|debug|pypy|sanitiz|valgrind|regression"
)


def read_workflows(top: Path, folder: Path, *, is_only_package: bool) -> Instructions | None:
    """Of the jobs that test the package in `folder`, the one that looks most ordinary."""
    ranked = []
    for path in sorted((top / ".github/workflows").glob("*.y*ml")):
        workflow = read_yaml(path)
        triggers = table(workflow, "on").keys() | texts(workflow.get("on"))
        for name in table(workflow, "jobs"):
            job = table(workflow, "jobs", name)
            found = _read_job(workflow, job, top)
            if found is None or not (is_only_package or any(test.folder == folder for test in found.tests)):
                continue
            found.origin = path.relative_to(top).as_posix()
            is_unusual = bool(_UNUSUAL_JOB.search(f"{path.stem} {name}"))
            is_routine = bool(triggers & {"pull_request", "push"})
            is_named_for_tests = "test" in f"{name} {job.get('name')}".lower()
            if not is_unusual and (found.tests or (found.delegates and (is_named_for_tests or "test" in path.stem))):
                has_pytest = any(test.is_pytest for test in found.tests)
                ranked.append(((is_routine, bool(found.tests), has_pytest, is_named_for_tests, -len(path.stem)), found))
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


def _read_job(workflow: dict[str, Any], job: dict[str, Any], top: Path) -> Instructions | None:
    rows = [row for row in _rows(table(job, "strategy", "matrix")) if _is_on_linux(job, row)]
    if not rows:
        return None
    fewest = min(map(_unusual_words, rows))
    # Projects list their newest versions last.
    usual = (_read_row(workflow, job, row, top) for row in reversed(rows) if _unusual_words(row) == fewest)
    # Tests skip themselves for want of an optional package, so the fullest row tests the most.
    found = max(usual, key=_fullness)
    found.axes = _axes(rows)
    return found


def _fullness(found: Instructions) -> tuple[bool, bool, int]:
    parts = {*found.extras, *found.groups}
    return bool(found.tests), ALL in parts, len(parts)


def _unusual_words(row: dict[str, Any]) -> int:
    return len(_UNUSUAL_ROW.findall(json.dumps(list(row.values()))))


def _read_row(workflow: dict[str, Any], job: dict[str, Any], row: dict[str, Any], top: Path) -> Instructions:
    contexts: dict[str, Any] = {
        "matrix": row,
        "runner": {"os": "Linux"},
        "env": table(workflow, "env") | table(job, "env"),
    }
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    found = Instructions()
    for step in map(table, items(job.get("steps"))):
        if re.search("conda|mamba", str(step.get("uses", ""))):
            found.uses_conda = True
            for name in texts(table(step, "with").get("environment-file")):
                found.conda_file = Path(os.path.normpath(top / expanded(name, contexts)))
        if isinstance(step.get("run"), str) and holds(str(step.get("if", "true")), contexts):
            written = expanded(str((defaults | step).get("working-directory", ".")), contexts)
            variables = contexts["env"] | table(step, "env")
            variables = {name: expanded(str(value), contexts) for name, value in variables.items()}
            found.read(expanded(step["run"], contexts), Path(os.path.normpath(top / written)), variables)
    return found


def _is_on_linux(job: dict[str, Any], row: dict[str, Any]) -> bool:
    return not _OTHER_SYSTEM.search(expanded(" ".join(texts(job.get("runs-on"))), {"matrix": row}))


def _rows(matrix: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The product, with what `include` adds to its rows. Rows that `include` makes count only where there is none."""
    axes = {name: items(values) for name, values in matrix.items() if name not in ("include", "exclude")}
    included, excluded = (list(filter(None, map(table, items(matrix.get(key))))) for key in ("include", "exclude"))
    if not axes or math.prod(map(len, axes.values())) > _MOST_ROWS:
        yield from included or [{}]
        return
    for values in itertools.product(*axes.values()):
        row = dict(zip(axes, values, strict=True))
        if any(all(row.get(name) == value for name, value in entry.items()) for entry in excluded):
            continue
        for entry in included:
            if all(row[name] == entry[name] for name in entry.keys() & axes.keys()):
                row |= entry
        yield row


def _axes(rows: list[dict[str, Any]]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for row in rows:
        for name, value in row.items():
            for inner, text in (table(value) or {name: value}).items():
                if isinstance(text, str) and text not in axes.setdefault(inner, []):
                    axes[inner].append(text)
    return axes
