"""Reads the journals of the agent and of each pytest run, which are untrusted and may be cut anywhere."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest import protocol
from orchestrator.judging.reported_test import Outcome, ReportedTest
from orchestrator.packages.installed import Installed
from orchestrator.results.record import Tally

_LINE_LIMIT = 1 << 22
_STACK_LIMIT = 1 << 18
#: Characters of tracebacks kept from one journal; past them a failure keeps only its message.
_DETAIL_BUDGET = 8 << 20
_PYTEST_FRAME = re.compile(r'\n  File "[^"\n]*/(?:_pytest|pluggy|xdist|execnet|hwmatrix_pytest)/.*')
_MOST_FAILURES = 50
#: pytest adds this to the failures of a test's subtests.
_OF_SUBTESTS = re.compile(r"contains \d+ failed subtests?")
#: Why a pytest had no test: its files skipped themselves, other shards got them, or -m, -k or --test left none.
WhyEmpty = Literal["skipped", "elsewhere", "marker", "keyword", "unmatched"]
#: How the stacks that are taken at the `test_timeout` begin.
_TIME_WAS_UP = re.compile(r"Timeout \([^)\n]*\)!\n?")
_Count = Annotated[int, Meta(ge=0)]
#: Within one run of one test, a later report replaces an earlier one only if it is worse.
_SEVERITY: dict[Outcome, int] = {"not-run": 0, "passed": 1, "skipped": 2, "xfailed": 3, "failed": 4}


class Event(Struct, kw_only=True):
    """The fields of every kind of event."""

    event: str
    id: str = ""
    key: str = ""
    rule: _Count | None = None
    collected: bool = False
    outcome: Literal["passed", "failed", "skipped", "xfailed"] = "failed"
    message: str = ""
    detail: str = ""
    file: str | None = None
    line: int | None = None
    crashed: bool = False
    seconds: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    time: float = 0.0
    command: _Count = 0
    rank: _Count | None = None
    collect_only: bool = False
    leaks_output: bool = False
    junit_prefix: str = ""
    args: tuple[int, ...] = ()
    exit_status: int | None = None
    passed: bool = False
    output: str | None = None
    stopped: tuple[int, ...] = ()
    path: str = ""
    text: str = ""
    why: WhyEmpty | None = None
    python: str | None = None
    packages: dict[str, str] = {}
    found: Tally = Tally()
    taken: Tally = Tally()


def read_events(path: Path, problems: list[str]) -> Iterator[Event]:
    """A last line that was cut is what a kill leaves; any other bad line may have been a failure."""
    damaged = False
    try:
        with path.open("rb") as file:
            while line := file.readline(_LINE_LIMIT):
                try:
                    yield _decode(line)
                except (ValueError, RecursionError):
                    damaged |= line.endswith(b"\n") or len(line) == _LINE_LIMIT
    except OSError:
        damaged = True
    if damaged:
        problems.append(f"the record {path.name} is damaged, so tests may be missing")


def _decode(line: bytes) -> Event:
    try:
        return msgspec.json.decode(line, type=Event)
    except msgspec.DecodeError:
        # Bytes that were not UTF-8 reach exceptions as lone surrogates, which only the standard library reads.
        mended = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        return msgspec.json.decode(mended, type=Event)


@dataclass
class PytestRun:
    header: Event
    exit_status: int | None = None
    collected: int = 0
    why_empty: WhyEmpty | None = None
    failed_beyond_tests: bool = False
    installed: Installed | None = None
    dealt: tuple[Tally, Tally] | None = None
    poisoned_by: str | None = None
    #: The keys of the tests that it collected and left out, since they were done.
    left_out: set[str] = field(default_factory=set)
    tests: dict[str, ReportedTest] = field(default_factory=dict)
    failed_at: dict[str, float] = field(default_factory=dict)
    _running: set[str] = field(default_factory=set)
    _detail_left: int = _DETAIL_BUDGET

    def take(self, event: Event) -> None:
        test = self.tests.get(event.id)
        if event.event == "end":
            self.exit_status = event.exit_status
        elif event.event == "empty":
            self.why_empty = event.why
        elif event.event == "beyond-tests":
            self.failed_beyond_tests = True
        elif event.event == "dealt":
            self.dealt = event.found, event.taken
        elif event.event == "poisoned":
            self.poisoned_by = event.id
        elif event.event == "done":
            self.left_out.add(event.key)
        elif event.event == "installed":
            self.installed = Installed(event.python, packages=event.packages)
        elif event.event == "test" and test is None:
            self.collected += event.collected
            self.tests[event.id] = ReportedTest(
                id=event.id,
                key=event.key,
                outcome="not-run",
                rule=event.rule,
                only_listed=self.header.collect_only,
                is_group=not event.collected,
                rank=self.header.rank,
            )
        elif test is not None:
            self.tests[event.id] = self._advance(test, event)

    def _advance(self, test: ReportedTest, event: Event) -> ReportedTest:
        if event.event == "start":
            self._running.add(test.id)
            return test if test.file else replace(test, file=event.file, line=event.line)
        if event.event == "finish":
            self._running.discard(test.id)
            return replace(test, seconds=test.seconds + event.seconds)
        if event.event != "report":
            return test
        if event.outcome == test.outcome == "failed":
            return self._failed_again(test, event)
        return self._reported(test, event) if _SEVERITY[event.outcome] > _SEVERITY[test.outcome] else test

    def _failed_again(self, test: ReportedTest, event: Event) -> ReportedTest:
        if event.crashed:
            return replace(self._reported(test, event), also=tuple(test.failures))
        is_known = any(failure.message == event.message for failure in test.failures)
        if is_known or _OF_SUBTESTS.fullmatch(event.message) or len(test.also) > _MOST_FAILURES:
            return test
        if len(test.also) == _MOST_FAILURES:  # No pattern knows these words, so what goes unread is not retried.
            event = replace(event, message="and more failures than are kept", detail="")
        return replace(test, also=(*test.also, replace(self._reported(test, event), also=())))

    def _reported(self, test: ReportedTest, event: Event) -> ReportedTest:
        if event.outcome == "failed":
            self.failed_at.setdefault(test.id, event.time)
        if event.file:
            test = replace(test, file=event.file, line=event.line)
        self._detail_left -= len(event.detail)
        detail = event.detail if self._detail_left > 0 else ""
        return replace(test, outcome=event.outcome, message=event.message, detail=detail, crashed=event.crashed)

    def close(self, stack_files: list[Path]) -> None:
        for test_id in self._running:
            test = self.tests[test_id]
            self.tests[test_id] = replace(test, outcome="running", detail="", also=tuple(test.failures))
        for test in self.tests.values():
            if test.crashed or test.outcome == "running":
                stack, limits = _TIME_WAS_UP.subn("", _stack_of(test.id, stack_files))
                detail = "\n".join(filter(None, [test.detail, stack]))
                self.tests[test.id] = replace(test, detail=detail, hung=limits > 0)


def read_pytest_runs(records: list[Path], problems: list[str]) -> list[PytestRun]:
    runs = []
    for path in records:
        if not (path.name.startswith(protocol.SESSION_PREFIX) and path.suffix == ".jsonl"):
            continue
        events = read_events(path, problems)
        if header := _header(events):
            run = PytestRun(header)
            for event in events:
                run.take(event)
            run.close([p for p in records if p.suffix == protocol.STACK_SUFFIX and p.name.startswith(f"{path.stem}.")])
            runs.append(run)
    return runs


def _header(events: Iterator[Event]) -> Event | None:
    """The start of the session, or else of a pytest that never got that far. `pytest --help` has neither."""
    launch = None
    for event in events:
        if event.event == "session":
            return event
        launch = event if event.event == "launch" else None
    return launch


def _stack_of(test_id: str, stack_files: list[Path]) -> str:
    for path in stack_files:
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _STACK_LIMIT))
            _, found, rest = file.read(_STACK_LIMIT).rpartition(protocol.stack_heading(test_id))
            if found and (stack := rest.partition(protocol.STACK_HEADING)[0].decode(errors="replace").strip()):
                return protocol.shorten(_PYTEST_FRAME.sub("", stack), protocol.DETAIL_LIMIT)
    return ""
