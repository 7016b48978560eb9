"""The keys for several nodes keep their meaning."""

from pathlib import Path

from orchestrator.attempts.jobs import need_of
from orchestrator.project import open_project


def test_their_meaning():
    cells = open_project(Path(__file__).parent / "data" / "release-3-nodes").select().cells
    assert [(cell.settings.nodes, cell.settings.gpus, need_of(cell).gpus) for cell in cells] == [(1, 8, 8), (4, 8, 32)]
    assert {cell.settings.join_timeout for cell in cells} == {1200}
