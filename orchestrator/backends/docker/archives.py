"""Tar archives for the engine, and from it."""

import hashlib
import io
import json
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path, PurePosixPath
from typing import IO, Any

from orchestrator.errors import BackendError
from orchestrator.packages.indexes.settings import Files
from orchestrator.source.snapshot import Entry, Snapshot
from orchestrator.util.paths import write_inside

Owner = tuple[int, int]
Member = tuple[tarfile.TarInfo, Iterable[bytes]]
ROOT: Owner = (0, 0)


def folder(name: str, mode: int = 0o755, owner: Owner = ROOT) -> Member:
    member = _info(name, mode, owner)
    member.type = tarfile.DIRTYPE
    return member, ()


def plain_file(name: str, content: bytes, owner: Owner = ROOT) -> Member:
    return _info(name, 0o644, owner, len(content)), (content,)


def file_members(files: Files, owner: Owner = ROOT) -> Iterator[Member]:
    for name in _parents(files):
        yield folder(name, owner=owner)
    for name, file in files.items():
        if isinstance(file, Path):
            status = file.stat()
            member = _info(name, stat.S_IMODE(status.st_mode) | 0o644, owner, status.st_size, status.st_mtime)
            with file.open("rb") as opened:
                yield member, iter(lambda: opened.read(1 << 20), b"")
        else:
            yield plain_file(name, file, owner)


def folder_members(local: Path, top: str, owner: Owner) -> Iterator[Member]:
    yield folder(top, owner=owner)
    for path in sorted(local.rglob("*")):
        name = f"{top}/{path.relative_to(local)}"
        yield folder(name, owner=owner) if path.is_dir() else plain_file(name, path.read_bytes(), owner)


def snapshot_members(
    snapshot: Snapshot, top: str, owner: Owner = ROOT, mode: int = 0, only: Sequence[Entry] | None = None
) -> Iterator[Member]:
    """`mode` holds permissions to add."""
    entries = snapshot.entries if only is None else only
    yield folder(top, owner=owner)
    for name in _parents(entry.path for entry in entries):
        yield folder(f"{top}/{name}", owner=owner)
    for entry in entries:
        member = _info(f"{top}/{entry.path}", stat.S_IMODE(entry.mode) | mode, owner, entry.size, entry.mtime)
        if entry.link:
            member.type, member.linkname = tarfile.SYMTYPE, entry.link
        elif stat.S_ISDIR(entry.mode):
            member.type = tarfile.DIRTYPE
        yield member, snapshot.chunks(entry)


def whiteouts(names: Sequence[str], top: str, owner: Owner) -> Iterator[Member]:
    """In a layer, these remove files and folders of the layers below."""
    for name in _parents(names):
        yield folder(f"{top}/{name}", owner=owner)
    for path in (PurePosixPath(top, name) for name in names):
        yield _info(str(path.with_name(f".wh.{path.name}")), 0o644, owner), ()


@contextmanager
def packed(members: Iterable[Member]) -> Iterator[IO[bytes]]:
    """A folder that comes again is left out, since the engine refuses such a layer."""
    names = set()
    with tempfile.TemporaryFile() as archive:
        for member, chunks in members:
            if member.isdir() and member.name in names:
                continue
            names.add(member.name)
            archive.write(member.tobuf(tarfile.PAX_FORMAT))
            archive.writelines(chunks)
            archive.write(bytes(-member.size % tarfile.BLOCKSIZE))
        archive.write(bytes(2 * tarfile.BLOCKSIZE))
        archive.seek(0)
        yield archive


def image_members(name: str, parent: Mapping[str, Any], config: Mapping[str, Any], layer: IO[bytes]) -> list[Member]:
    """An image of `layer` on `parent`, whose layers are named but left out: the engine skips those that it has."""
    hashed = hashlib.sha256()
    while chunk := layer.read(1 << 20):
        hashed.update(chunk)
    size = layer.tell()
    layer.seek(0)
    below = parent["RootFS"]["Layers"]
    image = {
        "architecture": parent["Architecture"],
        "os": parent["Os"],
        "created": datetime.now(timezone.utc).isoformat(),
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [*below, f"sha256:{hashed.hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["absent.tar"] * len(below) + ["layer.tar"]}]
    files: Files = {"config.json": json.dumps(image).encode(), "manifest.json": json.dumps(manifest).encode()}
    return [*file_members(files), (_info("layer.tar", 0o644, ROOT, size), iter(lambda: layer.read(1 << 20), b""))]


def unpack(archive: IO[bytes], out: Path) -> None:
    """The plain files inside the archive's top folder."""
    with _reading(archive) as tar:
        for member in tar:
            if (member.isreg() or member.islnk()) and (content := tar.extractfile(member)):
                keep("/".join(PurePosixPath(member.name).parts[1:]), content, out)


def keep(name: str, content: IO[bytes], out: Path) -> None:
    """Writes a file that a cell made, unless its name leads out of `out`."""
    try:
        write_inside(out, name, content)
    except OSError as error:
        raise BackendError(f"cannot keep the container's output: {error}") from error


def only_file(archive: IO[bytes]) -> bytes:
    with _reading(archive) as tar:
        return (tar.extractfile(tar.getmembers()[0]) or io.BytesIO()).read()


@contextmanager
def _reading(archive: IO[bytes]) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            yield tar
    except tarfile.TarError as error:
        raise BackendError(f"the Docker engine sent a broken archive: {error}", cause="engine") from error
    except OSError as error:
        raise BackendError(f"cannot keep the container's output: {error}") from error


def _info(name: str, mode: int, owner: Owner, size: int = 0, mtime: float | None = None) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name.lstrip("/"))
    member.mode, member.size = mode, size
    member.mtime = int(datetime.now().timestamp() if mtime is None else mtime)
    member.uid, member.gid = owner
    return member


def _parents(names: Iterable[str]) -> list[str]:
    return sorted({str(parent) for name in names for parent in PurePosixPath(name).parents} - {"."})
