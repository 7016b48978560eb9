"""No failure is retried away behind another, and none is forgotten before its test has passed."""

from datetime import date
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from support.matrices import cells as cells_of
from support.runs import by_suite, statuses_of_tests, write_counter, write_matrix

from orchestrator.attempts.attempt import Bench, run_attempt
from orchestrator.attempts.work import Allocation, Work
from orchestrator.backends.job import Environment
from orchestrator.causes.classify import classify
from orchestrator.errors import BackendError
from orchestrator.run.retry import next_step
from orchestrator.util.secrets import Secrets

HELP = """
import os, pathlib, time

def is_first(name=""):
    mark = pathlib.Path(os.environ["STATE"], os.environ["MATRIX_SUITE"] + name + os.environ.get("RANK", ""))
    was_there = mark.exists()
    mark.touch()
    return not was_there

def busy_port():
    raise OSError(98, "Address already in use")

def on_ranks(first, second):
    if not is_first():
        return
    while len(list(pathlib.Path(os.environ["STATE"]).glob(os.environ["MATRIX_SUITE"] + "[01]"))) < 2:
        time.sleep(0.01)
    (first if os.environ["RANK"] == "0" else second)()

def mismatch():
    assert 1.0 == 1.2, "Mismatched elements: 3 / 1024"

def lost_peer():
    raise RuntimeError("Connection closed by peer")
"""


def outcomes(project, suites, rules=()):
    write_counter(project)
    project.write("conftest.py", "")
    project.write("faults.py", HELP)
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    write_matrix(project, suites, rules=rules)
    cells = by_suite(project.run("-j", "2", code=None))
    return cells, {name: (cell["status"], len(cell["attempts"])) for name, cell in cells.items()}


def python(code):
    return f"python -c 'from faults import *; {code}'"


def test_each_phase_subtest_and_rank_counts(project):
    project.write(
        "test_a.py",
        """
        import os, pytest, unittest
        from faults import *

        @pytest.fixture
        def checked():
            yield
            is_first("teardown") and mismatch()
        def test_phases(checked): is_first() and busy_port()

        class Case(unittest.TestCase):
            def test_real_subtest(self):
                for step in (busy_port, mismatch) if is_first() else ():
                    with self.subTest(): step()
            def test_transient_subtest(self):
                with self.subTest(): is_first() and busy_port()

        def test_ranks(): on_ranks(busy_port, mismatch)
        def test_echo(): on_ranks(busy_port, lost_peer)
        def test_mixed_port(): is_first() and busy_port()
        def test_mixed_race(): is_first("race") and mismatch()
        """,
    )
    suites = {name: f"pytest -k {name}" for name in ("phases", "real_subtest", "transient_subtest", "mixed")}
    suites |= {name: {"run": f"pytest -k {name}", "ranks": 2} for name in ("ranks", "echo")}
    cells, seen = outcomes(project, suites, [{"tests": ["*race"], "flaky": "a race"}])
    assert seen == {
        "phases": ("failed", 1),
        "real_subtest": ("failed", 1),
        "transient_subtest": ("flaky", 2),
        "mixed": ("flaky", 2),
        "ranks": ("failed", 1),
        "echo": ("flaky", 2),
    }
    kept = [failure["message"].partition(":")[0] for failure in cells["ranks"]["tests"][0]["failures"]]
    assert kept == ["OSError", "AssertionError"]


def test_each_program_counts(project):
    project.write("test_race.py", "from faults import *\ndef test_race(): is_first() and mismatch()")
    real, transient = python('is_first("a") and mismatch()'), python('is_first("b") and busy_port()')
    crash = python('is_first("a") and os.abort()')
    script = "R=0; {} || R=1; {} || R=1; exit $R".format
    suites = {
        "real-first": script(real, transient),
        "crash-first": script(crash, transient),
        "said-so-first": script("(echo outputs differ by 0.3; false)", transient),
        "beside-a-flake": script("pytest", real),
        "only-transient": script(python('is_first("a") and busy_port()'), transient),
        "tried-an-import": f"python -c 'import nonesuch' || true; {transient}",
        "ranks": {"run": python("on_ranks(busy_port, lambda: (time.sleep(0.1), os._exit(3)))"), "ranks": 2},
        "echo": {"run": python("on_ranks(busy_port, lost_peer)"), "ranks": 2},
    }
    _, seen = outcomes(project, suites, [{"tests": ["*race"], "flaky": "a race"}])
    assert list(seen.values()) == [("failed", 1)] * 4 + [("passed", 2)] * 2 + [("failed", 1), ("passed", 2)]


def test_a_failure_stands_until_its_test_passes(project):
    project.write(
        "test_a.py",
        """
        import pytest, unittest
        from faults import *

        def test_steady(): pass
        def test_skips(): busy_port() if is_first() else pytest.skip("gone")
        def test_race(): mismatch() if is_first() else pytest.skip("gone")
        if is_first("collected"):
            def test_vanishes(): busy_port()

        class Case(unittest.TestCase):
            def test_good(self): pass
            def test_other(self): busy_port() if is_first() else self.skipTest("gone")
        """,
    )
    project.write("loads/test_b.py", "from faults import *\nis_first() and busy_port()\ndef test_b(): pass")
    suites = {name: f"pytest test_a.py -k 'steady or {name}'" for name in ("skips", "race", "vanishes")}
    suites |= {"unittest": "python -m unittest test_a", "loads": "python -m pytest loads"}
    cells, seen = outcomes(project, suites, [{"tests": ["*race"], "flaky": "a race"}])
    assert list(seen.values()) == [("error", 2), ("failed", 2), ("error", 2), ("error", 2), ("passed", 2)]
    assert statuses_of_tests(cells["vanishes"]) == {"test_steady": "passed", "test_vanishes": "failed"}
    assert "never passed" in cells["skips"]["reason"]


@pytest.mark.parametrize(
    ("output", "error", "attempts"),
    [
        ("", BackendError("the frobnicator gave up after 3 ms"), 2),
        ("", BackendError("the engine went away", cause="engine"), 3),
        ("t.py::test_a FAILED\n", BackendError("the engine went away", cause="engine"), 1),
    ],
)
def test_a_job_that_the_backend_lost_is_retried_unless_something_had_failed(tmp_path, output, error, attempts):
    def run(job, log, out):
        log(output.encode())
        raise error

    backend = SimpleNamespace(name="lossy", runtime=SimpleNamespace(run=run))
    bench = Bench(backend=backend, out=tmp_path, args=(), today=date.min, secrets=Secrets(), progress=Mock())
    work = Work(cells_of(tmp_path, "")[0], Environment(name="", id=""))
    while not work.earlier or next_step(work.cell, work.earlier):
        work = work.after([run_attempt(work, Allocation(), bench)])
    assert len(work.earlier) == attempts


def test_a_summary_line_with_a_duration_is_read():
    line = "FAILED [0.0612s] test_a.py::test_a - OSError: [Errno 98] Address already in use"
    assert classify(f"{line}\n=== 1 failed in 0.1s ===", exit_code=1).cause == "contention"
