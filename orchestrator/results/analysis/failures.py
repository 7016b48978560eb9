"""Sorts what went wrong in a run into distinct failures."""

import re

from msgspec import Struct

from orchestrator.results.record import FAILING, CellResult, Failure, Results, TestResult

# What differs between two showings of one error: addresses, device ids, temporary paths and measurements.
_INCIDENTAL = re.compile(r"0x[0-9a-fA-F]+|\b[0-9a-f]{8}[0-9a-f-]*\b|/tmp/\S+|(?<![\w.])-?\d+(?:\.\d+)*(?:e[-+]?\d+)?")
_WORD = re.compile(r"\w+")
_ASSERTIONS = ("assert ", "AssertionError")


class FailureGroup(Struct, kw_only=True):
    """One error: of one test function, of several that have it in the same cells, or of the cells themselves."""

    tests: list[str]
    cells: list[CellResult]
    #: As the first cell and test had it.
    failure: Failure


def distinct_failures(results: Results) -> list[FailureGroup]:
    """The most widespread come first."""
    by_test: dict[tuple[str | None, str], FailureGroup] = {}
    seen: set[tuple[str, str]] = set()
    for cell in results.cells:
        if cell.status not in FAILING:
            continue
        for test, failure in _standing_failures(cell):
            kind = _kind_of_failure(cell, test, failure)
            key = test and function_of(test), kind
            distinct = by_test.setdefault(key, FailureGroup(tests=[], cells=[cell], failure=failure))
            if distinct.cells[-1] is not cell:
                distinct.cells.append(cell)
            if test is not None and (test, kind) not in seen:
                seen.add((test, kind))
                distinct.tests.append(test)
    joined: dict[tuple[str, ...], FailureGroup] = {}
    for (_, kind), distinct in by_test.items():
        error = _essence_in_any_cell(distinct.failure.message, distinct.cells[0].id) if distinct.tests else kind
        first = joined.setdefault((error, *(cell.id for cell in distinct.cells)), distinct)
        if first is not distinct:
            first.tests += distinct.tests
    return sorted(joined.values(), key=lambda distinct: -len(distinct.cells))


def function_of(test: str) -> str:
    """Its id without the parameters."""
    path, separator, name = test.partition("::")
    return path + separator + name.partition("[")[0] if name.endswith("]") else test


def _kind_of_failure(cell: CellResult, test: str | None, failure: Failure) -> str:
    """Equal where one test function has the same failure, in whichever cell and for whichever parameters."""
    if test is None:
        return f"{cell.status} {cell.cause} {_essence_in_any_cell(failure.message, cell.id)}"
    parameters = test.removeprefix(function_of(test))
    if parameters and failure.line and failure.message.startswith(_ASSERTIONS):
        return f"{failure.file}:{failure.line}"
    message = _essence_in_any_cell(failure.message, cell.id)
    words = set(_WORD.findall(parameters))
    return _WORD.sub(lambda word: "#" if word[0] in words else word[0], message) if words else message


def _essence_in_any_cell(message: str, cell: str) -> str:
    if cell in message:
        message = re.sub(rf"\b{re.escape(cell)}\b", "#", message)
    return essence(message)


def essence(message: str) -> str:
    """What two showings of one error have in common."""
    return _INCIDENTAL.sub("#", message)


def _standing_failures(cell: CellResult) -> list[tuple[str | None, Failure]]:
    # When the machine was at fault, the tests that fell over with it are beside the point.
    failed = [test for test in cell.tests if test.status == "failed"] if cell.status == "failed" else []
    return [(test.id, last_failure(test)) for test in failed] or [(None, Failure(message=evidence(cell)))]


def last_failure(test: TestResult) -> Failure:
    return test.failures[-1] if test.failures else Failure(message=test.reason or "failed")


def evidence(cell: CellResult) -> str:
    """The best single line on why a cell ended as it did."""
    last = cell.attempts[-1] if cell.attempts else None
    if found := cell.reason or (last and last.evidence):
        return found
    return f"exit code {last.exit_code}" if last and last.exit_code else cell.status


def deciding_log(cell: CellResult) -> str | None:
    attempt_log = cell.attempts[-1].log if cell.attempts else None
    return cell.build_log or attempt_log if cell.status == "not-built" else attempt_log or cell.build_log
