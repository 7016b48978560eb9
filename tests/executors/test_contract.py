"""What every executor must do alike."""

import json
import os

import pytest
from support.kubernetes import share
from support.releases import serve_index, use_only
from support.runs import by_suite, statuses_of_tests, write_counter, write_inventory, write_matrix

#: Sets $n to how often the cell's suite has started, this time included.
COUNT = 'echo >>"$STATE/$MATRIX_SUITE"; n=$(wc -l <"$STATE/$MATRIX_SUITE"); '


@pytest.fixture(params=["local", "slurm", "kubernetes"])
def on(request, project):
    """The option that picks the executor. Each has a100s."""
    if request.param == "local":
        write_inventory(project, "a100", "a100")
    else:
        request.getfixturevalue({"slurm": "cluster", "kubernetes": "kubernetes"}[request.param])
    return ("--on", request.param)


@pytest.fixture
def state(project, on):
    folder = write_counter(project)
    if "kubernetes" in on:
        share(project, folder)
    return folder


def starts(state, suite):
    return len((state / suite).read_text())


def causes(cell):
    return [attempt["cause"] for attempt in cell["attempts"]]


def test_retried_and_flaky_cells_keep_their_failures(project, on, state):
    project.write(
        "test_a.py",
        """
        import socket

        def test_download(runs):
            if runs == 1:
                raise socket.gaierror(-3, "Temporary failure in name resolution")

        def test_flake(runs): assert runs > 1
        def test_steady(): pass
        def test_broken(): assert 1 == 2
        """,
    )
    suites = {
        "download": "pytest -k download",
        "flake": "pytest -k 'flake or steady'",
        "broken": "pytest -k broken",
        "offline": "echo OFFLINE; false",
    }
    rules = [{"tests": ["*flake"], "flaky": "now and then"}, {"tests": ["*gone"], "skip": "long ago"}]
    retry = {"wait": "0", "patterns": {"OFFLINE": "network"}}
    write_matrix(project, suites, matrix={"hardware": "a100"}, rules=rules, retry=retry)
    cells = by_suite(project.run(*on, code=1))
    assert {name: (cell["status"], causes(cell), statuses_of_tests(cell)) for name, cell in cells.items()} == {
        "download": ("flaky", ["network", None], {"test_download": "flaky"}),
        "flake": ("flaky", ["test", None], {"test_flake": "flaky", "test_steady": "passed"}),
        "broken": ("failed", ["test"], {"test_broken": "failed"}),
        "offline": ("error", ["network"] * 3, {}),
    }
    [failure] = cells["download"]["tests"][0]["failures"]
    assert "name resolution" in failure["message"]
    assert "name resolution" in project.log(cells["download"], 0)
    assert starts(state, "test_steady") == 1
    assert all(len(attempt["gpus"]) == 1 for cell in cells.values() for attempt in cell["attempts"])


def test_a_cached_pass_is_not_run_again_until_the_source_changes(project, on, state):
    write_matrix(project, {"good": COUNT + "true", "bad": COUNT + "false"})
    project.run(*on, "--cached", code=1)
    cells = by_suite(project.run(*on, "--cached", code=1))
    assert (cells["good"]["status"], cells["good"]["cached"]) == ("passed", True)
    assert (starts(state, "good"), starts(state, "bad")) == (1, 2)
    project.run(*on, "--cached", "good")
    project.write("new.txt", "")
    project.run(*on, "--cached", "good")
    assert starts(state, "good") == 2


def test_repeat_gives_a_failure_rate(project, on, state):
    write_matrix(project, {"unit": 'mkdir "$STATE/first" 2>/dev/null && exit 1; true'})
    [cell] = project.run(*on, "--repeat", "3", code=1).values()
    assert (cell["status"], cell["repeats"]["runs"]) == ("failed", 3)
    assert (cell["repeats"]["rates"][0]["failures"], causes(cell)) == (1, [None, None, "test"])
    assert len({attempt["log"] for attempt in cell["attempts"]}) == 3


def test_until_fail_stops_at_the_first_failure(project, on, state):
    write_matrix(project, {"unit": COUNT + "[ $n != 2 ]"})
    [cell] = project.run(*on, "--until-fail", "-j", "1", code=1).values()
    assert (cell["status"], causes(cell), starts(state, "unit")) == ("failed", [None, "test"], 2)


def test_repro_runs_one_cell_with_its_arguments(project, on, state):
    write_matrix(project, {"unit": "test {{args}} = {{n}}"}, matrix={"hardware": "a100", "n": [1, 2]})
    said = project.hwmatrix("repro", "a100-n2-unit", *on, "--json", "--", "2")
    [cell] = json.loads(said.stdout)["cells"]
    assert (cell["id"], cell["status"]) == ("a100-n2-unit", "passed")
    assert bool(cell["attempts"][0]["node"]) == ("local" not in on)
    [recorded] = project.root.glob(".hwmatrix/repros/*")
    write_inventory(project, "h100")
    said = project.hwmatrix("repro", "a100-n2-unit", "--from", recorded, code=3)
    assert ("To run it there, add --on" in said.stderr) == ("local" not in on)


# Not on Kubernetes, where each step would cost two image layers to build and push.
@pytest.mark.parametrize("on", ["local", "slurm"], indirect=True)
def test_bisect_finds_the_release(project, on, state, tmp_path):
    run = 'echo "${SLURM_JOB_ID:+in a job}" >>"$STATE/where"; python -c "import gear"'
    write_matrix(project, {"unit": run}, backend="venv", pip=["gear"])
    with serve_index(tmp_path / "index") as index:
        use_only(project, index)
        index.publish("gear", "1.0")
        index.publish("gear", "1.1", "1.2", code="raise SystemExit('gone')")
        said = project.hwmatrix("bisect", "cpu-unit", *on, "--package", "gear", "--good", "1.0", "--bad", "1.2")
    assert said.stdout.splitlines()[-1] == "1.1"
    assert set((state / "where").read_text().splitlines()) == {"in a job" if "slurm" in on else ""}


def test_prepare_runs_once_and_holds_no_gpu(project, on, state):
    prepare = f'echo "gpus=$CUDA_VISIBLE_DEVICES job=$SLURM_JOB_ID" | tee -a {state}/prepared >"$HWMATRIX_DATA/made"'
    suites = {"unit": {"prepare": prepare, "run": 'test -s "$HWMATRIX_DATA/made"'}}
    if "kubernetes" in on:
        project.defaults = {"mounts": [f"{state}:{state}:rw"]}  # For the container in which `prepare` runs.
    write_matrix(project, suites, matrix={"hardware": "a100", "n": [1, 2]})
    project.run(*on)
    [line] = (state / "prepared").read_text().splitlines()
    assert "GPU-" not in line
    assert line.endswith("job=")


def test_the_debug_log_follows_each_cell_and_holds_no_secret(project, on):
    project.env["TOKEN"] = secret = os.urandom(12).hex()
    write_matrix(project, {"unit": 'echo "RuntimeError: $TOKEN"; false'}, pass_env=["TOKEN"])
    project.run(*on, "--", secret, code=1)
    log = (project.out / "debug.log").read_text()
    assert "submitting cpu-unit (attempt 1)" in log
    assert "cpu-unit is failed" in log
    assert not [path for path in project.out.rglob("debug.log") if secret in path.read_text()]


def test_chunks_run_each_test_once_and_are_retried_alone(project, on, state):
    project.write("test_a.py", "def test_one(): pass\ndef test_two(): pass")
    project.write(
        "test_b.py",
        """
        import socket

        def test_download(runs):
            if runs == 1:
                raise socket.gaierror(-3, "Temporary failure in name resolution")

        def test_beside(): pass
        """,
    )
    write_matrix(project, {"unit": {"run": "pytest", "split": 2, "min_tests": 4}}, matrix={"hardware": "a100"})
    [cell] = project.run(*on).values()
    assert cell["status"] == "flaky"
    assert statuses_of_tests(cell) == dict.fromkeys(("test_one", "test_two", "test_beside"), "passed") | {
        "test_download": "flaky"
    }
    assert [starts(state, name) for name in ("test_one", "test_two", "test_download")] == [1, 1, 2]
    [download] = [test for test in cell["tests"] if test.get("failures")]
    failed = cell["attempts"][download["failures"][0]["attempt"] - 1]
    assert (failed["cause"], failed["chunk"]) == ("network", [download["chunk"], 2])
    assert len({attempt["log"] for attempt in cell["attempts"]}) == 3


def test_nodes_have_their_own_gpus_and_the_real_failure_among_them_is_reported(project, on, state):
    project.write(
        "test_a.py",
        """
        import os, socket, time
        import pytest

        RANK = int(os.environ["RANK"])

        @pytest.fixture(scope="module")
        def peer():
            place = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
            if RANK == 0:
                return socket.create_server(("", place[1])).accept()[0]
            while (link := socket.socket()).connect_ex(place):
                time.sleep(0.1)
            return link

        def test_sum(peer):
            peer.sendall(bytes([RANK + 1]))
            assert RANK + 1 + peer.recv(1)[0] == 3
            open(os.environ["HWMATRIX_OUT"] + "/gpus", "w").write(os.environ["NVIDIA_VISIBLE_DEVICES"])

        def test_broken(peer):
            if RANK == 1:
                peer.close()
                time.sleep(1)
                raise ValueError("bad shape")
            raise RuntimeError(f"Connection closed by peer {peer.recv(1)}")
        """,
    )
    suites = {"good": "pytest -k sum", "bad": "pytest"}
    write_matrix(project, suites, matrix={"hardware": "a100"}, nodes=2)
    cells = by_suite(project.run(*on, code=1))
    good, bad = cells["good"], cells["bad"]
    assert (good["status"], statuses_of_tests(good)) == ("passed", {"test_sum": "passed"})
    [attempt] = good["attempts"]
    artifacts = {path.partition("/artifacts/")[2]: project.out / path for path in attempt["artifacts"]}
    assert sorted(artifacts) == ["node-0/gpus", "node-0/rank-0.log", "node-1/gpus", "node-1/rank-1.log"]
    assert [artifacts[f"node-{node}/gpus"].read_text() for node in range(2)] == attempt["gpus"]
    assert len(set(attempt["gpus"])) == 2
    assert good["gpu_seconds"] == pytest.approx(2 * attempt["seconds"])
    assert sorted(attempt["nodes"]) == ([] if "local" in on else ["a1", "a2"])

    assert (causes(bad), bad["reason"]) == (["test"], "test_a.py::test_broken: ValueError: bad shape")
    assert [failure["message"] for failure in bad["tests"][1]["failures"]] == ["ValueError: bad shape"]
    assert "local" in on or bad["attempts"][0]["node"] == bad["attempts"][0]["nodes"][1]
