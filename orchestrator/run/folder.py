"""A run's folder, and the names in it."""

import shutil
import time
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.results.store import FILE_NAME

KEPT_RUNS = 20
DEBUG_LOG = "debug.log"
BUILD_LOGS = "builds"
#: Holds a numbered folder for each session of a nox call but the first.
SESSIONS = "sessions"
#: Names the nox call whose results the folder holds.
NOX_CALL = ".nox-call"
_RENDERED = ("junit.xml", "summary.md", "report.html")


def output_folder(root: Path, chosen: Path | None, kind: str = "runs") -> Path:
    """The folder that --out names, or else a new one in the project at `root`."""
    if chosen is None:
        return _new_run_folder(root, kind)
    folder = chosen.resolve()
    if folder == root.resolve() or folder in root.resolve().parents:
        raise InputError(f"--out: {chosen} holds the project itself; name a folder of its own")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out: {chosen} is a file; name a folder")
    if not folder.exists() or not any(folder.iterdir()):
        create_folder(folder)
    return folder


def create_folder(folder: Path) -> None:
    """One that git ignores, so that it is no part of a later run's source."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")


def later_sessions(out: Path) -> list[Path]:
    """The folders of a nox call's sessions but the first, without what else has been put beside them."""
    return sorted(folder for folder in out.glob(f"{SESSIONS}/[0-9]*") if (folder / DEBUG_LOG).is_file())


def clear_reports(out: Path) -> None:
    """Logs, artifacts and whatever else the folder holds stay."""
    (out / NOX_CALL).unlink(missing_ok=True)
    for folder in (out, *later_sessions(out)):
        clear_rendered_reports(folder)
        (folder / FILE_NAME).unlink(missing_ok=True)


def clear_rendered_reports(folder: Path) -> None:
    for name in _RENDERED:
        (folder / name).unlink(missing_ok=True)


def _new_run_folder(root: Path, kind: str = "runs") -> Path:
    """A fresh folder under .hwmatrix/KIND, where only the newest few are kept."""
    runs = root / ".hwmatrix" / kind
    runs.mkdir(parents=True, exist_ok=True)
    (runs.parent / ".gitignore").write_text("*\n")
    for old in sorted(runs.iterdir())[: -(KEPT_RUNS - 1)]:
        # A run still in progress has not yet written its reports.
        if (old / "junit.xml").exists() or time.time() - old.stat().st_mtime > 86400:
            shutil.rmtree(old, ignore_errors=True)
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    folder, number = runs / stamp, 1
    while True:
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            number += 1
            folder = runs / f"{stamp}-{number}"
