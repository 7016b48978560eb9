"""A runner that is started must show that it ran tests, and an honest run stays green."""

import subprocess
from xml.etree import ElementTree

from support import needs
from support.runs import by_suite, write_inventory, write_matrix

SHARD = """
def pytest_collection_modifyitems(items):
    items.clear()
"""


def check(project, expected, *words, code=1, **options):
    """`expected` gives each suite's settings, its status, and words of its reason."""
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    write_matrix(project, {name: row[0] for name, row in expected.items()}, **options)
    cells = by_suite(project.run(*words, code=code))
    assert {name: cell["status"] for name, cell in cells.items()} == {name: row[1] for name, row in expected.items()}
    for name, (_, _, *reason) in expected.items():
        assert "".join(reason) in (cells[name]["reason"] or ""), name
    return cells


def write_tests(project):
    project.write("good/test_good.py", "def test_a(): pass")
    project.write("empty/helper.py", "")
    project.write("optional/test_optional.py", "import pytest\npytest.importorskip('flash')")
    project.write("shard/test_shard.py", "def test_a(): pass")
    project.write("shard/conftest.py", SHARD)


def test_a_pytest_with_nothing_to_run(project):
    write_tests(project)
    expected = {
        "self-skipped-first": ({"run": ["pytest optional", "pytest good"]}, "passed"),
        "other-shard": ("pytest shard", "skipped", "other shards"),
        "other-shard-in-workers": ("pytest -p xdist.plugin -n 1 shard; pytest good", "passed"),
        "no-such-marker-first": ("pytest good -m slow; pytest good", "passed"),
        "no-such-marker": ("pytest good -m slow", "failed", "ran no test"),
        "keyword-in-skipped-file": ("pytest good optional -k flash", "skipped"),
        "typo-beside-skipped-file": ("pytest good optional -k typo", "failed", "its -k matches none"),
        "typo-in-a-shard": ("pytest shard -k typo || [ $? = 5 ]", "failed", "its -k matches none"),
        "empty-folder-hidden": ("pytest empty || true; pytest good", "failed", "check its path"),
        "empty-folder-accepted": ("pytest empty || [ $? = 5 ]; pytest good", "passed"),
    }
    check(project, expected)


def test_arguments_may_leave_one_of_several_runs_with_no_test(project):
    write_tests(project)
    project.write("more/test_more.py", "def test_b(): pass")
    suites = {
        "several": ({"run": ["pytest good {{args}}", "pytest more {{args}}"], "min_tests": 2}, "passed"),
        "alone": ("pytest good", "failed", "its -k matches none"),
    }
    check(project, suites, "--", "-k", "test_b")


def test_a_pytest_that_never_reported(project):
    write_tests(project)
    project.write("test_never.py", "import pytest\n@pytest.mark.xfail(run=False)\ndef test_a(): pass")
    project.write("test.sh", "python -S -m pytest || true")
    expected = {
        "in-a-script": ("sh test.sh", "failed", "pytest could not be started"),
        "silenced": (".venv/bin/pytest 2>/dev/null || true", "failed", "no pytest reported"),
        "one-of-two": ("pytest good; .venv/bin/pytest || true", "failed", "pytest could not be started"),
        "installed-when-missing": (".venv/bin/pytest --version || true; pytest good", "passed"),
        "without-the-plugin": ({"run": "HWMATRIX_RECORDS= pytest -q good", "min_tests": 1}, "passed"),
        "never-run": ({"run": "pytest test_never.py", "min_tests": 1}, "failed", "but 0 ran"),
        "never-run-and-no-minimum": ("pytest test_never.py", "skipped"),
        "not-started": ("if false; then pytest; fi", "passed"),
    }
    check(project, expected)


def test_a_script_that_goes_on_after_its_tests_failed(project):
    write_tests(project)
    project.write("asserts.py", "assert 1 == 2")
    project.write("test_raises.py", "raise RuntimeError('shapes differ')")
    project.write("expects/test_expects.py", "import os\ndef test_a(): assert os.system('python asserts.py')")
    project.write("test_optional.py", "import logging\ntry: import flash\nexcept ImportError: logging.exception('no')")
    project.write("threads.py", "import threading\ndef f(): assert 0\nthreading.Thread(target=f).start()")
    project.write("raises.py", "def pytest_sessionfinish(): raise RuntimeError('a leak')")
    project.write("objects.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    logs = "import logging\ndef f():\n    try: assert 0\n    except AssertionError: logging.exception('fine')\nf()"
    project.write("logs.py", logs)
    project.write("doc.py", "'''\n>>> 1\n2\n'''\nimport doctest; doctest.testmod()")
    project.write("bad/test_bad.py", "def test_a(): assert 0")
    project.write("dies/test_dies.py", "def test_a(): __import__('os')._exit(0)")
    project.write("slow/test_slow.py", "import time; time.sleep(60)")
    project.write("limit/test_limit.py", "def test_a(request): request.session.testsfailed += 1")
    project.write("leaves/test_leaves.py", "import os, time\ndef test_a():\n    if not os.fork(): time.sleep(60)")
    project.write("leaves/conftest.py", "def pytest_unconfigure(): __import__('os')._exit(0)")
    scripts = {
        "assertion": ("python asserts.py", "failed", "Python said 'AssertionError'"),
        "logged-assertion": ("python logs.py", "passed"),
        "exception": ("python test_raises.py", "failed", "RuntimeError: shapes differ"),
        "failed-probe": ("python -c 'import flash'", "passed"),
        "crash": ("python -c 'import os; os.abort()'", "failed", "the shell said 'Aborted"),
        "expected-by-a-test": ("pytest -qs expects", "passed"),
        "logged-import": ("python test_optional.py", "passed"),
        "in-a-thread": ("python threads.py", "failed", "Python said 'AssertionError'"),
        "renamed": ("python tests/test_gone.py", "failed", "can't open file"),
        "doctest": ("python doc.py", "failed", "doctest said"),
        "very-quiet": ("HWMATRIX_RECORDS= pytest -qq bad", "failed", "FAILED bad/test_bad.py"),
        "no-summary": ("HWMATRIX_RECORDS= pytest dies", "failed", "no summary"),
        "no-wait": ("python -m unittest slow.test_slow &", "failed", "still running in the background"),
        "server": ("sleep 60 &", "passed"),
        "coverage": ("pytest limit", "failed", "a hook failed pytest"),
        "last-hook-raises": ("python -m pytest -p raises good", "failed", "a hook failed pytest"),
        "last-hook-objects": ("python -m pytest -p objects good", "failed", "a hook failed pytest"),
        "leaves-in-a-hurry": ("pytest leaves", "passed"),
    }
    for name, (line, *_) in scripts.items():
        project.write(f"{name}.sh", f"{line}\necho done")
    check(project, {name: (f"sh {name}.sh", *outcome) for name, (_, *outcome) in scripts.items()})


def test_a_runner_that_was_never_started(project):
    needs.program("make")
    project.write("Makefile", "test:\n\tpytest")
    project.write("test/test_a.py", "")
    expected = {
        "not-phony": ("make test", "failed", ".PHONY"),
        "after-export": ("export A=1 pytest test", "failed", "YAML joins lines"),
        "after-echo": ("echo testing python -m unittest", "failed", "YAML joins lines"),
        "after-a-comment": ("# all of them pytest test", "failed", "YAML joins lines"),
        "only-talk": ({"run": ["echo no pytest here", "true"]}, "passed"),
    }
    check(project, expected)


def test_unittest_is_known_by_its_output(project):
    case = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): {}\n"
    case += "if __name__ == '__main__': unittest.main()"
    bodies = {
        "good": "pass",
        "bad": "self.fail()",
        "skips": "self.skipTest('no')",
        "exits": "__import__('os')._exit(0)",
    }
    for name, body in bodies.items():
        project.write(f"{name}.py", case.format(body))
    expected = {
        "good": ({"run": "python good.py", "min_tests": 1}, "passed"),
        "too-few": ({"run": "python good.py; python skips.py", "min_tests": 2}, "failed", "is 2, but 1 ran"),
        "hidden": ("python bad.py || true; python good.py", "failed", "FAILED (failures=1)"),
        "skips": ("python -m unittest skips", "skipped"),
        "none": ("python -m unittest discover", "failed", "unittest ran no test"),
        "exits": ("python -m unittest exits", "failed", "no unittest reported"),
    }
    assert check(project, expected)["good"]["judged_by"] == "tests"


def test_googletest_and_ctest_are_known_by_their_output(project, tmp_path):
    source = """#include <gtest/gtest.h>
        TEST(A, Good) {}
        TEST(A, Bad) { FAIL(); }
        TEST(A, Skips) { GTEST_SKIP(); }
        TEST(A, Exits) { exit(0); }"""
    program = tmp_path / "gtest"
    compile_it = [needs.program("g++"), "-xc++", "-", "-o", program, "-lgtest", "-lgtest_main", "-pthread"]
    subprocess.run(compile_it, input=source, text=True, check=True)
    needs.program("ctest")
    only = f"{program} --gtest_filter=A."
    listed = {name: f"add_test({name} {only}{name})" for name in ("Good", "Bad")}
    project.write("b/CTestTestfile.cmake", "\n".join(listed.values()))
    project.write("must_fail/CTestTestfile.cmake", listed["Bad"] + "\nset_tests_properties(Bad PROPERTIES WILL_FAIL 1)")
    expected = {
        "good": (f"{only}Good", "passed"),
        "bad": (f"{only}Bad || true", "failed", "1 failed"),
        "brief": (f"{only}Bad --gtest_brief=1 || true", "failed", "1 failed"),
        "skips": (f"{only}Skips", "skipped"),
        "exits": (f"{only}Exits", "failed", "before it had finished"),
        "typo": (f"{only}Typo", "failed", "GoogleTest ran no test"),
        "other-shard": (f"GTEST_TOTAL_SHARDS=9 GTEST_SHARD_INDEX=8 {program}", "skipped", "other shards"),
        "counted-once": ({"run": only + "Good --gtest_output=xml:{{out}}/r.xml", "min_tests": 2}, "failed", "1 ran"),
        "ctest-good": ({"run": "cd b; ctest -R Good", "min_tests": 1}, "passed"),
        "ctest-bad": ("cd b; ctest || true", "failed", "1 tests failed out of 2"),
        "ctest-typo": ("cd b; ctest -R Typo", "failed", "CTest ran no test"),
        "ctest-unconfigured": ("ctest", "failed", "CTest ran no test"),
        "ctest-must-fail": ("cd must_fail; ctest -V; true", "passed"),
    }
    check(project, expected)


def test_a_gpu_cell_whose_tests_all_skip_themselves_needs_a_canary(project):
    write_tests(project)
    write_inventory(project, "a100")
    expected = {
        "unverified": ("pytest optional", "failed", "no canary showed that the GPU works"),
        "verified": (
            {"run": "pytest optional", "canary": 'test -d {{source}}/good -a "$HWMATRIX_GPUS" = 1'},
            "skipped",
        ),
        "broken": ({"run": "true", "canary": "echo no kernel ran; false"}, "failed", "canary failed: no kernel ran"),
        "by-a-rule": ("pytest good", "skipped"),
        "other-shard": ("pytest shard", "skipped"),
    }
    cells = check(project, expected, matrix={"hardware": "a100"}, rules=[{"tests": ["good/*"], "skip": "not here"}])
    assert [name for name, cell in cells.items() if cell["gpu_verified"]] == ["verified"]
    assert cells["broken"]["judged_by"] is None


def test_a_test_that_ran_twice_has_two_names_in_junit_xml(project):
    project.write("test_a.py", "import os\ndef test_a(): assert os.environ['FUSED'] == '0'")
    check(project, {"unit": ("FUSED=1 pytest || true; FUSED=0 pytest", "failed")})
    names = [case.get("name") for case in ElementTree.parse(project.out / "junit.xml").iter("testcase")]
    assert names == ["test_a.py::test_a", "test_a.py::test_a (run 2)"]
