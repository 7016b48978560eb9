"""What has been released stays: each line of data/released.txt must still be true. A release adds its own lines."""

import json
from pathlib import Path

import msgspec.inspect
import pytest
from support.runs import write_matrix

from orchestrator.bisect.bisection import Answer
from orchestrator.cli.main import COMMANDS, main, parser_of
from orchestrator.errors import Exit
from orchestrator.results.analysis.diff import Difference
from orchestrator.results.record import Results

RELEASED = Path(__file__).parent / "data" / "released.txt"
#: Outputs with fields that only a rare run fills, by the type that they are written from.
TYPED = {"results.json": Results, "diff": Difference, "bisect": Answer}
PRINTED = {
    "check": "check",
    "list": "list --pruned",
    "explain": "explain unit",
    "run": "run cpu --out first",
    "run --dry-run": "run --dry-run",
    "repro": "repro unit",
    "report": "report first",
    "diff": "diff first first",
    "classify": "classify matrix.yaml",
    "ci github": "ci github",
    "images build": "images build cpu",
    "doctor": "doctor",
}
#: Objects whose keys are the user's.
FREE = ("axes", "facts", "packages", "changed")


def options():
    for command in COMMANDS:
        for action in parser_of(command)._actions:
            yield from ((command, flag) for flag in action.option_strings)
            yield from ((command, f"{action.dest}={choice}") for choice in action.choices or ())


def of_type(kind, path=""):
    for field in getattr(kind, "fields", ()):
        yield f"{path}.{field.encode_name}"
        if field.encode_name != "merged_from":  # Its entries are cells again.
            yield from of_type(field.type, f"{path}.{field.encode_name}")
    yield from (f"{path}={value}" for value in getattr(kind, "values", ()))
    for inner in getattr(kind, "types", ()):
        yield from of_type(inner, path)
    if hasattr(kind, "item_type"):
        yield from of_type(kind.item_type, f"{path}[]")


def of_value(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from of_value(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from () if key in FREE else of_value(inner, f"{path}.{key}")


@pytest.fixture
def today(project, monkeypatch, capsys):
    """Every word of the surface, each with the subject that it belongs to."""
    matrix = [{"hardware": "cpu"}, {"mxnet": "1.9.1", "hardware": "mi300x"}]
    suites = {"unit": "true", "broken": {"install": "false", "run": "true"}}
    write_matrix(project, suites, matrix=matrix, rules=[{"skip": "old", "until": "2001-01-01"}])
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    found = {*options(), *(("exit", f"{code.name}={code.value}") for code in Exit)}
    for name, kind in TYPED.items():
        found |= {(f"{name} JSON", path) for path in of_type(msgspec.inspect.type_info(kind))}
    for name, words in PRINTED.items():
        main([*words.split(), "--json"])
        found |= {(f"{name} JSON", path) for path in of_value(json.loads(capsys.readouterr().out))}
    return found


def test_nothing_that_was_released_has_gone(today):
    lines = [line.split(": ") for line in RELEASED.read_text().splitlines()]
    assert {(subject, word) for subject, words in lines for word in words.split()} - today == set()
