"""What happened in one container, as told by the files that it left in $HWMATRIX_OUT."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest import protocol
from orchestrator.judging.journals import Event, PytestRun, WhyEmpty, read_events, read_pytest_runs
from orchestrator.judging.junit import pytest_name, read_junit
from orchestrator.judging.ranks import forget_the_aftermath, merge_ranks, merge_reports
from orchestrator.judging.reported_test import JUNIT_KEY, Outcome, ReportedTest
from orchestrator.packages.installed import Installed
from orchestrator.results.record import Tally


class Session(Struct, frozen=True, kw_only=True):
    """One run of pytest, on one rank."""

    #: None if it never finished.
    exit_status: int | None
    #: Not counting the deselected.
    collected: int
    collect_only: bool
    #: The index of the command that ran it.
    command: int
    #: False if it failed before collection: on its options, say, or on a conftest.py.
    began: bool
    rank: int | None = None
    has_failure: bool = False
    #: Under -q -s, nothing in the log sets its tests' output apart from that of a script.
    leaks_output: bool = False
    why_empty: WhyEmpty | None = None
    #: Its Python, and those of the packages that the cell's id names.
    installed: Installed | None = None
    #: Whether a plugin failed it, as for too little coverage.
    failed_beyond_tests: bool = False
    #: The test after which it stopped, since the GPU had become unusable for the process.
    poisoned_by: str | None = None
    #: Its arguments, as `protocol.mark_of` gives them.
    args: tuple[int, ...] = ()
    #: In a chunk: the tests that it collected, and those that it took.
    dealt: tuple[Tally, Tally] | None = None


class LaterRank(NamedTuple):
    """A rank that failed by itself, but not first."""

    rank: int | None
    exit_code: int | None
    output: str


class NodeRecords(NamedTuple):
    """What one of several nodes says of its own end."""

    #: `absent` or `lost` if it was for want of a peer, `stopped` for a signal or the time limit, and None if it
    #: ended by itself or was killed.
    stop: str | None = None
    reason: str = ""
    canary_failed: bool = False
    installed: Installed | None = None


class JobRecords(Struct, frozen=True, kw_only=True):
    timed_out: bool = False
    canary: Literal["passed", "failed"] | None = None
    #: How many commands exited with 0.
    commands_finished: int = 0
    #: The end of the output of the canary that failed, or of the rank that failed first.
    failed_output: str | None = None
    failed_rank: int | None = None
    #: The keys of tests that failed on one rank, while another waited for it there until the job was ended.
    stranded_in: frozenset[str] = frozenset()
    later_ranks: tuple[LaterRank, ...] = ()
    #: What the cell's Python had when the commands had ended, if its id names any version.
    installed: Installed | None = None
    #: By the path of each virtual environment in the source, its versions of the packages that the id names.
    venvs: dict[str, dict[str, str]] = {}
    sessions: tuple[Session, ...] = ()
    tests: tuple[ReportedTest, ...] = ()
    #: The keys of those that were collected and left out, since they were done.
    left_out: frozenset[str] = frozenset()
    #: Why the environment cannot do what the cell's settings ask.
    unfit: str | None = None
    #: Whether there is JUnit XML, even with no test in it.
    has_report: bool = False
    #: Why `tests` may be incomplete.
    problems: tuple[str, ...] = ()
    #: Empty for a job on one node.
    nodes: tuple[NodeRecords, ...] = ()


class _Files(NamedTuple):
    """What one $HWMATRIX_OUT holds."""

    events: list[Event]
    runs: list[PytestRun]
    reports: list[list[ReportedTest]]
    problems: list[str]
    installed: Installed | None


def read_records(*outs: Path) -> JobRecords:
    """From the folder of each node."""
    files = list(map(_read, outs))
    return _of_all_nodes(files) if len(files) > 1 else gather_records(*files[0])


def _read(out: Path) -> _Files:
    problems: list[str] = []
    records = list(_plain_files(out / protocol.RECORDS))
    journal, inventory = (out / protocol.RECORDS / name for name in (protocol.AGENT_JOURNAL, protocol.INSTALLED))
    events = list(read_events(journal, problems)) if journal in records else []
    problems += [event.text for event in events if event.event == "problem"]
    runs = read_pytest_runs(records, problems)
    stale = {out / event.path for event in events if event.event == "stale"}
    reports = _read_reports([path for path in artifacts(out) if path not in stale], out, problems)
    return _Files(events, runs, reports, problems, _installed(inventory) if inventory in records else None)


def _of_all_nodes(nodes: Sequence[_Files]) -> JobRecords:
    """As if their ranks had run on one. A command or a canary has passed only if it has on every node."""
    own = [gather_records(node.events, []) for node in nodes]
    ends = []
    for node, records in zip(nodes, own, strict=True):
        stop = next((event for event in node.events if event.event in ("absent", "lost", "stopped")), None)
        kind, reason = (stop.event, stop.text) if stop else (None, "")
        ends.append(NodeRecords(kind, reason, records.canary == "failed", node.installed))
        for run in node.runs if stop and not records.timed_out else ():
            forget_the_aftermath(run, is_to_blame=kind == "stopped")
    canaries = {records.canary for records in own}
    together = gather_records(
        [event for node in nodes for event in node.events],
        [run for node in nodes for run in node.runs],
        merge_reports([node.reports for node in nodes]),
        [f"on node {number}: {problem}" for number, node in enumerate(nodes) for problem in node.problems],
    )
    return replace(
        together,
        canary="failed" if "failed" in canaries else "passed" if canaries == {"passed"} else None,
        commands_finished=min(records.commands_finished for records in own),
        later_ranks=tuple(dict.fromkeys(together.later_ranks)),
        venvs={f"{path} of node {n}": found for n, records in enumerate(own) for path, found in records.venvs.items()},
        nodes=tuple(ends),
    )


def gather_records(
    of_agent: Sequence[Event],
    runs: list[PytestRun],
    reports: Sequence[list[ReportedTest]] = (),
    problems: Sequence[str] = (),
    installed: Installed | None = None,
) -> JobRecords:
    """From what the files hold: the agent's journal, those of pytest, and the JUnit reports."""
    events: dict[str, list[Event]] = defaultdict(list)
    for event in of_agent:
        events[event.event].append(event)
    failure = next(iter(events["ranks"]), None)
    given_up = [event.rank for event in events["given-up"] if event.rank is not None]
    if failure:
        failure = replace(failure, stopped=(*failure.stopped, *given_up))
    tests = merge_ranks(runs, failure) + _junit_tests(reports, runs)
    canary = next(iter(events["canary"]), None)
    return JobRecords(
        timed_out=bool(events["timeout"]),
        canary=None if canary is None else "passed" if canary.passed else "failed",
        commands_finished=len(events["command"]),
        failed_output=next((e.output for e in events["canary"] + events["ranks"] if e.output is not None), None),
        failed_rank=failure.rank if failure else None,
        stranded_in=frozenset(event.key for event in events["given-up"]),
        later_ranks=tuple(LaterRank(e.rank, e.exit_status, e.output or "") for e in events["later-rank"]),
        installed=installed,
        venvs={event.path: event.packages for event in events["venv"]},
        sessions=tuple(map(_session, runs)),
        tests=tuple(tests),
        left_out=frozenset(key for run in runs for key in run.left_out),
        unfit=next((event.text for event in events["unfit"]), None),
        has_report=bool(reports),
        problems=tuple(problems),
    )


def done_file(keys: Collection[str]) -> dict[str, bytes]:
    """For `Job.files`: the tests that a fresh container is to leave out."""
    return {f"{protocol.RECORDS}/{protocol.DONE}": json.dumps(sorted(keys)).encode()} if keys else {}


def artifacts(out: Path) -> list[Path]:
    """The plain files that the cell left for the user."""
    return [path for path in _plain_files(out) if path.relative_to(out).parts[0] != protocol.RECORDS]


def _session(run: PytestRun) -> Session:
    return Session(
        exit_status=run.exit_status,
        collected=run.collected,
        collect_only=run.header.collect_only,
        command=run.header.command,
        began=run.header.event == "session",
        rank=run.header.rank,
        has_failure=any(test.failures for test in run.tests.values()),
        leaks_output=run.header.leaks_output,
        why_empty=run.why_empty,
        failed_beyond_tests=run.failed_beyond_tests,
        installed=run.installed,
        dealt=run.dealt,
        poisoned_by=run.poisoned_by,
        args=run.header.args,
    )


def _installed(path: Path) -> Installed | None:
    """None if the job was stopped while it wrote the file."""
    with suppress(OSError, ValueError):
        if printed := path.read_bytes():
            return Installed.read(printed)
    return None


def _plain_files(top: Path) -> Iterator[Path]:
    if top.is_symlink() and top.name == protocol.RECORDS:
        return
    for folder, folders, names in os.walk(top):
        folders.sort()
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if os.path.isfile(path) and not os.path.islink(path))


def _read_reports(files: list[Path], out: Path, problems: list[str]) -> list[list[ReportedTest]]:
    reports = []
    for path in (path for path in files if path.suffix.lower() == ".xml"):
        cases, problem = read_junit(path)
        if problem:
            problems.append(f"{path.relative_to(out)} is not readable JUnit XML: {problem}")
        if cases is not None:
            reports.append(cases)
    return reports


def _junit_tests(reports: Sequence[list[ReportedTest]], runs: list[PytestRun]) -> list[ReportedTest]:
    """The cases that no journal has told of. Names tell, since reports get moved, renamed and merged."""
    if not reports:
        return []
    known: dict[str, set[Outcome]] = defaultdict(set)
    for run in runs:
        for test in run.tests.values():
            known[pytest_name(test.id, run.header.junit_prefix)].add(test.outcome)
    tests = []
    occurrences: Counter[str] = Counter()
    for cases in reports:
        for case in cases:
            outcomes = known.get(case.key)
            # A failure that no journal has came from a pytest without the plugin.
            if outcomes and (case.outcome != "failed" or outcomes & {"failed", "running"}):
                continue
            tests.append(replace(case, key=f"{JUNIT_KEY}{occurrences[case.id]}:{case.id}"))
            occurrences[case.id] += 1
    return tests
