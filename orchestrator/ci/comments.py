"""Finds the selection in a pull request's comment. The comment is data: all it can ever yield is a selection."""

import re
from collections.abc import Sequence

from orchestrator.ci.jobs import CiJob
from orchestrator.errors import InputError, Place, Problem
from orchestrator.plan.cell import Cell
from orchestrator.plan.select.condition_writer import ids

#: What a reader does not see as a command: fenced code and HTML comments.
INERT = r"(?ms)^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)"
#: A command starts its line. The generated GitHub workflow uses both patterns before it checks anything out.
COMMAND = r"(?im)^ {0,3}(?:(?:!build|/(?:te-)?ci|@[\w-]*bot +run +ci)(?=[\s\[]|$)(.*)|\[all\]\s*?$)"
FORMS = "/ci, /te-ci, !build or '@NAME-bot run ci'"

_PLACE = Place("comment")


def selection_in(comment: str) -> str | None:
    """None if it holds no command, and empty if one asks for everything. Several commands add up."""
    commands = re.findall(COMMAND, re.sub(INERT, "", comment))
    if not commands:
        return None
    alternatives = [each for command in commands for each in _alternatives(" ".join(command.split()))]
    if any(each.lower() in ("", "all") for each in alternatives):
        # Still written out when there are others, so that a wrong name among them is found.
        named = [each for each in alternatives if each.lower() not in ("", "all")]
        return f"({_either(named)}) or not ({_either(named)})" if named else ""
    return _either(alternatives)


def with_job_names(selection: str, jobs: Sequence[CiJob]) -> str:
    """Put the ids of a job's cells in place of its name."""
    return re.sub(r"[^\s(),]+", lambda word: ids(_cells_named(word[0], jobs)) or word[0], selection)


def _cells_named(name: str, jobs: Sequence[CiJob]) -> list[Cell]:
    if exact := [cell for job in jobs if job.name == name for cell in job.cells]:
        return exact
    # A job of another selection, such as the one that a push runs, is named by what its cells' ids share.
    words = set(name.split("-"))
    return [cell for job in jobs for cell in job.cells if len(words) > 1 and words.issubset(cell.id.split("-"))]


def _alternatives(text: str) -> list[str]:
    if not text.isprintable():
        raise InputError(Problem(f"the command has a control or invisible character: {text!a}", _PLACE))
    if "[" not in text and "]" not in text:
        return [text]
    listed = re.fullmatch(r"\[([^\[\]]*)\]", text)
    names = [name.strip() for name in listed[1].split(",")] if listed else []
    if not any(names):
        raise InputError(Problem("write one list and nothing after it, as in [a100, cpu] or [all]", _PLACE))
    return list(filter(None, names))


def _either(alternatives: list[str]) -> str:
    return alternatives[0] if len(alternatives) == 1 else " or ".join(f"({each})" for each in alternatives)
