"""Settings that are written as for a shell script, and do not work that way here."""

import re
import shlex
from collections.abc import Iterator, Sequence

from orchestrator.errors import Problem
from orchestrator.plan.settings import templates
from orchestrator.spec import model
from orchestrator.spec.types import Text
from orchestrator.util.text import shorten

_SETS_UP_ITS_SHELL = re.compile(
    r"(export|unset|cd|pushd|source|\.|set|ulimit|umask|alias|(conda|mamba|micromamba) activate|module load)( .*)?"
    r"|\w+=\S*"
)
_SOURCES_A_SCRIPT = re.compile(r"(source|\.) (?!.*(activate|env|vars|rc\b|profile))")
_SEPARATORS = (";", "&&", "\n")
#: `$ORIGIN` and its kin are the dynamic linker's own.
_VARIABLE = re.compile(r"\$(?:\{(?!ORIGIN\})[A-Za-z_]\w*[^{}]*\}|(?!(?:ORIGIN|LIB|PLATFORM)\b)[A-Z_][A-Z0-9_]+\b)")
_NOT_EXPANDED = ("env", "install_env", "apt", "artifacts", "source", "runner", "docker")


def shell_habits(layers: Sequence[model.Layer]) -> Iterator[Problem]:
    for layer in layers:
        for key, place in layer.places.items():
            if key in templates.COMMANDS:
                yield from _commands_without_effect(key, list(templates.texts_in(getattr(layer, key), place)))
            elif key in _NOT_EXPANDED:
                yield from _literal_variables(key, templates.texts_in(getattr(layer, key), place))


def _commands_without_effect(key: str, commands: Sequence[Text]) -> Iterator[Problem]:
    for number, command in enumerate(commands, 1):
        statements = _statements(command)
        if not statements or not all(map(_SETS_UP_ITS_SHELL.fullmatch, statements)):
            continue
        # As the last command, a script that is sourced is probably the work itself.
        if number == len(commands) and _SOURCES_A_SCRIPT.match(statements[-1]):
            continue
        yield Problem(
            f"each command of '{key}' has a shell of its own, so '{shorten(statements[0], 60)}' does not reach the"
            " next; join them with &&, or write them as one block after '|'",
            command.place,
        )


def _statements(command: str) -> list[str]:
    """Empty where it has more to it than simple commands in a row, such as a pipe."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|<>\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    statements: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word.strip("\n") in (*_SEPARATORS, ""):
                statements.append([])
            elif not word.strip(";&|<>\n"):
                return []
            else:
                statements[-1].append(word)
    except ValueError:
        return []
    return [" ".join(words) for words in statements if words]


def _literal_variables(key: str, texts: Iterator[Text]) -> Iterator[Problem]:
    for text in texts:
        if variable := _VARIABLE.search(text):
            remedy = "write the value itself"
            if key in ("env", "install_env"):
                remedy = "export it in the command that needs it, or forward a variable of the host with 'pass_env'"
            yield Problem(
                f"'{variable[0]}' is not expanded in '{key}', and stays as it is written; {remedy}", text.place
            )
