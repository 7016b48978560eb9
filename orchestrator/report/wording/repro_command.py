"""The command that a report gives for a failure."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from orchestrator.results.record import TEST_PATTERN, CellResult

_PYTEST_ID = re.compile(r"[^:]+\.py(::.+)?")


def repro_of(cell: CellResult, tests: Sequence[str]) -> str:
    """For the first of `tests` that failed in the cell. With none, it is for all of the cell."""
    failed = {test.id for test in cell.tests if test.status == "failed"} if tests else set()
    test = next((each for each in tests if each in failed and _PYTEST_ID.fullmatch(each) and each.isprintable()), None)
    if test is None or not _is_repro(cell.repro):
        return cell.repro
    own, rest = _before_the_arguments(cell.repro)
    return shlex.join([*(word for word in own if not word.startswith(TEST_PATTERN)), "--test", test, *rest])


def with_results(repro: str, path: Path) -> str:
    """So that it gets the recorded run's package versions."""
    if not _is_repro(repro):
        return repro
    own, rest = _before_the_arguments(repro)
    return repro if "--from" in own else shlex.join([*own, "--from", str(path), *rest])


def _is_repro(command: str) -> bool:
    return command.startswith("hwmatrix repro ")


def _before_the_arguments(command: str) -> tuple[list[str], list[str]]:
    words = shlex.split(command)
    end = words.index("--") if "--" in words else len(words)
    return words[:end], words[end:]
