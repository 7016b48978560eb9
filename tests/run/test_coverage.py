"""Whole runs with the real pytest-cov."""

import re

from support.runs import by_suite, write_matrix


def test_workers_are_measured_and_a_missed_limit_is_named(project):
    project.write("mylib.py", "def a():\n    return 1\ndef b():\n    return 2\n")
    for name in "ab":
        project.write(f"test_{name}.py", f"import mylib\ndef test_{name}(): mylib.{name}()")
    limited = "pytest --cov=mylib --cov-fail-under=100"
    suites = {
        "workers": limited,
        "short": f"{limited} -n 0 test_a.py",
        "split": {"run": f"{limited} -n 0", "split": 2},
    }
    write_matrix(project, suites, backend="venv", pip=["pytest-cov"], workers=2)

    cells = by_suite(project.run(code=1))

    assert cells["workers"]["status"] == "passed"
    assert re.search(r"(?s)2 workers.*Total coverage: 100", project.log(cells["workers"]))
    missed = "Required test coverage of 100% not reached. Total coverage: 75.00%"
    assert (cells["short"]["cause"], cells["short"]["reason"]) == ("test", missed)
    assert cells["split"]["cause"] == "config"
    assert f"{missed}; a chunk has only some of the tests, so give pytest --cov-fail-under=0" in project.last.stdout
