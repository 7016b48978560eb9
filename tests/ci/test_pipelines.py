import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest
from support.ci_players import PLAYERS, GitHub, GitLab
from support.registry import forget, running_registry
from support.runs import write_matrix
from support.wheelhouse import make_wheel, private_index

from orchestrator.cli.main import main

MATRIX = """
    backend: host
    matrix:
      mode: [eager, graph]
    suites:
      unit: test "$MATRIX_MODE" = {{mode}}
      known: "false"
    rules:
      - {when: suite = known, xfail: not yet}
      - {when: mode = graph, runner: big}
"""


def commit(project):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "--quiet"], ["add", "."], [*identity, "commit", "--quiet", "--message", "start"]):
        subprocess.run(["git", *words], cwd=project.root, check=True)


def statuses(results):
    return {cell["id"]: cell["status"] for cell in results["cells"]}


@pytest.mark.parametrize("player", PLAYERS)
def test_a_pipeline_equals_a_local_run_and_misses_a_withheld_job(project, tmp_path, player):
    project.write("matrix.yaml", MATRIX)
    assert main(["init", "--ci", player.system, "-f", str(project.root)]) == 0
    commit(project)
    project.run()
    pipeline = player(project.root, tmp_path)
    artifacts = list(pipeline.fan_out())
    assert len(artifacts) == 2
    assert statuses(pipeline.merge(artifacts)) == statuses(project.results())
    assert len(pipeline.merge(artifacts[1:], code=3)["cells"]) == 2


def test_github_gets_no_file_name_that_it_would_refuse(project, tmp_path):
    write_matrix(project, {"unit": 'cd "$HWMATRIX_OUT"; mkdir 12:00; touch 12:00/a "b?" plain'})
    assert main(["init", "--ci", "github", "-f", str(project.root)]) == 0
    commit(project)
    pipeline = GitHub(project.root, tmp_path)
    [folder] = pipeline.fan_out()
    assert not list(folder.rglob("*[:?]*"))
    with tarfile.open(folder / "0-" / "odd-names.tar") as archive:
        assert sorted(Path(name).name for name in archive.getnames()) == ["12:00", "a", "b?"]
    [cell] = pipeline.merge([folder])["cells"]
    assert [Path(name).name for name in cell["attempts"][0]["artifacts"]] == ["plain"]


def test_test_jobs_pull_what_the_build_job_pushed(project, base_image, tmp_path, tmp_path_factory):
    name, index = f"lib{uuid.uuid4().hex[:8]}", tmp_path / "index"
    make_wheel(index / name, name, "1.0")
    project.write(
        "matrix.yaml",
        f"""
        matrix:
          mode: [eager, graph]
        suites:
          unit: {{image: "{base_image}", pip: {name}, run: python -c 'import {name}'}}
        rules:
          - {{when: mode = graph, runner: big}}
        """,
    )
    assert main(["init", "--ci", "gitlab", "-f", str(project.root)]) == 0
    commit(project)

    class WithSeparateEngines(GitLab):
        def after_builds(self):
            (index / name).rename(index / "gone")  # From here on, nothing can be installed.

        def machine(self):
            forget(tmp_path)
            return super().machine()

    with running_registry(tmp_path_factory.mktemp("registry")) as registry, private_index(index, "sesame-open") as url:
        local = project.run(env={"PIP_INDEX_URL": url})
        pipeline = WithSeparateEngines(project.root, tmp_path, registry.env() | {"PIP_INDEX_URL": url})
        artifacts = list(pipeline.fan_out())

    def essence(cells):
        return {
            cell["id"]: (cell["status"], cell["image"]["name"], cell["image"]["base_id"], cell["packages"])
            for cell in cells
        }

    assert essence(pipeline.merge(artifacts)["cells"]) == essence(local.values())
    assert [len(list(folder.glob("**/builds/*local-copy*"))) for folder in artifacts] == [1, 1]
    assert not any(list(folder.glob("**/builds/*layer-with*")) for folder in artifacts)
    assert len(pipeline.merge(artifacts[1:], code=3)["cells"]) == 1
