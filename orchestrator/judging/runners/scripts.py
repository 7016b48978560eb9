"""Finds, in what a script printed, a test program with no runner that failed before the script went on."""

import re

from orchestrator.judging.runners.output import Printed, Summary

_TEST_FILE = r"(?:[^'\"\n]*/)?(?:test_\w*|(?:\w*_)?tests?)\.py"
_TRACEBACK = r"(?m)^Traceback \(most recent call last\):\n  File "
#: A traceback that a function caught starts there, and not at a module, a thread or a child process.
_PYTHON_FAILED = (
    re.compile(rf"{_TRACEBACK}.*, in (?:<module>|_run_module_as_main|_bootstrap\w*)\n(?: .*\n)*(AssertionError\b.*)"),
    re.compile(rf'{_TRACEBACK}"{_TEST_FILE}", line \d+(?:, in <module>)?\n(?: .*\n)*(\w.*)'),
    re.compile(rf"(?m)^\S*python[\d.]*: (can't open file '{_TEST_FILE}')"),
)
_LOGGED = re.compile(r"\b(?:DEBUG|INFO|WARNING|ERROR)\b.{0,500}\nTraceback")
_SIGNAL = r"(?:Segmentation fault|Aborted|Bus error|Floating point exception)"
#: As bash and dash tell of it.
_CRASHED = re.compile(rf"(?m)^(\S+: line \d+: +\d+ {_SIGNAL} .*|{_SIGNAL}(?: \(core dumped\))?$)")
_IDLE_MAKE = re.compile(
    r"(?m)^g?make: (?:.(?:tests?|check). is up to date|Nothing to be done for .(?:tests?|check).)(?=\.$)"
)


def idle_make(output: str) -> str | None:
    """make's words, if it took its target for tests to be a file."""
    found = _IDLE_MAKE.search(output)
    return found[0] if found else None


def programs_passed_over(printed: Printed, *, crashes: bool) -> list[Summary]:
    """unittest captures no output, so beside it such words may be those of a program that a test expects to fail."""
    if any(summary.runner == "unittest" for summary in printed.summaries):
        return []
    signs = [("Python", sign) for sign in _PYTHON_FAILED] + ([("the shell", _CRASHED)] if crashes else [])
    text = _LOGGED.sub("", printed.rest)
    for speaker, sign in signs:
        if found := sign.search(text):
            return [Summary(speaker, found[1], failed=1, reports=(found[0],))]
    return []
