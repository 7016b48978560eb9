from support.runs import by_suite, statuses_of_tests, write_counter, write_inventory, write_matrix

RESET = "raise ConnectionResetError(104, 'Connection reset by peer: https://m.test/')"


def test_verdicts_on_tests_leave_the_cell_passed(project):
    state = write_counter(project)
    project.write(
        "test_all.py",
        """
        import pytest
        @pytest.mark.parametrize("size", [1, 2])
        def test_bf16(size): assert False
        def test_known(): assert False
        def test_mended(): pass
        def test_shaky(): assert False
        def test_fine(): pass
        """,
    )
    rules = [
        {"tests": ["*test_bf16"], "flaky": "a weaker verdict that comes first"},
        {"tests": ["*test_bf16"], "skip": "no bfloat16"},
        {"tests": ["*known", "*mended"], "xfail": "a known bug"},
        {"tests": ["*shaky"], "quarantine": "being looked into", "until": "2999-01-01"},
        {"tests": ["*renamed*"], "skip": "long gone"},
    ]
    write_matrix(project, {"unit": "pytest -x"}, rules=rules)
    (cell,) = project.run().values()
    assert cell["status"] == "passed"
    assert statuses_of_tests(cell) == {
        "test_bf16[1]": "skipped",
        "test_bf16[2]": "skipped",
        "test_known": "xfailed",
        "test_mended": "passed",
        "test_shaky": "quarantined",
        "test_fine": "passed",
    }
    assert not list(state.glob("test_bf16*"))
    notices = "\n".join(project.results()["notices"])
    assert "matched no test (*renamed*)" in notices
    assert "matched no test (*test_bf16)" not in notices
    assert "expects a failure, but test_all.py::test_mended" in notices


def test_verdicts_on_cells(project):
    suites = {
        "skip": ("false", {"skip": "why"}, "skipped"),
        "xfail": ("false", {"xfail": "why"}, "xfailed"),
        "xfail-crash": ("kill -SEGV $$", {"xfail": "why"}, "xfailed"),
        "xpass": ("true", {"xfail": "why"}, "passed"),
        "strict": ("true", {"xfail": "why", "strict": True}, "failed"),
        "quarantine": ("false", {"quarantine": "why"}, "quarantined"),
        "expired": ("false", {"quarantine": "why", "until": "2020-01-01"}, "failed"),
        "config": ("no-such-command", {"quarantine": "why"}, "failed"),
        "network": (f'python -c "{RESET}"', {"xfail": "why"}, "error"),
        "always": ("false", {"flaky": "why"}, "failed"),
        "once": ('mkdir "$STATE/once" && exit 1; true', {"flaky": "why"}, "flaky"),
    }
    write_counter(project)
    rules = [{"when": f"suite = {name}", **verdict} for name, (_, verdict, _) in suites.items()]
    write_matrix(project, {name: run for name, (run, _, _) in suites.items()}, rules=rules)
    cells = by_suite(project.run(code=1))
    assert {name: cell["status"] for name, cell in cells.items()} == {name: row[2] for name, row in suites.items()}
    assert [len(cells[name]["attempts"]) for name in ("skip", "xfail", "always", "once")] == [0, 1, 3, 2]
    assert any("expired on 2020-01-01" in notice for notice in project.results()["notices"])


def test_a_flaky_retry_reruns_only_what_failed_and_what_had_not_run(project):
    state = write_counter(project)
    project.write("test_one.py", "def test_steady(): pass\ndef test_shaky(runs): assert runs > 1")
    project.write("test_two.py", "def test_later(): pass")
    suites = {"unit": {"run": ["pytest test_one.py", "pytest test_two.py"]}}
    write_matrix(project, suites, rules=[{"tests": ["*shaky"], "flaky": "a race"}])
    (cell,) = project.run().values()
    assert (cell["status"], [attempt["cause"] for attempt in cell["attempts"]]) == ("flaky", ["test", None])
    assert statuses_of_tests(cell) == {"test_steady": "passed", "test_shaky": "flaky", "test_later": "passed"}
    assert {path.name: path.read_text() for path in state.iterdir()} == {
        "test_steady": "x",
        "test_shaky": "xx",
        "test_later": "x",
    }


def test_a_real_failure_beside_a_flaky_or_transient_one_is_not_retried(project):
    project.write("test_all.py", f"def test_shaky(): assert 0\ndef test_fetch(): {RESET}\ndef test_real(): assert 0")
    write_matrix(project, {"unit": "pytest"}, rules=[{"tests": ["*shaky"], "flaky": "a race"}])
    (cell,) = project.run(code=1).values()
    assert (cell["cause"], len(cell["attempts"])) == ("test", 1)


def test_a_verdict_on_a_test_does_not_excuse_the_set_up(project):
    project.write("test_all.py", "def test_a(): import no_such_module\ndef test_b(): pass")
    write_matrix(project, {"unit": "pytest"}, rules=[{"tests": ["*test_a"], "quarantine": "why"}])
    (cell,) = project.run(code=1).values()
    assert (cell["cause"], statuses_of_tests(cell)["test_a"]) == ("config", "failed")


def test_a_crash_or_hang_is_charged_to_its_test_and_the_rest_run(project):
    project.write(
        "test_all.py",
        """
        import ctypes, time
        def test_first(): pass
        def test_crash(): ctypes.string_at(0)
        def test_hang(): time.sleep(600)
        def test_last(): pass
        """,
    )
    write_matrix(project, {"unit": "pytest"}, timeout="8s")
    (cell,) = project.run(code=1).values()
    assert list(statuses_of_tests(cell).values()) == ["passed", "failed", "failed", "passed"]
    assert [attempt["restarts"] for attempt in cell["attempts"]] == [2]
    crash, hang = (test["failures"][0] for test in cell["tests"][1:3])
    assert "in test_crash" in crash["detail"]
    assert "in test_hang" in hang["detail"]
    assert "time limit of 8 s" in hang["message"]


def test_expected_crashes_that_never_end_are_a_failure(project):
    project.write(
        "test_all.py", "import os, pytest\n@pytest.mark.parametrize('n', range(9))\ndef test_a(n): os.abort()"
    )
    write_matrix(project, {"unit": "pytest"}, rules=[{"tests": ["*"], "xfail": "aborts"}])
    (cell,) = project.run(code=1).values()
    assert (cell["cause"], len(cell["tests"])) == ("crash", 6)


def test_a_restart_runs_what_is_left_and_is_no_second_chance(project):
    write_counter(project)
    project.write(
        "test_all.py",
        """
        import os
        def test_known(): os.abort()
        def test_shaky(runs): runs > 1 or os.abort()
        def test_plain(): os.environ.get("ABORT") and os.abort()
        def test_last(): pass
        """,
    )
    first_time = 'mkdir "$STATE/$MATRIX_SUITE"'
    case = f"$({first_time} && echo '<failure/>')"
    gtest = f"echo \"<testsuite><testcase name='gemm'>{case}</testcase></testsuite>\" > {{{{out}}}}/report.xml"
    suites = {
        "other-runner": {"run": [gtest, "pytest -k known"]},
        "next-command": {"run": ["pytest -k 'shaky or last'", f"if {first_time}; then exit 1; fi"]},
        "second-run": "pytest -k last; ABORT=1 pytest -k 'plain or last'",
        "no-worker-left": "pytest -n 1 --max-worker-restart 0 -k 'known or last'",
    }
    rules = [{"tests": ["*known"], "xfail": "aborts"}, {"tests": ["*shaky"], "flaky": "a race"}]
    write_matrix(project, suites, rules=rules)
    cells = by_suite(project.run(code=1))
    assert [(cell["status"], len(cell["attempts"])) for cell in cells.values()] == [("failed", 1)] * 3 + [("passed", 1)]
    assert [test["status"] for test in cells["second-run"]["tests"]] == ["passed", "failed", "passed"]


def test_rules_can_use_what_is_known_only_at_run_time(project):
    write_inventory(project, "a100")
    rules = [
        {"when": "suite = old and driver < 590", "xfail": "an old driver"},
        {"when": "suite = new and driver >= 590", "xfail": "a new driver"},
        {"when": "suite = package and pip.pytest >= 6", "skip": "a package"},
    ]
    write_matrix(project, dict.fromkeys(["old", "new", "package"], "false"), matrix={"hardware": "a100"}, rules=rules)
    assert [cell["status"] for cell in project.run(code=1).values()] == ["xfailed", "failed", "skipped"]
