"""junit.xml: a suite per cell and a case per test, with earlier attempts as Maven Surefire writes them.

Written as text, a cell at a time, which takes a fraction of the time and memory that a tree of elements does.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from typing import NamedTuple

from orchestrator.results.analysis.failures import evidence, last_failure
from orchestrator.results.analysis.machines import is_the_cards
from orchestrator.results.combine import by_key
from orchestrator.results.exit_code import explain_exit
from orchestrator.results.parts import missing_parts
from orchestrator.results.record import Attempt, CellResult, Failure, Results, TestResult
from orchestrator.util.text import one_line, printable

_ELEMENTS = {
    "passed": "",
    "flaky": "",
    "failed": "failure",
    "error": "error",
    "not-built": "error",
    "cancelled": "error",
}
_GATING = ("failure", "error")


class Case(NamedTuple):
    name: str
    seconds: float
    body: str


def render_junit(results: Results) -> Iterator[bytes]:
    totals = Counter(element for cell in results.cells for element in _elements(cell))
    gaps = missing_parts(results.origins, results.cells)
    # A dashboard that reads only this file must not show green for a run that was not.
    if not gaps and not any(totals[element] for element in _GATING):
        gaps = list(filter(None, [explain_exit(results)]))
    totals["error"] += len(gaps)
    yield b'<?xml version="1.0" encoding="utf-8"?>\n'
    yield f'<testsuites name="hwmatrix" {_totals(totals)} time="{results.seconds:.3f}">\n'.encode()
    for cell in results.cells:
        yield _suite(cell, Counter(_elements(cell)), _cases(cell))
    if gaps:
        cases = [Case("everything was tested", 0, _outcome("error", "incomplete", gap)) for gap in gaps]
        yield _suite(CellResult(id="hwmatrix", status="error"), Counter(error=len(gaps)), cases)
    yield b"</testsuites>\n"


def _suite(cell: CellResult, totals: Counter[str], cases: Iterable[Case]) -> bytes:
    name = _attribute(cell.id)
    properties = [*cell.axes.items(), ("status", cell.status), ("cause", cell.cause), ("repro", cell.repro)]
    lines = [
        f'<testsuite name="{name}" {_totals(totals)} time="{sum(each.seconds for each in cell.attempts):.3f}">',
        "<properties>",
        *(f'<property name="{_attribute(key)}" value="{_attribute(value)}"/>' for key, value in properties if value),
        "</properties>",
        *(
            f'<testcase classname="{name}" name="{_attribute(case.name)}" time="{case.seconds:.3f}">'
            f"{case.body}</testcase>"
            for case in cases
        ),
    ]
    if troubles := [
        f"attempt {n}: {each.cause}: {_why(each)}" for n, each in enumerate(cell.attempts, 1) if each.cause
    ]:
        lines += ["<system-err>", *map(_content, troubles), "</system-err>"]
    return "\n".join([*lines, "</testsuite>\n"]).encode()


def _totals(counts: Counter[str]) -> str:
    failures, errors, skipped = counts["failure"], counts["error"], counts["skipped"]
    return f'tests="{counts.total()}" failures="{failures}" errors="{errors}" skipped="{skipped}"'


def _elements(cell: CellResult) -> Iterator[str]:
    """For each of the cell's cases: "failure", "error" or "skipped"; "" for a pass."""
    yield from (_ELEMENTS.get(_judged(test, cell).status, "skipped") for test in cell.tests)
    if (element := _own_element(cell)) is not None:
        yield element


def _cases(cell: CellResult) -> Iterator[Case]:
    # Readers keep one case of each name, and a cell may run a test twice.
    for (name, earlier), test in by_key(cell.tests).items():
        yield _test_case(test, cell)._replace(name=f"{name} (run {earlier + 1})" if earlier else name)
    if (element := _own_element(cell)) is not None:
        yield _cell_case(cell, element)


def _own_element(cell: CellResult) -> str | None:
    """None if the cell needs no case of its own, since its tests show its outcome."""
    element = "error" if cell.status == "unavailable" and cell.required else _ELEMENTS.get(cell.status, "skipped")
    shown_by_a_test = element == "failure" and any(test.status == "failed" for test in cell.tests)
    return element if not cell.tests or (element in _GATING and not shown_by_a_test) else None


def _judged(test: TestResult, cell: CellResult) -> TestResult | CellResult:
    """Whose status and reason count for a test: a verdict for the whole cell excuses its failure."""
    return cell if test.status == "failed" and cell.status in ("xfailed", "quarantined") else test


def _test_case(test: TestResult, cell: CellResult) -> Case:
    judged = _judged(test, cell)
    status, reason = judged.status, judged.reason
    element = _ELEMENTS.get(status, "skipped")
    if element == "skipped":
        detail = (test.failures[-1].detail or test.failures[-1].message) if test.failures else ""
        body = _outcome(element, status, f"{status}: {reason}" if reason else status, detail)
    elif element:
        last = last_failure(test)
        body = _outcome(element, cell.cause or "test", last.message, f"{last.detail}\n\n{cell.repro}".strip())
        body += _earlier("rerunFailure", test.failures[:-1], cell)
    else:
        body = _earlier("flakyFailure", test.failures, cell) if test.failures else ""
    return Case(test.id, test.seconds, body)


def _cell_case(cell: CellResult, element: str) -> Case:
    body = _outcome(element, cell.cause or cell.status, evidence(cell), cell.repro) if element else ""
    if element != "skipped":
        earlier = [Failure(message=_why(each), attempt=n) for n, each in enumerate(cell.attempts[:-1], 1) if each.cause]
        body += _earlier("rerunFailure" if element else "flakyFailure", earlier, cell)
    return Case(cell.axes.get("suite", "run"), cell.attempts[-1].seconds if cell.attempts else 0, body)


def _why(attempt: Attempt) -> str:
    return attempt.evidence or f"exit code {attempt.exit_code}"


def _outcome(element: str, kind: str, message: str, detail: str = "") -> str:
    return f'<{element} type="{kind}" message="{_attribute(message)}">{_content(detail)}</{element}>'


def _earlier(element: str, failures: list[Failure], cell: CellResult) -> str:
    causes = {number: attempt.cause for number, attempt in enumerate(cell.attempts, 1)}
    if element == "flakyFailure":
        failures = [failure for failure in failures if not is_the_cards(failure, cell.attempts)]
    return "".join(
        f'<{element} type="{causes.get(failure.attempt) or "test"}" message="{_attribute(failure.message)}">'
        f"<stackTrace>{_content(failure.detail)}</stackTrace></{element}>"
        for failure in failures
    )


def _attribute(text: str) -> str:
    return escape(one_line(text))


def _content(text: str) -> str:
    return escape(printable(text), quote=False)
