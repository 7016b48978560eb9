"""A run that is attached to after an upgrade has jobs that left only a results.json."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from orchestrator.executors.slurm.old_jobs import records_in
from orchestrator.judging.conclusion import conclude
from orchestrator.results.record import CellResult
from orchestrator.results.store import load

OLD_JOBS = Path(__file__).parent / "data" / "old-jobs.json"


@pytest.mark.parametrize("old", load(OLD_JOBS).cells, ids=lambda cell: cell.id)
def test_an_old_result_is_concluded_as_it_was(old):
    again = conclude(CellResult(id=old.id), records_in(old))
    for field in ("status", "cause", "tests", "packages", "devices"):
        assert getattr(again, field) == getattr(old, field)
    assert [replace(attempt, retried=False) for attempt in again.attempts] == old.attempts
