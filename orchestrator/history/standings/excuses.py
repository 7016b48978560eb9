"""Why --allow-known does not excuse a known failure. Each limit shuts a way by which a regression could pass."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from orchestrator.errors import MACHINE_CAUSES
from orchestrator.history.analysis.likeness import unusual_number
from orchestrator.history.standings.comparison import Compared
from orchestrator.history.standings.failures import Failed
from orchestrator.history.store.loading import StoredResult
from orchestrator.results.combine import TestKey
from orchestrator.results.record import FAILING, CellResult

KNOWN = ("already-failing", "known-flaky")
_UNFINISHED = "the cell did not run all of its commands and tests, or something besides its tests failed"


def objection_to_cell(cell: CellResult, own: Sequence[CellResult]) -> str | None:
    """`own` is each run's result for it. A failure can hide what would have come after it."""
    chunks = {result.chunk for result in own if result.chunk and result.attempts}
    # A CI job answers for its own chunk, and the merge for all of them.
    is_one_job = cell.chunk is not None and cell.origin is None
    if not is_one_job and any((index, count) not in chunks for _, count in chunks for index in range(1, count + 1)):
        return "a chunk of the cell never reported"
    # The fold of the chunks may have found a proof missing that none of them lacks alone.
    of_chunks = [each for each in cell.attempts if each.chunk and each.cause and each.cause not in MACHINE_CAUSES]
    if not all(each.only_tests_failed for each in of_chunks):
        return _UNFINISHED
    for result in own:
        if result.status in ("cancelled", *FAILING) and (result.status != "failed" or not result.attempts):
            return _UNFINISHED
        failed = [attempt for attempt in result.attempts if attempt.cause and attempt.cause not in MACHINE_CAUSES]
        if result.status == "failed" and not (failed and all(attempt.only_tests_failed for attempt in failed)):
            return _UNFINISHED
        if result.repeats and result.attempts and any(each.cause in MACHINE_CAUSES for each in result.attempts):
            return _UNFINISHED
    return None


def objection_to_files(failed: Failed, edited: Collection[str], files: Mapping[str, list[str]]) -> str | None:
    """`files` are the base's, by their last name. Ids start from wherever pytest ran, so paths match by their ends."""
    named = [failed.key[0].partition("::")[0], *(error.file for error in failed.errors if error.file)]
    if touched := next((path for path in edited for name in named if _is_named(path, name)), None):
        return f"the change edited {touched}"
    found = [path for name in named for path in files.get(PurePosixPath(name).name, ()) if _is_named(path, name)]
    if not found:
        return "its file is not in the repository at the base, so nothing shows that the change left it alone"
    folders = {folder for path in found for folder in PurePosixPath(path).parents}
    for path in sorted(edited):
        if PurePosixPath(path).name == "conftest.py" and PurePosixPath(path).parent in folders:
            return f"the change edited {path}"
    return None


def _is_named(path: str, name: str) -> bool:
    name = "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
    return f"/{path}".endswith(f"/{name}")


def objection_to_errors(failed: Failed, compared: Compared, of_this_source: Iterable[StoredResult]) -> str | None:
    """`of_this_source` are the change's own results, in any cell. They may speak against it, though never for it."""
    for error in failed.errors:
        if error.message.strip() in ("", "failed"):
            return "it has no message by which to tell one error from another"
        if number := unusual_number(error, compared.known_errors):
            return f"its error has {number}"
    in_a_row = _failures_without_a_pass(failed.key, of_this_source)
    if compared.flakiness and not compared.flakiness.explains(in_a_row):
        return f"it failed all of its {in_a_row} tries with this change, which chance does not explain"
    if compared.is_known_only_alone:
        return "at the base it has run only without the other tests, which it may need"
    return None


def _failures_without_a_pass(test: TestKey, results: Iterable[StoredResult]) -> int:
    tries = [each for result in results if result.has(test) for each in result.tries(test)]
    return len(tries) if all(each.errors for each in tries) else 0
