"""Sorts what went wrong in a run into distinct failures."""

import re

from msgspec import Struct

from orchestrator.results.record import FAILING, CellResult, Failure, Results, TestResult

# What differs between two showings of one error: addresses, device ids, temporary paths and measurements.
_INCIDENTAL = re.compile(r"0x[0-9a-fA-F]+|\b[0-9a-f]{8}[0-9a-f-]*\b|/tmp/\S+|(?<![\w.])-?\d+(?:\.\d+)*(?:e[-+]?\d+)?")


class FailureGroup(Struct, kw_only=True):
    """One error, of tests that have it in the same cells; or, with no tests, of the cells themselves."""

    tests: list[str]
    cells: list[CellResult]
    #: As the first cell and test had it.
    failure: Failure


def distinct_failures(results: Results) -> list[FailureGroup]:
    """The most widespread come first."""
    by_test: dict[tuple[str | None, str], FailureGroup] = {}
    for cell in results.cells:
        if cell.status not in FAILING:
            continue
        for test, failure in _standing_failures(cell):
            kind = "" if test is not None else f"{cell.status} {cell.cause} "
            key = test, kind + _essence_in_any_cell(failure.message, cell.id)
            if key not in by_test:
                by_test[key] = FailureGroup(tests=[] if test is None else [test], cells=[cell], failure=failure)
            elif by_test[key].cells[-1] is not cell:
                by_test[key].cells.append(cell)
    joined: dict[tuple[str, ...], FailureGroup] = {}
    for (_, error), distinct in by_test.items():
        first = joined.setdefault((error, *(cell.id for cell in distinct.cells)), distinct)
        if first is not distinct:
            first.tests += distinct.tests
    return sorted(joined.values(), key=lambda distinct: -len(distinct.cells))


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
