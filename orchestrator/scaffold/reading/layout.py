"""Where a project keeps its packages and its tests."""

import re
from pathlib import Path, PurePosixPath

import msgspec

from orchestrator.errors import InputError, NotBuilt
from orchestrator.plan.cell import Source
from orchestrator.scaffold.reading.documents import read_text, read_toml, table
from orchestrator.source.snapshot import list_source

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_NOT_ITS_OWN = re.compile(
    r"(^|/)(\.[^/]+|third[-_]?party|3rdparty|_?vendor(ed)?|extern(al)?|examples?|docs?|bench\w*|node_modules)/"
)


def list_files(root: Path) -> list[str]:
    """What a cell would get."""
    try:
        return sorted(list_source(root, Source())) if root.is_dir() else []
    except NotBuilt:
        return []  # Too large. The run says what to leave out.
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None


def files_in(folder: str, files: list[str]) -> list[str]:
    prefix = "" if folder == "." else f"{folder}/"
    return [name.removeprefix(prefix) for name in files if name.startswith(prefix)]


def own_files(files: list[str]) -> list[str]:
    """Without examples, benchmarks and other people's code."""
    return [name for name in files if not _NOT_ITS_OWN.search(name)]


def files_of_tests(files: list[str]) -> list[str]:
    return [name for name in own_files(files) if _TEST_FILE.fullmatch(name)]


def packages_below(root: Path, files: list[str]) -> list[str]:
    """The folders that pip could install, without those inside one of them or among the tests."""
    found: list[str] = []
    for path in sorted(map(PurePosixPath, own_files(files)), key=lambda path: len(path.parts)):
        if not 1 < len(path.parts) <= 4 or {"test", "tests"} & set(path.parts):
            continue
        is_declared = path.name == "pyproject.toml" and _declares_a_package(root / path)
        is_set_up = path.name == "setup.py" and "setup(" in read_text(root / path)
        if (is_declared or is_set_up) and not any(map(path.is_relative_to, found)):
            found.append(str(path.parent))
    return sorted(found)


def _declares_a_package(pyproject: Path) -> bool:
    try:
        file = read_toml(pyproject)
    except msgspec.DecodeError:
        return False  # A template, perhaps.
    return bool(table(file, "project") or table(file, "build-system") or table(file, "tool", "poetry"))


def folder_of_tests(files: list[str]) -> str | None:
    """`tests`, or else the one folder that has them all, which may be `.`."""
    for folder in ("tests", "test"):
        if any(name.endswith(".py") for name in files_in(folder, files)):
            return folder
    tests = [PurePosixPath(name) for name in files_of_tests(files)]
    in_folders = [path for path in tests if {"test", "tests", "testing"} & set(path.parts)]
    tests = in_folders or tests
    if not tests:
        return None
    return next(str(folder) for folder in tests[0].parents if all(path.is_relative_to(folder) for path in tests))
