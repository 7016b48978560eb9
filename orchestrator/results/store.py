"""Reads results.json, which may come from a stranger, and keeps it current during a run."""

import os
import shlex
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec

from orchestrator.errors import InputError, MachineError, Place, Problem
from orchestrator.results.record import FORMAT, CellResult, Results, RunFacts
from orchestrator.util.encoding import cell_by_cell, encode_in_pieces
from orchestrator.util.paths import write_atomically

FILE_NAME = "results.json"
#: What becomes of an earlier run's results when the next run does not start.
SET_ASIDE = "results.earlier.json"
_MOST_PARTS = 100_000
_MOST_STEPS = 100
# Far beyond any real run, and within what every calendar can show.
_MOST_SECONDS = 1e11
# The pause after a write, as a multiple of the time that the write took.
_REST = 20
_SPARE_BYTES = 256 << 10


class _Header(msgspec.Struct):
    format: int


def load(path: Path) -> Results:
    """Open a results file, or a folder that holds one."""
    file = path / FILE_NAME if path.is_dir() else path
    place = Place(str(file))
    try:
        results = _decode(file)
    except ValueError as error:
        raise InputError(Problem(str(error), place)) from None
    if mistakes := [Problem(message, place) for message in _mistakes(results)]:
        raise InputError(*mistakes)
    for cell in _every_result(results):
        cell.repro = _harmless_repro(cell)
    return results


def _every_result(results: Results) -> list[CellResult]:
    return [result for cell in results.cells for result in (cell, *cell.merged_from)]


def _decode(file: Path) -> Results:
    if not file.is_file():
        raise ValueError(f"no such file; give the {FILE_NAME} of a run, or its folder")
    try:
        content = file.read_bytes()
        version = msgspec.json.decode(content, type=_Header).format
        if version > FORMAT:
            raise ValueError(f"has format {version}, and this hwmatrix reads up to {FORMAT}; upgrade hwmatrix")
        return msgspec.json.decode(content, type=Results)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except msgspec.ValidationError as error:
        raise ValueError(f"is not a results file of hwmatrix: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"is cut short or is not JSON ({error}); fetch it again, or rerun the job") from None


def _mistakes(results: Results) -> Iterator[str]:
    if results.format < 1:
        yield f"there is no format {results.format}"
    for name, count in Counter(cell.id for cell in results.cells).items():
        if count > 1:
            yield f"lists the cell {name!r} {count} times"
    runs: list[RunFacts] = [results, *results.origins]
    for run in runs:
        if run.plan and run.plan.shard and not 1 <= run.plan.shard[0] <= run.plan.shard[1] <= _MOST_PARTS:
            yield "there can be no shard {}/{}".format(*run.plan.shard)
    cells = _every_result(results)
    for cell in cells:
        if cell.chunk and not 1 <= cell.chunk[0] <= cell.chunk[1] <= _MOST_PARTS:
            yield "there can be no chunk {}/{}".format(*cell.chunk)
    for cell in results.cells:
        if cell.merged_from and (not results.origins or any(result.merged_from for result in cell.merged_from)):
            yield f"the cell {cell.id!r} has a 'merged_from' that no merge wrote; merge the runs' own files again"
    attempts = [attempt for cell in cells for attempt in cell.attempts]
    times = [(run.started, run.seconds) for run in runs] + [(each.started, each.seconds) for each in attempts]
    if any(abs(value) > _MOST_SECONDS for pair in times for value in pair):
        yield "holds an impossible time; 'started' and 'seconds' are in seconds"
    keys: set[str | None] = {origin.key for origin in results.origins} if results.origins else {None}
    if not keys.issuperset([cell.origin for cell in cells] + [attempt.origin for attempt in attempts]):
        yield "a cell or attempt has an 'origin' that is not among 'origins'; merge the runs' own files again"


def _harmless_repro(cell: CellResult) -> str:
    """Reports invite the reader to paste this, so it must be one call of hwmatrix and nothing more."""
    if not cell.repro:
        return ""
    try:
        words = shlex.split(cell.repro)
    except ValueError:
        words = []
    if words[:2] not in (["hwmatrix", "run"], ["hwmatrix", "repro"]):
        words = ["hwmatrix", "repro", cell.id]
    return shlex.join(words)


def locate(folder: Path, relative: str | None) -> Path | None:
    """The log or artifact that results name, if it is a plain file in their folder."""
    if relative and stays_inside(folder, relative) and os.path.isfile(path := folder / relative):
        return path
    return None


def stays_inside(folder: Path, relative: str) -> bool:
    """Whether a path gets down from the folder with no step up and no link."""
    steps = relative.split("/")
    if os.path.isabs(relative) or ".." in steps or len(steps) > _MOST_STEPS:
        return False
    return not any(os.path.islink(os.path.join(folder, *steps[: end + 1])) for end in range(len(steps)))


def write(file: Path, content: bytes | Iterable[bytes]) -> None:
    try:
        write_atomically(file, content)
    except OSError as error:
        raise MachineError(f"{file}: cannot be written: {error.strerror}; make room, or choose another --out") from None


def save(results: Results, folder: Path) -> None:
    write(folder / FILE_NAME, chain(encode_in_pieces(cell_by_cell(results)), [b"\n"]))


class Recorder:
    """Writes the results at once, and again in the background whenever they have changed."""

    def __init__(self, results: Results, folder: Path, *, pause: float = 1.0) -> None:
        #: Why the latest write failed, until one succeeds.
        self.error: MachineError | None = None
        self._results = results
        self._folder = folder
        self._pause = pause
        self._changed = threading.Event()
        self._closed = threading.Event()
        save(results, folder)
        self._reserve = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - lives until close()
        self._keep_room()
        self._writer = threading.Thread(target=self._keep_current, name="recorder", daemon=True)
        self._writer.start()

    def changed(self) -> None:
        self._changed.set()

    def close(self) -> None:
        self._closed.set()
        self._changed.set()
        self._writer.join()
        self._reserve.close()
        self._save()
        if self.error:
            raise self.error

    def _keep_current(self) -> None:
        pause = self._pause
        while not self._closed.wait(pause) and self._changed.wait() and not self._closed.is_set():
            self._changed.clear()
            began = time.monotonic()
            self._save()
            self._keep_room()
            pause = max(self._pause, _REST * (time.monotonic() - began))

    def _keep_room(self) -> None:
        """Holds back space for the last write, in case a log or an image fills the disk."""
        with suppress(OSError, AttributeError):  # macOS has no posix_fallocate.
            size = (self._folder / FILE_NAME).stat().st_size
            os.posix_fallocate(self._reserve.fileno(), 0, 2 * size + _SPARE_BYTES)

    def _save(self) -> None:
        try:
            save(self._results, self._folder)
            self.error = None
        except MachineError as error:
            self.error = error
            self.changed()  # There may be room later.
