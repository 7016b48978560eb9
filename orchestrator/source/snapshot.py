"""The project's files as they were when the run first read them."""

import glob
import hashlib
import os
import stat
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Source
from orchestrator.source import links
from orchestrator.source.checkout import repository_top
from orchestrator.util import paths
from orchestrator.util.digests import digest
from orchestrator.util.git import ask_git
from orchestrator.util.memo import Memo

_NEVER = frozenset({".hwmatrix", ".nox"})
#: What a .gitignore would have said.
_LITTER = frozenset({".git", ".tox", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
_CHUNK = 1 << 20
#: Every attempt gets a copy.
MAX_GIGABYTES = 10
#: In a copy of a project, which git cannot speak for: the files that git knew in the original.
LISTING = ".hwmatrix/listing"
#: In such a copy: the path of the original.
ORIGINAL = ".hwmatrix/original"
#: In one that was made from git's objects: the commit.
COMMIT = ".hwmatrix/commit"


class Entry(NamedTuple):
    path: str
    #: With the file's type.
    mode: int
    mtime: float
    offset: int = 0
    size: int = 0
    link: str = ""
    #: In hexadecimal: a file's SHA-256, or where a link leads.
    content: str = ""


class Snapshot:
    """Read once into a spool, so that an edit during the run reaches neither a cell nor a layer's name."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - lives until close()
        self.entries: list[Entry] = []
        contents = []
        for name in sorted(names):
            try:
                entry, content = self._read(root, name)
            except (FileNotFoundError, NotADirectoryError):
                continue  # Tracked, but deleted.
            if content is not None:
                self.entries.append(entry._replace(content=content.hex()))
                contents.append((os.fsencode(name), stat.S_IFMT(entry.mode), entry.mode & stat.S_IXUSR, content))
        self._spool.flush()
        self.digest = digest(contents)
        #: The same in every clone: it leaves out empty folders, and `.git` and caches if they were included.
        self.content_digest = digest([each for each in contents if _is_in_every_clone(*each[:2])])

    def _read(self, root: Path, name: str) -> tuple[Entry, bytes | None]:
        path = os.path.join(root, name)
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) and os.path.isfile(path) and links.is_followed(root, name):
            status = os.stat(path)
        entry = Entry(name, status.st_mode, status.st_mtime, self._spool.tell())
        if stat.S_ISLNK(status.st_mode):
            link = os.readlink(path)
            return entry._replace(link=link), os.fsencode(link)
        if not stat.S_ISREG(status.st_mode):
            return entry, b"" if stat.S_ISDIR(status.st_mode) else None
        hashed = hashlib.sha256()
        with open(path, "rb") as file:
            while chunk := file.read(_CHUNK):
                hashed.update(chunk)
                self._spool.write(chunk)
        return entry._replace(size=self._spool.tell() - entry.offset), hashed.digest()

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        end = entry.offset + entry.size
        for offset in range(entry.offset, end, _CHUNK):
            yield os.pread(self._spool.fileno(), min(_CHUNK, end - offset), offset)

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.write(self.entries, folder)

    def write(self, entries: Iterable[Entry], folder: Path) -> None:
        for entry in entries:
            target = folder / entry.path
            target.parent.mkdir(parents=True, exist_ok=True)
            if entry.link:
                target.symlink_to(entry.link)
            elif stat.S_ISDIR(entry.mode):
                target.mkdir(exist_ok=True)
            else:
                with target.open("wb") as file:
                    file.writelines(self.chunks(entry))
                target.chmod(stat.S_IMODE(entry.mode))
                os.utime(target, (entry.mtime, entry.mtime))

    def close(self) -> None:
        self._spool.close()


def _is_in_every_clone(name: bytes, file_type: int) -> bool:
    return file_type != stat.S_IFDIR and _LITTER.isdisjoint(os.fsdecode(name).split("/"))


class Sources:
    """One run's snapshots."""

    def __init__(self, root: Path, out: Path | None = None) -> None:
        """`out` is the run's own output, which is never source."""
        self._root = root
        self.outputs = [path for path in (out, *machine_settings().own_paths) if path]
        self._snapshots: Memo[Snapshot] = Memo()

    def of(self, source: Source) -> Snapshot:
        top = source_top(self._root, source)
        try:
            return self._snapshots.get(
                (top, source.include, source.exclude), lambda: Snapshot(top, list_source(top, source, self.outputs))
            )
        except OSError as error:
            raise NotBuilt(f"cannot copy the source: {error}", "host") from error

    def with_digest(self, wanted: str) -> Snapshot:
        """One that has been read already."""
        return next(snapshot for snapshot in list(self._snapshots.values.values()) if snapshot.digest == wanted)

    def agent(self) -> Snapshot:
        return self._snapshots.get("agent", lambda: Snapshot(paths.AGENT, walk(paths.AGENT, "", _LITTER)))

    def close(self) -> None:
        for snapshot in self._snapshots.values.values():
            snapshot.close()


def source_top(root: Path, source: Source) -> Path:
    """The folder that is copied, for the project at `root`."""
    if source.root == ".":
        return root
    frozen = frozen_top(root, source)
    if frozen.is_dir():
        return frozen
    in_checkout = (original(root) / source.root).resolve()
    if commit_of(root) and in_checkout.is_relative_to(repository_top(original(root))):
        return (root / source.root).resolve()
    return in_checkout


def frozen_top(copy: Path, source: Source) -> Path:
    """Where a copy of a project keeps a source that starts in another folder."""
    return copy / ".hwmatrix" / "roots" / digest(source.root)


def list_source(root: Path, source: Source, outputs: Sequence[Path] = ()) -> set[str]:
    """Paths relative to `root`. A path named by `include` comes back even from under an excluded folder."""
    excluded = set(matches(root, source.exclude))
    kept_links: set[str] = set()

    def through_links(names: Iterable[str], listing: Callable[[Path], Iterable[str]]) -> Iterator[str]:
        for name in names:
            path = os.path.join(root, name)
            if not os.path.islink(path):
                yield name
            elif os.path.isdir(path) and links.is_followed(root, name):
                yield from through_links([f"{name}/{inner}" for inner in listing(root / name)], listing)
            else:
                kept_links.add(name)
                yield name

    ordinary = set(through_links(_listed(root) or _ordinary(root), _ordinary))
    included = {
        name: match
        for match in matches(root, source.include)
        for name in through_links(walk(root, match, _NEVER), lambda folder: walk(folder, "", _NEVER))
    }
    own = {os.path.relpath(output.resolve(), root.resolve()) for output in outputs}
    own.update(_earlier_outputs(root, ordinary - included.keys()))
    if "." in own:
        own |= {"results.json", "junit.xml", "report.html"}

    def wanted(name: str) -> bool:
        parts = name.split("/")
        lineage = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
        if _NEVER.intersection(parts) or own.intersection(lineage) or kept_links.intersection(lineage[:-1]):
            return False
        if name in included:
            return not excluded.intersection(lineage[included[name].count("/") :])
        return "." not in excluded and not excluded.intersection(lineage)

    names = set(filter(wanted, {*ordinary, *included}))
    _refuse_if_too_large(root, names)
    return names


def _earlier_outputs(root: Path, names: set[str]) -> Iterator[str]:
    """The --out folders of other runs and of `report`, unless git tracks them."""
    for name in names:
        folder, _, file = name.rpartition("/")
        if not folder or file != "results.json" or names.isdisjoint({f"{folder}/debug.log", f"{folder}/report.html"}):
            continue
        with suppress(OSError), open(root / name, "rb") as results:
            if results.read(10) == b'{"format":' and not ask_git(root / folder, "ls-files", "--cached"):
                yield folder


def _refuse_if_too_large(root: Path, names: Iterable[str]) -> None:
    sizes: Counter[str] = Counter()
    for name in names:
        with suppress(FileNotFoundError, NotADirectoryError):
            sizes[name] = os.lstat(os.path.join(root, name)).st_size
    if (gigabytes := sizes.total() / 2**30) > MAX_GIGABYTES:
        largest = ", ".join(f"{name} ({size >> 20:,} MB)" for name, size in sizes.most_common(3))
        raise NotBuilt(
            f"the source is {gigabytes:,.1f} GB, and the limit is {MAX_GIGABYTES} GB; the largest files are {largest}. "
            "Leave data out with `source.exclude`, and give it to cells with `mounts`",
            "config",
        )


def walk(root: Path, name: str, skipped: frozenset[str] = frozenset()) -> Iterator[str]:
    """The files, links and empty folders at or under `name`."""
    path = os.path.join(root, name)
    children = os.listdir(path) if os.path.isdir(path) and not (name and os.path.islink(path)) else []
    if name and not children:
        yield name
    for child in children:
        if child not in skipped:
            yield from walk(root, os.path.normpath(os.path.join(name, child)), skipped)


def matches(root: Path, patterns: Iterable[str]) -> Iterator[str]:
    """Globs from the project's folder; one like `*.onnx`, with no folder, matches at any depth."""
    for pattern in patterns:
        anywhere = pattern.startswith("*.") and "/" not in pattern
        found = glob.glob(f"**/{pattern}" if anywhere else pattern.lstrip("/"), root_dir=root, recursive=True)
        if pattern in ("*", "**"):
            found = os.listdir(root)
        for name in map(os.path.normpath, found):
            if name.split("/")[0] == "..":
                raise NotBuilt(f"source: '{pattern}' lies outside the project; use `mounts` for it", "config")
            yield name


def original(root: Path) -> Path:
    """The checkout that owns the images and caches made from `root`, which may be a passing copy of it."""
    note = root / ORIGINAL
    return Path(os.fsdecode(note.read_bytes())) if note.is_file() else root


def commit_of(root: Path) -> str | None:
    """The commit that a copy of a project was made from. None if it is of the working tree."""
    note = root / COMMIT
    return note.read_text(encoding="ascii") if note.is_file() else None


def _listed(root: Path) -> list[str]:
    listing = root / LISTING
    return [os.fsdecode(name) for name in listing.read_bytes().split(b"\0") if name] if listing.is_file() else []


def _ordinary(root: Path) -> list[str]:
    known = _known_to_git(root)
    return [*known, *_empty_folders(root)] if known else list(_without_git(root))


def _empty_folders(root: Path) -> Iterator[str]:
    """Those that git does not ignore. It lists only the topmost folder that it knows nothing of."""
    untracked = ask_git(root, "ls-files", "--others", "--exclude-standard", "--directory") or []
    tops = [os.fsdecode(name) for name in untracked if name.endswith(b"/")]
    ignored = ask_git(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory") if tops else None
    skipped = set(map(os.fsdecode, ignored or ()))
    while tops:
        name = tops.pop()
        if name in skipped or os.path.basename(name[:-1]) in _NEVER | _LITTER:
            continue
        with suppress(OSError):
            children = list(os.scandir(root / name))
            tops += (f"{name}{child.name}/" for child in children if child.is_dir(follow_symlinks=False))
            if not children:
                yield name[:-1]


def _known_to_git(root: Path) -> list[str]:
    listed = ask_git(root, "ls-files", "--cached", "--others", "--exclude-standard") or []
    names = []
    for name in (os.fsdecode(name).rstrip("/") for name in listed):
        path = os.path.join(root, name)
        is_repository = os.path.exists(os.path.join(path, ".git")) and not os.path.islink(path)
        names += [f"{name}/{inner}" for inner in _known_to_git(root / name)] if is_repository else [name]
    return names


def _without_git(root: Path) -> Iterator[str]:
    for child in os.listdir(root):
        if child not in _NEVER | _LITTER and not os.path.exists(root / child / "pyvenv.cfg"):
            yield from walk(root, child, _NEVER | _LITTER)
