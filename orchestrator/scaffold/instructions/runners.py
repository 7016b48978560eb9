"""The test environment of tox, and the test session of nox."""

import ast
import configparser
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.scaffold.instructions.commands import Instructions
from orchestrator.scaffold.instructions.shell import Command
from orchestrator.scaffold.reading.declarations import named_requirements
from orchestrator.scaffold.reading.documents import items, read_ini, read_python, read_toml, table, texts
from orchestrator.scaffold.reading.setup_py import constants

#: A line that holds for some of tox's environments only.
_FOR_A_FACTOR = re.compile(r"[\w{}!,.-]+:\s")


def read_tox(folder: Path, tool: dict[str, Any]) -> Instructions | None:
    origin, settings = _tox_settings(folder, tool)
    found = Instructions(origin)
    found.extras += re.findall(r"[\w.-]+", " ".join(_tox_lines(settings.get("extras"))))
    found.groups += re.findall(r"[\w.-]+", " ".join(_tox_lines(settings.get("dependency_groups"))))
    for line in _tox_lines(settings.get("deps")):
        if line.startswith(("-", ".")):
            found.read(f"pip install {line}", folder, {})
        else:
            found.packages += named_requirements([line])
    for line in _tox_lines(settings.get("commands")):
        found.read(line, folder, {})
    return found if found.tests else None


def _tox_settings(folder: Path, tool: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    with suppress(configparser.Error, KeyError):
        return "tox.ini", dict(read_ini(folder / "tox.ini")["testenv"])
    with suppress(msgspec.DecodeError):
        if settings := table(read_toml(folder / "tox.toml"), "env_run_base"):
            return "tox.toml", settings
    return "pyproject.toml", table(tool, "tox", "env_run_base")


def _tox_lines(value: Any) -> list[str]:
    text = "\n".join(shlex.join(texts(each)) if isinstance(each, list) else str(each) for each in items(value))
    text = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", text.replace("\\\n", " "))
    text = re.sub(r"\{(toxinidir|tox_root)\}", ".", re.sub(r"\{env_?python\}", "python", text))
    lines = [line.strip() for line in text.splitlines()]
    return [line.replace("{", "${") for line in lines if line and not _FOR_A_FACTOR.match(line)]


def read_nox(folder: Path) -> Instructions | None:
    found = Instructions("noxfile.py")
    for session in read_python(folder / "noxfile.py").body:
        if not isinstance(session, ast.FunctionDef) or _name_of(session) not in ("test", "tests", "unit", "pytest"):
            continue
        for call in ast.walk(session):
            if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute):
                continue
            # Of `*session.posargs` nothing is known, and of another argument only that it is there.
            words = [(constants([each]) or ["$"])[0] for each in call.args if not isinstance(each, ast.Starred)]
            if call.func.attr == "install":
                found.add(Command(["pip", "install", *words], {}, False), folder)
            elif call.func.attr == "dependency_groups":
                found.groups += constants(call.args[1:])
            elif call.func.attr in ("run", "run_install", "run_always") and words:
                found.add(Command(words, {}, False), folder)
    return found if found.tests else None


def _name_of(session: ast.FunctionDef) -> str:
    """`@nox.session(name=...)` takes the place of the function's name."""
    options = [option for call in session.decorator_list if isinstance(call, ast.Call) for option in call.keywords]
    return next(iter(constants([option.value for option in options if option.arg == "name"])), session.name)
