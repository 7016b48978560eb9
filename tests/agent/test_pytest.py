import pytest
from support.agent import Agent

from orchestrator.backends.job import TestRule

BOTH_WAYS = pytest.mark.parametrize("command", ["pytest", "pytest -n 1"])


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


@BOTH_WAYS
def test_every_kind_of_outcome(agent, command):
    agent.write("test_broken.py", "import nonesuch")
    agent.write("test_optional.py", "import pytest; pytest.skip('no module', allow_module_level=True)")
    agent.write(
        "sub/test_a.py",
        """
        import os, pytest, unittest
        def test_fails():
            try:
                {}["a"]
            except KeyError:
                raise RuntimeError("two\\nlines")
        def test_passes(monkeypatch):
            monkeypatch.setattr(os, "write", None)
        def test_skips(): pytest.skip("no bf16")
        @pytest.mark.xfail(reason="known")
        def test_xfails(): assert 0
        @pytest.fixture
        def before(): raise OSError("setup")
        def test_setup(before): pass
        @pytest.fixture
        def after():
            yield
            raise OSError("teardown")
        def test_teardown(after): pass
        class Case(unittest.TestCase):
            def test_subtests(self):
                for n in (1, 2):
                    with self.subTest(n=n): self.assertEqual(n, 2)
        def test_deselected(): pass
        """,
    )
    options = "--continue-on-collection-errors --color=yes -k 'not deselected' --junitxml=r.xml --junit-prefix=p"
    seen = agent.run(f"{command} {options}", artifacts=("r.xml",), code=1)
    assert {name: (test.outcome, test.message) for name, test in agent.tests.items()} == {
        "test_broken.py": ("failed", "ModuleNotFoundError: No module named 'nonesuch'"),
        "test_optional.py": ("skipped", "no module"),
        "test_fails": ("failed", "RuntimeError: two\nlines"),
        "test_passes": ("passed", ""),
        "test_skips": ("skipped", "no bf16"),
        "test_xfails": ("xfailed", "known"),
        "test_setup": ("failed", "OSError: setup"),
        "test_teardown": ("failed", "OSError: teardown"),
        "test_subtests": ("failed", "AssertionError: 1 != 2"),
    }
    failure = agent.tests["test_fails"]
    assert (failure.id, failure.file, failure.line) == ("sub/test_a.py::test_fails", "sub/test_a.py", 6)
    assert "KeyError" in failure.detail
    assert "\x1b" not in failure.detail
    assert [(session.exit_status, session.collected) for session in seen.sessions] == [(1, 7)]
    assert (len(seen.tests), seen.problems) == (9, ())


@BOTH_WAYS
def test_rules_skip_and_excuse_without_stopping_the_run(agent, command):
    agent.write("test_broken.py", "import nonesuch")
    agent.write(
        "test_a.py",
        """
        import pytest, unittest
        @pytest.fixture
        def gpu(): open("fixture-ran", "w")
        def test_bf16(gpu): pass
        @pytest.mark.parametrize("n", [0, 1])
        def test_rnn(n): assert n
        class Case(unittest.TestCase):
            def test_inf(self):
                with self.subTest(): self.fail("no")
        def test_last(): pass
        """,
    )
    rules = (
        TestRule("skip", "too old", ("*bf16",)),
        TestRule("xfail", "known", ("test_a.py::test_rnn", "*bf16")),
        TestRule("quarantine", "firmware", ("*inf", "test_broken.py")),
    )
    assert agent.run(f"{command} -x -ra", "true", rules=rules).commands_finished == 2
    assert {name: (test.outcome, test.rule) for name, test in agent.tests.items()} == {
        "test_broken.py": ("failed", 2),
        "test_bf16": ("skipped", 0),
        "test_rnn[0]": ("failed", 1),
        "test_rnn[1]": ("passed", 1),
        "test_inf": ("failed", 2),
        "test_last": ("passed", None),
    }
    assert agent.tests["test_bf16"].message == "too old"
    assert agent.tests["test_rnn[0]"].message == "AssertionError: assert 0"
    assert not (agent.source / "fixture-ran").exists()


def test_a_flaky_failure_is_a_failure_and_what_follows_it_under_x_has_not_run(agent):
    agent.write("test_a.py", "def test_a(): assert 0\ndef test_b(): pass")
    agent.run("pytest -x", rules=(TestRule("flaky", "races", ("*_a",)),), code=1)
    assert [(test.outcome, test.rule) for test in agent.seen.tests] == [("failed", 0), ("not-run", None)]


def test_runs_that_exit_0_without_testing_are_seen_for_what_they_are(agent):
    agent.write("test_a.py", "import os\ndef test_exits(): os._exit(0)\ndef test_fails(): assert 0")
    seen = agent.run("pytest --collect-only", "pytest -k nothing || true", "pytest -k fails || true", "pytest")
    sessions = [(session.exit_status, session.collected, session.collect_only) for session in seen.sessions]
    assert sessions == [(0, 2, True), (5, 0, False), (1, 1, False), (None, 2, False)]
    assert [test.outcome for test in seen.tests] == ["not-run", "not-run", "failed", "running", "not-run"]


CRASH = """
import os, signal
def test_before(): pass
def test_crashes(): os.kill(os.getpid(), signal.SIGSEGV)
def test_after(): assert 0
"""


def test_after_a_crash_a_fresh_start_runs_the_rest_under_the_same_keys(agent):
    agent.write("test_a.py", CRASH)
    command = "pytest -k before; pytest"
    first = agent.run(command, code=139).tests
    assert [test.outcome for test in first] == ["passed", "passed", "running", "not-run"]
    assert len({test.key for test in first}) == 4
    assert "Segmentation fault" in first[2].detail
    assert "line 3 in test_crashes" in first[2].detail
    assert "pluggy" not in first[2].detail
    assert "line 3 in test_crashes" in agent.log

    second = agent.run(command, done=[first[0].key, first[2].key], code=1)
    assert [session.exit_status for session in second.sessions] == [0, 1]
    assert [(test.key, test.outcome) for test in second.tests] == [(first[1].key, "passed"), (first[3].key, "failed")]


def test_a_crashed_worker_is_charged_to_its_test(agent):
    agent.write("test_a.py", CRASH)
    rules = (TestRule("xfail", "known", ("*crashes", "*after")),)
    seen = agent.run("pytest -n 1", rules=rules)
    outcomes = [(test.outcome, test.crashed) for test in seen.tests]
    assert outcomes == [("passed", False), ("failed", True), ("failed", False)]
    assert "line 3 in test_crashes" in agent.tests["test_crashes"].detail
    assert agent.run("pytest -n 1", done=[test.key for test in seen.tests]).tests == ()


@BOTH_WAYS
def test_a_hang_is_charged_to_its_test_with_its_stack(agent, command):
    agent.write(
        "test_a.py",
        """
        import time
        def test_hangs(): time.sleep(300)
        def test_after(): pass
        """,
    )
    # On a busy machine the limit may pass before pytest has started.
    for timeout in (2.5, 8, 30):
        seen = agent.run(command, timeout=timeout, code=124)
        if "in test_hangs" in agent.log:
            break
    assert seen.timed_out
    assert agent.outcomes == {"test_hangs": "running", "test_after": "not-run"}
    assert "in test_hangs" in agent.tests["test_hangs"].detail
    assert "in test_hangs" in agent.log


def test_nested_runs_are_silent_and_repeated_ones_are_not(agent):
    agent.write("inner.py", "def test_inner(): assert 0")
    agent.write(
        "test_a.py",
        """
        import pytest, subprocess, sys
        def test_subprocess(): assert subprocess.call([sys.executable, "-m", "pytest", "inner.py"]) == 1
        def test_in_process(): assert pytest.main(["inner.py"]) == 1
        """,
    )
    twice = "python -c \"import pytest; pytest.main([]); pytest.main(['-k', 'in_process'])\""
    seen = agent.run(twice, rules=(TestRule("skip", "never applies", ("*inner",)),))
    assert [test.outcome for test in seen.tests] == ["passed"] * 3
    assert len(seen.sessions) == 2
