"""A pass is never repeated: not by a retry, and not by --failed after a run was stopped."""

import os
import signal
from pathlib import Path

import pytest
from support.runs import by_suite, runs_of_tests, statuses_of_tests, write_counter, write_matrix
from support.waiting import wait_for

BLIP = "if runs == 1: raise OSError('[Errno 98] Address already in use')"


def causes(cell):
    return [attempt["cause"] for attempt in cell["attempts"]]


def test_a_retry_runs_what_has_not_passed_or_all_if_told(project):
    state = write_counter(project)
    for name in ("some", "all"):
        tests = f"def test_{name}_a(): pass\ndef test_{name}_b(runs):\n    {BLIP}\n"
        project.write(f"test_{name}.py", f"import pytest\n{tests}def test_{name}_c(): pytest.skip('offline')")
    suites = {"some": "pytest test_some.py", "all": {"run": "pytest test_all.py", "retry": {"tests": "all"}}}
    write_matrix(project, suites, min_tests=2)
    cells = by_suite(project.run())
    assert [causes(cell) for cell in cells.values()] == [["contention", None]] * 2
    assert statuses_of_tests(cells["some"])["test_some_a"] == "passed"
    assert {name for name, runs in runs_of_tests(state).items() if runs != 2} == {"test_some_a"}


def test_a_new_failure_without_the_passed_tests_is_tried_once_with_them(project):
    state = write_counter(project)
    project.write(
        "test_order.py",
        f"""
        made = []
        def test_makes(): made.append(1)
        def test_uses(runs):
            {BLIP}
            assert made
        """,
    )
    project.write("test_real.py", f"def test_fine(): pass\ndef test_wrong(runs):\n    {BLIP}\n    assert 1 == 2")
    project.write("test_part.py", f"def test_one(): pass\ndef test_two(runs):\n    {BLIP}")
    project.write(
        "covers.py",
        """
        import pytest
        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtestloop(session):
            yield
            session.testsfailed += len(session.items) < 2
        """,
    )
    suites = {"order": "pytest test_order.py", "real": "pytest test_real.py"}
    write_matrix(
        project, {**suites, "part": "python -m pytest -p covers test_part.py"}, retry={"attempts": 2, "wait": "0"}
    )
    cells = by_suite(project.run(code=1))
    assert {name: (cell["status"], causes(cell)) for name, cell in cells.items()} == {
        "order": ("flaky", ["contention", "test", None]),
        "real": ("failed", ["contention", "test", "test"]),
        "part": ("flaky", ["contention", "config", None]),
    }
    assert runs_of_tests(state)["test_makes"] == 2


def test_a_pass_is_not_taken_for_that_of_a_pytest_which_never_started(project):
    write_counter(project)
    tests = f"def test_mode(): assert os.environ['MODE'] == 'good'\ndef test_blip(runs):\n    {BLIP}"
    project.write("test_mode.py", f"import os\n{tests}")
    project.write(
        "test.sh",
        """
        if mkdir "$STATE/once"; then python -c "raise OSError('[Errno 98] Address already in use')" || code=1
        else MODE=bad pytest || code=1; fi
        MODE=good pytest || code=1
        exit ${code:-0}
        """,
    )
    write_matrix(project, {"unit": "sh test.sh", "other": "true"})
    cell = project.run(code=1)["cpu-unit"]
    assert causes(cell) == ["contention", "config", "test"]


def stopped_in_the_second_test(project, number, **settings):
    state = write_counter(project)
    project.write("test_a.py", "import time\ndef test_a(): pass\ndef test_b(runs): time.sleep(900 * (runs == 1))")
    write_matrix(project, {"unit": "pytest"}, **settings)
    process = project.start("run", "--out", project.out)
    wait_for(lambda: (state / "test_b").exists(), process)
    process.send_signal(number)
    process.communicate()
    return state


@pytest.mark.parametrize(("edit", "runs"), [("", 1), ("changed", 2)])
def test_failed_takes_up_an_interrupted_run_on_the_same_source(project, edit, runs):
    state = stopped_in_the_second_test(project, signal.SIGINT)
    [cell] = project.results()["cells"]
    assert (cell["status"], statuses_of_tests(cell)) == ("cancelled", {"test_a": "passed"})
    if edit:
        project.write("data.txt", edit)
    [cell] = project.run("--failed").values()
    assert statuses_of_tests(cell) == {"test_a": "passed", "test_b": "passed"}
    assert runs_of_tests(state) == {"test_a": runs, "test_b": 2}


@pytest.mark.parametrize("backend", ["host", "docker"])
def test_failed_takes_up_a_run_that_was_killed(request, backend):
    project = request.getfixturevalue("docker_project" if backend == "docker" else "project")
    project.write("test_a.py", "import time\ndef test_a(): pass\ndef test_b(): print('HELD'); time.sleep(900)")
    write_matrix(project, {"unit": "pytest -s"}, backend=backend)
    home = Path(project.env.get("HWMATRIX_HOME") or os.environ["HWMATRIX_HOME"])
    before = set(home.glob("projects/*/unfinished/cpu-unit"))
    killed = project.start("run", "--out", project.out)
    wait_for(lambda: set(home.glob("projects/*/unfinished/cpu-unit")) - before, killed)
    killed.kill()
    killed.communicate()

    project.out = project.out.with_name("again")
    again = project.start("run", "--failed", "--out", project.out)
    wait_for(lambda: any("HELD" in log.read_text() for log in project.out.rglob("output.log")), again)
    again.send_signal(signal.SIGINT)
    again.communicate()
    [cell] = project.results()["cells"]
    assert statuses_of_tests(cell) == {"test_a": "passed"}
    assert "1 deselected" in project.log(cell)


def test_a_test_that_passed_while_a_rank_was_missing_runs_again(project):
    state = write_counter(project)
    project.write("test_a.py", "def test_a(): pass")
    lost = "until [ -e $STATE/done ]; do sleep 0.1; done; echo 'curl: (6) Could not resolve host: a.invalid'; exit 6"
    command = f"if [ $RANK = 1 ] && mkdir $STATE/once; then {lost}; fi; pytest; touch $STATE/done"
    write_matrix(project, {"unit": command}, ranks=2)
    [cell] = project.run().values()
    assert (causes(cell), runs_of_tests(state)) == (["network", None], {"test_a": 3})


def test_a_file_that_loaded_once_is_not_excused_when_it_fails_to_again(project):
    write_counter(project)
    project.write(
        "test_a.py",
        """
        import os
        with open(os.environ["STATE"] + "/loads", "a") as file:
            file.write("x")
            assert file.tell() == 2
        def test_a(): assert 0
        """,
    )
    write_matrix(project, {"unit": "pytest"}, rules=[{"when": "suite = unit", "flaky": "now and then"}])
    [cell] = project.run(code=1).values()
    assert statuses_of_tests(cell)["test_a.py"] == "failed"
