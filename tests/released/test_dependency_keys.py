"""The keys that choose a cell's packages keep their meaning. Change neither the file nor what is expected of it."""

from pathlib import Path

from orchestrator.plan.cell import Dependencies
from orchestrator.project import open_project


def test_the_keys_for_dependencies():
    cell = open_project(Path(__file__).parent / "data" / "release-2-dependencies").select().cells[0]
    expected = Dependencies(project="python", groups=("test",), extras=("cuda",), lock="python/uv.lock")
    assert cell.settings.dependencies == expected
    assert cell.settings.conda == ("environment.yml", "ffmpeg")
    assert (cell.id, [each.requirement for each in cell.packages]) == ("numpy1.26-unit", ["numpy==1.26.*"])
