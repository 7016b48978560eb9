"""What comparing with a baseline needs of pytest: going on after failures."""

from __future__ import annotations

from typing import Any

import pytest

from .session import Session


class Baselines:
    def __init__(self, session: Session, config: Any) -> None:
        self._session = session
        self._failures = 0
        if session.goes_on:
            config.option.maxfail = 0

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._failures += report.failed and not hasattr(report, "wasxfail")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        """The journal has the failures, so the cell fails whatever pytest exits with."""
        if hasattr(session.config, "workeroutput") or session.exitstatus != pytest.ExitCode.TESTS_FAILED:
            return
        # A plugin that fails the run, as for too little coverage, counts a failure that no test had.
        if not 0 < session.testsfailed <= self._failures:
            self._session.journal.write("beyond-tests")
        elif self._session.goes_on:
            session.exitstatus = pytest.ExitCode.OK
