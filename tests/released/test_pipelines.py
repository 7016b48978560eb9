"""The pipelines that earlier releases wrote, played with this hwmatrix."""

from pathlib import Path

import pytest
from support.ci_players import PLAYERS
from support.history import commit

from orchestrator.scaffold.pipelines import PATHS

DATA = Path(__file__).parent / "data"
MATRIX = """
    backend: host
    suites:
      good: "true"
      bad: "false"
"""


@pytest.mark.parametrize("release", ["pipelines-1", "pipelines-2"])
@pytest.mark.parametrize("player", PLAYERS)
def test_it_still_plans_tests_and_reports(project, tmp_path, player, release):
    project.write("matrix.yaml", MATRIX)
    project.write(PATHS[player.system], (DATA / release / f"{player.system}.yml").read_text())
    commit(project.root)
    with player(project.root, tmp_path) as ci:
        run = ci.push()
    assert [job.code for job in run.stage("test")] == [1], run.log
    assert [job.code for job in run.stage("report")] == [1]
    assert {cell["axes"]["suite"]: cell["status"] for cell in run.results["cells"]} == {
        "good": "passed",
        "bad": "failed",
    }
