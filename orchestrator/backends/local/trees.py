"""Folders that stand in for images and containers. All have paths of one length, so a path in a file can be swapped."""

import fcntl
import itertools
import mmap
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from orchestrator.machine_settings import machine_settings
from orchestrator.packages.installed import Installed
from orchestrator.util.digests import digest

#: The files in which installers record absolute paths.
_RECORDS = (".pth", ".egg-link", "direct_url.json")
RECEIPT = "receipt.json"
_HOLDERS = "holders"


class Built(msgspec.Struct, frozen=True, kw_only=True):
    """A finished tree's receipt, which is written last."""

    id: str
    parent: str = ""
    #: Shared by the trees that succeed one another as the source is edited.
    family: str = ""
    checkout: str = ""
    #: Under `install_from`: shared by the trees that were built from the same named files.
    named: str = ""
    inventory: Installed = Installed()
    notices: tuple[str, ...] = ()
    #: For `install` and `prepare`: a digest of each variable that they inherited.
    variables: dict[str, str] | None = None


def folder_of_all() -> Path:
    return machine_settings().home / "trees"


def caches() -> Path:
    """Those of `install`, and those of cells."""
    return machine_settings().home / "install-cache"


def tree(*inputs: object) -> Path:
    return folder_of_all() / digest(*inputs)


def receipt(folder: Path) -> Built | None:
    try:
        return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=Built)
    except (OSError, msgspec.DecodeError):
        return None


def newest_first() -> Iterator[tuple[Path, Built]]:
    """The finished trees, with their receipts."""
    made = {}
    for path in folder_of_all().glob(f"*/{RECEIPT}"):
        with suppress(FileNotFoundError):
            made[path.parent] = path.stat().st_mtime_ns
    for folder in sorted(made, key=made.__getitem__, reverse=True):
        if built := receipt(folder):
            yield folder, built


def discard(folder: Path) -> None:
    """The receipt first, so that a tree that is half removed does not pass for a whole one."""
    remove(folder / RECEIPT)
    remove(folder)


def hold(folder: Path, holder: Path) -> None:
    """Keeps it from being pruned for as long as that file exists, since a Slurm job that waits holds no lock."""
    (folder / _HOLDERS).mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (folder / _HOLDERS / digest(bytes(holder))).symlink_to(holder.absolute())


def is_held(folder: Path) -> bool:
    return any(map(os.path.exists, (folder / _HOLDERS).glob("*")))


@contextmanager
def slot(pool: str) -> Iterator[Path]:
    """A folder that nobody else has meanwhile. Its `venv` stays for the next user, who need only mend it."""
    for number in itertools.count():
        folder = tree("slot", pool, number)
        with if_vacant(folder) as vacant:
            if not vacant:
                continue
            folder.mkdir(parents=True, exist_ok=True)
            _empty(folder)
            try:
                yield folder
            finally:
                _empty(folder)
            return


@contextmanager
def if_vacant(folder: Path) -> Iterator[bool]:
    """Whether no attempt works in it. The lock lies outside, so that it outlasts the folder's removal."""
    path = machine_settings().home / "slots" / folder.name
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            vacant = False
        else:
            vacant = True
        yield vacant


def _empty(folder: Path) -> None:
    for child in folder.iterdir():
        if child.name != "venv":
            remove(child)


def remove(path: Path | str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        with suppress(FileNotFoundError):
            os.unlink(path)
        return
    os.chmod(path, stat.S_IRWXU)
    for name in os.listdir(path):
        remove(os.path.join(path, name))
    os.rmdir(path)


def make_read_only(top: Path) -> None:
    for path in (top, *top.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & ~0o222)


def mirror(original: Path, copy: Path, part: str) -> None:
    """Make `part` of one tree equal that of another, copying only what differs."""
    _mirror(str(original / part), str(copy / part), str(original), str(copy))


def _mirror(source: str, target: str, old: str, new: str) -> None:
    if os.path.islink(target) or not os.path.isdir(target):
        remove(target)
        os.mkdir(target)
    os.chmod(target, os.stat(source).st_mode | stat.S_IRWXU)
    present = {entry.name: entry for entry in os.scandir(target)}
    for entry in list(os.scandir(source)):
        path, there = os.path.join(target, entry.name), present.pop(entry.name, None)
        if entry.is_dir(follow_symlinks=False):
            _mirror(entry.path, path, old, new)
        elif there is None or _stamp(there) != _stamp(entry):
            if there:
                remove(path)
            _copy(entry, path, old, new)
    for extra in present.values():
        remove(extra.path)


def _stamp(entry: os.DirEntry[str]) -> tuple[int, int, int]:
    status = entry.stat(follow_symlinks=False)
    return status.st_mode, status.st_size, status.st_mtime_ns


def _copy(entry: os.DirEntry[str], target: str, old: str, new: str) -> None:
    in_bin = os.path.dirname(entry.path) == f"{old}/venv/bin"
    if entry.is_symlink():
        os.symlink(os.readlink(entry.path).replace(old, new), target)
    elif not entry.is_file():
        return
    elif in_bin or entry.name.endswith(_RECORDS) or entry.name.startswith("__editable__"):
        Path(target).write_bytes(Path(entry.path).read_bytes().replace(os.fsencode(old), os.fsencode(new)))
    else:
        shutil.copyfile(entry.path, target)
        if entry.path.startswith(f"{old}/source/") and entry.stat().st_size:
            _repoint(target, os.fsencode(old), os.fsencode(new))
    shutil.copystat(entry.path, target, follow_symlinks=False)


def _repoint(path: str, old: bytes, new: bytes) -> None:
    """Build tools such as CMake write absolute paths into scripts and programs, which would lead out of the copy."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        start = content[:1024]
        if b"\0" in start and not start.startswith(b"\x7fELF"):
            return  # Other formats may have checksums.
        at = 0
        while (at := content.find(old, at)) >= 0:
            content[at : at + len(old)] = new
            at += len(new)


def move_plain_files(folder: Path, out: Path) -> None:
    """Links are left behind: what a cell wrote is not trusted."""
    out.mkdir(parents=True, exist_ok=True)
    for parent, _, names in () if folder.is_symlink() else os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if stat.S_ISREG(path.lstat().st_mode):
                target = out / path.relative_to(folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                path.chmod(0o644)
                shutil.move(path, target)
