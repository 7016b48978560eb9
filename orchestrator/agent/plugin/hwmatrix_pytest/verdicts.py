"""Applies the rules, and leaves out the tests that an earlier container finished."""

from __future__ import annotations

from typing import Any, Generator

import pytest

from .session import Session

_EXCUSES = ("xfail", "quarantine")


class Verdicts:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._left_out = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> Generator[None, Any, None]:
        yield  # Plugins that shard must divide the same list in every container.
        done = [item for item in items if self._session.is_done(item.nodeid)]
        if done:
            items[:] = [item for item in items if not self._session.is_done(item.nodeid)]
            config.hook.pytest_deselected(items=done)
        for item in done:
            self._leave_out(item.nodeid)
        for item in items:
            reason = self._session.reason(item.nodeid, "skip")
            if reason is not None:
                item.add_marker(pytest.mark.skip(reason=reason), append=False)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.passed:
            return
        if self._session.is_done(report.nodeid):
            report.outcome, report.longrepr = "passed", None
            self._leave_out(report.nodeid)
            return
        reason = self._session.reason(report.nodeid, "skip", *_EXCUSES)
        if report.failed and reason is not None:
            if self._session.reason(report.nodeid, *_EXCUSES) is not None:
                report.hwmatrix_excused = str(report.longrepr)
            report.outcome, report.longrepr = "skipped", (report.nodeid, 0, reason)
            self._left_out = True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> Generator[None, Any, None]:
        """Here, not where reports are made, to reach those of crashed workers too."""
        reason = self._session.reason(report.nodeid, *_EXCUSES) if report.failed else None
        if reason is not None:
            report.hwmatrix_excused = report.longreprtext
            report.outcome, report.wasxfail = "skipped", reason
        yield

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._left_out |= getattr(node, "workeroutput", {}).get("hwmatrix_left_out", False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["hwmatrix_left_out"] = self._left_out
        elif self._left_out and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def _leave_out(self, test_id: str) -> None:
        self._left_out = True
        self._session.journal.write("done", id=test_id, key=self._session.key(test_id))  # Later runs count it.
