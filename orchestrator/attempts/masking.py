"""Keeps secrets out of what a job left: its records and its artifacts."""

import os
import shutil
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
        problems=tuple(map(mask, records.problems)),
    )


def keep_artifacts(out: Path, secrets: Secrets) -> list[Path]:
    """Leaves in `out` only the files for the user, masked, and gives their paths."""
    shutil.rmtree(out / protocol.RECORDS, ignore_errors=True)
    kept = []
    for path in artifacts(out):
        mask_file(path, secrets)
        kept.append(_with_fit_name(path, out, secrets))
    if not kept:
        shutil.rmtree(out, ignore_errors=True)
    return kept


def _with_fit_name(path: Path, out: Path, secrets: Secrets) -> Path:
    """Names go into reports, so they must be valid text and hold no secret."""
    fit = out / secrets.mask_text(str(path.relative_to(out)))
    if fit != path:
        while fit.exists():
            fit = fit.with_name(f"_{fit.name}")
        os.renames(path, fit)
    return fit
