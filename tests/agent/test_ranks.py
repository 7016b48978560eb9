import json
import os
import subprocess

import pytest
from support import needs
from support.agent import Agent, alive

from orchestrator.plan.cell import EnvChange
from orchestrator.util.paths import AGENT

REPORT = """
import json, os
names = "RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "OMPI_COMM_WORLD_RANK"
print(json.dumps({**{name: os.environ.get(name) for name in names}, "cpus": sorted(os.sched_getaffinity(0))}))
"""


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


@pytest.fixture(params=["env", "mpi"])
def launcher(request):
    if request.param == "mpi":
        needs.program("mpirun")
    return request.param


def reports(agent, count, **options):
    agent.write("report.py", REPORT)
    agent.run("python -S report.py : --mca", ranks=count, **options)
    return [json.loads((agent.out / f"rank-{rank}.log").read_text()) for rank in range(count)]


def test_ranks_know_their_place_and_are_not_pinned(agent, launcher):
    ranks = reports(agent, 3, launcher=launcher)
    assert [(r["RANK"], r["LOCAL_RANK"], r["WORLD_SIZE"]) for r in ranks] == [(n, n, "3") for n in "012"]
    assert [r["OMPI_COMM_WORLD_RANK"] for r in ranks] == (list("012") if launcher == "mpi" else [None] * 3)
    assert len({(r["MASTER_ADDR"], int(r["MASTER_PORT"])) for r in ranks}) == 1
    assert [r["cpus"] for r in ranks] == [sorted(os.sched_getaffinity(0))] * 3
    assert sorted(line[:10] for line in agent.log.splitlines()) == [f"[rank {n}] {{" for n in "012"]


def test_pinned_ranks_divide_the_cpus(agent, launcher):
    if len(os.sched_getaffinity(0)) < 2:
        needs.missing("two CPUs")
    first, second = (set(r["cpus"]) for r in reports(agent, 2, launcher=launcher, pin_ranks=True))
    assert not first & second
    assert first | second <= os.sched_getaffinity(0)


@pytest.mark.parametrize("pin", [False, True])
def test_ranks_stay_on_the_cpus_that_the_cell_has(agent, launcher, pin):
    cpu = max(os.sched_getaffinity(0))
    ranks = reports(agent, 2, launcher=launcher, pin_ranks=pin, under=[needs.program("taskset"), "-c", str(cpu)])
    assert [r["cpus"] for r in ranks] == [[cpu], [cpu]]


def test_the_first_failure_ends_the_rest(agent, launcher):
    agent.write(
        "rank.sh",
        """
        if [ $RANK = 0 ]; then echo $$ > pid; exec sleep 300; fi
        until [ -s pid ]; do sleep .01; done
        printf 'bad shape'; exit 9
        """,
    )
    seen = agent.run("echo first", "sh rank.sh", "touch ran", ranks=2, launcher=launcher, code=9)
    assert (seen.failed_output, seen.commands_finished) == ("bad shape", 1)
    assert "[rank 1] bad shape\n" in agent.log
    assert "rank 1 failed first" in agent.log
    assert (agent.out / "rank-0.log").read_text() == "first\n"
    assert not alive(agent.pid_in("pid"))
    assert not (agent.source / "ran").exists()


def test_the_real_error_is_reported_though_a_peer_that_lost_it_exits_first(agent, launcher):
    agent.write(
        "rank.sh",
        """
        if [ $RANK = 0 ]; then echo 'RuntimeError: Connection closed by peer'; echo $$ > pid; exit 1; fi
        until [ -s pid ]; do sleep .01; done
        sleep .3; echo 'ValueError: bad shape'; exit 2
        """,
    )
    assert agent.run("sh rank.sh", ranks=2, launcher=launcher, code=2).failed_output == "ValueError: bad shape\n"


def test_ranks_of_pytest_merge_into_one_result_for_each_test(agent):
    agent.write(
        "test_a.py",
        """
        import os, pytest, time
        RANK = int(os.environ["RANK"])
        def test_all(): pass
        def test_some():
            if RANK: pytest.skip("rank 0 only")
        def test_fails():
            if RANK: raise ValueError("bad shape")
        def test_cut_short():
            if not RANK: open("waiting", "w"); time.sleep(300)
            while not os.path.exists("waiting"): time.sleep(0.01)
        """,
    )
    seen = agent.run("pytest", ranks=2, code=1)
    assert [test.outcome for test in seen.tests] == ["passed", "passed", "failed", "not-run"]
    assert agent.tests["test_fails"].message == "ValueError: bad shape"
    assert [session.exit_status for session in seen.sessions] == [None, 1]


def test_a_huge_log_keeps_its_ends(agent):
    seen = agent.run("echo head; head -c 10000000 /dev/zero; printf '\\377tail'; false", ranks=1, code=1)
    kept = (agent.out / "rank-0.log").read_bytes()
    assert (kept[:5], kept[-5:]) == (b"head\n", b"\xfftail")
    assert len(kept) < 9_000_000
    assert seen.failed_output.endswith("\ufffdtail")
    assert agent.log.count("[rank 0] ") == 2


def test_without_open_mpi_the_remedy_is_named(agent):
    agent.run("true", ranks=2, launcher="mpi", env={"PATH": EnvChange(value="/nowhere")}, code=127)
    assert "mpirun: command not found" in agent.log
    assert "openmpi-bin" in agent.log


def test_all_of_the_agent_works_on_the_oldest_python(agent, tmp_path):
    oldest = needs.python("3.7")
    check = "import sys\nfor name in sys.argv[1:]: compile(open(name, 'rb').read(), name, 'exec')"
    subprocess.run([oldest, "-c", check, *AGENT.rglob("*.py"), AGENT.parent / "packages/pinner.py"], check=True)
    (tmp_path / "python").symlink_to(oldest)
    agent.env["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    canary = "import sys; assert sys.version_info[:2] == (3, 7)"
    seen = agent.run(
        "echo $RANK | tee $RANK.txt; exit $RANK", code=1, ranks=2, canaries=(canary,), artifacts=("1.txt",)
    )
    assert (seen.canary, seen.failed_output, (agent.out / "1.txt").read_text()) == ("passed", "1\n", "1\n")
