"""What the agent, the plugin and the host agree on."""

from __future__ import annotations

import os
import zlib
from json import dumps

#: The folder in $HWMATRIX_OUT, and what is in it.
RECORDS = ".hwmatrix"
AGENT_JOURNAL = "agent.jsonl"
PYTEST_JOB = "pytest.json"
#: The instructions that it holds.
FOR_PYTEST = ("rules", "versions", "narrowed", "chunk", "patterns", "test_timeout", "workers")
ONLY = "only.json"
DONE = "done.json"
FOR_BASELINE = "baseline.json"
INSTALLED = "installed.json"
SESSION_PREFIX = "session-"
#: SESSION.PID.stack has a heading for each test that the process starts, and under it any stack that it dumps.
STACK_SUFFIX = ".stack"
STACK_HEADING = b"hwmatrix: during "
#: A real-time signal, since programs have their own uses for SIGUSR1 and SIGUSR2.
STACK_SIGNAL = 47
#: Characters that are kept of a failure's final exception, and of its traceback.
MESSAGE_LIMIT, DETAIL_LIMIT = 4000, 16000
#: What the first of several nodes says, before `HOST port PORT`, once the others can reach it.
WAITING_AT = "waiting for the other nodes at"

RECORDS_VARIABLE = "HWMATRIX_RECORDS"
COMMAND_VARIABLE = "HWMATRIX_COMMAND"
RANK_VARIABLE = "HWMATRIX_RANK"
#: Set by the outermost pytest, which silences those that its tests start.
NESTED_VARIABLE = "HWMATRIX_IN_PYTEST"
VARIABLES = (RECORDS_VARIABLE, COMMAND_VARIABLE, RANK_VARIABLE, NESTED_VARIABLE)


def pth_text(plugin_folder: str) -> str:
    """A .pth file that brings in the plugin, even where pytest is told not to look for plugins."""
    wanted = f"{RECORDS_VARIABLE!r} in os.environ and {plugin_folder!r} in sys.path"
    return f"{plugin_folder}\nimport os, sys; {wanted} and __import__('hwmatrix_pytest.autoload')\n"


def stack_heading(test_id: str) -> bytes:
    return STACK_HEADING + dumps(test_id).encode() + b"\n"


def mark_of(word: str) -> int:
    """Stands for an argument, which may hold a secret."""
    return zlib.crc32(os.fsencode(word))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"


class Journal:
    """One line of JSON for each event, unbuffered, so that a crash loses nothing."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)

    # Bound now, since tests replace it with a mock.
    _write = staticmethod(os.write)

    def write(self, event: str, **fields: object) -> None:
        line = dumps({"event": event, **fields}).encode() + b"\n"
        while line:
            line = line[self._write(self._descriptor, line) :]
