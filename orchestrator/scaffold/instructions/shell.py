"""A script as a list of simple commands."""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

_SEPARATOR = re.compile(r"[;&|()]+")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_BEFORE_A_COMMAND = ("then", "else", "do", "sudo", "time", "env", "export", "xvfb-run")


class Command(NamedTuple):
    words: list[str]
    #: What is assigned in front of it.
    variables: dict[str, str]
    #: Whether it stands in an `if` or a `case`, and so may not be run.
    is_conditional: bool


def commands_in(script: str) -> Iterator[Command]:
    depth = 0
    for line in re.sub(r"\\\r?\n", " ", script).splitlines():
        depth += len(re.findall(r"(?:^|;)\s*(?:if|case)\s", line))
        for is_separator, group in groupby(_words(line), lambda word: bool(_SEPARATOR.fullmatch(word))):
            words = list(group)
            variables: dict[str, str] = {}
            while words and (words[0] in _BEFORE_A_COMMAND or _ASSIGNMENT.match(words[0])):
                name, equals, value = words.pop(0).partition("=")
                variables |= {name: value} if equals else {}
            if not is_separator:
                yield Command(words, variables, depth > 0)
        depth -= len(re.findall(r"(?:^|;)\s*(?:fi|esac)\b", line))


def _words(line: str) -> list[str]:
    line = re.sub(r"\$\([^()]*\)|`[^`]*`", "$OUTPUT", line)
    line = re.sub(r"\s\d?>>?(&\d|\s*[\w./$\"-]+)(?=\s|$)", "", line)
    reader = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
    reader.whitespace_split = True
    try:
        return list(reader)
    except ValueError:
        return []
