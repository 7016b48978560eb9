"""Real agents that meet on loopback."""

import os
import re
import signal
import socket
from contextlib import ExitStack

import pytest
from support.agent import Agent, alive

from orchestrator.agent.ranks import lost_its_peer
from orchestrator.backends.job import JobExit, Meeting
from orchestrator.judging.job_records import read_records
from orchestrator.judging.nodes import weigh_nodes

#: Node 0 notes its process and hangs, and the others wait until it has.
HANGS_ON_0 = "if [ $RANK = 0 ]; then echo $$ >pid; exec sleep 300; fi; until [ -s pid ]; do sleep .01; done; "


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


class Nodes:
    """They share one source folder, through which their commands can signal each other."""

    def __init__(self, agent, *commands, count=2, patience=100, ranks=1, **instructions):
        self._agent, self._commands, self._instructions = agent, commands, instructions | {"ranks": ranks}
        self._meeting = {"nodes": count, "token": "t", "patience": patience, "host": "127.0.0.1"}
        self.processes, self._outs, self.port = [], [], 0
        self.add(0)
        self.port = int(re.search(r"port (\d+)", self.processes[0].stdout.readline())[1])

    def add(self, *nodes):
        for node in nodes:
            meeting = Meeting(node=node, port=self.port, **self._meeting)
            self.processes.append(self._agent.start(*self._commands, meeting=meeting, **self._instructions))
            self._outs.append(self._agent.out)
        return self

    def finish(self):
        """Gives their exit codes."""
        with ExitStack() as stack:
            for process in self.processes:
                stack.callback(process.terminate)
            self.logs = [process.communicate(timeout=100)[0] for process in self.processes]
        self.seen = read_records(*self._outs)
        codes = [process.returncode for process in self.processes]
        if len(codes) > 1:
            exits = [JobExit(exit_code=code) for code in codes]
            self.at_fault, self.ending = weigh_nodes(exits, self.seen, self._instructions["ranks"])
        return codes


def test_no_node_begins_a_command_before_all_have_ended_the_last(agent):
    nodes = Nodes(agent, "[ $RANK = 0 ] || sleep .3; touch $RANK", "test -e 0 -a -e 1 -a -e 2", count=3).add(2, 1)
    assert (nodes.finish(), nodes.seen.commands_finished) == ([0, 0, 0], 2)


def test_a_failure_on_one_node_ends_the_others(agent):
    command = HANGS_ON_0 + "[ $RANK = 3 ] || exit 0; printf 'bad shape'; exit 9"
    nodes = Nodes(agent, "true", command, "touch ran", ranks=2).add(1)
    assert (nodes.finish(), nodes.at_fault) == ([9, 9], 1)
    assert (nodes.seen.failed_output, nodes.seen.commands_finished) == ("bad shape", 1)
    assert ["rank 3 failed first" in log for log in nodes.logs] == [False, True]
    assert not alive(agent.pid_in("pid"))
    assert not (agent.source / "ran").exists()


@pytest.mark.parametrize("then", ["exit 1", "sleep 300"])
def test_the_real_error_is_reported_though_another_node_lost_it_first(agent, then):
    lost = "if [ $RANK = 0 ]; then echo 'RuntimeError: Connection closed by peer'; echo $$ >pid; exit 1; fi; "
    real = "until [ -s pid ]; do sleep .01; done; sleep .3; echo 'Traceback (most recent call last): bad shape'; "
    nodes = Nodes(agent, lost + real + then).add(1)
    assert (nodes.finish(), nodes.at_fault, nodes.seen.later_ranks) == ([1, 1], 1, ())
    assert "bad shape" in nodes.seen.failed_output


def test_a_canary_must_pass_on_every_node(agent):
    nodes = Nodes(agent, "touch ran", canary_commands=("case $HWMATRIX_OUT in *2) echo no GPU; exit 4; esac",)).add(1)
    assert (nodes.finish(), nodes.at_fault) == ([4, 4], 1)
    assert (nodes.seen.canary, nodes.seen.failed_output) == ("failed", "no GPU\n")
    assert not (agent.source / "ran").exists()


def test_a_node_that_never_comes_is_contention_and_no_timeout(agent):
    nodes = Nodes(agent, "touch ran", count=3, patience=2, timeout=0.5).add(1)
    nodes.finish()
    assert (nodes.ending.cause, nodes.seen.timed_out) == ("contention", False)
    assert re.search(r"2 did not come within the `join_timeout` of 2 s", str(nodes.ending))
    assert not (agent.source / "ran").exists()


def test_strangers_at_the_port_change_nothing(agent):
    nodes = Nodes(agent, "true")
    with ExitStack() as stack:
        for words in (b"", b"GET / HTTP/1.1\r\n\r\n", b'["another run", 1]\n', b"x" * 5000):
            stack.enter_context(socket.create_connection(("127.0.0.1", nodes.port))).sendall(words)
        assert nodes.add(1).finish() == [0, 0]


def test_a_node_that_finds_another_program_at_the_port_calls_again(agent):
    meeting = {"nodes": 2, "token": "t", "patience": 100, "host": "127.0.0.1"}
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.settimeout(60)
        meeting["port"] = other.getsockname()[1]
        second = agent.start("touch $RANK", ranks=1, meeting=Meeting(node=1, **meeting))
        # Another cell's first node, a server, an echo, and the start of a meeting that is not this one.
        for answer in (b"", b"SSH-2.0\r\n", b'["t", 1]\n', b'{"kind": "begin", "round": 0, "value": null}\n'):
            with other.accept()[0] as caller:
                assert caller.recv(99) == b'["t", 1]\n'
                caller.sendall(answer)
    first = agent.start("touch $RANK", ranks=1, meeting=Meeting(node=0, **meeting))
    assert [(node.communicate(timeout=100), node.returncode)[1] for node in (first, second)] == [0, 0]
    assert (agent.source / "1").exists()


@pytest.mark.parametrize("victim", [0, 1])
def test_a_node_that_is_killed_takes_the_blame_and_the_others_tests_do_not(agent, victim):
    agent.write(
        "test_a.py",
        f"""
        import os, pathlib, time
        def test_before(): pass
        def test_lost():
            if os.environ["RANK"] != "{victim}": raise RuntimeError("Connection closed by peer")
        def test_cut_short():
            pathlib.Path("pid" + os.environ["RANK"]).write_text(str(os.getpid()))
            while os.path.exists("pid" + os.environ["RANK"]): time.sleep(0.05)
        """,
    )
    nodes = Nodes(agent, "pytest").add(1)
    pids = [agent.pid_in(f"pid{rank}") for rank in range(2)]
    nodes.processes[victim].kill()
    nodes.finish()
    os.kill(pids[victim], signal.SIGKILL)
    assert (nodes.at_fault, alive(pids[1 - victim])) == (victim, False)
    assert f"the connection to node {victim} was lost" in nodes.logs[1 - victim]
    outcomes = [(test.outcome, [failure.rank for failure in test.failures]) for test in nodes.seen.tests]
    assert outcomes == [("passed", []), ("not-run", []), ("running", [victim])]


def test_all_the_nodes_time_out_together(agent):
    nodes = Nodes(agent, "[ $RANK = 0 ] || sleep 300", timeout=1).add(1)
    assert (nodes.finish(), nodes.seen.timed_out) == ([124, 124], True)


@pytest.mark.parametrize(
    ("workers", "is_echo"),
    [(["Connection closed by peer"], True), (["bad shape", "Connection closed by peer"], False), (["Killed"], False)],
)
def test_torchruns_own_last_words_say_nothing_of_who_failed(workers, is_echo):
    errors = [*(f"RuntimeError: {text}" for text in workers), "errors.ChildFailedError:"]
    assert lost_its_peer("".join(f"Traceback (most recent call last):\n{error}\n" for error in errors)) == is_echo
