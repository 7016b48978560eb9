"""The command that runs a package's tests."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.scaffold.instructions.commands import Instructions, TestCommand
from orchestrator.scaffold.reading.layout import folder_of_tests
from orchestrator.scaffold.reading.pytest_settings import read_pytest_settings

#: pytest's options that change which tests run, or how. Those for reports and workers are left to hwmatrix.
_KEPT_WITH_A_VALUE = ("-m", "-k", "-W", "--ignore", "--ignore-glob", "--deselect", "--import-mode", "--doctest-glob")
_KEPT_FLAGS = ("--doctest-modules", "--pyargs", "--benchmark-skip", "--benchmark-disable")
_DROPPED_WITH_A_VALUE = re.compile(r"-[cnopr]|--(cov(-config|-report)?|junit-?xml|rootdir|basetemp|html)")
#: Variables about the CI machine, about its tools, or that would keep a GPU from the tests.
_NOT_FOR_CELLS = re.compile(
    r"^(CI|OS|PATH|PYTHON|(PIP|UV|GH|GITHUB|COVERAGE|CODECOV|POETRY|PYTEST|TOX|CARGO)_?\w*)$"
    r"|COLOR|VERSION|TOKEN|SECRET|KEY|PASSWORD|VISIBLE_DEVICES|PLATFORM"
)


class Tests(NamedTuple):
    #: None if no tests were found.
    command: str | None
    variables: dict[str, str]
    #: Where the command comes from.
    origin: str
    #: The arguments of a runner that is the project's own.
    arguments: tuple[str, ...] = ()


def choose_tests(folder: Path, files: list[str], instructions: Instructions, *, installed: bool) -> Tests:
    # `python -m` puts the checkout on the path, which a project that is not installed needs.
    pytest = ["pytest"] if installed else ["python", "-m", "pytest"]
    commands = [each for each in instructions.tests if each.is_pytest] or instructions.tests
    variables = _variables(commands[0]) if commands else {}
    if commands and commands[0].is_pytest:
        first = commands[0]
        words = list(_pytest_arguments(first, folder.resolve()))
        start = first.words[: first.words.index("pytest") + 1] if installed else pytest
        # Several that each name some tests are parts of one suite.
        is_whole = len(commands) == 1 or not words
        if is_whole and (words or first.folder == folder.resolve()) and not any("$" in word for word in first.words):
            return Tests(shlex.join(start + words), variables, instructions.origin)
        pytest = start
    elif len(commands) == 1 and commands[0].folder == folder.resolve() and "$" not in "".join(commands[0].words):
        return Tests(shlex.join(commands[0].words), variables, instructions.origin, tuple(commands[0].words[2:]))
    if read_pytest_settings(folder).has_paths:
        return Tests(shlex.join(pytest), variables, "pytest's `testpaths`")
    if found := folder_of_tests(files):
        return Tests(shlex.join(pytest + ([] if found == "." else [found])), variables, "where the tests are")
    return Tests(None, {}, "")


def _pytest_arguments(command: TestCommand, folder: Path) -> Iterator[str]:
    words = iter(command.words[command.words.index("pytest") + 1 :])
    conftests = [*folder.glob("conftest.py"), *folder.glob("*/conftest.py"), *folder.glob("*/*/conftest.py")]
    declared = "".join(path.read_text(errors="replace") for path in conftests if path.is_file())
    takes_the_next = False
    for word in words:
        option = word.partition("=")[0]
        is_own = option.startswith("--") and bool(re.search(f"[\"']{re.escape(option)}[\"']", declared))
        if word in _KEPT_WITH_A_VALUE:
            yield from (word, next(words, ""))
        elif option in _KEPT_WITH_A_VALUE or word in _KEPT_FLAGS or word.startswith("-W") or is_own:
            yield word
        elif _DROPPED_WITH_A_VALUE.fullmatch(word):
            following = next(words, "")
            if following in _KEPT_FLAGS:  # `--cov` may stand alone.
                yield following
            elif following in _KEPT_WITH_A_VALUE:
                yield from (following, next(words, ""))
        elif word.startswith("-"):
            pass
        elif os.path.exists(command.folder / word.partition("::")[0]):
            yield os.path.relpath(command.folder / word, folder)
        elif takes_the_next or (
            "--pyargs" in command.words and re.fullmatch(r"[A-Za-z_][\w.]+", word) and word != "auto"
        ):
            yield word
        takes_the_next = is_own and "=" not in word


def _variables(command: TestCommand) -> dict[str, str]:
    known = {name: value for name, value in command.variables.items() if "$" not in value}
    return {name: value for name, value in known.items() if name.isidentifier() and not _NOT_FOR_CELLS.search(name)}
