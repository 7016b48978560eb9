"""hwmatrix classify: the cause of a failure, from its log."""

import argparse
import json
import sys
from collections import deque
from functools import partial
from typing import BinaryIO, get_args

from orchestrator.causes.classify import classify, deserves_another_try
from orchestrator.causes.normalise import READ_LIMIT
from orchestrator.errors import Exit, InputError, Phase, Place, Problem
from orchestrator.plan.cell import Retry
from orchestrator.project import nearest_file, open_project

EXAMPLES = """\
examples:
  hwmatrix classify job.log --exit-code 134
  docker pull example/image 2>&1 | hwmatrix classify - --exit-code 1 --phase image --json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="the output of what failed; - reads standard input")
    parser.add_argument("--exit-code", type=int, metavar="N", help="its exit code, where that is known")
    parser.add_argument(
        "--phase",
        choices=get_args(Phase),
        default="test",
        help="what failed: a pull or build (image), a container's start (start), or the tests (test, the default)",
    )
    parser.add_argument("--json", action="store_true", help="print cause, retry and evidence as JSON")


def execute(options: argparse.Namespace) -> int:
    policies = _policies(options.file)
    patterns = list(dict.fromkeys(pattern for policy in policies for pattern in policy.patterns))
    found = classify(_read(options.log), phase=options.phase, exit_code=options.exit_code, patterns=patterns)
    retry = deserves_another_try(found, options.phase) or any(policy.covers(found.cause) for policy in policies)
    if options.json:
        print(json.dumps({"cause": found.cause, "retry": retry, "evidence": found.evidence}))
    else:
        print(f"{found.cause} ({'retried' if retry else 'not retried'}): {found.evidence}")
    return Exit.OK


def _policies(file: str | None) -> list[Retry]:
    """A log does not say which cell wrote it, so every cell's `retry` applies."""
    if file is None and nearest_file() is None:
        return [Retry()]
    return list(dict.fromkeys(cell.settings.retry for cell in open_project(file).select().cells)) or [Retry()]


def _read(name: str) -> str:
    if name == "-":
        return _end_of(sys.stdin.buffer)
    try:
        with open(name, "rb") as log:
            return _end_of(log)
    except OSError as error:
        message = f"{error.strerror}; give the path of a log, or - for standard input"
        raise InputError(Problem(message, Place(name))) from error


def _end_of(log: BinaryIO) -> str:
    """A log may be larger than memory, and a pipe cannot seek."""
    return b"".join(deque(iter(partial(log.read, READ_LIMIT), b""), maxlen=2)).decode(errors="replace")
