"""`install_from` without a container: a tree keeps the record of its `install`, and later edits are laid on it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from orchestrator.agent.install_traces import find_traces, written_after
from orchestrator.backends.local import trees
from orchestrator.machine_settings import machine_settings
from orchestrator.source.install_record import InstallRecord, Listing, Overlay, listing_of
from orchestrator.source.snapshot import Snapshot
from orchestrator.util import paths

_RECORD = "install.json"
#: What the tree's source holds now.
_LISTING = "listing.json"
#: When each file that `install` wrote outside the tree was last changed.
_OUTSIDE = "outside.json"


@contextmanager
def recording(tree: Path, source: Snapshot, elsewhere: Sequence[str]) -> Iterator[None]:
    """Around `install`, which may also write to the folders `elsewhere`."""
    _write_listing(tree, listing_of(source))
    yield
    listing = str(tree / _LISTING)
    outside = [path for folder in elsewhere for path in written_after(listing, folder) if "/__pycache__/" not in path]
    traces = find_traces(listing, str(tree / "source"), [*written_after(listing, str(tree)), *outside])
    # hwmatrix's own folder may lie in one of those places.
    outside = [path for path in outside if not path.startswith(f"{machine_settings().home.resolve()}/")]
    (tree / _OUTSIDE).write_text(json.dumps({path: _changed_at(path) for path in outside}))
    (tree / _RECORD).write_text(InstallRecord.of(source, traces).text())


def keep_record(tree: Path, record: InstallRecord) -> None:
    """For a tree whose source was built elsewhere."""
    _write_listing(tree, record.files)
    (tree / _RECORD).write_text(record.text())


def record_in(tree: Path) -> InstallRecord:
    return InstallRecord.read((tree / _RECORD).read_text())


def still_serves(tree: Path, source: Snapshot) -> bool:
    """Whether all that `install` took from the source, and all that it put outside its tree, is as it was."""
    try:
        record, outside = record_in(tree), json.loads((tree / _OUTSIDE).read_text())
    except FileNotFoundError:  # Another run is clearing up.
        return False
    return record.outdated_by(source) is None and all(_changed_at(path) == time for path, time in outside.items())


def earlier_install(named: str, source: Snapshot) -> Path | None:
    """The newest tree that was built from the same named files, and that still serves."""
    alike = (tree for tree, built in trees.newest_first() if built.named == named)
    return next((tree for tree in alike if still_serves(tree, source)), None)


def _changed_at(path: str) -> int | None:
    return os.lstat(path).st_ctime_ns if os.path.lexists(path) else None


def lay_on_copy(tree: Path, source: Snapshot, copy: Path) -> None:
    """Brings a copy of the tree's source up to date, if it was built under `install_from`."""
    if (tree / _RECORD).exists():
        _lay(record_in(tree).overlay(source, _listing_in(tree)), source, copy / "source")


def lay_in_place(tree: Path, source: Snapshot) -> None:
    before, after = _listing_in(tree), listing_of(source)
    if before == after:
        return
    overlay = record_in(tree).overlay(source, before)
    # If this is cut short, the next run must not trust any of the files that were to change.
    _write_listing(tree, {path: after[path] if before.get(path) == after.get(path) else [] for path in before | after})
    _lay(overlay, source, tree / "source")
    _write_listing(tree, after)


def _lay(overlay: Overlay, source: Snapshot, folder: Path) -> None:
    for name in overlay.cleared:
        trees.remove(folder / name)
    source.write(overlay.entries, folder)


def _listing_in(tree: Path) -> Listing:
    listing: Listing = json.loads((tree / _LISTING).read_text())
    return listing


def _write_listing(tree: Path, listing: Listing) -> None:
    paths.write_atomically(tree / _LISTING, json.dumps(listing).encode())
