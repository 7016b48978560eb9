"""Other tools' files as plain values. What has an unexpected shape counts as absent."""

import ast
import configparser
import warnings
from pathlib import Path
from typing import Any

import msgspec
from yaml import YAMLError
from yaml.constructor import BaseConstructor

from orchestrator.errors import InputError
from orchestrator.spec.document import compose, text_of


def read_text(path: Path) -> str:
    try:
        return text_of(path.read_bytes()) if path.is_file() else ""
    except OSError:
        return ""


def read_toml(path: Path) -> dict[str, Any]:
    return msgspec.toml.decode(read_text(path), type=dict[str, Any])


def read_ini(path: Path) -> configparser.ConfigParser:
    file = configparser.ConfigParser(interpolation=None, strict=False)
    file.read_string(read_text(path), path.name)
    return file


def read_yaml(path: Path) -> dict[str, Any]:
    """As text throughout, so that 3.10 and `on` stay what they are."""
    try:
        node = compose(path, path.name)
        return table(BaseConstructor().construct_document(node) if node else None)
    except (InputError, YAMLError):
        return {}


def read_python(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(read_text(path))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module(body=[], type_ignores=[])


def table(value: Any, *keys: str) -> dict[str, Any]:
    """The mapping that these keys lead to."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """A single value counts as a list of one."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def texts(value: Any) -> list[str]:
    return [each for each in items(value) if isinstance(each, str)]
