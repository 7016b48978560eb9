import json
import re

import pytest

MATRIX = """
    matrix:
      mxnet: 1.9.1
      hardware: [cpu, v100, a100, mi300x]
      exclude:
        - cc < 8.0
    defaults:
      timeout: 20m
    suites:
      unit: pytest
      multi: {when: vendor = nvidia, run: pytest}
    rules:
      - when: suite = multi
        timeout: 1h
        xfail: hangs
        until: 2020-01-01
"""


@pytest.fixture(autouse=True)
def matrix(project):
    project.write("matrix.yml", MATRIX)


def test_list(project):
    assert project.hwmatrix("list", "unit").stdout == "mxnet1.9.1-cpu-unit\nmxnet1.9.1-a100-unit\n"
    listed = json.loads(project.hwmatrix("list", "not", "nvidia", "--json", "--pruned").stdout)
    axes = {"mxnet": "1.9.1", "hardware": "cpu", "suite": "unit"}
    assert listed["cells"] == [{"id": "mxnet1.9.1-cpu-unit", "axes": axes}]
    assert [row["axes"]["hardware"] for row in listed["pruned"]] == ["mi300x"]
    assert "2 cover every value in 3 cells, which saves 33.3%" in project.hwmatrix("list", "--cover", 1).stderr
    assert "I/N" in project.hwmatrix("list", "--shard", "3/2", code=2).stderr


def test_explain(project):
    text = project.hwmatrix("explain").stdout
    assert "timeout: 3600.0 s  (rule, matrix.yml:13)" in text
    assert "timeout: 1200.0 s  (defaults, matrix.yml:7)" in text
    assert "xfail until 2020-01-01 (expired): hangs" in text
    assert "hardware=v100 is not a cell\n  excluded by matrix.yml:5: cc < 8.0" in text
    assert "hardware=mi300x is not a cell\n  pruned: " in text
    assert "suite=multi is not a cell\n  the suite's 'when' is false (matrix.yml:10)" in text
    assert project.hwmatrix("explain", "h100").stdout == "no cell has hardware = h100\n"
    explained = json.loads(project.hwmatrix("explain", "mxnet1.9.1-v100-unit", "--json").stdout)
    assert [each["reason"] for each in explained["absent"]] == ["excluded by matrix.yml:5: cc < 8.0"]


def test_check(project):
    checked = project.hwmatrix("check")
    assert "3 cells, 1 pruned row, 3 warnings" in checked.stdout
    assert "matrix.yml:15: warning: this xfail expired" in checked.stderr
    project.write("matrix.yml", MATRIX.replace("timeout: 1h", "timout: 1h"))
    refused = project.hwmatrix("check", "--json", code=2)
    assert refused.stderr == "matrix.yml:13: unknown key 'timout'; did you mean 'timeout'?\n"
    assert [error["line"] for error in json.loads(refused.stdout)["errors"]] == [13]


def test_a_missing_or_doubled_file(project):
    assert "other.yaml: cannot be read" in project.hwmatrix("list", "-f", "other.yaml", code=2).stderr
    project.write("matrix.yaml", MATRIX)
    assert "also a matrix.yml" in project.hwmatrix("list", code=2).stderr


def test_schema(project):
    assert "suites" in json.loads(project.hwmatrix("schema").stdout)["properties"]
    assert "canary" in json.loads(project.hwmatrix("schema", "recipe").stdout)["properties"]


def test_pruned_rows_are_those_that_the_selected_suite_would_run_on(project):
    assert "pruned" in project.hwmatrix("list", "unit", "--pruned").stdout
    assert project.hwmatrix("list", "multi", "--pruned").stdout == "mxnet1.9.1-a100-multi\n"


def test_the_file_and_help_may_come_before_the_command(project):
    assert project.hwmatrix("--file=matrix.yml", "list", "cpu").stdout == "mxnet1.9.1-cpu-unit\n"
    assert project.hwmatrix("help", "list").stdout.startswith("usage: hwmatrix list")


def test_a_launcher_with_no_ranks_is_warned_of(project):
    project.write("matrix.yml", "suites:\n  a: {run: x, launcher: mpi, ranks: 2}\n  b: {run: x, launcher: mpi}")
    assert project.hwmatrix("check").stderr == "matrix.yml:3: warning: 'launcher: mpi' does nothing without 'ranks'\n"


def test_ignored_changes_with_no_paths_are_warned_of(project):
    project.write("matrix.yml", "suites: {a: x}\nignore_changes: [docs]")
    assert project.hwmatrix("check").stderr.startswith("matrix.yml:2: warning: 'ignore_changes' does nothing")
    project.write("matrix.yml", "suites: {a: x, b: {run: x, paths: '*.yml'}}\nignore_changes: [docs]")
    assert project.hwmatrix("check").stderr == ""


def test_a_file_that_a_build_would_miss_is_warned_of(project):
    project.write("Dockerfile.a", "FROM scratch")
    project.write("a.txt", "-c pins.txt")
    project.write("fine.txt", "numpy")
    matrix = """
        matrix: {kind: [a, b, c]}
        suites:
          unit:
            when: kind != c
            run: pytest
            image: {dockerfile: "Dockerfile.{{kind}}"}
            pip: [numpy, -r fine.txt, "-r {{kind}}.txt"]
        defaults:
          pip: [-r gone.txt, -r .]
    """
    project.write("matrix.yml", matrix)
    found = json.loads(project.hwmatrix("check", "--json").stdout)["warnings"]
    assert sorted((each["line"], each["message"].split(" (")[0].split(": [")[0]) for each in found) == [
        (1, "kind=c reaches no cell"),
        (6, "image: 'Dockerfile.b' does not exist"),
        (7, "pip: 'b.txt' does not exist"),
        (7, "pip: 'pins.txt' does not exist"),
        (9, "pip: 'gone.txt' does not exist"),
        (9, "pip: cannot read '-r .'"),
    ]


def test_a_message_cannot_command_the_terminal_or_the_ci_system(project):
    project.write("matrix.yml", '"\\e[2J\\n::error::x": 1')
    assert "unknown key '\n: :error::x'" in project.hwmatrix("check", code=2).stderr


@pytest.mark.parametrize("words", [["run", "--dry-run", "--backend", "host"], ["explain", "unit"], ["list"]])
def test_accents_are_printed_in_any_encoding(project, words):
    project.write("matrix.yml", "suites: {unit: echo déjà}")
    assert "unit" in project.hwmatrix(*words, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_a_bare_test_name_and_an_option_of_the_cells_get_their_remedies(project):
    project.write("matrix.yml", "{suites: {unit: pytest}, rules: [{tests: [test_a, '*::test_b', a.py], skip: slow}]}")
    done = project.hwmatrix("check")
    assert re.findall("did you mean .*", done.stdout + done.stderr) == ["did you mean '*::test_a'?"]
    assert "as in '-- -k'" in project.hwmatrix("run", "-k", "conv", code=2).stderr
