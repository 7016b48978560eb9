"""What comparing with a baseline needs of pytest: running only some tests, and going on after failures."""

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

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        only = self._session.only_tests
        if only:
            config.hook.pytest_deselected(items=[item for item in items if not _is_among(item.nodeid, only)])
            items[:] = [item for item in items if _is_among(item.nodeid, only)]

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


def _is_among(test_id: str, only: set[str]) -> bool:
    """A file that could not be collected stands for its tests."""
    return test_id in only or test_id.partition("::")[0] in only
