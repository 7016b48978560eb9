import json
import shlex

import pytest
import yaml
from support.pipelines import check_schema

from orchestrator.cli.main import main
from orchestrator.project import open_project

MATRIX = """
    matrix:
      lib: [1, 2]
      hardware: [cpu, a100]
    defaults:
      pip: ["lib=={{lib}}"]
    suites:
      edge: {tier: L0, run: pytest}
      unix-cpu: {tier: L1, run: "true"}
      slow: {tier: L1, run: "true"}
    rules:
      - {when: suite = slow and hardware = cpu, skip: too slow}
      - {when: suite = edge, skip: mended long ago, until: 2001-01-01}
      - {when: suite = edge, tests: ["*x*"], skip: one test}
      - {when: suite = slow and lib = 2, runner: [self-hosted, big]}
"""


@pytest.fixture
def ci(project, monkeypatch, capsys):
    project.write("matrix.yaml", MATRIX)
    monkeypatch.chdir(project.root)

    def run(*words, code=0):
        """The parsed output, or for a failure the message."""
        ended = main(["ci", *map(str, words)])
        run.out, error = capsys.readouterr()
        assert ended == code, error
        assert bool(run.out) == (code == 0)
        return error if code else json.loads(run.out) if words[0] == "github" else yaml.safe_load(run.out)

    return run


def ids(*words):
    return sorted(cell.id for cell in open_project(None).select(words).cells)


def selected(jobs):
    """What `run` makes of each job's selection."""
    project = open_project(None)
    return [project.select([job["select"]]) for job in jobs]


def all_ids(matrix):
    return sorted(cell.id for selection in selected(matrix["include"]) for cell in selection.cells)


def wide(project, count, settings, suites=1, values="v"):
    suites = {f"s{number}": "true" for number in range(suites)}
    axes = {"lib": [f"{values}{number}" for number in range(count)]}
    project.write("matrix.yaml", json.dumps({"matrix": axes, "defaults": settings, "suites": suites}))


def test_every_cell_that_is_not_skipped_is_in_exactly_one_job(ci):
    matrix = ci("github")
    assert all_ids(matrix) == ids("not (slow cpu)")
    jobs = matrix["include"]
    assert all(set(job) == {"name", "runner", "select"} for job in jobs)
    assert len({job["name"] for job in jobs}) == len(jobs) == 5
    selections = selected(jobs)
    assert [(each.part.index, each.part.count) for each in selections] == [(index, 5) for index in range(1, 6)]
    assert len({each.part.digest for each in selections}) == 1
    for selection in selections:
        assert len({(cell.settings.pip, cell.hardware.name, cell.settings.runner) for cell in selection.cells}) == 1


@pytest.mark.parametrize(
    ("words", "github", "gitlab", "buildkite"),
    [
        ("lib=1 cpu", ["ubuntu-latest"], None, None),
        ("lib=1 a100", ["self-hosted", "a100"], ["a100"], {"queue": "a100"}),
        ("lib=2 a100 slow", ["self-hosted", "big"], ["self-hosted", "big"], {"queue": "self-hosted", "big": "true"}),
    ],
)
def test_runners(ci, words, github, gitlab, buildkite):
    assert [job["runner"] for job in ci("github", words)["include"]] == [github]
    assert [job.get("tags") for name, job in ci("gitlab", words).items() if name.startswith("test ")] == [gitlab]
    assert ci("buildkite", words)["steps"][0].get("agents") == buildkite


@pytest.mark.parametrize("system", ["gitlab", "buildkite"])
def test_pipelines_pass_their_schema_with_and_without_builds(ci, system, tmp_path, monkeypatch):
    ci(system)
    (tmp_path / "plain.yml").write_text(ci.out)
    assert "images push" not in ci.out
    monkeypatch.setenv("HWMATRIX_REGISTRY", "registry.invalid/team")
    document = ci(system)
    (tmp_path / "builds.yml").write_text(ci.out)
    assert ci.out.count("hwmatrix images push") == 2
    check_schema(system, tmp_path / "plain.yml", tmp_path / "builds.yml")
    ci(system, "--json")
    assert json.loads(ci.out) == document


def test_only_trouble_with_the_machine_is_retried(ci):
    retries = [job["retry"] for name, job in ci("gitlab").items() if name.startswith("test ")]
    assert retries == [{"max": 2, "exit_codes": [3]}] * 5
    retries = [step["retry"] for step in ci("buildkite")["steps"][:-2]]
    assert retries == [{"automatic": [{"exit_status": 3, "limit": 2}]}] * 5


def test_each_image_is_built_once_on_a_cpu_runner(ci):
    jobs = ci("github", "--builds")["include"]
    assert [job["runner"] for job in jobs] == [["ubuntu-latest"]] * 2
    assert [cell.settings.pip for each in selected(jobs) for cell in each.cells] == [("lib==1",), ("lib==2",)]


def test_builds_go_to_the_runner_that_is_asked_for_or_to_that_of_a_cell_with_no_gpu(ci, project, monkeypatch):
    rules = [{"when": "lib = 1 and hardware = cpu", "runner": "roomy"}, {"when": "hardware = a100", "runner": "gpu"}]
    suites = {"unit": {"run": "true", "pip": "lib=={{lib}}"}}
    matrix = [{"lib": 1, "hardware": ["a100", "cpu"]}, {"lib": 2, "hardware": "a100"}]
    project.write("matrix.yaml", json.dumps({"matrix": matrix, "suites": suites, "rules": rules}))
    assert [job["runner"] for job in ci("github", "--builds")["include"]] == [["roomy"], ["ubuntu-latest"]]
    asked = "--build-runner=self-hosted, disk,"
    assert [job["runner"] for job in ci("github", "--builds", asked)["include"]] == [["self-hosted", "disk"]] * 2
    monkeypatch.setenv("HWMATRIX_REGISTRY", "registry.invalid/team")
    tags = [job["tags"] for name, job in ci("gitlab", asked).items() if name.startswith("build ")]
    assert tags == [["self-hosted", "disk"]] * 2


@pytest.mark.parametrize("form", ["table", "results"])
def test_durations_split_a_long_job_evenly(ci, project, form):
    wide(project, 1, {}, suites=5)
    seconds = dict(zip(ids(), [3000, 1000, 2000, 1500, 1500], strict=True))
    results = {"format": 1, "cells": [{"id": id, "attempts": [{"seconds": each}]} for id, each in seconds.items()]}
    file = project.write("earlier.json", json.dumps(seconds if form == "table" else results))
    assert len(ci("github")["include"]) == 1
    selections = selected(ci("github", "--durations", file)["include"])
    assert [sum(seconds[cell.id] for cell in each.cells) for each in selections] == [3000] * 3


@pytest.mark.parametrize("text", ["", "[1]", '{"a": "long"}', '{"a": -1}', '{"cells": [1]}', None])
def test_bad_durations_are_an_error(ci, project, text):
    if text is not None:
        project.write("earlier.json", text)
    assert ci("github", "--durations", "earlier.json", code=2).startswith("earlier.json: ")


def test_jobs_merge_to_keep_each_limit(ci, project, monkeypatch):
    monkeypatch.setenv("HWMATRIX_REGISTRY", "registry.invalid/team")
    wide(project, 520, {"pip": ["lib=={{lib}}"]})
    jobs = ci("github")["include"]
    assert len(jobs) == len({job["name"] for job in jobs}) == 256
    assert sorted(word for job in jobs for word in job["select"].split()[1:]) == ids()
    assert max(len(job["select"].split()[1:]) for job in jobs) == 3
    steps = ci("buildkite")["steps"]
    assert 450 < len(steps) <= 500
    assert steps[-1]["artifact_paths"] == [".hwmatrix/report/*"]


def test_too_many_runners_are_an_error(ci, project):
    wide(project, 257, {"runner": "{{lib}}"})
    assert "257 different runners" in ci("github", code=2)


def test_long_lists_of_ids_become_exact_conditions(ci, project):
    axes = {"lib": ["1", "1.1"], "shape": [f"{'x' * 60}{number}" for number in range(60)]}
    suites = {f"s{number}": "true" for number in range(16)}
    rules = [{"when": f"lib = 1.1 and suite = s3 and shape = {axes['shape'][7]}", "skip": "one hole"}]
    settings = {"pip": ["lib=={{lib}}"]}
    project.write("matrix.yaml", json.dumps({"matrix": axes, "defaults": settings, "suites": suites, "rules": rules}))
    matrix = ci("github")
    assert all_ids(matrix) == ids(f"not ({rules[0]['when']})")
    assert min(len(job["select"]) for job in matrix["include"]) < 200


def test_no_selection_outgrows_an_argument(ci, project):
    wide(project, 1500, {}, values="x" * 80)
    matrix = ci("github", "--cover", "1")
    assert max(len(job["select"]) for job in matrix["include"]) < 128 * 1024
    assert sorted(word for job in matrix["include"] for word in job["select"].split()[1:]) == ids()


@pytest.mark.parametrize("system", ["github", "gitlab", "buildkite"])
def test_no_job_is_not_a_pass(ci, system):
    assert "rules skip every selected cell" in ci(system, "slow cpu", code=5)


@pytest.mark.parametrize(
    ("comment", "selection"),
    [
        ("!build", "L0 or L1"),
        ("/ci a100 L1", "a100 L1"),
        ("@mxnet-bot run ci [edge, unix-cpu]", "edge unix-cpu"),
        ("@mxnet-bot run ci [edge, a100]", "edge or a100"),
        ("@mxnet-bot run ci [edge, all]", "L0 or L1"),
    ],
)
def test_a_comment_selects(ci, comment, selection):
    assert all_ids(ci("github", "--comment", comment)) == ids(f"({selection}) and not (slow cpu)")


def test_a_comment_only_narrows_the_selection(ci):
    assert all_ids(ci("github", "cpu", "--comment", "/ci edge or a100")) == ids("cpu edge")


def test_a_comment_may_name_a_job(ci):
    job = ci("github")["include"][0]
    assert all_ids(ci("github", "--comment", f"/ci [{job['name']}]")) == all_ids({"include": [job]})
    assert all_ids(ci("github", "--comment", "/ci lib1-edge")) == ids("lib=1 edge")


@pytest.mark.parametrize("comment", ["/ci unix-gpu", "@mxnet-bot run ci [edge, unix-gpu]", "/ci [all, unix-gpu]"])
def test_an_unknown_name_in_a_comment_is_an_error(ci, comment):
    assert "did you mean 'unix-cpu'" in ci("github", "--comment", comment, code=2)


@pytest.mark.parametrize(
    "words", ["$(touch made)", "cpu; touch made", "`touch made`", "--cover 1", "part:1/2:abcdef012345"]
)
def test_a_comment_is_only_ever_a_selection(ci, project, words):
    ci("github", "--comment", f"/ci {words}", code=2)
    assert not (project.root / "made").exists()


def test_prose_starts_nothing(ci):
    assert "no line that starts with /ci" in ci("github", "--comment", "cpu looks fine", code=5)


def test_a_dollar_stays_text(ci, project):
    wide(project, 1, {"runner": "queue=$SECRET"})
    assert ci("buildkite")["steps"][0]["agents"] == {"queue": "$$SECRET"}
    assert ci("github")["include"][0]["runner"] == ["queue=$SECRET"]
    assert "would read a variable" in ci("gitlab", code=2)
    wide(project, 1, {"runner": "queue=\\$SECRET"})
    assert "backslash" in ci("buildkite", code=2)


def test_jobs_name_the_file_from_the_top_of_the_repository(ci, project):
    (project.root / ".git").mkdir()
    file = project.write("it's $HERE/other.yaml", MATRIX)
    script = next(job["script"][0] for name, job in ci("gitlab", "-f", file).items() if name.startswith("test "))
    assert shlex.split(script)[2] == "--file=it's $HERE/other.yaml"
    command = ci("buildkite", "-f", file)["steps"][0]["command"]
    assert "$" not in command.replace("$$", "")


def test_cells_with_different_numbers_of_gpus_get_different_jobs(ci, project):
    suites = {"one": {"gpus": 1}, "half": {"gpus": 0.5}, "four": {"gpus": 4}, "quad": {"nodes": 4}}
    project.write(
        "matrix.yaml", json.dumps({"matrix": {"hardware": "a100"}, "defaults": {"run": "true"}, "suites": suites})
    )
    jobs = sorted(ids(job["select"]) for job in ci("github")["include"])
    assert jobs == [["a100-four", "a100-quad"], ["a100-half", "a100-one"]]


def test_a_length_becomes_jobs_by_the_durations_that_are_given(ci, project):
    project.write("matrix.yaml", "suites: {long: {run: pytest, split: 10m}, short: {run: pytest, split: 10m}}")
    [long], [short] = ids("long"), ids("short")
    table = project.write("durations.json", json.dumps({long: 1700, short: 20}))
    names = [job["name"] for job in ci("github", "--durations", table)["include"]]
    assert names == [f"{long}.1of3", f"{long}.2of3", f"{long}.3of3", short]
    assert "makes a whole plan" in ci("github", "chunk:1/2", code=2)


@pytest.mark.parametrize("rows", [40, 300])
def test_cells_get_fewer_chunks_where_the_system_takes_too_few_jobs(ci, project, rows):
    project.write("matrix.yaml", f"matrix: {{n: {list(range(rows))}}}\nsuites: {{unit: {{run: pytest, split: 8}}}}")
    jobs = ci("github")["include"]
    assert 250 <= len(jobs) <= 256
    matrix, chunks = open_project(None), {}
    for job in jobs:
        for cell in matrix.select([job["select"]]).cells:
            chunks.setdefault(cell.id, []).append(cell.chunk or (1, 1))
    assert len(chunks) == rows
    assert all(sorted(own) == [(n + 1, len(own)) for n in range(len(own))] for own in chunks.values())


def test_a_long_cell_that_is_split_does_not_keep_the_others_in_one_job(ci, project):
    project.write("matrix.yaml", "suites: {long: {run: pytest, split: 10m}, a: pytest, b: pytest}")
    table = project.write("durations.json", json.dumps(dict(zip(ids(), [500, 500, 3000], strict=True))))
    assert [job["name"] for job in ci("github", "--durations", table)["include"]][5:] == ["a", "b"]
