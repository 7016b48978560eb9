import tarfile
import uuid
from contextlib import suppress
from pathlib import Path

import docker
import pytest
from support.ci_players import PLAYERS, GitHub, GitLab
from support.history import commit, git
from support.registry import PASSWORD, USER, forget, running_registry, tiny_image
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


def init(project, system, *words):
    assert main(["init", "--ci", system, "-f", str(project.root), *words]) == 0
    commit(project.root)


def statuses(results):
    return {cell["id"]: cell["status"] for cell in results["cells"]}


@pytest.mark.parametrize("player", PLAYERS)
def test_a_pipeline_equals_a_local_run(project, tmp_path, player):
    project.write("matrix.yaml", MATRIX)
    init(project, player.system)
    project.run()
    with player(project.root, tmp_path) as ci:
        run = ci.push()
    assert run.passed, run.log
    assert len(run.stage("test")) == 2
    assert statuses(run.results) == statuses(project.results())


def test_the_report_misses_a_job_whose_runner_was_lost(project, tmp_path):
    project.write("matrix.yaml", MATRIX)
    init(project, "github")
    with GitHub(project.root, tmp_path) as ci:
        ci.before_job = lambda name: name != "test mode_graph"
        run = ci.push()
    assert [job.code for job in run.stage("report")] == [3]
    assert len(run.results["cells"]) == 2


def test_github_gets_no_file_name_that_it_would_refuse_and_a_test_no_token(project, tmp_path):
    command = 'test -z "$HWMATRIX_API_TOKEN" && cd "$HWMATRIX_OUT" && mkdir 12:00 && touch 12:00/a "b?" plain'
    write_matrix(project, {"unit": command})
    init(project, "github")
    with GitHub(project.root, tmp_path, {"HWMATRIX_API_TOKEN": "token-of-the-service"}) as ci:
        run = ci.push()
    [packed] = ci.artifacts_of(run).glob("results-*/runs/*/odd-names.tar")
    with tarfile.open(packed) as archive:
        assert sorted(Path(name).name for name in archive.getnames()) == ["12:00", "a", "b?"]
    [cell] = run.results["cells"]
    assert [Path(name).name for name in cell["attempts"][0]["artifacts"]] == ["plain"]


def test_one_job_runs_the_matrix_on_a_cluster(project, tmp_path, cluster):
    suites = {"unit": {"run": "true", "when": "hardware = h100"}, "old": {"run": "pytest", "when": "hardware = a100"}}
    write_matrix(project, suites, matrix={"hardware": ["a100", "h100"]})
    project.write("test_old.py", "def test_old(): raise NotImplementedError('never worked')")
    init(project, "github", "--on", "slurm")
    git(project.root, "checkout", "-b", "change")
    project.write("kernel.c", "")
    commit(project.root)
    with GitHub(project.root, tmp_path, project.env) as ci:
        run = ci.pull_request("change")
    assert run.passed, run.log
    assert [job.runner for job in run.stage("test")] == [["self-hosted", "slurm"]]
    assert statuses(run.results) == {"a100-old": "failed", "h100-unit": "passed"}
    assert "Already failing at the base" in run.summary
    assert len({cell["attempts"][0]["node"] for cell in run.results["cells"]}) == 2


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
    init(project, "gitlab")

    def with_an_engine_of_its_own(job):
        forget(tmp_path)
        if job.startswith("test") and (index / name).exists():
            (index / name).rename(index / "gone")  # From here on, nothing can be installed.

    with running_registry(tmp_path_factory.mktemp("registry")) as registry, private_index(index, "sesame-open") as url:
        local = project.run(env={"PIP_INDEX_URL": url})
        with GitLab(project.root, tmp_path, registry.env() | {"PIP_INDEX_URL": url}) as ci:
            ci.before_job = with_an_engine_of_its_own
            run = ci.push()

    def essence(cells):
        return {
            cell["id"]: (cell["status"], cell["image"]["name"], cell["image"]["base_id"], cell["packages"])
            for cell in cells
        }

    assert essence(run.results["cells"]) == essence(local.values())
    assert [len(list(job.clone.glob("**/builds/*team-hwmatrix-packages*"))) for job in run.stage("test")] == [1, 1]
    assert not any(list(job.clone.glob("**/builds/*layer-with*")) for job in run.stage("test"))


def test_install_runs_only_in_the_build_job(project, base_image, tmp_path, tmp_path_factory):
    """Also for a pull request, and at night for a runner that still has the day's image of the same name."""
    api, kept = docker.from_env().api, f"hwmatrix-test-kept:{uuid.uuid4().hex[:8]}"
    runners_image = {}

    def switch_engines(job):
        forget(tmp_path)
        ci.env["BUILT_BY"] = f"{job.partition(' ')[0]} of run {len(ci.runs)}"
        ci.env.pop("HWMATRIX_HOME", None)
        if job.startswith("test"):
            ci.env["HWMATRIX_HOME"] = tmp_path / "the runner's home"
            if runners_image:
                api.tag(kept, *runners_image["name"].split(":"))

    def built_by(run):
        assert run.passed, run.log
        [cell] = run.results["cells"]
        return (run.report / cell["attempts"][0]["log"]).read_text().strip()

    with (
        tiny_image(f"hwmatrix-test-tiny:{uuid.uuid4().hex[:8]}") as image,
        running_registry(tmp_path_factory.mktemp("registry")) as registry,
        GitHub(project.root, tmp_path, {"DOCKER_CONFIG": tmp_path / "no login"}) as ci,
    ):
        # The value of `pass_env` is in no layer's name, and as a whole it is masked in logs.
        install = 'set -- $BUILT_BY; echo "$4 $1" > built'
        write_matrix(
            project, {"unit": "cat built"}, backend="docker", image=image, install=install, pass_env="BUILT_BY"
        )
        init(project, "github")
        git(project.root, "checkout", "-b", "change")
        project.write("kernel.c", "")
        commit(project.root)
        ci.variables = {"HWMATRIX_REGISTRY": f"{registry.host}/team", "HWMATRIX_REGISTRY_USER": USER}
        ci.secrets = {"HWMATRIX_REGISTRY_PASSWORD": PASSWORD}
        ci.before_job = switch_engines
        try:
            assert built_by(ci.pull_request("change")) == "1 build"
            ci.before_job = lambda job: job == "report" or switch_engines(job)
            day = ci.push()
            assert built_by(day) == "2 build"
            runners_image.update(day.results["cells"][0]["image"])
            api.tag(runners_image["id"], *kept.split(":"))
            assert built_by(ci.night()) == "3 build"
        finally:
            with suppress(docker.errors.APIError):
                api.remove_image(kept)
            forget(tmp_path)
