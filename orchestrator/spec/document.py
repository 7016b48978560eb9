"""A file's bytes to YAML nodes, within limits, and with syntax errors in plain words."""

import codecs
import re
from pathlib import Path

import yaml

from orchestrator.errors import InputError, Place, Problem
from orchestrator.spec.yaml_limits import QUOTE_IT, TOO_DEEP, check_limits

MAX_BYTES = 2 << 20

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NO_BREAK_SYNTAX = re.compile(r"[ -]*(?:[\w.-]+:)?\xa0")
_NEEDS_QUOTES = re.compile(r"\{\{|: .*: |(?:^|[-:\[,])\s*[*@`%!>|&]|[\[{].*\S[\[?]")


def compose(path: Path, name: str) -> yaml.Node | None:
    """The file's one document, or None if it is empty. Errors call the file `name`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", Place(name))) from None
    if len(content) > MAX_BYTES:
        raise InputError(Problem(f"is larger than the limit of {MAX_BYTES >> 20} MB", Place(name)))
    try:
        check_limits(yaml.parse(content, _Loader), name)
        node: yaml.Node | None = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_problem(error, content, name)) from None
    except yaml.reader.ReaderError as error:
        place = Place(name, content.count(b"\n", 0, error.position) + 1)
        raise InputError(Problem(f"is not text ({error.reason}); save the file as UTF-8", place)) from None
    return node


def text_of(content: bytes) -> str:
    """A file's bytes as text, decoded as YAML would."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def _syntax_problem(error: yaml.MarkedYAMLError, content: bytes, name: str) -> Problem:
    lines = re.split(r"\r\n?|\n", text_of(content))
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    place = Place(name, index + 1)
    if re.match(r"[ -]*\t", lines[index]):
        return Problem("this line is indented with a tab; YAML allows only spaces", place)
    if lines[index].startswith("```"):
        return Problem("this line is a Markdown fence; remove it", place)
    # Such a line is read as text that goes on, so the parser stumbles only on a later one.
    for number, line in enumerate(lines[: index + 1], 1):
        if _NO_BREAK_SYNTAX.match(line):
            return Problem("not valid YAML; retype this line's no-break space as a plain one", Place(name, number))
    if "nesting depth" in str(error.problem):
        return Problem(TOO_DEEP, place)
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != index:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    if _NEEDS_QUOTES.search(lines[index]):
        message += f"; if a value holds '{{{{' or ': ', or starts with a symbol, {QUOTE_IT}"
    return Problem(message, place)
