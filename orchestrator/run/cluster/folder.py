"""What a run keeps in its folder while it is on a cluster, so that any process can take it up again."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from orchestrator.errors import InputError
from orchestrator.results.store import write
from orchestrator.run.cluster.submission import Submission
from orchestrator.util.encoding import encode

T = TypeVar("T")
S = TypeVar("S", bound=Submission[Any])


class ClusterFolder(Generic[S]):
    """An executor's folder in the run's own. `state` lasts until the run is over."""

    #: The executor's name, which the folder has too.
    name: ClassVar[str]
    submission_type: type[S]

    def __init__(self, out: Path) -> None:
        self.out = out
        self.top = out / self.name
        self.state = self.top / "state"
        #: The frozen project.
        self.source = self.state / "source"
        self._submission = self.state / "submission.json"

    @property
    def is_open(self) -> bool:
        return self._submission.exists()

    @contextmanager
    def held(self) -> Iterator[None]:
        self.top.mkdir(exist_ok=True)
        with (self.top / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{self.out}: another hwmatrix is following this run; wait for it") from None
            except OSError:
                pass  # Some cluster file systems have no locks. No executor needs one to run an attempt only once.
            yield

    def start_afresh(self) -> None:
        if self.is_open:
            raise InputError(
                f"{self.out} holds a run that is still on {self.name.title()}; "
                "finish or cancel it through 'hwmatrix run --attach', or choose another --out"
            )
        shutil.rmtree(self.state, ignore_errors=True)
        self.state.mkdir()

    def close(self) -> None:
        self._submission.unlink(missing_ok=True)
        shutil.rmtree(self.state, ignore_errors=True)

    def submission(self) -> S:
        return read_state(self._submission, self.submission_type)

    def save_submission(self, submission: S) -> None:
        write(self._submission, encode(submission))


def read_state(file: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{file}: cannot be read ({error}); use the hwmatrix that submitted the run") from None
