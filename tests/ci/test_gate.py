"""The first job of the GitHub workflow, run against a stand-in for GitHub's API on loopback."""

import json
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import yaml

from orchestrator.scaffold.pipelines import pipeline_file

BEFORE, COMMENTED, AFTER = (f"2030-01-01T10:00:0{second}Z" for second in range(3))


@pytest.fixture
def gate(project):
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=project.root))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    script = yaml.safe_load(pipeline_file("github", Path("matrix.yaml")))["jobs"]["gate"]["steps"][0]["run"]

    def run(event, permission="write", source="fork/lib", pushed=BEFORE):
        head = {"sha": "abc", "repo": source and {"full_name": source, "pushed_at": pushed}}
        project.write("repos/team/lib/pulls/7", json.dumps({"head": head, "base": {"ref": "main"}}))
        project.write("repos/team/lib/collaborators/someone/permission", json.dumps({"permission": permission}))
        output = project.write("output", "")
        variables = {
            "GITHUB_API_URL": f"http://127.0.0.1:{server.server_port}",
            "GITHUB_EVENT_PATH": project.write("event.json", json.dumps(event)),
            "GITHUB_OUTPUT": output,
            "GITHUB_REPOSITORY": "team/lib",
            "GITHUB_SHA": "main",
            "GITHUB_TOKEN": "none",
        }
        done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode, dict(line.split("=") for line in output.read_text().splitlines())

    yield run
    server.shutdown()
    server.server_close()


def comment(body="/ci cpu"):
    return {"issue": {"number": 7}, "comment": {"body": body, "user": {"login": "someone"}, "created_at": COMMENTED}}


def test_a_push_and_a_pull_request_test_their_own_commit(gate):
    assert gate({}) == (0, {"commit": "main", "head": "", "target": "", "trusted": "yes"})
    event = {"pull_request": {"head": {"sha": "abc"}, "base": {"ref": "release"}}}
    assert gate(event) == (0, {"commit": "main", "head": "abc", "target": "release", "trusted": "yes"})


def test_a_maintainer_starts_a_fork_without_secrets(gate):
    assert gate(comment()) == (0, {"commit": "abc", "head": "abc", "target": "main", "trusted": ""})


def test_a_branch_of_the_repository_is_trusted(gate):
    assert gate(comment(), source="team/lib", pushed=AFTER)[1]["trusted"] == "yes"


def test_prose_checks_nothing_out(gate):
    assert gate(comment("Do not run\n```\n/ci\n```\nyet")) == (0, {})


@pytest.mark.parametrize("state", [{"permission": "read"}, {"pushed": AFTER}, {"source": None}], ids=str)
def test_what_no_maintainer_has_seen_does_not_run(gate, state):
    assert gate(comment(), **state) == (1, {})


def test_only_the_permission_decides_since_private_members_have_no_association(gate):
    assert (
        "author_association" not in yaml.safe_load(pipeline_file("github", Path("matrix.yaml")))["jobs"]["gate"]["if"]
    )
    event = comment()
    event["comment"]["author_association"] = "NONE"
    assert gate(event)[1]["commit"] == "abc"


def test_a_bot_that_lists_the_commands_starts_nothing(gate):
    event = comment()
    event["comment"]["user"] = {"login": "helper[bot]", "type": "Bot"}
    assert gate(event) == (0, {})
