"""Tests from any runner's JUnit XML, read as a stream so that a huge report takes little memory."""

import math
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from xml.parsers import expat

from orchestrator.agent.plugin.hwmatrix_pytest.protocol import DETAIL_LIMIT, MESSAGE_LIMIT, shorten
from orchestrator.judging.reported_test import Outcome, ReportedTest

_ROOTS = ("testsuites", "testsuite")
_FAILURES = ("failure", "error")
_TRACEBACK = "Traceback (most recent call last):"


class _NotJunit(Exception):
    pass


def read_junit(path: Path) -> tuple[list[ReportedTest] | None, str | None]:
    """The cases, each with its dotted name as key, and what stopped the reading. Other XML has neither."""
    reader = _Reader()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    parser.EntityDeclHandler = _refuse_entities
    head = b""
    try:
        with path.open("rb") as file:
            chunk = head = file.read(1 << 20)
            while chunk:
                parser.Parse(chunk)
                chunk = file.read(1 << 20)
            parser.Parse(b"", True)
    except _NotJunit:
        pass
    except OSError as error:
        return reader.cases, error.strerror
    except (expat.ExpatError, ValueError, LookupError) as error:
        if reader.is_junit or b"<testsuite" in head:
            return reader.cases, str(error)
    if reader.suite_failure and all(case.outcome != "failed" for case in reader.cases):
        reader.cases.append(reader.suite_failure)
    return reader.cases if reader.is_junit else None, None


def pytest_name(test_id: str, prefix: str) -> str:
    """The dotted name that pytest's --junitxml gives to a node id."""
    address, bracket, parameters = test_id.partition("[")
    path, *names = address.split("::")
    return ".".join(filter(None, [prefix, path.replace("/", ".").removesuffix(".py"), *names])) + bracket + parameters


def _refuse_entities(*_: object) -> None:
    raise ValueError("it declares entities")


class _Reader:
    def __init__(self) -> None:
        self.is_junit = False
        self.cases: list[ReportedTest] = []
        #: A failure that a suite declares for itself, as for a set-up that no case stands for.
        self.suite_failure: ReportedTest | None = None
        self._suite = "suite"
        self._case: dict[str, str] | None = None
        #: Of each kind of child of the case: the first one's attributes, and the text of all.
        self._children: dict[str, dict[str, str]] = {}
        self._texts: dict[str, str] = {}
        self._open: list[str] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self.is_junit and tag not in _ROOTS:
            raise _NotJunit
        self.is_junit = True
        if tag == "testcase":
            self._case, self._children, self._texts = attributes, {}, {}
        elif self._open[-1:] == ["testcase"]:
            self._children.setdefault(tag, attributes)
        elif tag in _ROOTS:
            self._suite = attributes.get("name") or self._suite
            if _number(attributes.get("failures", "")) + _number(attributes.get("errors", "")):
                self._fail_suite("the report counts a failure that none of its tests shows")
        elif tag in _FAILURES and self._open[-1] in _ROOTS:
            self._fail_suite(_message(attributes, "", ""))
        self._open.append(tag)

    def _fail_suite(self, message: str) -> None:
        message = shorten(message, MESSAGE_LIMIT)
        self.suite_failure = ReportedTest(id=self._suite, key=self._suite, outcome="failed", message=message)

    def text(self, text: str) -> None:
        if self._case is not None and (tag := self._open[-1]) in self._children:
            self._texts[tag] = shorten(self._texts.get(tag, "") + text, DETAIL_LIMIT)

    def end(self, tag: str) -> None:
        self._open.pop()
        if tag == "testcase" and self._case is not None:
            # An interrupted pytest leaves a case with no name.
            if self._case.get("name") or self._children:
                self.cases.append(self._test(self._case))
            self._case = None

    def _test(self, case: dict[str, str]) -> ReportedTest:
        name, group = case.get("name") or "unnamed", case.get("classname", "")
        dotted = f"{group}.{name}" if group else name
        outcome, message, detail = self._result(case.get("status", ""))
        return ReportedTest(
            id=name if group == name else dotted,  # CTest repeats the name.
            key=dotted,
            outcome=outcome,
            seconds=_number(case.get("time", "")),
            message=shorten(message.strip(), MESSAGE_LIMIT),
            detail=detail.strip(),
            file=case.get("file"),
            line=int(_number(case.get("line", ""))) or None,
        )

    def _result(self, status: str) -> tuple[Outcome, str, str]:
        output = self._texts.get("system-out", "") + self._texts.get("system-err", "")
        for tag in _FAILURES:
            if tag in self._children:
                text = self._texts.get(tag, "").strip()
                return "failed", _message(self._children[tag], text, output), text or output
        if status in ("fail", "failed"):
            return "failed", _message({}, "", output), output
        if (skipped := self._children.get("skipped")) is not None:
            reason = skipped.get("message") or self._texts.get("skipped", "")
            # CTest also writes "skipped" for a test that it could not start, and then fails.
            if status == "notrun" and reason and not reason.startswith("SKIP_"):
                return "failed", reason, output
            return "xfailed" if skipped.get("type") == "pytest.xfail" else "skipped", reason, ""
        return ("skipped", "disabled", "") if status in ("notrun", "disabled") else ("passed", "", "")


def _message(attributes: dict[str, str], text: str, output: str) -> str:
    message, kind = attributes.get("message", ""), attributes.get("type", "")
    if not text and output.strip():
        # CTest says only "Failed" or "SEGFAULT"; the error is in the output.
        return ": ".join(filter(None, [message, "\n".join(output.strip().splitlines()[-10:])]))
    if _TRACEBACK in text and not (message and message in text):
        # nose2 says only "test failure"; the exception follows the indented frames.
        lines = text.rpartition(_TRACEBACK)[2].splitlines()
        return "\n".join(dropwhile(lambda line: not line[:1].strip(), lines)) or message or text
    message = message or text
    return f"{kind}: {message}" if kind and not message.startswith(kind) else message or "failed"


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text.replace(",", ""))):
            return max(number, 0.0)
    return 0.0
