"""What only the process that runs a test can know: its exception, and its stack if it crashes or hangs."""

from __future__ import annotations

import faulthandler
import os
import traceback
from os import write  # Bound now, since tests replace it with mocks.
from typing import Any, Generator

import pytest

from . import protocol
from .session import Session


class Runner:
    def __init__(self, session: Session) -> None:
        path = f"{session.path}.{os.getpid()}{protocol.STACK_SUFFIX}"
        self.stack = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        faulthandler.register(protocol.STACK_SIGNAL, self.stack)

    def pytest_sessionstart(self) -> None:
        faulthandler.enable(self.stack)  # After pytest's own call, which it replaces.

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        write(self.stack, protocol.stack_heading(item.nodeid))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo is not None:
            report.hwmatrix_message = protocol.shorten(describe(call.excinfo.value), protocol.MESSAGE_LIMIT)
            path = str(getattr(item, "path", None) or item.fspath)
            lines = [line for frame, line in traceback.walk_tb(call.excinfo.tb) if frame.f_code.co_filename == path]
            if lines:
                report.hwmatrix_place = [path, lines[-1]]


def describe(error: BaseException) -> str:
    kind = type(error)
    name = kind.__name__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__name__}"
    try:
        text = str(error).strip()
    except Exception:
        text = "<unprintable>"
    return f"{name}: {text}" if text else name
