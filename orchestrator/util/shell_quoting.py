"""Puts text into a shell command so that it stays text, whatever quotes stand around the place."""

import re
import shlex
from dataclasses import dataclass, field

from orchestrator.errors import InputError

_TOKEN = re.compile(
    r"""\\.|\$\(\(|\$[({']|<<<|<<-?[ \t]*(?P<delimiter>(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+)"""
    r"""|(?<![^\s;&|(])(?P<first>\#|\(\(|(?:case|esac)\b)|.""",
    re.DOTALL,
)
#: Quotes that open after this hold a command for another shell.
_STARTS_A_SHELL = re.compile(r"(?:^|[\s/;&|(])(?:ba|da|z|k)?sh(?: +(?:-[\w-]+|pipefail))* +-[a-z]*c +$")
_OPENED_BY = {
    "'": "single",
    '"': "double",
    "$'": "ansi",
    "`": "backtick",
    "$(": "code",
    "(": "code",
    "${": "brace",
    "$((": "arithmetic",
    "((": "arithmetic",
    "#": "comment",
}
_CLOSED_BY = {
    "bare brace": "}",
    "single": "'",
    "double": '"',
    "ansi": "'",
    "backtick": "`",
    "code": ")",
    "brace": "}",
    "comment": "\n",
}
_EXPANSIONS = ("`", "$(", "${", "$((")
#: What opens a new context inside each.
_HEEDS = {
    "code": tuple(_OPENED_BY),
    "bare brace": (*_EXPANSIONS, '"', "'", "$'"),
    "double": _EXPANSIONS,
    "document": _EXPANSIONS,
    "arithmetic": _EXPANSIONS,
    "brace": (*_EXPANSIONS, '"'),
}
#: The characters before which a backslash is needed, and is taken away again.
_ESCAPED = {"double": r'\\$`"', "arithmetic": r'\\$`"', "document": r"\\$`", "backtick": r"\\$`", "ansi": r"\\'"}


@dataclass
class _Context:
    """A stretch of a command with one way of quoting."""

    kind: str
    start: int = 0
    #: Of a here-document.
    delimiter: str | None = None
    #: Whether a shell reads its text again as a command.
    is_script: bool = False
    #: The `case` statements, or in arithmetic the brackets, that are open in it.
    depth: int = 0
    #: The here-documents that begin with its next line.
    awaited: list["_Context"] = field(default_factory=list)


class Slot:
    """A place in a command where text is to go."""

    def __init__(self, before: str) -> None:
        """`before` is the command up to the place."""
        self._context = _context_at_end(before)
        inside = before[self._context.start :]
        self._inner = Slot(_unescaped(inside, self._context.kind)) if self._context.is_script else None
        self._follows_backslash = (len(inside) - len(inside.rstrip("\\"))) % 2 == 1

    def text(self, value: str) -> str:
        """Outside of quotes it is one word."""
        return self._spelt(value, shlex.quote(value))

    def words(self, words: tuple[str, ...]) -> str:
        """Outside of quotes they are as many words. Inside, they are a line that a shell would split into them."""
        return self._spelt(shlex.join(words), shlex.join(words))

    def _spelt(self, value: str, as_code: str) -> str:
        kind = self._context.kind
        if self._inner:
            value = self._inner._spelt(value, as_code)
        if self._context.delimiter in value.split("\n"):
            raise InputError(f"a template's value has the line '{self._context.delimiter}', which ends its document")
        if value and shlex.quote(value) == value:
            return value
        match kind:
            case "code" | "bare brace":
                spelt = as_code
            case "single":
                return value.replace("'", "'\\''")
            case "raw document":
                return value
            case "comment":
                return as_code.replace("\n", " ")
            case "brace":
                spelt = f'"{_escaped(value, "double")}"'
            case _:
                spelt = _escaped(value, kind)
        return f"\\{spelt}" if self._follows_backslash and not self._inner else spelt


def _escaped(text: str, kind: str) -> str:
    if kind == "ansi":  # A shell without $'...' would take the quote of \' for the end.
        return text.replace("\\", "\\\\").replace("'", "\\047")
    return re.sub(f"[{_ESCAPED[kind]}]", r"\\\g<0>", text)


def _unescaped(text: str, kind: str) -> str:
    return re.sub(rf"\\([{_ESCAPED[kind]}])", r"\1", text) if kind in _ESCAPED else text


def _context_at_end(command: str) -> _Context:
    stack = [_Context("code")]
    position = 0
    while position < len(command):
        position = _step(command, position, stack)
    return stack[-1]


def _step(command: str, position: int, stack: list[_Context]) -> int:
    """Reads one token, and gives the position after it."""
    context = stack[-1]
    kind = context.kind
    if context.delimiter is not None and command[position - 1] == "\n":
        line, ends, _ = command[position:].partition("\n")
        if ends and line.lstrip("\t") == context.delimiter:
            stack.pop()
            return position + len(line)  # The line break may begin another document.
    match = _TOKEN.match(command, position)
    assert match
    token, end = match[0], match.end()
    if token[0] == "\\" and kind not in ("single", "raw document", "comment"):
        return end
    if kind == "code" and (written := match["delimiter"]):
        delimiter = "".join(shlex.split(written))
        context.awaited.append(_Context("document" if delimiter == written else "raw document", delimiter=delimiter))
        return end
    if kind == "code" and token in ("case", "esac"):
        context.depth += 1 if token == "case" else -1
        return end
    if token in _HEEDS.get(kind, ()) and (token != "#" or match["first"]):
        quotes_a_script = token in ("'", '"') and _STARTS_A_SHELL.search(command, max(0, position - 80), position)
        opened = "bare brace" if token == "${" and kind in ("code", "bare brace") else _OPENED_BY[token]
        stack.append(_Context(opened, end, is_script=token == "`" or bool(quotes_a_script)))
        return end
    character = token[0]
    if kind == "code" and token == "<<<":
        return end
    if kind == "code" and character == "\n" and context.awaited:
        stack.append(context.awaited.pop(0))
        stack[-1].start = position + 1
    elif kind == "arithmetic":
        context.depth += {"(": 1, ")": -1}.get(character, 0)
        if context.depth == -2:
            stack.pop()
    elif character == _CLOSED_BY.get(kind) and len(stack) > 1 and context.depth <= 0:
        stack.pop()
        if kind == "comment":
            return position  # The line break may begin a document.
    return position + 1
