"""Runs only the tests that --test or --failed-tests, or the comparison with a baseline, asks for."""

from __future__ import annotations

from typing import Any, Generator

import pytest

from .patterns import Only


class Narrowing:
    def __init__(self, only: Only) -> None:
        self._only = only

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        """Last, so that plugins that shard divide the same list as in a whole run."""
        wanted = {item.nodeid for item in items if self._only.has(item.nodeid)}
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in wanted])
        items[:] = [item for item in items if item.nodeid in wanted]

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        """A broken file that nobody asked for must not stop the tests that were."""
        report = (yield).get_result()
        if not report.passed and not self._only.may_be_in(report.nodeid):
            report.outcome, report.longrepr = "passed", None
