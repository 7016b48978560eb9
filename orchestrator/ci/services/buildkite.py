"""Buildkite. The agent can download any build's artifacts, but only the REST API can list the builds."""

import shutil
import subprocess
from pathlib import Path

from msgspec import Struct

from orchestrator.backends.caches import may_be_of_a_fork
from orchestrator.ci import scripts
from orchestrator.ci.services.service import MOST_RUNS, TOKEN, Api, MainRun, NoAnswer, Occasion, Service
from orchestrator.util.git import run_git
from orchestrator.util.text import one_line, shorten

_REMEDY = f"give the agents {TOKEN}, an API token with the scope read_builds"


class _Build(Struct):
    id: str
    branch: str
    source: str
    pull_request: object = None
    finished_at: str | None = None


class Buildkite(Service):
    def occasion(self) -> Occasion:
        if self.environ.get("BUILDKITE_TAG"):
            return Occasion("other")
        source = self.variable("BUILDKITE_SOURCE")
        if self.environ.get("BUILDKITE_PULL_REQUEST", "false") != "false":
            return self._change(self.environ.get("BUILDKITE_PULL_REQUEST_BASE_BRANCH") or self._main_branch)
        if self.variable("BUILDKITE_BRANCH") != self._main_branch:
            # A pull request gets no build of its own for a commit that was built when it was pushed.
            return self._change(self._main_branch) if source == "webhook" else Occasion("other")
        return Occasion("night" if source == "schedule" else "push" if source == "webhook" else "other")

    def runs_of_main(self) -> list[MainRun]:
        if not (token := self.environ.get(TOKEN)):
            raise NoAnswer(f"Buildkite lists its builds only with a token; {_REMEDY}")
        address = self.environ.get("BUILDKITE_REST_API_ENDPOINT") or "https://api.buildkite.com"
        api = Api(address, {"Authorization": f"Bearer {token}"}, _REMEDY)
        organization, pipeline = map(self.variable, ("BUILDKITE_ORGANIZATION_SLUG", "BUILDKITE_PIPELINE_SLUG"))
        path = f"v2/organizations/{organization}/pipelines/{pipeline}/builds"
        builds = api.ask(path, list[_Build], branch=self._main_branch, per_page=MOST_RUNS, exclude_jobs="true")
        return [MainRun(key=f"{build.id} {build.finished_at}", id=build.id) for build in builds if self._feeds(build)]

    def download(self, run: MainRun, folder: Path) -> None:
        command = ["buildkite-agent", "artifact", "download", f"{scripts.HISTORY}/*", str(folder), "--build", run.id]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            for file in (folder / scripts.HISTORY).glob("*"):
                shutil.move(file, folder)
        elif "no artifacts found" not in (done.stdout + done.stderr).lower():
            raise NoAnswer(f"buildkite-agent cannot download artifacts: {shorten(one_line(done.stderr[-300:]))}")

    def _feeds(self, build: _Build) -> bool:
        """A fork may call its branch the same."""
        return build.branch == self._main_branch and build.source in ("webhook", "schedule") and not build.pull_request

    def _change(self, target: str) -> Occasion:
        # An agent keeps its clone, and fetches only the branch that it builds.
        run_git(Path.cwd(), "fetch", "--quiet", "origin", f"+refs/heads/{target}:refs/remotes/origin/{target}")
        return Occasion("change", f"origin/{target}", may_push=not may_be_of_a_fork())

    @property
    def _main_branch(self) -> str:
        return self.variable("BUILDKITE_PIPELINE_DEFAULT_BRANCH")
