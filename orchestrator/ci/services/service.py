"""What each CI system must answer, and the calls to its API."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec
import requests
from requests.adapters import HTTPAdapter, Retry

from orchestrator.errors import InputError
from orchestrator.machine_settings import machine_settings

T = TypeVar("T")
TOKEN = "HWMATRIX_API_TOKEN"
#: As many as each API gives on one page.
MOST_RUNS = 100
_GONE = (404, 410)
_PATIENCE_SECONDS = 60


class Occasion(NamedTuple):
    """Why the pipeline runs. Only "push" and "night" are of the main branch, and feed the history."""

    kind: Literal["change", "push", "night", "other"]
    #: For a change: a ref or commit of the branch that it is to be merged into.
    target: str | None = None
    comment: str | None = None
    #: False where the run is known to have no login for the registry.
    may_push: bool = True


class MainRun(NamedTuple):
    """A run of the main branch that may have left a history."""

    #: It changes whenever the run may have left another.
    key: str
    #: By which its service finds it.
    id: str


class NoAnswer(Exception):
    """The service cannot say what earlier runs left, which is not the same as their having left nothing."""


class Service(ABC):
    def __init__(self) -> None:
        self.environ = machine_settings().environ

    @abstractmethod
    def occasion(self) -> Occasion: ...

    @abstractmethod
    def runs_of_main(self) -> list[MainRun]:
        """Newest first, whether they passed or not."""

    @abstractmethod
    def download(self, run: MainRun, folder: Path) -> None:
        """Puts what the run carried into `folder`: nothing if that is gone, or is not of a push or a schedule."""

    def variable(self, name: str) -> str:
        if value := self.environ.get(name):
            return value
        raise InputError(f"hwmatrix pipeline: {name} is not set; this command is for the jobs that 'init --ci' writes")


class Api:
    def __init__(self, address: str, headers: Mapping[str, str], remedy: str) -> None:
        """`remedy` is for a call that is refused."""
        self._address = address.rstrip("/")
        self._remedy = remedy
        self._session = requests.Session()
        self._session.headers.update(headers)
        retry = Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def ask(self, path: str, shape: type[T], **query: str | int) -> T:
        answer = self._get(path, query)
        self._insist_on(answer, path)
        try:
            return msgspec.json.decode(answer.content, type=shape)
        except msgspec.DecodeError as error:
            raise NoAnswer(f"{self._address}/{path} gave an answer of another form ({error})") from None

    def file(self, path: str) -> bytes | None:
        """None if it has expired, or never was."""
        answer = self._get(path, {})
        if answer.status_code in _GONE:
            return None
        self._insist_on(answer, path)
        return answer.content

    def _get(self, path: str, query: Mapping[str, str | int]) -> requests.Response:
        try:
            return self._session.get(f"{self._address}/{path}", params=query, timeout=_PATIENCE_SECONDS)
        except requests.RequestException as error:
            # Not its text, which may quote a header or a signed address.
            raise NoAnswer(f"{self._address}/{path} did not answer ({type(error).__name__})") from None

    def _insist_on(self, answer: requests.Response, path: str) -> None:
        if not answer.ok:
            remedy = f"; {self._remedy}" if answer.status_code in (401, 403, 404) else ""
            raise NoAnswer(f"{self._address}/{path} answered {answer.status_code}{remedy}")
