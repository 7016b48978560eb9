"""A small output folder, sent as the only line on the container's stderr.

To copy it out instead, the engine mounts the container once more, which takes about as long as starting it.
"""

from __future__ import annotations

import os
import stat

from .processes import emit

#: Asks `start` to merge stderr into stdout, and to keep the real stderr as DESCRIPTOR.
VARIABLE = "HWMATRIX_INLINE_OUTPUT"
DESCRIPTOR = 3
MARK = b"hwmatrix-output "
_MOST_BYTES = 128 << 10
#: What a file or folder counts as, beside its content, so that a great many empty ones are not sent either.
_ENTRY_BYTES = 512


def send(folder: str) -> None:
    """Sends nothing unless it can send every plain file."""
    try:
        files = _read(folder)
    except OSError:
        return
    if files is not None:
        emit(encode(files), DESCRIPTOR)


def encode(files: dict[str, bytes]) -> bytes:
    body = " ".join(f"{os.fsencode(name).hex()}:{content.hex()}" for name, content in files.items()).encode()
    return b"%s%d %s\n" % (MARK, len(body), body)


def decode(line: bytes) -> dict[str, bytes] | None:
    """What follows MARK. None unless it is whole."""
    length, _, body = line.partition(b" ")
    try:
        if int(length) + 1 != len(body):
            return None
        pairs = (word.split(":") for word in body.decode().split())
        return {os.fsdecode(bytes.fromhex(name)): bytes.fromhex(content) for name, content in pairs}
    except ValueError:
        return None


def _read(top: str) -> dict[str, bytes] | None:
    files, room, names = {}, _MOST_BYTES, [""]
    for name in names:
        path = os.path.join(top, name).rstrip("/")
        status = os.lstat(path)
        room -= _ENTRY_BYTES + (status.st_size if stat.S_ISREG(status.st_mode) else 0)
        if room < 0:
            return None
        if stat.S_ISDIR(status.st_mode):
            names += [os.path.join(name, child) for child in os.listdir(path)]
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                files[name] = file.read()
    return files
