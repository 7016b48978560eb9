"""GitHub Actions. Any run can upload an artifact of any name, so the API is asked whose it is."""

import io
import zipfile
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.ci.services.service import MOST_RUNS, TOKEN, Api, MainRun, Occasion, Service
from orchestrator.errors import InputError

HISTORY_ARTIFACT = "hwmatrix-history"
#: So that other runs' artifacts of that name do not push the main branch's out of sight.
_MOST_PAGES = 10


class _Repository(Struct):
    default_branch: str | None = None


class _Comment(Struct):
    body: str


class _Event(Struct):
    repository: _Repository | None = None
    comment: _Comment | None = None


class _Maker(Struct):
    id: int
    repository_id: int | None = None
    head_repository_id: int | None = None
    head_branch: str | None = None


class _Artifact(Struct):
    id: int
    expired: bool
    created_at: str | None = None
    workflow_run: _Maker | None = None


class _Artifacts(Struct):
    artifacts: list[_Artifact]


class _Run(Struct):
    event: str


class GitHub(Service):
    def occasion(self) -> Occasion:
        event = self.variable("GITHUB_EVENT_NAME")
        if target := self.environ.get("HWMATRIX_TARGET"):
            comment = self._event.comment.body if self._event.comment else None
            return Occasion("change", f"origin/{target}", comment)
        if event == "schedule":
            return Occasion("night")
        is_main = event == "push" and self.variable("GITHUB_REF") == f"refs/heads/{self._main_branch}"
        return Occasion("push" if is_main else "other")

    def runs_of_main(self) -> list[MainRun]:
        found: dict[MainRun, str] = {}
        for page in range(1, _MOST_PAGES + 1):
            listed = self._api.ask("artifacts", _Artifacts, name=HISTORY_ARTIFACT, per_page=MOST_RUNS, page=page)
            for artifact in listed.artifacts:
                if (run := artifact.workflow_run) and self._is_of_main(run) and not artifact.expired:
                    found[MainRun(key=str(artifact.id), id=str(run.id))] = artifact.created_at or ""
            if len(listed.artifacts) < MOST_RUNS or len(found) >= MOST_RUNS:
                break
        return sorted(found, key=found.__getitem__, reverse=True)

    def download(self, run: MainRun, folder: Path) -> None:
        # A comment's run counts as one of the main branch, whichever fork it tests.
        if self._api.ask(f"runs/{run.id}", _Run).event not in ("push", "schedule"):
            return
        if archive := self._api.file(f"artifacts/{run.key}/zip"):
            with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(io.BytesIO(archive)) as files:
                files.extractall(folder)

    def _is_of_main(self, run: _Maker) -> bool:
        """A fork may call its branch the same."""
        return run.head_branch == self._main_branch and run.head_repository_id == run.repository_id

    @cached_property
    def _main_branch(self) -> str:
        """A schedule's event need not name it, but runs on it."""
        repository = self._event.repository or _Repository()
        return repository.default_branch or self.variable("GITHUB_REF_NAME")

    @cached_property
    def _event(self) -> _Event:
        file = Path(self.variable("GITHUB_EVENT_PATH"))
        try:
            return msgspec.json.decode(file.read_bytes(), type=_Event)
        except msgspec.DecodeError as error:
            raise InputError(f"{file}: {error}; GITHUB_EVENT_PATH must name the event that GitHub wrote") from None

    @cached_property
    def _api(self) -> Api:
        address = f"{self.variable('GITHUB_API_URL')}/repos/{self.variable('GITHUB_REPOSITORY')}/actions"
        headers = {"Authorization": f"Bearer {self.variable(TOKEN)}"}
        return Api(address, headers, "the workflow needs the permission `actions: read`")
