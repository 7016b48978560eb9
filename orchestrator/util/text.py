"""Makes untrusted text safe to show, and words numbers and lists."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TextIO

import msgspec

from orchestrator.util.encoding import cell_by_cell, encode_in_pieces

#: Colours and cursor movements, titles and links, and the choice of a character set that `tput sgr0` prints.
ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]{0,200}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\(B)")
# Controls but tab and newline, what reorders text on the screen, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# CI systems obey "::name::" at the start of a line, even indented, and "##[name]" anywhere in it.
_CI_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\w*\[)")


def without_colours(text: str) -> str:
    return ESCAPE_SEQUENCE.sub("", text)


def printable(text: str) -> str:
    """Without colours and control characters; lines are kept."""
    if text.replace("\n", "").isprintable():
        return text
    text = without_colours(text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", " ").replace("\t", " ")


def escape_line(line: str) -> str:
    """One line that neither a terminal nor a CI system takes for a command."""
    return _CI_COMMAND.sub(r"\g<0> ", one_line(line))


def shorten(text: str, limit: int = 400) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def abbreviated_list(names: Sequence[str], limit: int = 4) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(shorten, names[:limit])) + more


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def print_lines(lines: Iterable[str], file: TextIO) -> None:
    """Whatever the stream's encoding."""
    encoding = getattr(file, "encoding", None) or "utf-8"
    rest = iter(lines)
    while batch := "".join(f"{line}\n" for line in islice(rest, 200)):
        file.write(batch.encode(encoding, "replace").decode(encoding))
    file.flush()


def print_json(value: Mapping[str, object] | msgspec.Struct, file: TextIO) -> None:
    fields = cell_by_cell(value) if isinstance(value, msgspec.Struct) else value
    file.writelines(piece.decode() for piece in encode_in_pieces(fields, _inert_json, space=b" "))
    print_lines([""], file)


def _inert_json(value: object) -> bytes:
    """In ASCII, and with nothing in its strings that a CI system takes for a command."""
    return json.dumps(msgspec.to_builtins(value)).replace("##", "#\\u0023").encode()
