"""Signals, a killed run, a failing engine and a full disk, with real containers."""

import json
import os
import random
import signal
import subprocess
import threading
from collections import Counter

import docker
import pytest
from junitparser import JUnitXml
from support import needs
from support.faulty_engine import FAULTS, faulty_engine
from support.flaky_index import flaky_index
from support.runs import by_suite, write_inventory, write_matrix
from support.wheelhouse import make_wheel

SLEEPS = "echo asleep; sleep 600"


def containers(run_id):
    return docker.from_env().containers.list(all=True, filters={"label": f"hwmatrix.run={run_id}"})


def start_sleeping(project, out, *words):
    """A run, once a cell of it is asleep in its container, and its id."""
    process = project.start("run", "-v", "--out", out, *words)
    assert any("| asleep" in line for line in process.stderr)
    return process, json.loads((out / "results.json").read_text())["run"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_containers_and_leaves_valid_reports(docker_project, number):
    project = docker_project
    write_matrix(project, {"quick": "true", "slow": SLEEPS, "never": "true"}, backend="docker")
    process, run_id = start_sleeping(project, project.out, "-j", "1")
    process.send_signal(number)
    process.communicate(timeout=120)
    results = project.results()
    assert (process.returncode, results["complete"]) == (130, False)
    assert [cell["status"] for cell in results["cells"]] == ["passed", "cancelled", "cancelled"]
    assert "asleep" in project.log(results["cells"][1])
    assert sum(suite.tests for suite in JUnitXml.fromfile(str(project.out / "junit.xml"))) == 3
    assert containers(run_id) == []


def test_the_next_run_clears_a_killed_runs_containers_and_not_a_live_ones(docker_project, tmp_path):
    project = docker_project
    write_matrix(project, {"slow": SLEEPS, "quick": "true"}, backend="docker")
    killed, killed_id = start_sleeping(project, tmp_path / "killed", "slow")
    live, live_id = start_sleeping(project, tmp_path / "live", "slow")
    try:
        killed.kill()
        killed.communicate()
        assert len(containers(killed_id)) == 1
        project.run("quick")
        assert (len(containers(killed_id)), len(containers(live_id))) == (0, 1)
    finally:
        live.terminate()
        live.communicate()


def test_a_gpu_is_not_handed_on_while_a_killed_runs_container_has_it(docker_project, tmp_path):
    project = docker_project
    write_inventory(project, "a100")
    write_matrix(project, {"slow": SLEEPS, "next": "true"}, backend="docker", matrix={"hardware": "a100"})
    with faulty_engine(project, without_gpus=True):
        killed, killed_id = start_sleeping(project, tmp_path / "killed", "slow")
        with project.start("run", "next") as waiter:
            assert any(line.startswith("waiting") for line in waiter.stderr)
            killed.kill()
            killed.communicate()
            assert any(line.startswith("running") for line in waiter.stderr)
            assert containers(killed_id) == []
            waiter.communicate()
    assert waiter.returncode == 0


def test_an_engine_that_goes_away_mid_run_is_never_read_as_a_pass(docker_project):
    project = docker_project
    write_matrix(project, {"unit": "true"}, backend="docker", retry={"attempts": 1})
    project.run()
    with faulty_engine(
        project, lambda kind: "drop" if kind in ("GET /containers/logs", "GET /containers/archive") else None
    ):
        (cell,) = project.run(code=3).values()
    assert (cell["status"], cell["cause"]) == ("error", "engine")


def test_a_full_disk_is_a_clear_error_that_keeps_what_was_finished(project, tmp_path):
    if subprocess.run([needs.program("unshare"), "-m", "true"]).returncode:
        needs.missing("the right to mount a small file system")
    disk, kept = tmp_path / "disk", tmp_path / "kept.json"
    disk.mkdir()
    suites = {"first": "true", "flood": "head -c 4000000 /dev/zero | tr '\\0' x | fold", "last": "sleep 600"}
    write_matrix(project, suites)
    script = f'mount -t tmpfs -o size=1m none {disk}; "$@"; code=$?; cp {disk}/out/results.json {kept}; exit $code'
    done = project.hwmatrix(
        "run", "-j1", "--out", disk / "out", prefix=["unshare", "-m", "sh", "-c", script, "-"], code=3
    )
    assert "No space left on device" in done.stderr
    assert [cell["status"] for cell in json.loads(kept.read_text())["cells"]] == ["passed", "cancelled", "cancelled"]


def test_faults_at_every_call_lose_no_result_and_leave_no_container(docker_project, tmp_path):
    """FAULT_RUN_CELLS=300 gives the long form."""
    project, count = docker_project, int(os.environ.get("FAULT_RUN_CELLS", "30"))
    dice, seen, lock = random.Random(7), Counter(), threading.Lock()

    def choose(kind):
        with lock:
            seen[kind] += 1
            return dice.choice(FAULTS) if seen[kind] == 1 or dice.random() < 0.08 else None

    make_wheel(tmp_path / "index/faultlib", "faultlib", "1.0")
    work = 'python -c "import faultlib"; echo {{n}} > {{out}}/n; echo last line {{n}}'
    suites = {"healthy": work, "sound": work, "broken": f"{work}; exit 1"}
    with flaky_index(tmp_path / "index", failures=5) as index, faulty_engine(project, choose) as engine:
        pip = [f"--index-url {index.url}", "faultlib"]
        matrix = {"n": list(range(count // 3))}
        write_matrix(project, suites, backend="docker", matrix=matrix, pip=pip, retry={"attempts": 8, "wait": "0"})
        cells = project.run(code=1).values()
    assert index.refused == 5
    assert set(engine.faults) == set(engine.calls) >= {"POST /containers/start", "POST /commit"}
    assert Counter((cell["axes"]["suite"], cell["status"]) for cell in cells) == {
        ("healthy", "passed"): count // 3,
        ("sound", "passed"): count // 3,
        ("broken", "failed"): count // 3,
    }
    for cell in cells:
        *troubled, last = cell["attempts"]
        assert {attempt["cause"] for attempt in troubled} <= {"engine"}
        assert project.log(cell) == f"last line {cell['axes']['n']}\n"
        assert (project.out / last["artifacts"][0]).read_text() == f"{cell['axes']['n']}\n"
    assert containers(project.results()["run"]) == []
    print(f"{engine.faults.total()} faults in {engine.calls.total()} calls of {len(engine.calls)} kinds")


def test_an_image_that_does_not_build_is_apart_from_tests_that_fail(docker_project):
    suites = {"unbuilt": {"install": "echo 'kernel.cu:1: error: oops'; exit 2", "run": "true"}, "red": "false"}
    write_matrix(docker_project, suites, backend="docker", rules=[{"when": "suite = unbuilt", "xfail": "no excuse"}])
    cells = by_suite(docker_project.run(code=1))
    assert [(cell["status"], len(cell["attempts"])) for cell in cells.values()] == [("not-built", 0), ("failed", 1)]
    assert "kernel.cu" in (docker_project.out / cells["unbuilt"]["build_log"]).read_text()


def test_the_engine_is_asked_for_the_leased_gpus(docker_project):
    project = docker_project
    gpus = write_inventory(project, "a100", "h100", "a100")
    write_matrix(project, {"unit": {"run": "true", "gpus": 2}}, backend="docker", matrix={"hardware": "a100"})
    with faulty_engine(project, without_gpus=True) as proxy:
        project.run()
    asked = proxy.created[-1]
    (request,) = asked["HostConfig"]["DeviceRequests"]
    assert (request["Driver"], request["DeviceIDs"]) == ("nvidia", [gpus[0], gpus[2]])
    assert f"NVIDIA_VISIBLE_DEVICES={gpus[0]},{gpus[2]}" in asked["Env"]
