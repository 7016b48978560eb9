"""What a project's own commands install, and how they start its tests."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import NamedTuple

from packaging.requirements import Requirement

from orchestrator.scaffold.instructions.shell import Command, commands_in
from orchestrator.scaffold.reading.declarations import named_requirements
from orchestrator.scaffold.reading.documents import read_text

#: Stands for every extra, or every group. No name can be this.
ALL = "*"
#: Stands for the groups that uv, Poetry or PDM installs unasked.
DEFAULT = "+"
_FOLDER = re.compile(r"(\.[^\[]*|[\w./-]+/[^\[]*)(?:\[(.*)\])?")
_TAKES_A_VALUE = re.compile(
    r"-[rcfipPCGE]|--(requirements?|constraints?|find-links|(extra-)?index(-url|-strategy)?|python|(no|only)-binary"
    r"|config-settings?|extras?|(only-|no-)?group|with(out|-requirements)?|only|resolution|upgrade-(strategy|package)"
    r"|package|project|directory|torch-backend|prerelease|progress-bar|name|source|rcfile|data-file|omit|include)"
)
_OWN_RUNNER = re.compile(r"(?<![a-z])(run_?)?tests?(?![a-z])|^unittest$")
_PREPARES = re.compile(r"install|setup|download|prepare|generate|report|check|lint")


class TestCommand(NamedTuple):
    folder: Path
    words: list[str]
    variables: dict[str, str]

    @property
    def is_pytest(self) -> bool:
        return "pytest" in self.words[:3]


@dataclass
class Instructions:
    """Gathers what scripts do."""

    #: The file that has them.
    origin: str = ""
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    packages: list[Requirement] = field(default_factory=list)
    apt: list[str] = field(default_factory=list)
    #: Whether they install with a tool that follows a lock.
    follows_lock: bool = False
    #: Whether they leave the tests to another tool, such as tox.
    delegates: bool = False
    #: Whether they make a conda environment, and from which file if they say.
    uses_conda: bool = False
    conda_file: Path | None = None
    tests: list[TestCommand] = field(default_factory=list)
    #: The values of each axis of the workflow's matrix.
    axes: dict[str, list[str]] = field(default_factory=dict)
    _followed: set[str] = field(default_factory=set)

    @property
    def installs(self) -> bool:
        return bool(self.extras or self.groups or self.files or self.packages)

    @property
    def are_complete(self) -> bool:
        """Whether they say both what to install and what to run."""
        return self.installs and bool(self.tests)

    def read(self, script: str, folder: Path, variables: dict[str, str]) -> None:
        for written in commands_in(script):
            command = written._replace(words=[Template(word).safe_substitute(variables) for word in written.words])
            if not command.words:
                variables = variables | command.variables
            elif command.words[0] == "cd" and len(command.words) == 2:
                folder = _path(folder, command.words[1])
            else:
                self.add(command._replace(variables=variables | command.variables), folder)

    def add(self, command: Command, folder: Path) -> None:
        program, *words = command.words
        program = re.sub(r"(?<=python)[\d.]+$|(?<=pip)3$", "", program) if "/" not in program else program
        match [program, *words]:
            case ["python", "-m", "pip" | "uv" | "coverage" | "tox" | "nox" | "poetry", *_] | ["uv", "pip", *_]:
                self.add(command._replace(words=words[1:] if program == "python" else words), folder)
            case ["pip", "install", *rest]:
                self._pip(rest, folder, command.is_conditional)
            case ["apt" | "apt-get", *rest] if "install" in rest:
                self.apt += [word for word in rest if re.fullmatch(r"[a-z][\w.+-]+", word) and word != "install"]
            case ["uv", "sync", *rest] | ["poetry" | "pdm", "install" | "sync", *rest]:
                self._sync(rest)
            case ["uv" | "poetry" | "pdm" | "conda" | "micromamba" | "coverage", "run", *rest]:
                options, inner = _split_at_the_command(rest)
                if program == "uv" and "--no-sync" not in options:
                    self._sync(options)
                if inner:
                    start = ["python", "-m"] if "-m" in options else []
                    self.add(command._replace(words=start + inner), folder)
            case ["conda" | "mamba" | "micromamba", *_]:
                self.uses_conda = True
            case ["tox" | "nox" | "hatch" | "pixi", *_] | ["uvx", "tox" | "nox" | "hatch" | "--with", *_]:
                self.delegates = True
            case ["make" | "just", target, *_] if "test" in target or "cov" in target:
                self.delegates = True
                self._follow(f"{folder}/Makefile:{target}", _recipe_of(target, folder), command, folder)
            case ["pytest" | "py.test", *rest]:
                self.tests.append(TestCommand(folder, ["pytest", *rest], command.variables))
            case ["python", *rest] if "pytest" in rest and rest[rest.index("pytest") - 1].endswith("m"):
                rest = rest[rest.index("pytest") :]
                self.tests.append(TestCommand(folder, ["python", "-m", *rest], command.variables))
            case ["python", "-m", runner, *_] | ["python" | "bash" | "sh", runner, *_] | [runner, *_]:
                if _is_own_runner(runner, folder, is_module=words[:1] == ["-m"] and program == "python"):
                    script = read_text(folder / runner) if runner.endswith(".sh") else ""
                    if not self._follow(str(folder / runner), script, command, folder):
                        self.tests.append(TestCommand(folder, [program, *words], command.variables))

    def _follow(self, name: str, script: str, caller: Command, folder: Path) -> bool:
        """Reads a script that calls pytest. Such a one often lints, builds docs and makes a venv too."""
        if "pytest" not in script or name in self._followed:
            return False
        self._followed.add(name)
        before = len(self.tests)
        self.read(script, folder, caller.variables)
        return len(self.tests) > before

    def _pip(self, words: list[str], folder: Path, is_conditional: bool) -> None:
        for option, value in _options(words):
            if "$" in value:
                continue
            if option in ("-r", "--requirement", "--requirements") and not value.endswith(".toml"):
                self.files.append(_path(folder, value))
            elif option:
                self._choose(option, value)
            elif found := _FOLDER.fullmatch(value):
                self.extras += re.findall(r"[\w.-]+", found[2] or "")
            elif not value.endswith((".whl", ".tar.gz")):
                for requirement in named_requirements([value]):
                    # Other branches may name other versions.
                    plain = Requirement(re.split(r"[<>=!~;@]", value)[0])
                    self.packages.append(plain if is_conditional else requirement)

    def _sync(self, words: list[str]) -> None:
        self.follows_lock = True
        if not {"--no-dev", "--no-default-groups", "--only-group", "--only", "--prod"} & set(words):
            self.groups.append(DEFAULT)
        for option, value in _options(words):
            self._choose(option, value)

    def _choose(self, option: str, value: str) -> None:
        names = re.findall(r"[\w.-]+", value)
        if option in ("--extra", "--extras", "-E", "-G"):
            self.extras += names
        if option in ("--group", "--only-group", "--with", "--only", "-G"):
            self.groups += names
        self.extras += [ALL] if option == "--all-extras" or value == ":all" else []
        self.groups += [ALL] if option == "--all-groups" else []


def _options(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value. A word that is no option comes with an empty one."""
    remaining = iter(words)
    for word in remaining:
        if _TAKES_A_VALUE.fullmatch(word):
            yield word, next(remaining, "")
        elif word.startswith("--"):
            yield word.partition("=")[0], word.partition("=")[2]
        else:
            yield (word[:2], word[2:]) if word.startswith("-") else ("", word)


def _split_at_the_command(words: list[str]) -> tuple[list[str], list[str]]:
    place = 0
    while place < len(words) and words[place].startswith("-"):
        place += 2 if words[place] == "-n" or (words[place] != "-p" and _TAKES_A_VALUE.fullmatch(words[place])) else 1
        if words[place - 1 : place] == ["-p"] and words[place:] and words[place][:1].isdigit():
            place += 1  # uv's Python. For coverage, it is a flag.
    return words[:place], words[place:]


def _is_own_runner(name: str, folder: Path, *, is_module: bool) -> bool:
    last = name.rpartition("." if is_module else "/")[2]
    return bool(
        _OWN_RUNNER.search(last) and not _PREPARES.search(last) and (is_module or os.path.isfile(folder / name))
    )


def _recipe_of(target: str, folder: Path) -> str:
    found = re.search(rf"(?m)^{re.escape(target)}:.*\n((?:\t.*\n?)+)", read_text(folder / "Makefile"))
    return re.sub(r"(?m)^\t[@-]*", "", found[1]).replace("$(PYTHON)", "python") if found else ""


def _path(folder: Path, written: str) -> Path:
    return Path(os.path.normpath(folder / written))
