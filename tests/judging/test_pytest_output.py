import os
import subprocess
import sys

import pytest

from orchestrator.judging.pytest_output import failed_pytest_summary
from orchestrator.util.paths import AGENT

START = "===== test session starts =====\n"


@pytest.mark.parametrize(
    ("output", "summary"),
    [
        (START + "=== 1 failed, 2 subtests passed in 0.12s ===", "1 failed, 2 subtests passed"),
        (START + "=== 2 passed, 1 error in 75.00s (0:01:15) ===", "2 passed, 1 error"),
        (START + "=== no tests ran in 0.01s ===", "no tests ran"),
        ("=== FAILURES ===\n\x1b[31m\x1b[1m3 failed\x1b[0m\x1b[31m in 0.12s\x1b[0m", "3 failed"),
        (START + "=== 2 passed, 1 xfailed in 0.12s ===\n0 errors in 0.30s", None),
        (START + "=== 1 failed in 0.10s ===\n=== 1 passed in 0.58s ===", None),
        (START + "=== 1 passed in 0.10s ===\n=== 1 failed in 0.58s ===", "1 failed"),
        ("2 errors in 0.30s", None),
    ],
)
def test_only_pytests_own_count_of_failures_is_believed(output, summary):
    assert failed_pytest_summary(output) == summary


@pytest.mark.parametrize(("theirs", "printed"), [("print('theirs')", "theirs\n"), ("import nonesuch", "'nonesuch'")])
def test_the_interpreters_own_sitecustomize_still_runs(tmp_path, theirs, printed):
    (tmp_path / "sitecustomize.py").write_text(theirs)
    folders = [str(AGENT / "plugin"), str(tmp_path)]
    script = f"import sys; assert sys.path[1:3] == {folders} and 'hwmatrix_pytest.autoload' in sys.modules"
    env = {"PYTHONPATH": os.pathsep.join(folders), "HWMATRIX_RECORDS": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert printed in done.stdout + done.stderr
