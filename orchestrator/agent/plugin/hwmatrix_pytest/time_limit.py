"""`test_timeout`. Its watchdog is faulthandler's thread, which needs no GIL and so ends a test stuck in C too."""

from __future__ import annotations

from faulthandler import cancel_dump_traceback_later, dump_traceback_later
from time import monotonic  # Bound now, since tests replace it with mocks.
from typing import Any, Generator

import pytest

_MOMENT = 0.001


class TimeLimit:
    """At the limit the stacks go to the file `stack`, and the process exits."""

    def __init__(self, seconds: float, stack: int) -> None:
        self._seconds = seconds
        self._stack = stack
        self._deadline: float | None = None

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, None]:
        self._deadline = monotonic() + self._seconds
        self._watch()
        yield
        cancel_dump_traceback_later()

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self, node: Any) -> None:
        """pytest calls the watchdog off after a failure, but the teardown may hang too."""
        if isinstance(node, pytest.Item):
            self._watch()

    def pytest_enter_pdb(self) -> None:
        self._deadline = None
        cancel_dump_traceback_later()

    def _watch(self) -> None:
        if self._deadline is not None:
            dump_traceback_later(max(_MOMENT, self._deadline - monotonic()), file=self._stack, exit=True)
