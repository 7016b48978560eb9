"""pytest's own settings, and the plugins that they take for granted."""

import configparser
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from orchestrator.scaffold.reading.documents import read_ini, read_toml, table, texts

#: In the order in which pytest looks, each with its section.
_FILES = (
    ("pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool.pytest.ini_options"),
    ("pyproject.toml", "tool.pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
)
#: By the start of an option or of a key.
_PLUGINS = {
    "--cov": "pytest-cov",
    "-n|--numprocesses|--dist": "pytest-xdist",
    "(--)?timeout": "pytest-timeout",
    "(--)?asyncio": "pytest-asyncio",
    "--benchmark": "pytest-benchmark",
    "--reruns": "pytest-rerunfailures",
    "--doctest-plus|doctest_plus": "pytest-doctestplus",
    "env$": "pytest-env",
}


class PytestSettings(NamedTuple):
    #: Whether they say where the tests are.
    has_paths: bool
    plugins: list[str]


def read_pytest_settings(folder: Path) -> PytestSettings:
    settings = next(filter(None, (_section(folder / name, section) for name, section in _FILES)), {})
    words = [*settings, *(word for word in _words(settings.get("addopts")) if word.startswith("-"))]
    plugins = [plugin for start, plugin in _PLUGINS.items() if any(re.match(start, word) for word in words)]
    return PytestSettings("testpaths" in settings, plugins + _words(settings.get("required_plugins")))


def _words(value: Any) -> list[str]:
    return " ".join(texts(value)).split()


def _section(path: Path, name: str) -> dict[str, Any]:
    with suppress(configparser.Error, msgspec.DecodeError, KeyError):
        return table(read_toml(path), *name.split(".")) if path.suffix == ".toml" else dict(read_ini(path)[name])
    return {}
