"""Finds the failures in a log: those that pytest, unittest and GoogleTest report, and Python's tracebacks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

_TRACEBACK = re.compile(r"Traceback \(most recent call last\):$")
_FRAME = re.compile(r'\s*File "[^"]*", line \d+')
_TOP_FRAME = re.compile(r'\s*File "[^"]*", line \d+, in (?:<module>|_run_module_as_main)$')
_EXCEPTION = re.compile(r"(?:[\w<>]+\.)*(?:[A-Z_]\w*|gaierror|timeout|error)(?::|$)")
_CAUSED = "The above exception was the direct cause"
_INTERRUPTED = "During handling of the above exception"

_PYTEST_PART = re.compile(r"=+ (.+?) =+$")
_PYTEST_TEST = re.compile(r"_+ (?!_ )\S.* _+$")
_PYTEST_CAPTURED = re.compile(r"-+ Captured .+ -+$")
_PYTEST_SUMMARY = re.compile(
    r"(?:FAILED|ERROR) (?:\[[\d.]+s\] )?(?=\S*(?:\.py|::))[^\s\[]+(?:\[.*?\](?= - |$))?(?: - (.*))?$"
)
_PYTEST_COUNTS = re.compile(r"=* ?(?:\d+ \w+, )*\d+ (?:failed|errors?)(?:, \d+ \w+)* in [\d.]+ ?s")
_PYTEST_PROGRESS = re.compile(r"\S+::.* FAILED\b|\[gw\d+\] .*FAILED |\S+\.py [.sxXE]*F[.sxXEF]*(?:\s|$)")
_UNITTEST_TEST = re.compile(r"(?:FAIL|ERROR)(?: \[[\d.]+s\])?: \S+ \(.*\)|(?:FAIL|ERROR): [\w.]*test[\w.]*$")
_UNITTEST_END = re.compile(r"Ran \d+ tests? in |={60,}$")
_UNITTEST_PROGRESS = re.compile(r".* \.\.\. FAIL$")
_GTEST_FAILURE = re.compile(r"(?:\S+:\d+|unknown file): Failure$")
_GTEST_FAILED = re.compile(r"\[  FAILED  \] ")
_GTEST_THROWN = re.compile(r'C\+\+ exception with description "')
# Go, TAP, Cargo, Catch2 and Jest.
_OTHER_FAILED = re.compile(r"\s*--- FAIL: |not ok \d|test result: FAILED|\S+:\d+: FAILED:|Tests: +\d+ failed")


@dataclass(frozen=True)
class ParsedException:
    """An exception as it was printed, from the line that names its type."""

    lines: list[str]
    #: The innermost frame of its traceback.
    frame: str = ""
    #: The whole of its traceback, and of those that led to it.
    trace: Sequence[str] = ()
    #: The exception that was being handled when it was raised.
    origin: "ParsedException | None" = None
    #: Whether it was raised `from` its origin. If not, it may be a bug in the handler.
    on_purpose: bool = False
    #: Whether the test runner itself says that a check failed.
    compared: bool = False


def failed_tests(lines: list[str]) -> list[ParsedException]:
    """One for each failure that a test runner explained."""
    return [*_pytest_failures(lines), *_unittest_failures(lines), *_gtest_failures(lines)]


def reported(message: list[str], trace: list[str]) -> ParsedException:
    """A failure from a journal or a JUnit report, which give its message apart from its traceback."""
    return replace(_pytest_exception(trace) or ParsedException([]), lines=message, trace=trace)


def sign_of_failed_test(lines: list[str]) -> str | None:
    """A runner's line saying that a test failed, which is all there is when it died before its report."""
    signs = (_PYTEST_COUNTS, _PYTEST_PROGRESS, _UNITTEST_PROGRESS, _GTEST_FAILED, _OTHER_FAILED)
    return next((line for line in reversed(lines) if any(sign.match(line) for sign in signs)), None)


def tracebacks(lines: list[str]) -> list[ParsedException]:
    """The last exception of each chain, with everything that follows it up to the next traceback."""
    found: list[ParsedException] = []
    for block in _blocks(lines, _openings(lines)):
        raised = _raised_in(block)
        if raised is None:
            continue
        link = _link(found[-1].lines) if found else None
        if link is not None:
            earlier = found.pop()
            origin = replace(earlier, lines=earlier.lines[:link])
            trace = [*origin.trace, *raised.trace]
            raised = replace(raised, origin=origin, on_purpose=_CAUSED in earlier.lines[link], trace=trace)
        found.append(raised)
    return found


def was_uncaught(raised: ParsedException) -> bool:
    """A traceback that a handler prints starts at that handler, and not at the top of the program."""
    return any(_TRACEBACK.search(line) and _TOP_FRAME.match(frame) for line, frame in pairwise(raised.trace))


def _openings(lines: list[str]) -> list[int]:
    """A traceback that has lost its head starts at its first frame."""
    starts = [index for index, line in enumerate(lines) if _TRACEBACK.search(line)]
    first_frame = next((index for index, line in enumerate(lines) if _FRAME.match(line)), None)
    if first_frame is not None and (not starts or first_frame < starts[0]):
        starts.insert(0, first_frame)
    return starts


def _blocks(lines: list[str], starts: list[int]) -> Iterator[list[str]]:
    return (lines[start:end] for start, end in pairwise([*starts, len(lines)]))


def _raised_in(block: list[str]) -> ParsedException | None:
    frame, depth = "", 0
    for index, line in enumerate(block):
        if _FRAME.match(line):
            frame, depth = line, _indent(line)
        elif frame and _indent(line) <= depth and _EXCEPTION.match(line.lstrip()):
            return ParsedException([line.lstrip(), *block[index + 1 :]], frame, block[:index])
    return None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _link(lines: list[str]) -> int | None:
    return next((index for index, line in enumerate(lines) if _CAUSED in line or _INTERRUPTED in line), None)


def _pytest_failures(lines: list[str]) -> list[ParsedException]:
    explained = [raised for section in _pytest_sections(lines) if (raised := _pytest_exception(section))]
    listed = [ParsedException([match[1] or line]) for line in lines if (match := _PYTEST_SUMMARY.match(line))]
    # The short summary cuts messages at the terminal's width, so it only serves where sections are missing.
    return explained if len(explained) >= len(listed) else explained + listed


def _pytest_sections(lines: list[str]) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    # The head of the log may be gone, and with it the title of the first section.
    in_failures = reading = True
    for line in lines:
        if part := _PYTEST_PART.match(line):
            in_failures, reading = part[1] in ("FAILURES", "ERRORS"), False
        elif in_failures and _PYTEST_TEST.match(line):
            sections.append([])
            reading = True
        elif _PYTEST_CAPTURED.match(line):
            reading = False
        elif reading:
            sections[-1].append(line)
    headless, *titled = sections
    return [headless, *titled] if any(line.startswith("E   ") for line in headless) else titled


def _pytest_exception(section: list[str]) -> ParsedException | None:
    raised: ParsedException | None = None
    origin: ParsedException | None = None
    on_purpose = False
    for previous, line in pairwise(["", *section]):
        if line.startswith((_CAUSED, _INTERRUPTED)):
            origin, on_purpose = raised, line.startswith(_CAUSED)
        elif _is_marked(line):
            if raised is None or not _is_marked(previous):
                raised = ParsedException([], trace=section, origin=origin, on_purpose=on_purpose)
            raised.lines.append(line[1:].strip())
    if raised is not None:
        return raised
    native = tracebacks(section)
    text = [line for line in section if line]
    return native[-1] if native else ParsedException(text) if text else None


def _is_marked(line: str) -> bool:
    return line == "E" or line.startswith("E   ")


def _unittest_failures(lines: list[str]) -> Iterator[ParsedException]:
    starts = [index for index, line in enumerate(lines) if _UNITTEST_TEST.match(line)]
    for block in _blocks(lines, starts):
        report = list(takewhile(lambda line: not _UNITTEST_END.match(line), block))
        if found := tracebacks(report):
            yield found[-1]
        elif block[0].startswith("FAIL"):
            yield ParsedException(block[:1], compared=True)


def _gtest_failures(lines: list[str]) -> Iterator[ParsedException]:
    starts = [index for index, line in enumerate(lines) if _GTEST_FAILURE.match(line)]
    for block in _blocks(lines, starts):
        text = list(takewhile(lambda line: not _GTEST_FAILED.match(line), block[1:])) or block
        yield ParsedException(text, compared=not _GTEST_THROWN.match(text[0]))
