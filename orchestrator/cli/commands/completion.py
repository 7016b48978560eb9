"""hwmatrix completion, and the answers to a shell that is completing a command line."""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import argcomplete
from argcomplete.completers import FilesCompleter
from argcomplete.shell_integration import shellcode

from orchestrator.cli.main import COMMANDS, parser_of
from orchestrator.errors import Exit, HwmatrixError
from orchestrator.machine_settings import machine_settings

EXAMPLES = """\
examples:
  eval "$(hwmatrix completion bash)"     in ~/.bashrc
  eval "$(hwmatrix completion zsh)"      in ~/.zshrc, after compinit
  hwmatrix completion fish | source      in config.fish
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that you use")


def execute(options: argparse.Namespace) -> int:
    print(shellcode(["hwmatrix"], shell=options.shell))
    return Exit.OK


def answer_the_shell() -> None:
    """Ends the process."""
    top = argparse.ArgumentParser(prog="hwmatrix")
    top.add_argument("--version", action="store_true")
    top.add_argument("-f", "--file", dest="leading_file")
    commands = top.add_subparsers()
    typed = machine_settings().environ.get("COMP_LINE", "").split()
    for name, summary in COMMANDS.items():
        # Importing every command would make each press of Tab slow.
        parents = [parser_of(name)] if name in typed else []
        parser = commands.add_parser(name, help=summary, parents=parents, add_help=False)
        _take_words_singly(parser, len(typed))
        for action in parser._actions:
            if completer := _completer_of(action):
                action.completer = completer  # type: ignore[attr-defined]
    argcomplete.autocomplete(top, always_complete_options=False, default_completer=FilesCompleter())


def _take_words_singly(parser: argparse.ArgumentParser, count: int) -> None:
    """Words may go on after an option, but to argcomplete a list of words would end there."""
    for action in parser._get_positional_actions():
        if action.nargs in ("*", "+"):
            action.nargs = None
            for _ in range(count):
                parser.add_argument(action.dest)


def _completer_of(action: argparse.Action) -> Callable[..., Iterable[str]] | None:
    """None leaves it to the argument's choices, or else to the names of files."""
    if action.dest in ("selection", "cell", "hardware"):
        return partial(_from_the_matrix, action.dest)
    if action.dest == "backend":
        return _backends
    if "|" in str(action.metavar):
        return lambda **_: str(action.metavar).split("|")
    return None if action.type in (None, Path) else lambda **_: ()


def _backends(**_: Any) -> Iterable[str]:
    from orchestrator import tables

    return tables.BACKENDS


def _from_the_matrix(argument: str, *, prefix: str, parsed_args: argparse.Namespace, **_: Any) -> Iterable[str]:
    from orchestrator.plan.select.parser import SelectionParser
    from orchestrator.project import open_project
    from orchestrator.spec.conditions import quote

    try:
        project = open_project(getattr(parsed_args, "file", None) or parsed_args.leading_file)
    except HwmatrixError:
        return ()
    if argument == "hardware":
        return project.catalog
    reader = SelectionParser(project.planner)
    ids = sorted(reader.listed_ids)
    if argument == "cell" and not prefix:
        return ids
    # Before anything is typed, the ids would bury the few words.
    words = [word for word in reader.declared_words() if quote(word) == word]
    return words + ids if prefix else words
