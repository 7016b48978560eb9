"""Leases between real threads, processes and users."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support import first_use, lease_worker, needs
from support.lease_worker import MACHINE

from orchestrator.leases.pool import Need, Pool, run_is_alive

OTHER_USER = 54321
EVERYTHING = Need("a100", "all")


@pytest.fixture
def locks(monkeypatch):
    """Not made yet, and where another user can reach it, which pytest's folders are not."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o1777)
        monkeypatch.setenv("HWMATRIX_LOCK_DIR", f"{folder}/new/locks")
        yield Path(folder, "new/locks")


@pytest.fixture
def start(locks):
    started = []

    def start(task, run_id, uid=None, **options):
        command = [sys.executable, lease_worker.__file__, task, run_id, str(uid or os.getuid())]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, umask=0o077, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def kill(process):
    process.send_signal(signal.SIGKILL)
    process.wait()


def test_a_killed_runs_containers_are_cleared_before_its_gpus_are_given_away(start, locks):
    holder = start("hold", "victim")
    assert holder.stdout.readline() == "held\n"
    calls = []

    def remove_containers(run_id):
        calls.append(run_id)
        if len(calls) == 1:
            raise ConnectionError

    request = Pool(MACHINE, "ours", remove_containers).request(EVERYTHING, "next")
    assert (request.poll(), run_is_alive("victim"), calls) == (None, True, [])
    assert f"pid {holder.pid}) holds" in request.blockers()
    kill(holder)
    assert not run_is_alive("victim")
    with pytest.raises(ConnectionError):
        request.poll()
    request.poll().release()
    assert calls == ["victim", "victim"]
    assert start("take", "later").communicate()[0] == "dead runs: []\n"
    assert os.listdir(locks) == ["id"]


def test_a_child_with_the_descriptors_keeps_the_lease_of_its_dead_parent(start):
    holder = start("hand-down", "parent")
    assert holder.stdout.readline() == "held\n"
    kill(holder)
    request = Pool(MACHINE).request(EVERYTHING, "next")
    assert request.poll() is None
    holder.stdin.close()
    assert lease_worker.wait_for(request)


def test_a_second_user_waits_for_a_lease_and_outlives_its_owner(start, locks):
    if os.getuid():
        needs.missing("root, to become a second user")
    holder = start("hold", "first")
    assert holder.stdout.readline() == "held\n"
    assert locks.stat().st_mode & 0o7777 == 0o1777
    second = start("take", "second", OTHER_USER)
    assert second.stdout.readline().startswith(f"first-cell (root, pid {holder.pid}) holds G0, G1")
    kill(holder)
    assert (second.communicate()[0], second.returncode) == ("dead runs: ['first']\n", 0)


@pytest.mark.parametrize("users", [(0, OTHER_USER), (OTHER_USER, 0), (OTHER_USER, OTHER_USER + 1), (0, 0)])
def test_a_second_user_may_come_at_any_moment_while_the_first_makes_the_lock_directory(locks, users):
    if os.getuid():
        needs.missing("root, to become a second user")
    folder = locks.parents[1]
    command = [sys.executable, first_use.__file__, folder, *map(str, users)]
    done = subprocess.run(command, capture_output=True, text=True, umask=0o077, check=False)
    assert (done.stderr, done.returncode) == ("", 0)
    assert int(done.stdout) > 5
    assert [*folder.rglob(".*"), *folder.rglob("draft-*")] == []


def test_four_runs_share_eight_gpus_while_one_is_killed(start, locks, tmp_path):
    logs = [tmp_path / f"run{number}" for number in range(4)]
    runs = []
    for log, uid in zip(logs, (None, None, None, os.getuid() or OTHER_USER), strict=True):
        with log.open("w") as output:
            runs.append(start("churn", log.name, uid, stdout=output))
    while logs[0].read_text().count("\n") < 20 and runs[0].poll() is None:
        time.sleep(0.01)
    kill(runs[0])
    assert [run.wait(timeout=300) for run in runs] == [-signal.SIGKILL, 0, 0, 0]

    cells = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    assert len(cells) >= 3 * lease_worker.CELLS + 20
    most_runs = 0
    for moment in (cell["start"] for cell in cells):
        together = [cell for cell in cells if cell["start"] <= moment < cell["end"]]
        assert len(together) == 1 or not any(cell["exclusive"] for cell in together)
        assert sum(cell["cpus"] or 0 for cell in together) <= MACHINE.cpus
        for gpu in MACHINE.gpus:
            assert sum(cell["share"] for cell in together if gpu.id in cell["gpus"]) <= 1
        most_runs = max(most_runs, len({cell["run"] for cell in together}))
    assert most_runs > 1
    start("take", "later").communicate()
    assert [name for name in os.listdir(locks) if not name.startswith("draft-")] == ["id"]
