"""Tests from any runner's JUnit XML, read as a stream so that a huge report takes little memory."""

import codecs
import math
import re
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from xml.parsers import expat

from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest.protocol import DETAIL_LIMIT, MESSAGE_LIMIT, shorten
from orchestrator.judging.reported_test import Outcome, ReportedTest

_ROOTS = ("testsuites", "testsuite")
_FAILURES = ("failure", "error")
_TRACEBACK = "Traceback (most recent call last):"
#: What runners call a case that stands for the set-up of several tests.
_GROUP = re.compile(r"(?:setUp|tearDown)(?:Class|Module|TestSuite)\b|initializationError|unnamed$")
_MOST_FAILURES = 50
_ENDS_TOO_SOON = (expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN)


class _NotJunit(Exception):
    pass


def read_junit(path: Path) -> tuple[list[ReportedTest] | None, str | None]:
    """The cases, each with its dotted name as key, and what stopped the reading. Other XML has neither."""
    reader = _Reader()
    head = b""
    try:
        with path.open("rb") as file:
            chunk = head = file.read(1 << 20).lstrip(b" \t\r\n")
            parser = _parser(reader, head)
            while chunk:
                parser.Parse(chunk)
                chunk = file.read(1 << 20)
            parser.Parse(b"", True)
    except _NotJunit:
        pass
    except OSError as error:
        return reader.cases, error.strerror
    except (expat.ExpatError, ValueError, LookupError) as error:
        # One that ends before its root may be what a runner left when it died.
        if reader.is_junit or b"<testsuite" in head.replace(b"\0", b"") or str(error).startswith(_ENDS_TOO_SOON):
            return reader.cases, str(error)
    if reader.suite_failure and all(case.outcome != "failed" for case in reader.cases):
        reader.cases.append(reader.suite_failure)
    return reader.cases if reader.is_junit else None, None


def pytest_name(test_id: str, prefix: str) -> str:
    """The dotted name that pytest's --junitxml gives to a node id."""
    address, bracket, parameters = test_id.partition("[")
    path, *names = address.split("::")
    return ".".join(filter(None, [prefix, path.replace("/", ".").removesuffix(".py"), *names])) + bracket + parameters


def _parser(reader: "_Reader", head: bytes) -> expat.XMLParserType:
    # PowerShell and iconv change the encoding, and leave the declaration as it was.
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head[:2]
    only_claims_it = b'encoding="utf-16"' in head[:60].lower()
    parser = expat.ParserCreate("UTF-16" if is_utf16 else "UTF-8" if only_claims_it else None)
    parser.buffer_text = True
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    parser.EntityDeclHandler = _refuse_entities
    return parser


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
        #: Each failure of the case: its attributes and its text.
        self._failures: list[tuple[dict[str, str], str]] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self.is_junit and tag not in _ROOTS:
            raise _NotJunit
        self.is_junit = True
        if tag == "testcase":
            self._case, self._children, self._texts, self._failures = attributes, {}, {}, []
        elif self._open[-1:] == ["testcase"]:
            self._children.setdefault(tag, attributes)
            if tag in _FAILURES:
                self._failures.append((attributes, ""))
        elif tag in _ROOTS:
            self._suite = attributes.get("name") or self._suite
            if _number(attributes.get("failures", "")) + _number(attributes.get("errors", "")):
                self._fail_suite("the report counts a failure that none of its tests shows")
        elif tag in _FAILURES and self._open[-1] in _ROOTS:
            self._fail_suite(_message(attributes, "", ""))
        self._open.append(tag)

    def _fail_suite(self, message: str) -> None:
        message = shorten(message, MESSAGE_LIMIT)
        self.suite_failure = ReportedTest(
            id=self._suite, key=self._suite, outcome="failed", message=message, is_group=True
        )

    def text(self, text: str) -> None:
        if self._case is None or (tag := self._open[-1]) not in self._children:
            return
        if tag in _FAILURES:
            attributes, so_far = self._failures[-1]
            self._failures[-1] = attributes, shorten(so_far + text, DETAIL_LIMIT)
        else:
            self._texts[tag] = shorten(self._texts.get(tag, "") + text, DETAIL_LIMIT)

    def end(self, tag: str) -> None:
        if self._open.pop() == "testcase" and self._case is not None:
            # An interrupted pytest leaves a case with no name.
            if self._case.get("name") or self._children:
                self.cases.append(self._test(self._case))
            self._case = None

    def _test(self, case: dict[str, str]) -> ReportedTest:
        name, group = case.get("name") or "unnamed", case.get("classname", "")
        dotted = f"{group}.{name}" if group else name
        output = self._texts.get("system-out", "") + self._texts.get("system-err", "")
        outcome, message, detail = self._result(case, output)
        test = ReportedTest(
            id=name if group == name else dotted,  # CTest repeats the name.
            key=dotted,
            outcome=outcome,
            seconds=_number(case.get("time", "")),
            message=shorten(message.strip(), MESSAGE_LIMIT),
            detail=detail.strip(),
            file=case.get("file"),
            line=int(_number(case.get("line", ""))) or None,
            is_group=bool(_GROUP.match(name)) or message == "collection failure",
        )
        others = {
            shorten(_message(attributes, text.strip(), output), MESSAGE_LIMIT): text.strip()
            for attributes, text in self._failures[1:]
        }
        also = [replace(test, message=message, detail=detail) for message, detail in others.items()]
        if len(also) > _MOST_FAILURES:
            also[_MOST_FAILURES:] = [replace(test, message="and more failures than are kept", detail="")]
        return replace(test, also=tuple(also))

    def _result(self, case: dict[str, str], output: str) -> tuple[Outcome, str, str]:
        status, result = case.get("status", "").lower(), case.get("result", "").lower()
        if self._failures:
            attributes, text = self._failures[0]
            return "failed", _message(attributes, text.strip(), output), text.strip() or output
        if {status, result} & {"fail", "failed", "failure", "error"}:
            return "failed", _message({}, "", output), output
        if (skipped := self._children.get("skipped")) is not None:
            reason = skipped.get("message") or self._texts.get("skipped", "")
            # CTest also writes "skipped" for a test that it could not start, and then fails.
            if status == "notrun" and reason and not reason.startswith("SKIP_"):
                return "failed", reason, output
            return "xfailed" if skipped.get("type") == "pytest.xfail" else "skipped", reason, ""
        if status in ("notrun", "disabled") or result == "suppressed":
            return "skipped", "disabled", ""
        return ("skipped" if {status, result} & {"skip", "skipped", "ignored"} else "passed"), "", ""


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
