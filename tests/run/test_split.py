"""Whole runs of cells with `split`: every test runs exactly once, or the cell is not green."""

import json
import subprocess
from collections import Counter

import pytest
from support import needs
from support.runs import by_suite, write_counter, write_inventory, write_matrix

pytestmark = pytest.mark.slow


@pytest.fixture
def state(project):
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return write_counter(project)


def write_tests(project, body="pass", **counts):
    """A file for each name, with so many tests."""
    for name, count in counts.items():
        project.write(f"test_{name}.py", "".join(f"def test_{name}{n}(): {body}\n" for n in range(count)))


def runs(state):
    return Counter(len(path.read_text()) for path in state.iterdir())


def chunks_by_file(cell):
    found = {}
    for test in cell["tests"]:
        found.setdefault(test["id"].partition("::")[0], Counter())[test["chunk"]] += 1
    return found


def test_chunks_are_even_by_count_at_first_and_by_time_once_that_is_known(project, state):
    write_tests(project, a=3, b=3, c=3)
    project.write("test_slow.py", "import time\n" + "".join(f"def test_{n}(): time.sleep(0.4)\n" for n in range(3)))
    project.write("test_skips.py", "import pytest; pytest.skip('not here', allow_module_level=True)")
    gpus = write_inventory(project, "a100", "a100")
    suite = {"run": "pytest; echo $HWMATRIX_CHUNK/$HWMATRIX_CHUNKS >{{out}}/which", "split": 2, "min_tests": 12}
    write_matrix(project, {"unit": suite}, matrix={"hardware": "a100"})
    [cell] = project.run().values()
    assert (cell["status"], cell["chunk"], len(cell["tests"]), runs(state)) == ("passed", None, 13, {1: 12})
    assert Counter(test["chunk"] for test in cell["tests"] if "::" in test["id"]) == {1: 6, 2: 6}
    assert {len(chunks) for chunks in chunks_by_file(cell).values()} == {1}
    assert sorted(attempt["gpus"] for attempt in cell["attempts"]) == [[gpu] for gpu in gpus]
    for attempt in cell["attempts"]:
        assert (project.out / attempt["artifacts"][0]).read_text() == "{}/{}\n".format(*attempt["chunk"])
    assert 'tests="13" failures="0"' in (project.out / "junit.xml").read_text()
    assert "ignore" not in project.last.stderr

    [cell] = project.run().values()
    assert (len(chunks_by_file(cell)["test_slow.py"]), runs(state)) == (2, {2: 12})
    [cell] = project.run("--cached").values()
    assert (cell["cached"], runs(state)) == (True, {2: 12})
    lines = json.loads(project.hwmatrix("run", "--dry-run", "--json").stdout)["cells"]
    assert [(line["chunk"], "HWMATRIX_CHUNKS=2" in line["command"]) for line in lines] == [
        ([1, 2], True),
        ([2, 2], True),
    ]


def test_scripts_workers_ranks_and_a_shuffled_order_lose_no_test(project, state):
    for name in ("script", "workers", "shuffled", "ranks"):
        write_tests(project, **{name: 4})
    write_tests(project, one=1)
    project.write("shuffle.py", "import random\ndef pytest_collection_modifyitems(items): random.shuffle(items)")
    project.write("all.sh", "set -e\nfor name in one script; do pytest test_$name.py; done")
    suites = {
        "script": "sh all.sh",
        "workers": "pytest -p xdist -n 1 test_workers.py",
        "shuffled": "python -m pytest -p shuffle test_shuffled.py",
        "ranks": {"run": "pytest test_ranks.py", "ranks": 2},
    }
    write_matrix(project, suites, split=2)
    cells = by_suite(project.run())
    assert {name: len(cell["tests"]) for name, cell in cells.items()} == dict.fromkeys(suites, 4) | {"script": 5}
    assert runs(state) == {1: 13, 2: 4}
    assert all({test["chunk"] for test in cell["tests"]} == {1, 2} for cell in cells.values())


def test_what_holds_of_the_cell_as_a_whole_is_judged_so(project, state):
    write_tests(project, one=1, two=2)
    project.write("test_half.py", "def test_good(): pass\ndef test_bad(): assert 0")
    project.write("test_skips.py", "import pytest\ndef test_skips(): pytest.skip('no GPU')")
    project.write(
        "test_chance.py", "import os, pytest\n@pytest.mark.parametrize('n', [os.getpid(), 0])\ndef test_id(n): pass"
    )
    expected = {
        "empty-chunk": ("pytest test_one.py", "passed", ""),
        "chance": ("pytest test_chance.py", "failed", "the chunks collected different tests (2 each"),
        "few": ({"run": "pytest test_two.py", "min_tests": 3}, "failed", "is 3, but 2 ran in all chunks"),
        "skips": ("pytest test_skips.py", "failed", "every test skipped itself (no GPU)"),
        "expected": ("pytest test_half.py", "xfailed", "known"),
        "surprise": ("pytest test_one.py", "failed", "the strict rule"),
    }
    write_inventory(project, "a100", "a100")
    rules = [{"when": "suite = expected or suite = surprise", "xfail": "known", "strict": True}]
    suites = {name: suite for name, (suite, *_) in expected.items()}
    write_matrix(project, suites, matrix={"hardware": "a100"}, rules=rules, split=2)
    cells = by_suite(project.run(code=1))
    for name, (_, status, reason) in expected.items():
        assert (name, cells[name]["status"]) == (name, status)
        assert reason in (cells[name]["reason"] or "")
    assert "expects a failure, but a100-expected" not in project.last.stderr


def test_other_runners_get_variables_and_are_pointed_out_if_they_ignore_them(project, state, tmp_path):
    program = tmp_path / "gtest"
    source = "#include <gtest/gtest.h>\nTEST(A, One) {}\nTEST(A, Two) {}"
    compile_it = [needs.program("g++"), "-xc++", "-", "-o", program, "-lgtest", "-lgtest_main", "-pthread"]
    subprocess.run(compile_it, input=source, text=True, check=True)
    project.write("plain.py", "import unittest\nclass T(unittest.TestCase):\n  def test(self): pass\nunittest.main()")
    project.write("test_starts.py", f"import os\ndef test_it(): assert '] 2 tests.' in os.popen('{program}').read()")
    suites = {
        "gtest": {"run": str(program), "min_tests": 2},
        "report": {"run": f"{program} --gtest_output=xml:{{{{out}}}}/r.xml", "split": 3},
        "filtered": f"{program} --gtest_filter=A.One",
        "typo": f"{program} --gtest_filter=A.Typo",
        "within-a-test": "pytest test_starts.py",
        "unittest": {"run": "python plain.py", "min_tests": 2},
        "silent": "true",
        "heeds": "test $HWMATRIX_CHUNK -le $HWMATRIX_CHUNKS",
    }
    write_matrix(project, suites, split=2)
    cells = by_suite(project.run(code=1))
    reasons = {name: cell["reason"] for name, cell in cells.items() if cell["status"] != "passed"}
    assert reasons.keys() == {"typo", "unittest"}
    assert "GoogleTest ran no test" in reasons["typo"]
    assert "is 2, but 1 ran" in reasons["unittest"]
    assert len(cells["report"]["tests"]) == 2
    noticed = [notice.split()[0] for notice in project.results()["notices"] if "its split" in notice]
    assert sorted(noticed) == ["cpu-silent", "cpu-unittest"]


def test_a_length_makes_no_more_chunks_than_can_run_at_once(project, state):
    write_tests(project, "__import__('time').sleep(0.2)", a=4)
    write_inventory(project, "a100", "a100")
    suites = {"short": {"split": "1h"}, "long": {"split": "0.1s"}, "wide": {"split": "0.1s", "gpus": 2}}
    write_matrix(project, suites, matrix={"hardware": "a100"}, run="pytest")
    project.run("short")
    cells = by_suite(project.run("short", "wide", "long"))
    assert {name: len(cell["attempts"]) for name, cell in cells.items()} == {"short": 1, "long": 2, "wide": 1}


def test_a_failing_chunk_stops_the_others_under_fail_fast_and_repeats_count_whole_runs(project, state):
    suites = {"fails": "test $HWMATRIX_CHUNK = 2 && sleep 60", "passes": "echo $HWMATRIX_CHUNK"}
    write_matrix(project, suites, split=2)
    [cell] = project.run("fails", "--fail-fast", "--jobs", 2, code=1).values()
    assert (cell["status"], cell["attempts"][-1]["chunk"]) == ("failed", [1, 2])
    assert "stopped early: cpu-fails chunk 1/2 is failed" in project.last.stderr
    [cell] = project.run("passes", "--repeat", 3).values()
    assert (cell["repeats"]["runs"], len({attempt["log"] for attempt in cell["attempts"]})) == (3, 6)


def test_ci_jobs_get_their_tests_from_their_selection_alone(project, state, tmp_path):
    write_tests(project, a=2, b=2, c=2)
    write_matrix(project, {"unit": {"run": "pytest", "split": 2}})
    project.run()
    earlier = project.out.rename(tmp_path / "earlier")
    write_tests(project, new=1)

    def pipeline(name, *words):
        elsewhere = {"HWMATRIX_HISTORY": tmp_path / f"{name}.db"}
        jobs = json.loads(project.hwmatrix("ci", "github", *words, env=elsewhere).stdout)["include"]
        assert [job["name"] for job in jobs] == ["cpu-unit.1of2", "cpu-unit.2of2"]
        for job in jobs:
            project.hwmatrix("run", job["select"], "--out", tmp_path / name / job["name"], env=elsewhere)
        return sorted((tmp_path / name).iterdir())

    timed = pipeline("timed", "--durations", earlier)
    assert runs(state) == {2: 6, 1: 1}
    project.hwmatrix("report", *timed, "--out", project.out)
    [cell] = project.results()["cells"]
    assert (cell["status"], cell["chunk"], len(cell["tests"])) == ("passed", None, 7)
    project.hwmatrix("report", timed[0], "--out", tmp_path / "gap", code=3)
    assert "Chunk 2/2 of cpu-unit never reported" in (tmp_path / "gap" / "results.json").read_text()


def test_an_empty_chunk_is_a_green_job_and_bad_words_are_refused(project, state):
    write_tests(project, one=1)
    write_matrix(project, {"unit": "pytest"})
    statuses = [cell["status"] for index in (1, 2) for cell in project.run(f"chunk:{index}/2").values()]
    assert sorted(statuses) == ["passed", "skipped"]
    for word, message in {"chunk:3/2": "is not of the form", "chunk:1/2:abc": "is damaged"}.items():
        assert message in project.hwmatrix("run", word, code=2).stderr
