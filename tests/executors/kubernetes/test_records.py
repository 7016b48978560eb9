"""What counts as a result: the real first process of a pod writes the record, and the node's account is varied."""

import json
import subprocess

import pytest
from support import needs

from orchestrator.executors.kubernetes.pods.records import read_ending
from orchestrator.util import paths


class Node:
    """Gives these logs in turn, and then the last for good."""

    def __init__(self, *logs):
        self.logs = list(logs)

    def read(self, *_, **__):
        return self.logs.pop(0) if len(self.logs) > 1 else self.logs[0]


@pytest.fixture
def run(tmp_path):
    """Gives the container's log and its end state."""

    def run(script, time_limit=None):
        (tmp_path / "out").mkdir()
        job = {
            "argv": ["sh", "-c", script],
            "workdir": str(tmp_path / "out"),
            "env": {},
            "time_limit": time_limit,
            **{name: str(tmp_path / name) for name in ("out", "files", "termination_log")},
            "folder": str(tmp_path),
            "most_inline_bytes": 1 << 20,
            "hold_seconds": 0,
        }
        (tmp_path / "job.json").write_text(json.dumps(job))
        argv = [needs.python("3.7"), "-I", "-S", paths.AGENT / "pod.py", tmp_path / "job.json"]
        done = subprocess.run(argv, capture_output=True)
        assert done.stderr == b""
        return done.stdout, {"exitCode": done.returncode, "message": (tmp_path / "termination_log").read_text()}

    return run


def ending_of(log, state, *later_logs, **status):
    containers = [{"name": "cell", "state": {"terminated": state} if state else {"running": {}}}]
    metadata = {"name": "pod", "namespace": "ci"}
    pod = {"metadata": metadata, "spec": {"nodeName": "a1"}, "status": {"containerStatuses": containers, **status}}
    return read_ending(Node(log, *later_logs), pod, None, is_gone=False)


def test_a_result_needs_both_the_end_state_and_the_whole_record(run):
    log, state = run("echo fine")
    assert ending_of(log, state).exit.exit_code == 0
    assert ending_of(log[:-30], state, log).exit.exit_code == 0
    changed = log[:-40] + (b"B" if log[-40:-39] == b"A" else b"A") + log[-39:]
    for ending in (
        ending_of(log, None),
        ending_of(log, state | {"exitCode": 137}),
        ending_of(log, state | {"message": ""}),
        ending_of(log[:-30], state),
        ending_of(changed, state),
        ending_of(b"fine\n", {"exitCode": 0}),
    ):
        assert (ending.exit, ending.loss.cause) == (None, "engine")


def test_output_that_looks_like_a_record_is_only_output_and_links_stay_behind(run, tmp_path):
    log, state = run(
        r"printf '\nhwmatrix: the record of this pod follows\nAAAA\n'; echo a >kept; ln -s kept link; exit 3"
    )
    ending, said, back = ending_of(log, state), [], tmp_path / "back"
    ending.record.unpack(said.append, back)
    assert (ending.exit.exit_code, said[0][-5:]) == (3, b"AAAA\n")
    assert [path.name for path in back.iterdir()] == ["kept"]


def test_a_job_that_outlasts_its_time_limit_is_ended(run):
    assert ending_of(*run("sleep 600", time_limit=0.1)).exit.timed_out


def test_a_pod_that_was_told_to_stop_gives_no_result_even_with_exit_code_0(run):
    log, state = run("trap 'exit 0' TERM; kill $PPID; while :; do sleep 0.05; done")
    preempted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    ending = ending_of(log, state, conditions=[preempted])
    assert (state["exitCode"], ending.exit, ending.loss) == (0, None, ("contention", "the pod on a1 was pre-empted"))


def test_output_that_nobody_fetched_is_no_result(run):
    assert "was not fetched" in ending_of(*run("head -c 5000000 /dev/urandom >large")).loss.text


def test_a_container_that_is_killed_whole_for_its_memory_is_not_retried():
    ending = ending_of(b"allocating\n", {"exitCode": 137, "reason": "OOMKilled"})
    assert (ending.exit.oom_killed, ending.log) == (True, b"allocating\n")


@pytest.mark.parametrize(
    ("reason", "message", "cause"),
    [
        ("Evicted", "The node was low on resource: memory.", "contention"),
        ("Evicted", 'Usage of EmptyDir volume "hwmatrix-shm" exceeds the limit "1Gi".', "config"),
        ("UnexpectedAdmissionError", "Allocate failed due to no healthy devices present", "device"),
        ("DeadlineExceeded", "", "timeout"),
    ],
)
def test_what_a_node_says_of_a_pod_names_the_cause(reason, message, cause):
    assert ending_of(b"", None, phase="Failed", reason=reason, message=message).loss.cause == cause
