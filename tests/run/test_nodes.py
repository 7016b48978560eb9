"""Cells with several nodes, side by side on this machine."""

import json
import re
import signal
import subprocess

import pytest
from support.agent import alive
from support.faulty_engine import faulty_engine
from support.runs import by_suite, runs_of_tests, statuses_of_tests, write_counter, write_inventory, write_matrix
from support.slurm import finish
from support.waiting import wait_for

PLACE = "RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE NODE_RANK NNODES"
SHOW = f"echo {' '.join('$' + name for name in PLACE.split())} $NVIDIA_VISIBLE_DEVICES ${{PET_NODE_RANK-none}}"


def said_by_ranks(project, cell):
    return sorted(line.partition("] ")[2] for line in project.log(cell).splitlines() if line.startswith("[rank "))


def test_each_node_has_its_own_gpus_and_ranks(project):
    a, b, c, d, _ = write_inventory(project, *["a100"] * 5)
    suites = {
        "ranks": {"nodes": 2, "gpus": "all", "ranks": "per-gpu", "run": SHOW},
        "plain": {"nodes": 3, "run": SHOW},
        "alone": {"nodes": 1, "run": SHOW},
        "large": {"nodes": 3, "gpus": 2, "run": SHOW},
    }
    write_matrix(project, suites, matrix={"hardware": "a100"})
    cells = by_suite(project.run("-j", "1", code=None))
    assert said_by_ranks(project, cells["ranks"]) == [
        f"0 0 4 2 0 2 0 2 {a},{b} none",
        f"1 1 4 2 0 2 0 2 {a},{b} none",
        f"2 0 4 2 1 2 1 2 {c},{d} none",
        f"3 1 4 2 1 2 1 2 {c},{d} none",
    ]
    gpus = cells["plain"]["attempts"][0]["gpus"]
    assert said_by_ranks(project, cells["plain"]) == [f"{n} 0 3 1 {n} 3 {n} 3 {gpus[n]} {n}" for n in range(3)]
    assert said_by_ranks(project, cells["alone"])[0].startswith("0 0 1 1 0 1 0 1 ")
    assert cells["large"]["status"] == "unavailable"
    assert "needs 6 a100, and this machine has 5 (its 3 nodes" in cells["large"]["reason"]
    listed = json.loads(project.hwmatrix("list", "--json").stdout)["cells"]
    assert [cell["nodes"] for cell in listed] == [2, 3, 1, 3]


def test_a_crash_on_one_node_restarts_all_and_chunks_have_nodes_of_their_own(project):
    state = write_counter(project)
    project.write(
        "test_a.py",
        """
        import os, time
        def test_before(): pass
        def test_crash():
            while os.environ["RANK"] == "0": time.sleep(1)
            while os.path.getsize(os.environ["STATE"] + "/test_crash") < 2: time.sleep(0.01)
            os.abort()
        def test_after(): pass
        """,
    )
    project.write("test_b.py", "def test_b(): pass")
    project.write("test_c.py", "def test_c(): pass")
    suites = {"crash": "pytest test_a.py", "split": {"run": "pytest test_b.py test_c.py", "split": 2, "min_tests": 2}}
    write_matrix(project, suites, nodes=2)
    cells = by_suite(project.run(code=1))
    assert (cells["crash"]["cause"], cells["crash"]["attempts"][0]["restarts"]) == ("crash", 1)
    assert statuses_of_tests(cells["crash"]) == {
        "test_before": "passed",
        "test_crash": "failed",
        "test_after": "passed",
    }
    assert (cells["split"]["status"], len(cells["split"]["attempts"])) == ("passed", 2)
    assert set(runs_of_tests(state).values()) == {2}


def test_a_pass_needs_the_proof_of_every_node(project):
    project.write("test_a.py", "import os\ndef test_a(): assert os.environ['RANK'] == '0'")
    suites = {
        "hidden": "pytest || true",
        "erased": '[ $RANK = 0 ] || rm -r "$HWMATRIX_OUT/.hwmatrix"',
        "empty": "if [ $RANK = 0 ]; then pytest; else pytest -k nothing || true; fi",
        "absent": "[ $RANK = 0 ] || PATH=/nowhere; pytest || true",
    }
    write_matrix(project, suites, nodes=2)
    cells = by_suite(project.run(code=1))
    assert {name: cell["cause"] for name, cell in cells.items()} == {
        "hidden": "test",
        "erased": "config",
        "empty": "config",
        "absent": "config",
    }
    assert cells["absent"]["reason"].startswith("on rank 1, pytest could not be started")


def test_a_case_in_the_junit_report_of_every_node_is_one_test(project):
    cases = '<testcase name="twice"/><testcase name="twice"/><testcase name="last">$1</testcase>'
    project.write("report.sh", f"""echo "<testsuite>{cases.replace('"', "'")}</testsuite>" >"$HWMATRIX_OUT/r.xml" """)
    suites = {
        "too-few": {"run": "sh report.sh", "min_tests": 4},
        "broken": "sh report.sh $([ $RANK = 0 ] || echo '<failure/>')",
    }
    write_matrix(project, suites, nodes=2)
    cells = by_suite(project.run(code=1))
    assert "`min_tests` is 4, but 3 ran" in cells["too-few"]["reason"]
    assert sorted(test["status"] for test in cells["broken"]["tests"]) == ["failed", "passed", "passed"]


def test_output_of_another_node_never_splits_a_secret(project):
    project.env["TOKEN"] = "abcdefgh12345678"
    # Past the agent, which passes a rank's output on in whole lines.
    run = 'printf %s "${TOKEN%????????}" >/proc/$PPID/fd/1; sleep .5; echo "${TOKEN#????????}" >/proc/$PPID/fd/1'
    write_matrix(project, {"unit": run}, nodes=2, pass_env=["TOKEN"])
    [cell] = project.run().values()
    assert {"[node 0] ***", "[node 1] ***"} <= set(project.log(cell).splitlines())


def test_the_line_of_a_dry_run_starts_every_node(project):
    write_matrix(project, {"unit": "echo $RANK of $WORLD_SIZE"}, nodes=2)
    [line] = [line for line in project.hwmatrix("run", "--dry-run").stdout.splitlines() if not line.startswith("#")]
    said = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=True, timeout=100).stdout
    assert sorted(said.splitlines()) == ["[rank 0] 0 of 2", "[rank 1] 1 of 2"]


def test_the_nodes_of_two_lines_of_a_dry_run_do_not_take_each_other_for_peers(project):
    write_matrix(project, {"a": "true", "b": {"run": "pytest", "split": 2}}, nodes=2)
    lines = [line for line in project.hwmatrix("run", "--dry-run").stdout.splitlines() if not line.startswith("#")]
    tokens = [set(re.findall(r'"token":"(\w+)"', line)) for line in lines]
    assert (list(map(len, tokens)), len(set.union(*tokens))) == ([1, 1, 1], 3)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"launcher": "mpi", "ranks": 2}, "cannot go with `launcher: mpi`"),
        ({"workers": 2}, "cannot go with `workers`"),
        ({"network": "none"}, "cannot go with `network: none`"),
        ({"docker": {"network_mode": "none"}}, "cannot go with `docker` options that take the network away"),
        ({"gpus": "{{share}}"}, "cannot go with `gpus: 0.5`"),
        ({"nodes": 0}, "cannot be '0'; write a whole number from 1 to 128"),
    ],
)
def test_what_cannot_work_on_several_nodes_is_a_mistake_in_the_file(project, setting, words):
    write_matrix(project, {"unit": {"run": "true", "nodes": 2, **setting}}, matrix={"hardware": "a100", "share": 0.5})
    line = 1 + next(n for n, text in enumerate((project.root / "matrix.yaml").open()) if '"nodes"' in text)
    assert f"matrix.yaml:{line}: nodes: {words}" in project.hwmatrix("check", code=2).stderr


def test_containers_find_each_other_and_do_not_wait_for_one_that_cannot_start(docker_project):
    project = docker_project
    project.write(
        "talk.py",
        """
        import os, socket, time
        place = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if os.environ["RANK"] == "0":
            print("heard", socket.create_server(("", place[1])).accept()[0].recv(99) != socket.gethostname().encode())
        else:
            while (link := socket.socket()).connect_ex(place): time.sleep(0.1)
            link.sendall(socket.gethostname().encode())
        """,
    )
    gpus = write_inventory(project, "a100", "a100")
    write_matrix(project, {"unit": "python3 talk.py"}, backend="docker", matrix={"hardware": "a100"}, nodes=2)

    def break_the_second(host_config):
        if len(engine.created) == 2:
            host_config["Devices"] = [{"PathOnHost": "/dev/absent", "PathInContainer": "/dev/absent"}]

    project.hwmatrix("images", "build")
    with faulty_engine(project, without_gpus=True) as engine:
        [cell] = project.run().values()
    assert "[rank 0] heard True" in project.log(cell)
    assert [made["HostConfig"]["DeviceRequests"][0]["DeviceIDs"] for made in engine.created] == [gpus[:1], gpus[1:]]
    with faulty_engine(project, without_gpus=True, edit=break_the_second) as engine:
        [cell] = project.run(code=None).values()
    assert cell["attempts"][0]["evidence"].startswith("node 1: ")
    assert "[node 0] hwmatrix: stopped by SIGTERM" in project.log(cell, 0)


def test_ranks_that_wait_for_one_whose_test_failed_are_ended(project):
    project.write(
        "test_a.py",
        """
        import atexit, os, time
        IS_LAST = int(os.environ["RANK"]) == 1

        def test_split():
            assert not IS_LAST
            time.sleep(600)

        def test_next():
            time.sleep(600 * os.path.exists(".failed"))

        def test_no_exit():
            atexit.register(time.sleep, 600)
            assert not IS_LAST
        """,
    )
    project.write("conftest.py", "def pytest_exception_interact(): open('.failed', 'w')")
    suites = {"nodes": {"nodes": 2, "run": "pytest"}, "ranks": {"ranks": 2, "run": "pytest -k no_exit"}}
    write_matrix(project, suites, timeout="5m")
    cells = by_suite(project.run("-j", "2", code=1))
    assert {cell["cause"] for cell in cells.values()} == {"test"}
    assert list(statuses_of_tests(cells["nodes"]).values()) == ["failed", "passed", "failed"]
    assert "test_split left its ranks out of step" in project.log(cells["nodes"])
    assert all("rank 1 had not exited 10 s after its pytest failed" in project.log(cell) for cell in cells.values())


def test_ctrl_c_ends_every_node(project):
    state = write_counter(project)
    write_matrix(project, {"unit": 'echo $$ >"$STATE/$RANK"; exec sleep 300'}, nodes=2)
    process = project.start("run", "--out", project.out)
    pids = [int(wait_for(lambda name=name: (state / name).exists() and (state / name).read_text())) for name in "01"]
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert [cell["status"] for cell in project.results()["cells"]] == ["cancelled"]
    wait_for(lambda: not any(map(alive, pids)))
