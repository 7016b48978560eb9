"""Green means tested."""

from support.runs import by_suite, statuses_of_tests, write_matrix

SEGFAULT = "import ctypes\ndef test_a(): ctypes.string_at(0)\n"


def test_nothing_that_hides_a_failure_passes(project):
    project.write("empty/test_empty.py", "")
    project.write("good/test_good.py", "def test_a(): pass")
    project.write("bad/test_bad.py", "def test_a(): assert 1 == 2")
    project.write("exits/test_exits.py", "import os\ndef test_a(): os._exit(0)\ndef test_b(): pass")
    project.write("quits/test_quits.py", "import pytest\ndef test_a(): pytest.exit('enough', 0)\ndef test_b(): pass")
    project.write("dies/test_dies.py", "import os\nos._exit(0)")
    project.write("then/test_expected.py", SEGFAULT + "def test_b(): assert 1 == 2")
    project.write("alone/test_expected.py", SEGFAULT)
    project.write("broken/conftest.py", "import no_such_module")
    project.write("wipes/test_wipes.py", "def test_a(tmp_path): assert 1 == 2")
    project.write("own_path.sh", "PYTHONPATH=src python -m pytest bad --color=yes || true")
    report = "echo '<testsuite %s</testsuite>' > {{out}}/report.xml"
    suites = {
        "broken-conftest": ("pytest broken || true", "config"),
        "unknown-option": ("pytest good --no-such-option || true", "config"),
        "unknown-plugin": ("pytest good -p nonesuch || true", "config"),
        "path-in-script": ("sh own_path.sh", "test"),
        "records-wiped": ("pytest wipes --basetemp {{out}} || true", "config"),
        "empty-report": (report % 'tests="0">', "config"),
        "suite-error": (report % '><error message="set-up"/><testcase name="a"/>', "test"),
        "counted-error": (report % 'errors="1"><testcase name="a"/>', "test"),
        "no-test": ("pytest empty", "config"),
        "no-test-hidden": ("pytest empty || true", "config"),
        "no-such-file-hidden": ("pytest good; pytest nowhere || true", "config"),
        "collect-only": ("pytest good --collect-only", "config"),
        "tee": ("pytest bad | tee log", "test"),
        "or-true": ("pytest bad || true", "test"),
        "own-path": ("PYTHONPATH=src pytest bad || true", "test"),
        "os-exit": ("pytest exits", "crash"),
        "pytest-exit": ("pytest quits", None),
        "exit-on-import": ("pytest dies", "crash"),
        "segfault-then-test": ("pytest then", "test"),
        "segfault-then-command": (["pytest alone", "pytest bad"], "test"),
    }
    rule = {"tests": ["*test_expected.py::test_a"], "xfail": "segfaults"}
    write_matrix(project, {name: {"run": run} for name, (run, _) in suites.items()}, rules=[rule])
    cells = by_suite(project.run(code=1))
    assert {name: cell["status"] for name, cell in cells.items()} == dict.fromkeys(suites, "failed")
    assert {name: cause and cells[name]["cause"] for name, (_, cause) in suites.items()} == {
        name: cause for name, (_, cause) in suites.items()
    }
    assert {len(cell["attempts"]) for cell in cells.values()} == {1}
    assert statuses_of_tests(cells["os-exit"]) == {"test_a": "failed", "test_b": "passed"}
    assert statuses_of_tests(cells["segfault-then-test"]) == {"test_a": "xfailed", "test_b": "failed"}


def test_a_run_in_which_every_test_is_skipped_exits_5(project):
    project.write("test_marked.py", "import pytest\n@pytest.mark.skip\ndef test_a(): pass")
    project.write("test_module.py", "import pytest\npytest.importorskip('no_such_module')")
    write_matrix(project, {"marked": "pytest test_marked.py", "module": "pytest test_module.py"})
    assert [cell["status"] for cell in project.run(code=5).values()] == ["skipped", "skipped"]


def test_collecting_first_and_then_running_passes(project):
    project.write("test_good.py", "def test_a(): pass")
    write_matrix(project, {"unit": {"run": ["pytest --collect-only", "pytest"]}, "plain": "pytest --help"})
    cells = by_suite(project.run())
    assert (cells["unit"]["judged_by"], cells["plain"]["judged_by"]) == ("tests", "exit-code")


def test_junit_from_another_runner_overrules_its_exit_code(project):
    project.write("report.in", '<testsuite><testcase classname="Gemm" name="Big"><failure/></testcase></testsuite>')
    write_matrix(project, {"gtest": {"run": "cp report.in report.xml", "artifacts": ["*.xml"]}})
    (cell,) = project.run(code=1).values()
    assert [test["status"] for test in cell["tests"]] == ["failed"]


def test_an_earlier_run_in_the_same_folder_is_no_evidence(project):
    project.write("test_good.py", "def test_a(): pass")
    write_matrix(project, {"unit": "pytest --junitxml {{out}}/report.xml"})
    project.run()
    write_matrix(project, {"unit": "true"})
    (cell,) = project.run().values()
    assert cell["tests"] == []
