"""Finds the test runners that a command is sure to start, so that one which never reports is missed."""

import re
import shlex
from collections.abc import Iterator
from itertools import dropwhile, pairwise
from posixpath import basename

_PROGRAMS = {"pytest": "pytest", "py.test": "pytest", "pytest-3": "pytest", "ctest": "CTest"}
_MODULES = ("pytest", "unittest")
_WRAPPERS = re.compile(
    r"env|exec|time|timeout|nice|stdbuf|taskset|numactl|xvfb-run|compute-sanitizer|srun|mpirun|mpiexec|horovodrun"
    r"|torchrun|uv|uvx|poetry|pdm|hatch|pixi|pipenv|conda|micromamba|coverage|(?:python|pypy)[\d.]*t?|\$\{?\w+\}?"
)
#: With one of these a runner runs no test.
_ONLY_ASKS = re.compile(
    r"-h|-N|--help.*|--version|--markers|--fixtures.*|--co|--collect-only|--cache-show.*|--show-only.*|--print-labels"
)
_LEADING = re.compile(r"\w+=.*|if|then|else|elif|do|[!{]", re.DOTALL)
_OPENERS = ("if", "case", "while", "until", "for", "{", "function")
_CLOSERS = ("fi", "esac", "done", "}")
_CONDITIONS = ("[", "[[", "test", "command", "which", "type", "hash", "grep")
_RUN_NOTHING = ("#", "echo", "export", "set", "source", ".")
_SEPARATOR = re.compile(r"[;&|()\n]+")
#: A comment, or a line that goes on.
_BLANK = re.compile(r"(?m)(?:^|\s)#.*|\\\n")
_SUBSTITUTION = re.compile(r"\$\((?![^()]*(?:py\.?test|unittest|ctest))[^()]*\)")


def runners_started(command: str) -> list[str]:
    """One for each start. It errs towards none."""
    runners = []
    for words in _sure_to_run(command):
        if basename(words[0]) in ("sh", "bash") and len(words) > 2 and words[1].endswith("c"):
            runners += runners_started(words[2])
        elif runner := _runner_of(words):
            runners.append(runner)
    return runners


def _sure_to_run(command: str) -> Iterator[list[str]]:
    #: For each block that is open, whether its body may be passed over.
    blocks: list[bool] = []
    follows_a_condition = False
    for separator, written in _simple_commands(command):
        follows_a_condition = "||" in separator or "()" in separator or (follows_a_condition and "&&" in separator)
        words = list(dropwhile(_LEADING.fullmatch, written))
        leaves_early = words[:1] in (["exit"], ["return"]) and words[1:] in ([], ["0"])
        if leaves_early or "<<" in words or (follows_a_condition and separator.rstrip().endswith("(")):
            return
        if words and not (follows_a_condition or any(blocks)):
            yield words
        follows_a_condition |= bool(words) and words[0] in _CONDITIONS
        for word in written[: len(written) - len(words) + 1]:
            if word in _OPENERS:
                blocks.append(follows_a_condition or word not in ("for", "{"))
            elif word in _CLOSERS:
                del blocks[-1:]


def is_only_a_runner(command: str) -> bool:
    """If so, its exit code is the runner's own."""
    commands = [words for _, words in _simple_commands(command) if words[0] != "cd"]
    return len(commands) == 1 and _runner_of(list(dropwhile(_LEADING.fullmatch, commands[0]))) is not None


def runner_swallowed(command: str) -> str | None:
    """One that is only a word of `echo`, `export` or a comment, as when YAML has joined two lines."""
    commands = [words for _, words in _simple_commands(command)] or [["#", *command.split()]]
    first, *others = commands[-1]
    if len(commands) > 1 or not (first in _RUN_NOTHING or "install" in others[:3]):
        return None
    return next((word for word in others if word in _PROGRAMS or word in _MODULES), None)


def reader_of_a_runner(command: str) -> str | None:
    """The program that ends the command, if it only reads a runner's output, as in `pytest | tee log`."""
    commands = list(_simple_commands(command))
    piped = 0
    while piped + 1 < len(commands) and commands[-1 - piped][0] in ("|", "|&", "&|"):
        piped += 1
    runners = [_runner_of(list(dropwhile(_LEADING.fullmatch, words))) for _, words in commands[-1 - piped :]]
    is_only_read = any(runners) and not runners[-1] and basename(commands[-1][1][0]) != "xargs"
    return commands[-1][1][0] if is_only_read else None


def accepts_no_tests(command: str) -> bool:
    """Whether it singles out pytest's exit code for that, as in `|| [ $? = 5 ]`."""
    return re.search(r"""(?:[ !=]=|-eq|-ne) *["']?5\b|\b5\)""", command) is not None


def _simple_commands(command: str) -> Iterator[tuple[str, list[str]]]:
    """Each with the separator before it."""
    text = _SUBSTITUTION.sub("$_", _BLANK.sub(" ", command))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        return
    separator, words = "", list[str]()
    for token in [*tokens, ";"]:
        if not _SEPARATOR.fullmatch(token):
            words.append(token)
        elif words:
            yield separator, words
            separator, words = token, []
        else:
            separator += token


def _runner_of(words: list[str]) -> str | None:
    if not words or any(map(_ONLY_ASKS.fullmatch, words)):
        return None
    program = basename(words[0])
    if program in _PROGRAMS:
        return _PROGRAMS[program]
    if not _WRAPPERS.fullmatch(program):
        return None
    for before, word in pairwise(words):
        if word in ("pip", "install", "add", "remove", "list", "-c") or word.endswith((".py", ".sh")):
            return None
        if before == "-m" and word in _MODULES:
            return word
        if word[:2] == "-m" and word[2:] in _MODULES:
            return word[2:]
        if basename(word) in _PROGRAMS and before not in ("--with", "-n", "--name", "-e", "--group", "--extra"):
            return _PROGRAMS[basename(word)]
    return None
