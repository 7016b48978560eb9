"""Through the real nox."""

import json
import os
import pty
import shlex
from contextlib import suppress

import pytest
from support.runs import by_suite, write_inventory, write_matrix


@pytest.fixture
def nox(project):
    project.write("noxfile.py", "from orchestrator import register_sessions\nregister_sessions('matrix.yaml')")
    suites = {"unit": {"run": "echo {{args}}", "tier": "L0"}, "slow": {"run": "true", "tier": "L1"}}
    write_matrix(project, suites, matrix={"hardware": ["cpu", "a100", "h100"], "lib": ["2.1", "2.10"]})
    return lambda *words, **options: project.hwmatrix(*words, module="nox", **options)


def ran(project):
    return sorted(cell["id"] for cell in project.results()["cells"] if cell["status"] == "passed")


def test_sessions_are_listed_and_none_is_a_default(nox, project):
    listed = nox("-l").stdout
    for name in ("cpu", "gpu", "gpu-a100", "gpu-h100", "repro", "a100-lib2.10-unit"):
        assert name in [line.split()[1] for line in listed.splitlines() if line.startswith("- ")]
    assert "\n* " not in listed


def test_a_cell_with_the_name_of_a_session_takes_its_place(nox, project):
    project.write("matrix.yaml", "{backend: host, suites: {gpu: 'true', other: 'false'}}")
    nox("-s", "gpu", "--", "--out", project.out)
    assert [cell["id"] for cell in project.results()["cells"]] == ["gpu"]


def test_arguments_intersect_with_the_session(nox, project):
    write_inventory(project, "a100", "h100")
    nox("-s", "gpu-a100", "--", "L0", "lib=2.1", "--out", project.out, "--", "-k", "a b")
    assert ran(project) == ["a100-lib2.1-unit"]
    assert project.log(project.results()["cells"][0]) == "-k a b\n"
    assert "Nothing ran" in nox("-s", "gpu-a100", "--", "h100", code=1).stderr


def test_a_cell_session_runs_that_cell_alone(nox, project):
    nox("-s", "cpu-lib2.1-unit", "--", "--out", project.out)
    assert ran(project) == ["cpu-lib2.1-unit"]


def test_a_missing_gpu_fails_its_session_but_not_the_one_for_any_gpu(nox, project):
    failed = nox("-s", "gpu-a100", code=1)
    assert "needs 1 a100, and this machine has no GPU" in failed.stdout
    assert "exited with 3" in failed.stderr
    assert "exited with 5" in nox("-s", "gpu", code=1).stderr
    write_inventory(project, "h100")
    nox("-s", "gpu", "--", "L1", "--out", project.out)
    assert ran(project) == ["h100-lib2.1-slow", "h100-lib2.10-slow"]


def test_the_file_is_found_from_the_noxfile(nox, project, tmp_path):
    (project.root / "sub").mkdir()
    (project.root / "noxfile.py").rename(project.root / "sub/noxfile.py")
    (project.root / "matrix.yaml").rename(project.root / "sub/matrix.yaml")
    nox("-f", "sub/noxfile.py", "-s", "cpu", "--", "--out", "here")
    assert json.loads((project.root / "here/results.json").read_text())["complete"]


def test_a_typo_stops_nox_with_its_place(nox, project):
    project.write("matrix.yaml", "suites:\n  unit:\n    run: 'true'\n    execlusive: true\n")
    error = nox("-l", code=2).stderr
    assert "matrix.yaml:4" in error
    assert "'exclusive'" in error


def test_a_dry_run_needs_no_engine_and_no_gpu(nox, project):
    words = ["-s", "gpu-a100", "--", "unit", "--backend", "docker", "--dry-run"]
    lines = nox(*words, env={"DOCKER_HOST": f"unix://{project.root.parent}/none.sock"}).stdout.splitlines()
    commands = [shlex.split(line) for line in lines if not line.startswith("#")]
    assert [(words[:2], words[words.index("--gpus") + 1]) for words in commands] == [
        (["docker", "run"], '"device=0"')
    ] * 2


def test_a_terminal_gets_the_live_view(project):
    write_matrix(project, {"first": "sleep 1", "second": "sleep 1"})
    ours, theirs = pty.openpty()
    process = project.start("run", "--out", project.out, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while more := terminal.read(4096):
            screen += more
    process.communicate()
    assert b"0 of 2 done" in screen
    assert b"[2/2] passed" in screen
    assert set(by_suite({cell["id"]: cell for cell in project.results()["cells"]})) == {"first", "second"}
