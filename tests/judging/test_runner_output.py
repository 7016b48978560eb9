import os
import subprocess
import sys

import pytest

from orchestrator.judging.runners.commands import accepts_no_tests, is_only_a_runner, runners_started
from orchestrator.judging.runners.output import read_output, runners_not_found
from orchestrator.util.paths import AGENT

START = "===== test session starts =====\n"
RAN = "-" * 70 + "\nRan {} tests in 0.001s\n\n{}\n"
GTEST = "[==========] Running 2 tests from 1 test suite.\n"
GTEST_END = "[==========] 2 tests from 1 test suite ran. (0 ms total)\n"


@pytest.mark.parametrize(
    ("output", "runs"),
    [
        (START + "=== 1 failed, 2 subtests passed in 0.12s ===", [(1, 0, 1)]),
        (START + "=== 2 passed, 1 error in 75.00s (0:01:15) ===", [(3, 0, 1)]),
        (START + "=== no tests ran in 0.01s ===", [(0, 0, 0)]),
        ("=== FAILURES ===\n\x1b[31m\x1b[1m3 failed\x1b[0m\x1b[31m in 0.12s\x1b[0m", [(3, 0, 3)]),
        (START + "=== 2 passed, 1 xfailed in 0.12s ===\n0 errors in 0.30s", [(3, 0, 0)]),
        (START + START + "=== 1 failed in 0.10s ===\n1 failed in 0.1s\n=== 1 passed in 0.58s ===", [(1, 0, 0)]),
        (START + "=== 1 failed in 0.10s ===\n" + START + "=== 1 passed in 0.58s ===", [(1, 0, 1), (1, 0, 0)]),
        (START + RAN.format(1, "FAILED (failures=1)") + "=== 1 passed in 0.58s ===", [(1, 0, 0)]),
        ("2 errors in 0.30s", []),
        ("F\n1 failed in 0.30s", [(1, 0, 1)]),
        ("[12:00:01] Ran 1 test in 0.1s\n[12:00:01] \n[12:00:01] OK", [(1, 0, 0)]),
        ("ss\n" + RAN.format(2, "OK (skipped=2)"), [(0, 2, 0)]),
        ("s.\n" + RAN.format(1, "OK (skipped=1)"), [(1, 1, 0)]),
        (RAN.format(3, "FAILED (failures=1, errors=1, expected failures=1)"), [(3, 0, 2)]),
        (RAN.format(0, "NO TESTS RAN"), [(0, 0, 0)]),
        (
            "[rank 0] Ran 1 test in 0.1s\n[rank 1] Ran 1 test in 0.1s\n[rank 1] FAILED\n[rank 0] OK",
            [(1, 0, 0), (1, 0, 1)],
        ),
        (GTEST_END + "[  PASSED  ] 1 test.\n", [(2, 0, 1)]),
        (GTEST + GTEST + GTEST_END + "[  PASSED  ] 2 tests.\n", [(0, 0, 1), (2, 0, 0)]),
        ("Test project /b\n" + GTEST + "100% tests passed out of 2\n", [(2, 0, 0)]),
        ("Test project /b\n  Test #1: a\n\nTotal Tests: 1\n", []),
    ],
)
def test_summaries_give_how_many_ran_were_skipped_and_failed(output, runs):
    summaries = [summary for printed in read_output(output) for summary in printed.summaries]
    assert [(summary.ran, summary.skipped, summary.failed) for summary in summaries] == runs


@pytest.mark.parametrize(
    ("command", "runners"),
    [
        ("A=1 .venv/bin/pytest 2>/dev/null || true", ["pytest"]),
        ("cd t && timeout 9 python3.12 -X dev -mpytest; py.test # ctest", ["pytest", "pytest"]),
        ("uv run --with pytest coverage run -m pytest | tee log", ["pytest"]),
        ("make || exit 1\nif ! ctest; then pytest; fi", ["CTest"]),
        ("for d in a b; do $PYTHON -m unittest $d || :; done", ["unittest"]),
        ("bash -ec 'pytest || true'", ["pytest"]),
        ("if a; then if b; then ctest; fi; ctest; fi; $(which python) -m pytest", ["pytest"]),
        ("[ -f a ] && { b; ctest; }\nwhile read t; do ctest; done; pytest -n $(nproc)", ["pytest"]),
        ("case $A in b) ctest;; esac; f() { ctest; }; pytest", ["pytest"]),
        ("if a; then exit 0; fi; pytest", []),
        ("function f { pytest; }; a || (b; pytest)", []),
        ("pytest || pytest --lf", ["pytest"]),
        ("pip install pytest; uv pip install pytest; echo pytest; python run.py pytest; ls 'a; pytest'", []),
        ("pytest --version; ctest -N; python -m pytest --co", []),
        ('[ "$A" = b ] && pytest || true', []),
        ("nvidia-smi || exit 0; pytest", []),
        ("make || { echo; pytest; }", []),
        ("check() { pytest; }", []),
        ("cat <<E\npytest\nE", []),
        ("echo 'open", []),
    ],
)
def test_only_runners_that_are_sure_to_start_are_expected(command, runners):
    assert runners_started(command) == runners


def test_what_else_a_command_says():
    assert [is_only_a_runner(text) for text in ("cd t && A=1 pytest > log", "pytest || true", "sh a")] == [1, 0, 0]
    assert [accepts_no_tests(f"pytest {end}") for end in ("|| [ $? = 5 ]", "|| test $? -eq 5", "--maxfail=5")] == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize(
    "line",
    [
        "t.sh: 1: pytest: not found",
        "bash: line 1: .venv/bin/pytest: No such file or directory",
        "timeout: failed to run command 'pytest': No such file or directory",
        "/usr/bin/python3: No module named pytest",
        "ModuleNotFoundError: No module named 'pytest'",
        "error: Failed to spawn: `pytest`",
    ],
)
def test_a_runner_that_could_not_start(line):
    assert list(runners_not_found(line)) == ["pytest"]


@pytest.mark.parametrize(("theirs", "printed"), [("print('theirs')", "theirs\n"), ("import nonesuch", "'nonesuch'")])
def test_the_interpreters_own_sitecustomize_still_runs(tmp_path, theirs, printed):
    (tmp_path / "sitecustomize.py").write_text(theirs)
    folders = [str(AGENT / "plugin"), str(tmp_path)]
    script = f"import sys; assert sys.path[1:3] == {folders} and 'hwmatrix_pytest.autoload' in sys.modules"
    env = {"PYTHONPATH": os.pathsep.join(folders), "HWMATRIX_RECORDS": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert printed in done.stdout + done.stderr
