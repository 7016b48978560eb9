"""A run's failures, each with what the store knows of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.history.store.loading import WHOLE_CELL, StoredResult
from orchestrator.history.tries import Error
from orchestrator.results.combine import TestKey, by_key
from orchestrator.results.record import CellResult, TestResult


class Failed(NamedTuple):
    """A test that failed, or a cell that did with no test to blame."""

    cell: CellResult
    #: None is the cell as a whole.
    test: TestResult | None
    key: TestKey
    #: The results in which it failed, in the form of stored ones. Empty if the machine was at fault.
    own: list[StoredResult]

    @property
    def errors(self) -> list[Error]:
        return [error for result in self.own for error in result.troubled[self.key].errors]

    def note(self, text: str) -> None:
        (self.test or self.cell).history = text


def failures_of(cell: CellResult, own: Sequence[StoredResult]) -> Iterator[Failed]:
    failed = {key: test for key, test in by_key(cell.tests).items() if test.status == "failed"}
    if cell.status != "failed" or not failed:
        yield Failed(cell, None, WHOLE_CELL, [result for result in own if WHOLE_CELL in result.troubled])
        return
    for key, test in failed.items():
        yield Failed(cell, test, key, [result for result in own if key in result.troubled])
