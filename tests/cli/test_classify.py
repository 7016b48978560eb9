import json

import pytest


def test_a_log_that_is_not_text_needs_no_matrix_file(project):
    (project.root / "job.log").write_bytes(b"\xff\xfe\x00" * 3_000_000 + b"\n\x1b[31mbind: Address already in use\n")
    done = project.hwmatrix("classify", "job.log", "--exit-code", 1, "--json")
    assert json.loads(done.stdout) == {"cause": "contention", "retry": True, "evidence": "bind: Address already in use"}


def test_standard_input_and_the_phase(project):
    with project.write("pull.log", "no idea\n").open() as log:
        done = project.hwmatrix("classify", "-", "--exit-code", 1, "--phase", "image", stdin=log)
    assert done.stdout == "config (retried): no idea\n"


@pytest.mark.parametrize(
    ("log", "phase", "cause", "retry"),
    [
        ("no idea", "start", "config", True),
        ("no idea", "test", "test", False),
        ("manifest unknown", "image", "config", False),
    ],
)
def test_what_no_pattern_knows_is_retried_only_outside_the_tests(project, log, phase, cause, retry):
    project.write("job.log", log)
    done = project.hwmatrix("classify", "job.log", "--phase", phase, "--json")
    assert json.loads(done.stdout) == {"cause": cause, "retry": retry, "evidence": log}


def test_the_matrix_files_patterns_apply(project):
    project.write("job.log", "Licence server 7 is away\n")
    project.write(
        "matrix.yaml",
        r"""
        matrix: {hardware: cpu}
        suites:
          unit:
            run: pytest
            retry:
              patterns: {'Licence server \d+ is away': network}
        """,
    )
    assert project.hwmatrix("classify", "job.log", "--exit-code", 1).stdout.startswith("network (retried)")


def test_a_missing_log_is_named(project):
    assert "gone.log: No such file" in project.hwmatrix("classify", "gone.log", "--exit-code", 1, code=2).stderr
