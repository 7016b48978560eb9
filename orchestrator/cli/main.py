"""Finds the subcommand, and turns errors into messages and exit codes."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from orchestrator.errors import Exit, HwmatrixError, InputError, suggestion
from orchestrator.machine_settings import machine_settings
from orchestrator.spelling import nearest_word
from orchestrator.version import VERSION

# Each is a module beside this one with configure(parser) and execute(options), imported only when used.
COMMANDS = {
    "init": "write a starter matrix.yaml and noxfile.py",
    "check": "find the mistakes in matrix.yaml",
    "list": "print the cells: one for each suite on each row of the matrix",
    "explain": "say why a combination is or is not a cell, and where its settings come from",
    "run": "run cells, each in its own environment and on its own GPUs",
    "repro": "run one cell as an earlier run did, or open a shell in it",
    "bisect": "find the commit, or the release of a package, that breaks a cell",
    "report": "merge results and write reports",
    "diff": "compare two runs",
    "history": "say what fails since when, what is flaky, and which GPU is suspect",
    "classify": "name the cause of a failure from its log",
    "ci": "print jobs for a CI system",
    "pipeline": "run one stage of the pipeline that init wrote",
    "images": "build, push, bootstrap or prune images",
    "doctor": "say what this machine can run, and how to fix what it cannot",
    "schema": "print the JSON Schema of matrix.yaml",
    "completion": "print the script for tab completion in bash, zsh or fish",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.prog}: {message} (see '{self.prog} --help')")


def script() -> int:
    """The `hwmatrix` command. `main` is also called inside nox's process, whose settings are its own."""
    gc.set_threshold(50_000)  # Imports and plans make many objects and little garbage.
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    machine_settings.cache_clear()  # nox runs several commands in one process.
    if argv is None and "_ARGCOMPLETE" in machine_settings().environ:
        importlib.import_module("orchestrator.cli.commands.completion").answer_the_shell()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return code
    except HwmatrixError as error:
        from orchestrator.util.text import escape_line

        # A message may quote a comment or a results file.
        print("\n".join(map(escape_line, str(error).split("\n"))), file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"hwmatrix: {place}{error.strerror or error}", file=sys.stderr)
        return Exit.MACHINE


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["--version"]:
        print("hwmatrix", VERSION)
        return Exit.OK
    name, rest = split_command(words)
    if name in ("-h", "--help", "help") and rest[:1] and rest[0] in COMMANDS:
        name, rest = rest[0], ["--help"]
    if name in ("", "-h", "--help", "help"):
        print(_overview())
        return Exit.OK if name else Exit.USAGE
    options = parse(parser_of(name), rest)
    return int(_command(name).execute(options))


def split_command(words: list[str]) -> tuple[str, list[str]]:
    """`-f FILE` may stand before the command too."""
    first = words[0] if words else ""
    start = 2 if first in ("-f", "--file") else int(first.startswith(("-f", "--file=")))
    return "".join(words[start : start + 1]), words[:start] + words[start + 1 :]


def _command(name: str) -> ModuleType:
    if name not in COMMANDS:
        raise InputError(f"hwmatrix: unknown command '{name}'{suggestion(name, COMMANDS)}")
    return importlib.import_module(f"orchestrator.cli.commands.{name}")


def parser_of(name: str) -> Parser:
    command = _command(name)
    parser = Parser(
        prog=f"hwmatrix {name}",
        description=COMMANDS[name],
        epilog=command.EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("-f", "--file", help="the matrix file (default: matrix.yaml, here or in a folder above)")
    command.configure(parser)
    return parser


def parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    """A command takes `-- ARGS` by giving `args` a default."""
    args = None
    if "--" in words and parser.get_default("args") is not None:
        words, args = words[: words.index("--")], words[words.index("--") + 1 :]
    options, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        flag = unknown[0].partition("=")[0]
        if flag.startswith("-"):
            forwards = parser.get_default("args") is not None
            flags = [name for name, action in parser._option_string_actions.items() if action.help != argparse.SUPPRESS]
            if forwards and not nearest_word(flag, flags):
                parser.error(f"unknown option '{flag}'; options for the tests go after --, as in '-- {flag}'")
            parser.error(f"unknown option '{flag}'{suggestion(flag, flags)}")
        parser.error(f"unexpected argument '{unknown[0]}'")
    if args is not None:
        options.args = args
    return options


def _overview() -> str:
    commands = "\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items())
    return (
        "usage: hwmatrix COMMAND [-f FILE] ...\n\n"
        "Test GPU libraries across frameworks, GPUs and versions from one matrix.yaml.\n\n"
        f"{commands}\n\nStart with 'hwmatrix init'. 'hwmatrix COMMAND --help' has each command's options and examples."
    )
