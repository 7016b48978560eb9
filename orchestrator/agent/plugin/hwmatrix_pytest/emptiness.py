"""Finds out why a run of pytest has no test, which decides whether that is a mistake."""

from __future__ import annotations

import os
import re
from types import SimpleNamespace
from typing import Any, Generator

import pytest

from .session import Session


class Emptiness:
    """Where it is no mistake, pytest exits 0, so that the commands after it still run."""

    def __init__(self, session: Session, config: Any) -> None:
        self._session = session
        self._config = config
        self._skipped_files: list[str] = []
        self._why: str | None = None

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped or self._session.is_done(report.nodeid):
            self._skipped_files.append(report.nodeid.partition("::")[0])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        collected = list(items)
        yield
        if not items:
            self._why = self._why_none_is_left(collected)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._why = self._why or getattr(node, "workeroutput", {}).get("hwmatrix_why_empty")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["hwmatrix_why_empty"] = self._why
        elif self._why:
            self._session.journal.write("empty", why=self._why)
            may_go_on = self._why != "keyword" or self._session.is_narrowed
            if may_go_on and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
                session.exitstatus = pytest.ExitCode.OK

    def _why_none_is_left(self, collected: list[Any]) -> str | None:
        from _pytest.mark import deselect_by_keyword, deselect_by_mark

        only = self._session.only
        if only and not any(only.has(item.nodeid) for item in collected):
            return "unmatched"
        if not collected:
            return "skipped" if self._skipped_files else None
        # Plugins that shard may have come first, so pytest's own filters are tried again on all the tests.
        silent: Any = _WithoutHooks(self._config)
        deselect_by_keyword(collected, silent)
        if not collected:
            return "skipped" if self._keyword_may_mean_a_skipped_file() else "keyword"
        deselect_by_mark(collected, silent)
        unwanted = tuple(self._config.getoption("deselect") or ())
        if all(item.nodeid.startswith(unwanted) for item in collected):
            return "skipped" if self._skipped_files else "marker"
        return "elsewhere"

    def _keyword_may_mean_a_skipped_file(self) -> bool:
        words = set(re.findall(r"\w+", self._config.option.keyword.lower())) - {"and", "or", "not"}
        for name in self._skipped_files:
            path = os.path.join(str(getattr(self._config, "rootpath", None) or self._config.rootdir), name)
            if not os.path.isfile(path):
                return True
            with open(path, encoding="utf-8", errors="replace") as file:
                text = f"{name} {file.read()}".lower()
            if any(word in text for word in words):
                return True
        return False


class _WithoutHooks:
    """pytest's configuration, through which nothing is reported as deselected a second time."""

    hook = SimpleNamespace(pytest_deselected=lambda items: None)

    def __init__(self, config: Any) -> None:
        self._config = config

    def __getattr__(self, name: str) -> Any:
        return getattr(self._config, name)
