"""Finds the runs of pytest, unittest, doctest, GoogleTest and CTest in a log, by the summaries that they print."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from orchestrator.util.text import without_colours

_TIME = re.compile(r"(?m)^\[?(?:[\d-]{10}[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]?(?: |$)")
#: As hwmatrix and torchrun write it.
_RANK = re.compile(r"\[(?:rank |default)(\d{1,9})\][ :]")

_NO_SUMMARY = "no summary, as it ended before it had finished"
_COUNT = r"\d{1,9} [a-z ]{1,20}"
_PYTEST = re.compile(
    r"(?m)= (?P<heading>test session starts|FAILURES|ERRORS|PASSES|short test summary info) =+$"
    rf"|^(?P<rule>=+ )?(?P<counts>(?:{_COUNT}, ){{0,18}}(?:{_COUNT}|no tests ran)) in \d+\.\d+ ?s"
)
_PYTEST_FAILURE = re.compile(r"(?m)= short test summary info =+\n(?:[^=\n].*\n)*?((?:FAILED|ERROR) .*)")
_DOCTEST = re.compile(r"(?m)^\*\*\*Test Failed\*\*\* (?P<failed>\d{1,9}) failures?\b.*")
_UNITTEST = re.compile(
    r"(?m)^Ran (?P<total>\d{1,9}) tests? in \d+\.\d+s\n+(?P<verdict>(?:OK|FAILED|NO TESTS RAN)(?: \(.*\))?)$"
)
_UNITTEST_PASS = re.compile(r"(?m)(?: \.\.\. |^)ok$|^[.sxEF]+$")
_GTEST_START = re.compile(r"(?m)^\[=+\] Running \d+ tests? from .*")
_GTEST = re.compile(
    r"(?m)^\[=+\] (?P<line>(?P<total>\d{1,9}) tests? from \d+ test \w+ ran)\..*"
    r"(?P<counts>(?:\n+(?:\[  (?:PASSED |SKIPPED|FAILED ) \]|  YOU HAVE \d+ DISABLED).*)*)"
)
_CTEST_START = re.compile(r"(?m)^Test project /.*")
_CTEST = re.compile(
    r"(?m)^(?:\d+% tests passed(?:, (?P<failed>\d{1,9}) tests? failed)? out of (?P<total>\d{1,9})"
    r"|No tests were found!!!|No test configuration file found!|(?P<listing>Total Tests: \d+))$"
)
_CTEST_TEST = re.compile(r"(?m)^ *\d+/\d+ +Test +#(?P<number>\d+): .*")
_NOT_FOUND = re.compile(
    r"\b(pytest|py\.test|ctest)\W?: (?:(?:command )?not found|No such file|Permission denied|cannot execute"
    r"|\S+ bad interpreter)|(?:: No module named '?|Failed to spawn: `|Command not found: )(pytest)\b'?"
)


class Summary(NamedTuple):
    """One run of a test runner."""

    runner: str
    #: Its own words for how it ended.
    line: str
    #: Not counting those that were skipped.
    ran: int = 0
    skipped: int = 0
    failed: int = 0
    #: Whether it was one shard of several, which may be dealt no test.
    is_shard: bool = False
    #: What it printed about its failures.
    reports: tuple[str, ...] = ()
    #: For a pytest that printed no summary, which the plugin's journal knows better.
    is_guess: bool = False


class Printed(NamedTuple):
    """What one rank printed, or a cell with no ranks."""

    summaries: list[Summary]
    #: The text that is no part of a run of pytest or CTest.
    rest: str
    rank: int | None = None


def read_output(output: str) -> list[Printed]:
    """Whatever CTest or pytest quotes from its tests is theirs to judge, since tests may run a runner themselves."""
    printed = []
    for rank, text in _by_rank(_TIME.sub("", without_colours(output).replace("\r\n", "\n"))).items():
        of_ctest, text = _ctest_runs(text)
        of_pytest, text = _pytest_runs(text)
        others = [*_unittest_runs(text), *_doctest_runs(text), *_gtest_runs(text)]
        printed.append(Printed([*of_ctest, *of_pytest, *others], text, rank))
    return printed


def runners_not_found(output: str) -> dict[str, str]:
    """By runner, the words with which a shell or Python said that it could not start it."""
    found = _NOT_FOUND.finditer("\n".join(line for line in output.split("\n") if "test" in line and ": " in line))
    return {"CTest" if match[1] == "ctest" else "pytest": match[0].strip(": ") for match in found}


def _by_rank(output: str) -> dict[int | None, str]:
    if not _RANK.search(output):
        return {None: output}
    lines: dict[int | None, list[str]] = defaultdict(list)
    for line in output.split("\n"):
        prefix = _RANK.match(line)
        lines[int(prefix[1]) if prefix else None].append(line[prefix.end() :] if prefix else line)
    return {rank: "\n".join(own) for rank, own in lines.items()}


def _pytest_runs(text: str) -> tuple[list[Summary], str]:
    summaries, rest = [], []
    headings: list[re.Match[str]] = []
    position = 0
    for found in _PYTEST.finditer(text):
        if found["heading"]:
            if found["heading"] == "test session starts" or not headings:
                headings.append(found)
            continue
        # Under -q there is neither a heading at the start nor a rule around the summary.
        if headings and headings[-1]["heading"] == "test session starts" and not found["rule"]:
            continue
        start = headings.pop().start() if headings else found.start()
        if not headings and (summary := _pytest_summary(found, text[start : found.end()])):
            summaries.append(summary)
            rest.append(text[position:start])
            position = found.end()
    if headings and (summary := _pytest_without_summary(text[headings[0].start() :], headings)):
        summaries.append(summary)
    return summaries, "".join([*rest, text[position:]])


def _pytest_without_summary(report: str, headings: list[re.Match[str]]) -> Summary | None:
    """It prints none under -qq, nor if it dies."""
    if failure := _PYTEST_FAILURE.search(report):
        return Summary("pytest", failure[1], failed=1, reports=(report,), is_guess=True)
    if any(heading["heading"] == "test session starts" for heading in headings):
        return Summary("pytest", _NO_SUMMARY, failed=1, reports=(report,), is_guess=True)
    return None


def _pytest_summary(found: re.Match[str], report: str) -> Summary | None:
    counts = {word: int(number) for number, word in re.findall(r"(\d+) ([a-z]+)", found["counts"])}
    failed = counts.get("failed", 0) + counts.get("error", 0) + counts.get("errors", 0)
    ran = failed + sum(counts.get(word, 0) for word in ("passed", "xfailed", "xpassed"))
    is_empty = found["counts"] == "no tests ran" or "skipped" in counts or "deselected" in counts
    # Other programs count errors too.
    is_bare = report == found[0] and not found["rule"]
    if not (ran or is_empty) or (is_bare and counts.keys() & {"error", "errors"} and len(counts) == 1):
        return None
    return Summary("pytest", found["counts"], ran, counts.get("skipped", 0), failed, reports=(report,))


def _unittest_runs(text: str) -> Iterator[Summary]:
    start = 0
    for found in _UNITTEST.finditer(text):
        report, start = text[start : found.end()], found.end()
        total, skipped = int(found["total"]), _number(r"skipped=(\d{1,9})", found["verdict"])
        ran = max(0, total - skipped)
        if skipped and not ran:
            # A skipped class or subtest is counted as skipped, but not as a test.
            ran = min(total, sum(mark[-2:] == "ok" or "." in mark for mark in _UNITTEST_PASS.findall(report)))
        failed = int(found["verdict"].startswith("FAILED"))
        if failed:
            counts = re.findall(r"(?:\(|, )(?:failures|errors)=(\d{1,9})", found["verdict"])
            failed = max(failed, sum(map(int, counts)))
        line = f"Ran {total} tests: {found['verdict']}"
        yield Summary("unittest", line, max(ran, min(failed, total)), skipped, failed, reports=(report,))


def _doctest_runs(text: str) -> Iterator[Summary]:
    """It is silent when all pass, and `testmod()` exits 0 either way."""
    start = 0
    for found in _DOCTEST.finditer(text):
        report, start = text[start : found.end()], found.end()
        yield Summary("doctest", found[0], failed=int(found["failed"]), reports=(report,))


def _gtest_runs(text: str) -> Iterator[Summary]:
    start = 0
    for found in _GTEST.finditer(text):
        report, counts, start = text[start : found.end()], found["counts"], found.end()
        yield from _unfinished("GoogleTest", report, list(_GTEST_START.finditer(report)))[:-1]
        total = int(found["total"])
        skipped = _number(r"\[  SKIPPED \] (\d{1,9}) tests?\b", counts)
        # --gtest_brief gives no count of failures, and that of a whole suite is no test's.
        failed = total - skipped - _number(r"\[  PASSED  \] (\d{1,9}) test", counts) if "PASSED" in counts else 0
        failed = max(failed, int("[  FAILED  ]" in counts))
        yield Summary(
            "GoogleTest",
            f"{found['line']}, {failed} failed" if failed else found["line"],
            ran=total - skipped,
            skipped=skipped + _number(r"YOU HAVE (\d{1,9}) DISABLED", counts),
            failed=failed,
            is_shard="Note: This is test shard" in report and "Note: Google Test filter" not in report,
            reports=(report,),
        )
    yield from _unfinished("GoogleTest", text, list(_GTEST_START.finditer(text, start)))


def _ctest_runs(text: str) -> tuple[list[Summary], str]:
    summaries, rest = [], []
    position = 0
    for found in _CTEST.finditer(text):
        starts = list(_CTEST_START.finditer(text, position, found.start()))
        summaries += _unfinished("CTest", text[: found.start()], starts)[:-1]
        start = starts[-1].start() if starts else found.start()
        rest.append(text[position:start])
        report, position = text[start : found.end()], found.end()
        if not found["listing"]:
            total, failed = int(found["total"] or 0), int(found["failed"] or 0)
            skipped, disabled = report.count("***Skipped"), report.count("***Not Run (Disabled)")
            reports = _ctest_failures(report) if failed else ()
            summaries.append(Summary("CTest", found[0], total - skipped, skipped + disabled, failed, reports=reports))
    summaries += _unfinished("CTest", text, list(_CTEST_START.finditer(text, position)))
    return summaries, "".join([*rest, text[position:]])


def _ctest_failures(report: str) -> tuple[str, ...]:
    """A failed test's output follows its line under --output-on-failure, and bears its number under -V."""
    lines = list(_CTEST_TEST.finditer(report))
    reports = []
    for line, following in zip(lines, [*(line.start() for line in lines[1:]), len(report)], strict=False):
        if "***" in line[0] and not re.search(r"\*\*\*(?:Skipped|Not Run \(Disabled\))", line[0]):
            numbered = re.findall(rf"(?m)^{line['number']}: (.*)", report)
            reports.append("\n".join([line[0], *numbered]) if numbered else report[line.start() : following])
    return tuple(reports) or (report,)


def _unfinished(runner: str, text: str, starts: list[re.Match[str]]) -> list[Summary]:
    """For runs that began there and have no summary."""
    bounds = [*(start.start() for start in starts), len(text)]
    return [Summary(runner, _NO_SUMMARY, failed=1, reports=(text[start:end],)) for start, end in pairwise(bounds)]


def _number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    return int(found[1]) if found else 0
