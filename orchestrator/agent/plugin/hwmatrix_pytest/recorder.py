"""Writes the journal of the outermost pytest, which also hears of everything that xdist workers do."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import sys
from time import monotonic
from typing import Any, Generator, Iterable

import pytest

from . import protocol
from .session import Session

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Recorder:
    def __init__(self, session: Session, config: Any) -> None:
        self._session = session
        self._config = config
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)
        self._collected: set[str] = set()
        self._seconds: dict[str, float] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self._session.journal.write(
            "session",
            pid=os.getpid(),
            command=self._session.description["command"],
            rank=self._session.description["rank"],
            collect_only=any(self._config.getoption(name, False) for name in ("collectonly", "setuponly")),
            leaks_output=self._config.getoption("capture", "no") != "fd" and self._config.getoption("verbose", -1) < 0,
            args=[protocol.mark_of(str(word)) for word in _arguments(self._config)],
            junit_prefix=self._config.getoption("junitprefix", None) or "",
        )
        if self._session.versions:
            packages = _versions_here(self._session.versions)
            self._session.journal.write("installed", python=platform.python_version(), packages=packages)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["hwmatrix"] = self._session.description

    def pytest_collection_finish(self, session: Any) -> None:
        self._collect(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._collect(ids)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            test_id = report.nodeid or "."
            self._announce(test_id)
            self._report(test_id, report, self._place(report.nodeid.partition("::")[0], None))
            self._session.journal.write("finish", id=test_id)

    def pytest_runtest_logstart(self, nodeid: str, location: tuple[str, int | None, str]) -> None:
        self._collect([nodeid])
        path, line, _ = location
        self._session.journal.write("start", id=nodeid, **self._place(path, None if line is None else line + 1))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        subtest = hasattr(report, "context")
        if not subtest:
            self._seconds[report.nodeid] = self._seconds.get(report.nodeid, 0) + report.duration
        if _failed(report) or (not subtest and (report.skipped or (report.passed and report.when == "call"))):
            self._collect([report.nodeid])
            place = self._place(*report.hwmatrix_place) if hasattr(report, "hwmatrix_place") else {}
            self._report(report.nodeid, report, place)
        if _worker_crashed(report):
            self.pytest_runtest_logfinish(report.nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._session.journal.write("finish", id=nodeid, seconds=self._seconds.pop(nodeid, 0))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> Generator[None, Any, None]:
        def write_end() -> None:
            self._session.journal.write("end", exit_status=int(session.exitstatus))

        write_end()  # A conftest.py may leave by os._exit, to spare a framework its shutdown.
        if (yield).excinfo:
            self._session.journal.write("beyond-tests")
        write_end()
        self._config.add_cleanup(write_end)  # Other plugins may yet change the status.

    def _collect(self, ids: Iterable[str]) -> None:
        for test_id in ids:
            if test_id not in self._collected:
                self._collected.add(test_id)
                self._announce(test_id, collected=True)

    def _announce(self, test_id: str, collected: bool = False) -> None:
        key, rule = self._session.key(test_id), self._session.rule_index(test_id)
        self._session.journal.write("test", id=test_id, key=key, rule=rule, collected=collected)

    def _report(self, test_id: str, report: Any, place: dict[str, Any]) -> None:
        outcome, message, detail = report.outcome, "", ""
        if _failed(report):
            outcome = "failed"
            detail = _COLOUR.sub("", getattr(report, "hwmatrix_excused", None) or report.longreprtext)
            message = getattr(report, "hwmatrix_message", None) or _final_exception(detail)
        elif report.skipped and hasattr(report, "wasxfail"):
            outcome, message = "xfailed", re.sub("^reason: ", "", report.wasxfail)
        elif report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, (tuple, list)) else report.longrepr
            message = re.sub("^Skipped: ", "", str(reason))
        self._session.journal.write(
            "report",
            id=test_id,
            outcome=outcome,
            message=protocol.shorten(message, protocol.MESSAGE_LIMIT),
            detail=protocol.shorten(detail, protocol.DETAIL_LIMIT),
            crashed=_worker_crashed(report),
            time=monotonic(),
            **place,
        )

    def _place(self, path: str, line: int | None) -> dict[str, Any]:
        path = os.path.normpath(os.path.join(self._root, path))
        source = os.path.join(self._session.source, "")
        return {"file": path[len(source) :], "line": line} if path.startswith(source) else {}


def _arguments(config: Any) -> list[Any]:
    return [*config.invocation_params.args, *os.environ.get("PYTEST_ADDOPTS", "").split()]


def _versions_here(names: list[str]) -> dict[str, str]:
    """This may not be the cell's own Python, as under `uv run`."""
    if sys.version_info >= (3, 8):
        from importlib import metadata
    else:
        import importlib_metadata as metadata  # pytest needs it there too.
    versions = {}
    for name in names:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {name: version for name, version in versions.items() if version}


def _failed(report: Any) -> bool:
    return bool(report.failed) or hasattr(report, "hwmatrix_excused")


def _worker_crashed(report: Any) -> bool:
    return getattr(report, "when", None) == "???"  # xdist's word for it.


def _final_exception(text: str) -> str:
    """For reports that come with no exception, such as those of collection: pytest marks its lines with E."""
    blocks = re.findall(r"(?:^E(?: .*)?(?:\n|\Z))+", text, re.MULTILINE)
    if not blocks:
        return text.strip()
    block = re.sub(r"^E {0,3}", "", blocks[-1], flags=re.MULTILINE)
    start = re.search(r"^[\w.]+(: |$)", block, re.MULTILINE)
    return block[start.start() if start else 0 :].strip()
