"""What releases after 22.05 say, which the tests' own cluster cannot."""

import os
import shlex
import threading

import pytest

from orchestrator.executors.slurm.client import Client, SlurmUnreachable


@pytest.fixture
def answering(tmp_path, monkeypatch):
    def client(script):
        for name in ("sbatch", "squeue", "scancel", "scontrol"):
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        return Client(threading.Event(), print, 0, {})

    return client


def failing(message):
    return f"echo {shlex.quote(message)} >&2; exit 1"


@pytest.mark.parametrize(("printed", "code"), [("23040", 90), ("90:0", 90), ("0:9", 0), ("", 0)])
def test_exit_codes_are_read_in_every_form(answering, printed, code):
    [task] = answering(f"echo 'CLUSTER: a'; echo 'run-1|7|0|FAILED||{printed}|gpu||'").tasks("run-")
    assert (task.exit_code, task.partitions, task.reason) == (code, ["gpu"], "")


@pytest.mark.parametrize(
    "words",
    ["Rate limit exceeded, please retry later", "Connection timed out reading", "Message receive failure"],
)
def test_a_busy_controller_has_not_refused_the_job(answering, words):
    with pytest.raises(SlurmUnreachable):
        answering(failing(f"sbatch: error: Batch job submission failed: {words}")).submit([], "")


def test_a_full_queue_is_no_objection_to_a_request(answering):
    assert answering(failing("allocation failure: MaxJobCount limit reached")).objection([]) is None
    assert answering(failing("allocation failure: Invalid qos")).objection([]) == "Invalid qos"


def test_the_way_to_the_cluster_is_passed_on_and_an_outer_job_is_not(answering, monkeypatch):
    for name, value in {"SLURM_SACK_SOCKET": "socket", "SBATCH_CLUSTERS": "far", "SLURM_JOB_ID": "7"}.items():
        monkeypatch.setenv(name, value)
    client = answering('echo "$SLURM_SACK_SOCKET,$SLURM_CLUSTERS,$SLURM_JOB_ID"; exit 1')
    assert client.objection([]) == "socket,far,"
