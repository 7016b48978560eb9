"""Plays .gitlab-ci.yml and its child pipeline."""

import re

import yaml

from support.ci_players.player import TOKEN, Player, copy
from support.history import git

_SOURCES = {"push": "push", "night": "schedule", "pull_request": "merge_request_event", "manual": "web"}
#: A child pipeline's id, and that of its report job, is its parent's and this.
_CHILD = 1000
_KEYWORDS = ("variables", "workflow", "stages")


def _jobs_in(document):
    named = {name: job for name, job in document.items() if name not in _KEYWORDS and not name.startswith(".")}
    return {name: document.get(job.get("extends"), {}) | job for name, job in named.items()}


def _rule_holds(rule, variables):
    text = re.sub(r"\$(\w+)", lambda found: repr(variables.get(found[1])), rule["if"])
    return eval(text.replace("||", "or").replace("&&", "and"))


class GitLab(Player):
    system = "gitlab"

    def plant(self, run, history):
        copy(history, self.artifacts_of(run) / "report/.hwmatrix/history")

    def play(self, run, file):
        variables, stored = file["variables"] | self.variables_of(run), self.artifacts_of(run)
        for name, job in _jobs_in(file).items():
            assert "rules" not in job or any(_rule_holds(rule, variables) for rule in job["rules"])
            if "trigger" in job:
                [include] = job["trigger"]["include"]
                child = yaml.safe_load((stored / include["job"] / include["artifact"]).read_text())
                passed_on = variables | job.get("variables", {}) | {"CI_PIPELINE_SOURCE": "parent_pipeline"}
                run.passed = self._child(run, child, passed_on)
            elif not self._play_job(run, name, job, variables, job.get("needs", [])):
                return
        run.report = stored / "report/.hwmatrix/report"
        run.summary = "".join(file.read_text() for file in run.report.glob("summary.md"))

    def _child(self, run, child, variables):
        earlier, is_well = [], True
        for stage in child["stages"]:
            jobs = {name: job for name, job in _jobs_in(child).items() if job["stage"] == stage}
            starting = {name: job for name, job in jobs.items() if is_well or job.get("when") == "always"}
            for name, job in starting.items():
                needs = job.get("needs", [])
                assert all(variables[need["pipeline"][1:]] == "$CI_PIPELINE_ID" for need in needs)
                is_well &= self._play_job(run, name, job, variables, [need["job"] for need in needs] or earlier)
            earlier += jobs
        return is_well

    def _play_job(self, run, name, job, variables, takes_from):
        """Whether the pipeline can still pass."""
        machine, stored = self._job(run, name, job.get("tags")), self.artifacts_of(run)
        variables = variables | job.get("variables", {}) | {"CI_JOB_ID": len(run.jobs)}
        if not machine.code:
            if variables.get("GIT_STRATEGY") != "none":
                machine.check_out(self.repository, run.commit, whole=variables.get("GIT_DEPTH") == "0", branches=False)
            for other in takes_from:
                copy(stored / other, machine.clone)
            machine.run("\n".join([*job.get("before_script", []), *job["script"]]), variables)
        artifacts = job.get("artifacts", {})
        for path in artifacts.get("paths", []) if artifacts.get("when") == "always" or not machine.code else ():
            copy(machine.clone / path, stored / name / path)
        allowed = job.get("allow_failure")
        return not machine.code or allowed is True or machine.code in (allowed or {}).get("exit_codes", [])

    def variables_of(self, run, folder=None):
        variables = {
            "CI_API_V4_URL": self.address,
            "CI_COMMIT_REF_NAME": run.branch,
            "CI_DEFAULT_BRANCH": "main",
            "CI_JOB_TOKEN": TOKEN,
            "CI_PIPELINE_SOURCE": _SOURCES[run.event],
            "CI_PROJECT_ID": "7",
        }
        if run.event != "pull_request":
            return variables | {"CI_COMMIT_BRANCH": run.branch}
        return variables | {
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": git(self.repository, "merge-base", "main", run.commit),
            "CI_MERGE_REQUEST_PROJECT_ID": "7",
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "8" if run.is_of_a_fork else "7",
        }

    def routes(self):
        return {
            "/projects/7/pipelines": self._pipelines,
            r"/projects/7/pipelines/(\d+)/bridges": lambda number, per_page: [
                {"id": 1, "name": "hwmatrix", "downstream_pipeline": {"id": int(number) + _CHILD}}
            ],
            r"/projects/7/pipelines/(\d+)/jobs": lambda number, per_page: [{"id": int(number), "name": "report"}],
            r"/projects/7/jobs/(\d+)/artifacts/(.+)": self._artifact,
        }

    def _pipelines(self, ref, per_page):
        return [
            {"id": run.id, "source": _SOURCES[run.event], "updated_at": "ended" if run.report else "running"}
            for run in reversed(self.runs)
            if run.branch == ref
        ]

    def _artifact(self, job, path):
        file = self.artifacts_of(self.runs[int(job) - _CHILD - 1]) / "report" / path
        return file.read_bytes() if file.exists() else 404
