"""Keeps secrets out of what a job left: its records and its artifacts."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest import protocol
from orchestrator.judging.job_records import JobRecords, artifacts
from orchestrator.judging.reported_test import ReportedTest
from orchestrator.util.logfile import mask_file
from orchestrator.util.secrets import Secrets


def masked_records(records: JobRecords, secrets: Secrets) -> JobRecords:
    mask = secrets.mask_text

    def masked(test: ReportedTest) -> ReportedTest:
        file = test.file and mask(test.file)
        also = tuple(map(masked, test.also))
        return replace(
            test, id=mask(test.id), message=mask(test.message), detail=mask(test.detail), file=file, also=also
        )

    return replace(
        records,
        tests=tuple(map(masked, records.tests)),
        failed_output=records.failed_output and mask(records.failed_output),
        later_ranks=tuple(each._replace(output=mask(each.output)) for each in records.later_ranks),
        sessions=tuple(
            replace(each, poisoned_by=each.poisoned_by and mask(each.poisoned_by)) for each in records.sessions
        ),
        problems=tuple(map(mask, records.problems)),
    )


def keep_artifacts(out: Path, of_nodes: Sequence[Path], secrets: Secrets) -> dict[Path, bool]:
    """Leaves in `out` only the files for the user. Gives their paths, and whether a secret was masked in each."""
    for folder in of_nodes:
        shutil.rmtree(folder / protocol.RECORDS, ignore_errors=True)
    kept = {}
    for path in artifacts(out):
        was_masked = mask_file(path, secrets)
        # A binary file is broken by that, and must not be taken for the wheel or the model that it was.
        suffix = ".masked" if was_masked and _is_binary(path) else ""
        kept[_with_fit_name(path, out, secrets, suffix)] = was_masked
    if not kept:
        shutil.rmtree(out, ignore_errors=True)
    return kept


def _is_binary(path: Path) -> bool:
    """As git tells."""
    with path.open("rb") as file:
        return b"\0" in file.read(8000)


def _with_fit_name(path: Path, out: Path, secrets: Secrets, suffix: str) -> Path:
    """Names go into reports, so they must be valid text and hold no secret."""
    fit = out / (secrets.mask_text(str(path.relative_to(out))) + suffix)
    if fit != path:
        while fit.exists():
            fit = fit.with_name(f"_{fit.name}")
        os.renames(path, fit)
    return fit
