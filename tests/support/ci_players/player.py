"""What the three players share: machines, runs, and a service on loopback."""

import json
import os
import re
import shutil
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import yaml

from orchestrator.scaffold.pipelines import PATHS
from support.history import git

TOKEN = "token-of-the-service"
_OF_A_REAL_SERVICE = ("GITHUB_", "CI_", "GITLAB_", "BUILDKITE", "HWMATRIX_API_TOKEN")


class Job:
    """It has a machine of its own."""

    def __init__(self, name, runner, folder, env):
        self.name, self.runner, self.folder = name, runner, folder
        self.clone = folder / "clone"
        self.clone.mkdir(parents=True)
        # An empty package means that the runner has hwmatrix.
        own = {"HWMATRIX_PACKAGE": "", "HWMATRIX_HOME": folder / "home", "HWMATRIX_HISTORY": folder / "history.db"}
        self._own = own | env
        self.code, self.log, self.seconds = 0, "", 0.0

    def check_out(self, repository, commit, *, whole=True, branches=True):
        git(self.clone, "init", "--quiet")
        git(self.clone, "remote", "add", "origin", repository)
        wanted = ["+refs/heads/*:refs/remotes/origin/*"] if whole and branches else []
        git(self.clone, "fetch", "--quiet", *([] if whole else ["--depth=1"]), "origin", commit, *wanted)
        git(self.clone, "checkout", "--quiet", commit)

    def run(self, script, env, shell=("bash", "-eo", "pipefail", "-c")):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_OF_A_REAL_SERVICE)}
        variables = {name: str(value) for name, value in (inherited | env | self._own).items()}
        started = time.monotonic()
        output = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run([*shell, script], cwd=self.clone, env=variables, timeout=3600, **output)
        self.seconds += time.monotonic() - started
        self.log += done.stdout
        self.code = self.code or done.returncode


@dataclass
class Run:
    id: int
    #: "push", "night", "pull_request", "comment" or "manual".
    event: str
    branch: str
    commit: str
    is_of_a_fork: bool = False
    comment: str | None = None
    jobs: list[Job] = field(default_factory=list)
    #: The verdict that the service shows.
    passed: bool = False
    #: What it shows on the run's page.
    summary: str = ""
    #: The report's folder, from the run's artifacts.
    report: Path | None = None

    def stage(self, name):
        return [job for job in self.jobs if job.name.partition(" ")[0] == name]

    @property
    def results(self):
        return json.loads((self.report / "results.json").read_text())

    @property
    def log(self):
        return "\n".join(f"=== {job.name}: exit {job.code}\n{job.log}" for job in self.jobs)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        player, address = self.server.player, urlsplit(self.path)
        answer = 404
        for pattern, respond in player.routes().items():
            if match := re.fullmatch(pattern, address.path):
                is_known = TOKEN in self.headers.get("Authorization", "") + self.headers.get("JOB-TOKEN", "")
                answer = respond(*match.groups(), **dict(parse_qsl(address.query))) if is_known else 401
        answer = player.refuses(address.path) or answer
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *words):
        pass


class Player:
    """`env` is that of every runner, and may be changed between runs."""

    def __init__(self, repository, scratch, env=()):
        self.repository, self.scratch, self.env = repository, scratch, dict(env)
        self.runs = []
        #: Called with a job's name before it starts. If it gives False, the job's runner is lost.
        self.before_job = lambda name: True
        #: Given a path of the API, it may give the status with which to refuse it.
        self.refuses = lambda path: None
        self._machines = 0

    def __enter__(self):
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.player = self
        self.address = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def push(self):
        return self._played(self.new_run("push"))

    def night(self):
        return self._played(self.new_run("night"))

    def pull_request(self, branch):
        return self._played(self.new_run("pull_request", branch))

    def new_run(self, event, branch="main", **more):
        """One that has not been played."""
        self.runs.append(Run(len(self.runs) + 1, event, branch, git(self.repository, "rev-parse", branch), **more))
        return self.runs[-1]

    def lose_artifacts(self):
        shutil.rmtree(self.scratch / "artifacts")

    def artifacts_of(self, run):
        return self.scratch / "artifacts" / str(run.id)

    def _played(self, run):
        self.play(run, yaml.safe_load(git(self.repository, "show", f"main:{PATHS[self.system]}")))
        assert not re.search(r'File ".*/orchestrator/cli/main.py"', run.log), run.log
        return run

    def _job(self, run, name, runner):
        self._machines += 1
        is_lost = self.before_job(name) is False
        run.jobs.append(Job(name, runner, self.scratch / f"machine{self._machines}", self.env))
        run.jobs[-1].code = 137 if is_lost else 0
        return run.jobs[-1]


def copy(source, target):
    """A file or a folder, if it exists."""
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    elif source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
