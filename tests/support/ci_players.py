"""Plays the pipelines that `init --ci` writes: each job's own scripts, in a clone and cache of its own."""

import json
import os
import re
import shutil
import subprocess

import yaml

from orchestrator.scaffold.pipelines import PATHS


class Machine:
    def __init__(self, repository, folder, env):
        self.folder = folder
        self.clone = folder / "clone"
        subprocess.run(["git", "clone", "--quiet", repository, self.clone], check=True)
        # An empty package means that the runner has hwmatrix.
        self.env = {**os.environ, **env, "HWMATRIX_PACKAGE": "", "HWMATRIX_HOME": str(folder / "home")}

    def run(self, *lines, code=0, **env):
        command = ["bash", "-eo", "pipefail", "-c", "\n".join(lines)]
        variables = self.env | {name: str(value) for name, value in env.items()}
        done = subprocess.run(command, cwd=self.clone, env=variables, capture_output=True, text=True, timeout=900)
        assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"


class Player:
    """`fan_out` plans, builds and tests; `merge` reports on some of the test jobs' artifacts."""

    def __init__(self, repository, scratch, env=()):
        self._repository, self._scratch, self._env = repository, scratch, {"HWMATRIX_SELECT": "", **dict(env)}
        self.file = yaml.safe_load((repository / PATHS[self.system]).read_text())
        self.machines = 0

    def machine(self):
        self.machines += 1
        return Machine(self._repository, self._scratch / f"machine{self.machines}", self._env)

    def after_builds(self):
        """A test's chance to remove what the builds left in an engine that all its jobs share."""

    def merge(self, artifacts, code=0):
        machine = self.machine()
        return json.loads((self.report(machine, artifacts, code) / "results.json").read_text())


def _gather(artifacts, folder):
    for each in artifacts:
        shutil.copytree(each, folder, dirs_exist_ok=True)


class GitHub(Player):
    system = "github"

    def fan_out(self):
        planner = self.machine()
        self._steps("plan", planner)
        outputs = dict(line.split("=", 1) for line in (planner.folder / "output").read_text().splitlines())
        for job in json.loads(outputs["builds"])["include"] if "builds" in outputs else ():
            self._steps("build", self.machine(), {"matrix.select": job["select"]})
        self.after_builds()
        for index, job in enumerate(json.loads(outputs["tests"])["include"]):
            machine = self.machine()
            self._steps("test", machine, {"matrix.select": job["select"], "strategy.job-index": str(index)})
            yield machine.folder / "results"

    def report(self, machine, artifacts, code):
        _gather(artifacts, machine.folder / "results")
        self._steps("report", machine, code=code)
        return machine.folder / "report"

    def _steps(self, job, machine, context=(), code=0):
        def evaluate(text):
            return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: dict(context).get(found[1], ""), text)

        files = {"GITHUB_OUTPUT": machine.folder / "output", "GITHUB_PATH": machine.folder / "path"}
        steps = [step for step in self.file["jobs"][job]["steps"] if "run" in step]
        for step in steps:
            env = {name: evaluate(value) for name, value in step.get("env", {}).items()}
            machine.run(step["run"], code=code if step is steps[-1] else 0, RUNNER_TEMP=machine.folder, **files, **env)


class GitLab(Player):
    system = "gitlab"

    def fan_out(self):
        planner, plan = self.machine(), self.file["hwmatrix plan"]
        planner.run(*plan["script"])
        self.child = yaml.safe_load((planner.clone / plan["artifacts"]["paths"][0]).read_text())
        for name in filter(re.compile("build ").match, self.child):
            self._job(name, self.machine())
        self.after_builds()
        for name in filter(re.compile("test ").match, self.child):
            yield self._job(name, self.machine())

    def report(self, machine, artifacts, code):
        _gather(artifacts, machine.clone / ".hwmatrix/results")
        return self._job("report", machine, code)

    def _job(self, name, machine, code=0):
        job = self.child[self.child[name]["extends"]] | self.child[name]
        machine.run(*job["before_script"], *job["script"], code=code, CI_JOB_ID=self.machines)
        return "artifacts" in job and machine.clone / job["artifacts"]["paths"][0]


class Buildkite(Player):
    system = "buildkite"

    def fan_out(self):
        planner = self.machine()
        self._step(self.file["steps"][0], planner, 'cp "$3" uploaded.yml')
        steps = yaml.safe_load((planner.clone / "uploaded.yml").read_text())["steps"]
        *jobs, _, self.last = steps
        for step in jobs:
            if step == "wait":
                self.after_builds()
            elif artifacts := self._step(step, self.machine()):
                yield artifacts

    def report(self, machine, artifacts, code):
        _gather(artifacts, machine.folder / "stored")
        return self._step(self.last, machine, "cp -r ../stored .hwmatrix/results", code)

    def _step(self, step, machine, agent="false", code=0):
        assert "$" not in step["command"].replace("$$", ""), "the upload would put a variable there"
        script = step["command"].replace("$$", "$")
        machine.run(f"buildkite-agent() {{ {agent}; }}", script, code=code, BUILDKITE_JOB_ID=self.machines)
        return "artifact_paths" in step and machine.clone / step["artifact_paths"][0].removesuffix("/**/*")


PLAYERS = [GitHub, GitLab, Buildkite]
