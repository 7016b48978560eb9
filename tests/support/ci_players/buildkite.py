"""Plays .buildkite/pipeline.yml and the steps that it uploads."""

import os
from pathlib import Path

import yaml

from support.ci_players.player import TOKEN, Player, copy

_SOURCES = {"push": "webhook", "night": "schedule", "pull_request": "webhook", "manual": "ui"}


class Buildkite(Player):
    system = "buildkite"

    def plant(self, run, history):
        copy(history, self.artifacts_of(run) / ".hwmatrix/history")

    def play(self, run, file):
        steps, stored, run.passed = list(file["steps"]), self.artifacts_of(run), True
        while steps:
            step = steps.pop(0)
            if step == "wait" or "wait" in step:
                if not run.passed and (step == "wait" or not step.get("continue_on_failure")):
                    break
                continue
            job = self._job(run, step["label"], step.get("agents"))
            if not job.code:
                assert "$" not in step["command"].replace("$$", ""), "the upload would put a variable there"
                job.check_out(self.repository, run.commit, branches=False)
                job.run(step["command"].replace("$$", "$"), file["env"] | self.variables_of(run, job.folder))
            for pattern in step.get("artifact_paths", []):
                for path in filter(Path.is_file, job.clone.glob(pattern)):
                    copy(path, stored / path.relative_to(job.clone))
            for uploaded in job.folder.glob("uploaded.yml"):
                steps += yaml.safe_load(uploaded.read_text())["steps"]
            soft = step.get("soft_fail")
            run.passed &= not job.code or soft is True or {"exit_status": job.code} in (soft or [])
        run.report = stored / ".hwmatrix/report"
        run.summary = "".join(file.read_text() for job in run.jobs for file in job.folder.glob("annotation"))

    def variables_of(self, run, folder):
        is_pull_request = run.event == "pull_request"
        return {
            "BUILDKITE_BRANCH": run.branch,
            "BUILDKITE_BUILD_ID": run.id,
            "BUILDKITE_JOB_ID": len(run.jobs),
            "BUILDKITE_ORGANIZATION_SLUG": "team",
            "BUILDKITE_PIPELINE_DEFAULT_BRANCH": "main",
            "BUILDKITE_PIPELINE_SLUG": "lib",
            "BUILDKITE_PULL_REQUEST": run.id if is_pull_request else "false",
            "BUILDKITE_PULL_REQUEST_BASE_BRANCH": "main" if is_pull_request else "",
            "BUILDKITE_REST_API_ENDPOINT": self.address,
            "BUILDKITE_SOURCE": _SOURCES[run.event],
            "HWMATRIX_API_TOKEN": TOKEN,
            "PATH": f"{Path(__file__).with_name('bin')}{os.pathsep}{os.environ['PATH']}",
            "PLAYED_ARTIFACTS": self.scratch / "artifacts",
            "PLAYED_MACHINE": folder,
        }

    def routes(self):
        return {"/v2/organizations/team/pipelines/lib/builds": self._builds}

    def _builds(self, branch, **more):
        return [
            {
                "id": str(run.id),
                "branch": branch,
                "source": _SOURCES[run.event],
                "pull_request": {"id": str(run.id)} if run.event == "pull_request" else None,
                "finished_at": "then" if run.report else None,
            }
            for run in reversed(self.runs)
            if run.branch == branch
        ]
