"""GitLab. Its address for a branch's latest artifacts skips red pipelines, so the pipelines are listed."""

from functools import cached_property
from pathlib import Path

from msgspec import Struct

from orchestrator.backends.caches import may_be_of_a_fork
from orchestrator.ci import scripts
from orchestrator.ci.pipeline.carrying import FILES
from orchestrator.ci.services.service import MOST_RUNS, TOKEN, Api, MainRun, Occasion, Service
from orchestrator.ci.systems.gitlab import REPORT_JOB, TRIGGER_JOB


class _Pipeline(Struct):
    id: int
    source: str = ""
    updated_at: str | None = None


class _Job(Struct):
    id: int
    name: str
    downstream_pipeline: _Pipeline | None = None


class GitLab(Service):
    def occasion(self) -> Occasion:
        source = self.variable("CI_PIPELINE_SOURCE")
        if source == "merge_request_event":
            # The first is set only where the pipeline tests the result of the merge.
            target = self.environ.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
            target = target or self.variable("CI_MERGE_REQUEST_DIFF_BASE_SHA")
            return Occasion("change", target, may_push=not may_be_of_a_fork())
        if self.environ.get("CI_COMMIT_BRANCH") != self.variable("CI_DEFAULT_BRANCH"):
            return Occasion("other")
        return Occasion("night" if source == "schedule" else "push" if source == "push" else "other")

    def runs_of_main(self) -> list[MainRun]:
        listed = self._api.ask("pipelines", list[_Pipeline], ref=self.variable("CI_DEFAULT_BRANCH"), per_page=MOST_RUNS)
        ours = (pipeline for pipeline in listed if pipeline.source in ("push", "schedule"))
        return [MainRun(key=f"{pipeline.id} {pipeline.updated_at}", id=str(pipeline.id)) for pipeline in ours]

    def download(self, run: MainRun, folder: Path) -> None:
        trigger = self._job(f"pipelines/{run.id}/bridges", TRIGGER_JOB)
        child = trigger and trigger.downstream_pipeline
        if report := child and self._job(f"pipelines/{child.id}/jobs", REPORT_JOB):
            for name in FILES:
                if content := self._api.file(f"jobs/{report.id}/artifacts/{scripts.HISTORY}/{name}"):
                    (folder / name).write_bytes(content)

    def _job(self, path: str, name: str) -> _Job | None:
        """The newest jobs come first, and the report is the last to be made."""
        return next((job for job in self._api.ask(path, list[_Job], per_page=MOST_RUNS) if job.name == name), None)

    @cached_property
    def _api(self) -> Api:
        token = self.environ.get(TOKEN)
        headers = {"Authorization": f"Bearer {token}"} if token else {"JOB-TOKEN": self.variable("CI_JOB_TOKEN")}
        address = f"{self.variable('CI_API_V4_URL')}/projects/{self.variable('CI_PROJECT_ID')}"
        return Api(address, headers, f"set the CI/CD variable {TOKEN} to an access token with the scope read_api")
