"""An --out that has been used before. It never shows an earlier run's reports as if they were this one's."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import InputError
from orchestrator.history.project_history import History
from orchestrator.results.gather import relocated
from orchestrator.results.merge import merge, with_origins
from orchestrator.results.record import FORMAT, Results
from orchestrator.results.store import FILE_NAME, SET_ASIDE, load, save
from orchestrator.run.folder import NOX_CALL, SESSIONS, clear_reports, create_folder
from orchestrator.run.run import submitted_in


@contextmanager
def taken_over(out: Path, nox_call: str | None) -> Iterator[None]:
    """Keeps other runs out. If this one ends before it has results, as after a typo, the earlier reports still go."""
    if not os.path.lexists(out):
        create_folder(out)
    with _locked(out):
        before = _stamp(out)
        try:
            yield
        finally:
            if before and _stamp(out) == before and not _is_of_call(out, nox_call):
                _set_aside(out)


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    if not out.is_dir():
        yield
        return
    descriptor = os.open(out, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"--out: another run is writing to {out}; give each run a folder of its own") from None
        except OSError:
            pass  # Some file systems have no locks.
        yield
    finally:
        os.close(descriptor)


def _stamp(out: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = (out / FILE_NAME).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _set_aside(out: Path) -> None:
    """A folder is left alone if its results.json is not hwmatrix's, or its run is still on a cluster."""
    with suppress(InputError, OSError):
        load(out)
        if not submitted_in(out):
            (out / FILE_NAME).replace(out / SET_ASIDE)
            clear_reports(out)


def _is_of_call(out: Path, nox_call: str | None) -> bool:
    with suppress(OSError):
        return (out / NOX_CALL).read_text(errors="replace") == nox_call
    return False


@contextmanager
def folder_of_session(out: Path, nox_call: str | None, matrix_file: Path) -> Iterator[Path]:
    """Where a run is to write. A later session of a nox call gets a folder in `out`, and its results are added."""
    if not (_is_of_call(out, nox_call) and (out / FILE_NAME).exists()):
        before = _stamp(out)
        try:
            yield out
        finally:
            if nox_call and _stamp(out) != before:
                (out / NOX_CALL).write_text(nox_call)
        return
    earlier = with_origins(load(out))
    clear_reports(out)
    (out / NOX_CALL).write_text(nox_call or "")
    save(replace(earlier, complete=False), out)  # In case this session is killed.
    folder = out / SESSIONS / str(len(earlier.origins) + 1)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        if (folder / FILE_NAME).exists():
            _add(earlier, folder, out, matrix_file)


def _add(earlier: Results, folder: Path, out: Path, matrix_file: Path) -> None:
    added = relocated(load(folder), folder, out)
    merged = merge([earlier, added]) if earlier.cells or earlier.source else replace(merge([added]), gaps=earlier.gaps)
    _write(merged, out)
    History(matrix_file).remember(merged, out / FILE_NAME, goes_on=True)


def record_empty_session(out: Path, nox_call: str, selection: str) -> None:
    """It fails nox, so the reports that it shares with the call's other sessions must not be green."""
    if not _is_of_call(out, nox_call):
        _set_aside(out)
        if (out / FILE_NAME).exists():
            return
    so_far = load(out) if (out / FILE_NAME).exists() else Results(format=FORMAT, complete=True, cells=[])
    gap = f"Not everything was tested: the nox session for `{selection}` ran no test."
    _write(replace(so_far, gaps=[*so_far.gaps, gap]), out)
    (out / NOX_CALL).write_text(nox_call)


def _write(results: Results, out: Path) -> None:
    from orchestrator.report.files import write_reports  # The first cell need not wait for this.

    save(results, out)
    write_reports(results, out)
