"""The exit code that results earn."""

from orchestrator.errors import MACHINE_CAUSES, Exit
from orchestrator.results.parts import missing_parts
from orchestrator.results.record import FAILING, TESTED, CellResult, Results
from orchestrator.results.reruns import unmatched_patterns


def exit_code(results: Results) -> Exit:
    return _judge(results)[0]


def explain_exit(results: Results) -> str | None:
    """One sentence, where the code is not 0 and no failure explains it."""
    return _judge(results)[1]


def _judge(results: Results) -> tuple[Exit, str | None]:
    if results.interrupted:
        return Exit.INTERRUPTED, "The run was interrupted."
    failing = [cell for cell in results.cells if cell.status in FAILING and not cell.excused]
    if not all(map(_is_machines_fault, failing)):
        return Exit.FAILED, None
    if not failing and (unexcused := next(filter(_has_unexcused_failure, results.cells), None)):
        return Exit.FAILED, f"A test failed in {unexcused.id}, and did not pass later."
    gap = _gap(results)
    if failing or gap:
        return Exit.MACHINE, None if failing else gap
    if unmatched := unmatched_patterns(results):
        example = "ids are as pytest prints them, such as tests/test_ops.py::test_add, and '*test_add' matches that one"
        return Exit.NOTHING_RAN, f"--test {unmatched[0]!r} matches no test in the cells that ran; {example}."
    if any(cell.status in TESTED or cell.excused or _is_an_idle_chunk(cell) for cell in results.cells):
        return (Exit.MACHINE, results.gaps[0]) if results.gaps else (Exit.OK, None)
    statuses = " or ".join(sorted({cell.status for cell in results.cells}))
    return Exit.NOTHING_RAN, "Nothing was tested: " + (
        f"every cell was {statuses}." if statuses else "there is no cell."
    )


def _is_an_idle_chunk(cell: CellResult) -> bool:
    """Whether the cell tested anything is for the merge of its chunks to say."""
    return cell.status == "skipped" and cell.share is not None


def _is_machines_fault(cell: CellResult) -> bool:
    return cell.status == "error" or (cell.status == "not-built" and cell.cause in MACHINE_CAUSES)


def _has_unexcused_failure(cell: CellResult) -> bool:
    """A cell that was cancelled is a gap, whatever it had found by then."""
    if cell.excused or cell.status in ("xfailed", "quarantined", "cancelled"):
        return False
    return any(test.status == "failed" for test in cell.tests)


def _gap(results: Results) -> str | None:
    """What should have been tested and was not."""
    total = len(results.cells)
    if missing := missing_parts(results.origins, results.cells):
        return missing[0]
    if cancelled := sum(cell.status == "cancelled" for cell in results.cells):
        reasons = [cell.reason for cell in results.cells if cell.status == "cancelled" and cell.reason]
        return f"Not everything was tested: {cancelled} of {total} cells cancelled." + "".join(
            f" {reason}" for reason in reasons[:1]
        )
    if required := sum(cell.status == "unavailable" and cell.required for cell in results.cells):
        return f"Not everything was tested: {required} of {total} cells required, but unavailable here."
    if not results.complete:
        return "The results are incomplete: a run did not reach its end."
    return None
