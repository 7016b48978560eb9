"""Takes the history from one run of the main branch to the next, in the CI system's artifacts.

Each run leaves the whole store and, beside it, its own results. Runs that overlap lack each other's results, so a
reader takes the newest store and adds the results of every run that this store has not seen.
"""

import shutil
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import msgspec

from orchestrator.ci.services.service import Service
from orchestrator.history.importing import import_results
from orchestrator.history.store.database import is_sound
from orchestrator.machine_settings import with_variables
from orchestrator.results.store import FILE_NAME

STORE = "history.db"
#: The keys of the runs that the store has taken in.
_SEEN = "seen.json"
FILES = (STORE, _SEEN, FILE_NAME)


def store_in(folder: Path) -> AbstractContextManager[None]:
    """In place of the runner's own, so that a change's results enter no store that outlasts its job."""
    return with_variables(HWMATRIX_HISTORY=str(folder.absolute() / STORE))


def collect(service: Service, folder: Path) -> bool:
    """Makes the main branch's store in `folder`, and says whether there was any. Raises `NoAnswer`."""
    runs = service.runs_of_main()
    seen: set[str] = set()
    unseen_results = []
    with tempfile.TemporaryDirectory(dir=folder) as scratch, store_in(folder):
        for number, run in enumerate(runs):
            if run.key in seen:
                continue
            left = Path(scratch, str(number))
            left.mkdir()
            service.download(run, left)
            if not (folder / STORE).exists() and _take_store(left, folder):
                seen = _seen_by(left)
            elif (left / FILE_NAME).is_file():
                unseen_results.append(left / FILE_NAME)
            (left / STORE).unlink(missing_ok=True)
        import_results(unseen_results, None, problems=[])
    (folder / _SEEN).write_bytes(msgspec.json.encode([run.key for run in runs]))
    return (folder / STORE).exists()


def _take_store(left: Path, folder: Path) -> bool:
    """A damaged one, or that of a newer hwmatrix, gives way to the one before it."""
    if not (left / STORE).is_file():
        return False
    shutil.move(left / STORE, folder / STORE)
    if not is_sound():
        (folder / STORE).unlink()
    return (folder / STORE).exists()


def _seen_by(left: Path) -> set[str]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((left / _SEEN).read_bytes(), type=set[str])
    return set()
