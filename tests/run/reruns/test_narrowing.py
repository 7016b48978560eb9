"""--test, --failed-tests, and arguments that reach no pytest."""

import json
import re
import shlex

import pytest
from support.runs import by_suite, runs_of_tests, statuses_of_tests, write_counter, write_matrix
from support.terminals import on_a_terminal

from orchestrator.agent.plugin.hwmatrix_pytest.patterns import Only
from orchestrator.cli.main import main
from orchestrator.judging.runners.commands import reader_of_a_runner


@pytest.mark.parametrize(
    ("only", "wanted"),
    [
        (Only(["*::test_a"], []), "12"),
        (Only(["t/test_x.py::test_a[2]"], []), "2"),
        (Only(["t/test_x.py::Case"], []), "3"),
        (Only(["t/test_x.py"], []), "123"),
        (Only(["t/"], []), "123"),
        (Only(["test_a"], []), ""),
        (Only([], ["t/test_x.py::test_a[1]", "tt"]), "14"),
        (Only(["*[2]"], ["t/test_x.py"]), "2"),
    ],
)
def test_what_is_selected(only, wanted):
    ids = ["t/test_x.py::test_a[1]", "t/test_x.py::test_a[2]", "t/test_x.py::Case::test_b", "tt/test_y.py::test_ab"]
    assert "".join(str(number) for number, test in enumerate(ids, 1) if only.has(test)) == wanted


def test_a_pattern_reaches_scripts_and_must_match_somewhere(project):
    state = write_counter(project)
    project.write("test_a.py", "def test_wanted(): pass\ndef test_other(): assert 0")
    project.write("test_b.py", "def test_b(): assert 0")
    project.write("test_broken.py", "import nonesuch")
    project.write("test.sh", "set -e; pytest test_b.py; pytest")
    write_matrix(project, {"script": "sh test.sh", "none": "pytest test_b.py"}, min_tests=2)
    cells = by_suite(project.run("--test", "test_a.py::*wanted"))
    assert [cell["status"] for cell in cells.values()] == ["passed", "skipped"]
    assert cells["script"]["narrowed_to"] == ["--test=test_a.py::*wanted"]
    assert runs_of_tests(state) == {"test_wanted": 1}

    project.run("script", "--cached", "--test", "test_a.py::*wanted", "--test", "test_a.py::typo", code=5)
    assert "--test 'test_a.py::typo' matches no test" in project.last.stdout + project.last.stderr
    assert runs_of_tests(state) == {"test_wanted": 2}


@pytest.mark.parametrize(("options", "code"), [("", 0), ("-x", 1)], ids=["ran-everything", "stopped-early"])
def test_a_rerun_of_the_failed_tests_answers_a_cell_that_ran_everything(project, tmp_path, options, code):
    state = write_counter(project)
    project.write("test_a.py", "def test_a(): pass\ndef test_b(runs): assert runs > 1\ndef test_c(): pass")
    write_matrix(project, {"unit": f"pytest {options}"})
    first, second, merged = (tmp_path / name for name in ("first", "second", "merged"))
    project.hwmatrix("run", "--out", first, code=1)
    project.hwmatrix("run", "--failed-tests", "--from", first, "--out", second)
    assert [runs_of_tests(state)[name] for name in ("test_a", "test_b")] == [1, 2]
    project.hwmatrix("report", first, second, "--out", merged, code=code)
    if code == 0:
        [cell] = json.loads((merged / "results.json").read_text())["cells"]
        assert statuses_of_tests(cell) == {"test_a": "passed", "test_b": "flaky", "test_c": "passed"}


def test_the_printed_command_runs_the_failing_test_and_can_give_a_prompt(project):
    project.write("test_a.py", "def test_a(): pass\ndef test_b():\n    value = 21\n    assert 0")
    write_matrix(project, {"unit": "pytest"}, workers=2, test_timeout="60s")
    project.run(code=1)
    [command] = re.findall("repro: (.*)", project.last.stdout)
    words = shlex.split(command)[1:]
    assert words[:5] == ["repro", "cpu-unit", "--test", "test_a.py::test_b", "--from"]
    with on_a_terminal(project, *words, "--", "--pdb") as terminal:
        terminal.expect(r"\(Pdb\) ")
        terminal.type("p value * 1000\r")
        terminal.expect("21000")
        terminal.type("c\r")
        terminal.expect("1 deselected")
        assert terminal.finish() == 1


@pytest.mark.parametrize(
    ("command", "reader"),
    [
        ("pytest -q 2>&1 | grep -v ok | tee log", "tee"),
        ("cd tests && python -m pytest |& tail", "tail"),
        ("ls | xargs pytest", None),
        ("pytest a | tee log; pytest b", None),
        ("sh test.sh", None),
        ("", None),
    ],
)
def test_a_program_that_only_reads_the_output(command, reader):
    assert reader_of_a_runner(command) == reader


def test_arguments_that_reach_no_pytest_are_pointed_out(project):
    project.write("test_a.py", "def test_a(): pass")
    project.write("drops.sh", "pytest")
    project.write("passes.sh", 'pytest "$@"')
    write_matrix(project, {"drops": "sh drops.sh", "passes": "sh passes.sh", "piped": "pytest | tee log"})
    assert "would go to `tee`" in project.hwmatrix("run", "--", "-k", "test_a", code=2).stderr
    project.run("suite != piped", "--", "-k", "test_a")
    [notice] = [notice for notice in project.results()["notices"] if "{{args}}" in notice]
    assert "the suite drops" in notice


def test_a_failure_is_forgotten_only_once_a_run_has_answered_it(project, monkeypatch, capsys):
    def run(*words):
        main(["run", "--json", *words])
        return {cell["id"]: set(statuses_of_tests(cell)) for cell in json.loads(capsys.readouterr().out)["cells"]}

    monkeypatch.chdir(project.root)
    project.write("test_a.py", "def test_one(): assert 0\ndef test_two(): assert 0\ndef test_other(): pass")
    write_matrix(project, {"unit": "pytest", "script": "false"})
    run()
    assert run("unit", "--failed", "--", "-k", "other") == {"cpu-unit": {"test_other"}}
    project.write("test_a.py", "def test_one(): pass\ndef test_two(): pass\ndef test_other(): pass")
    assert run("unit", "--failed", "--test", "*test_one") == {"cpu-unit": {"test_one"}}
    assert run("--failed-tests") == {"cpu-unit": {"test_two"}, "cpu-script": set()}
    assert run("--failed") == {"cpu-script": set()}
