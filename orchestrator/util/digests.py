"""Names made from content."""

import hashlib
import time
from pathlib import Path

import msgspec

from orchestrator.util.disk_cache import recall, remember

_LARGE = 8 << 20
#: A file written this recently could change again without its time stamp showing it.
_SETTLED_SECONDS = 2


def digest(*inputs: object) -> str:
    return hashlib.sha256(msgspec.json.encode(inputs, order="deterministic")).hexdigest()[:20]


def file_digest(path: Path) -> str:
    """Remembered for large files, since a folder of wheels holds gigabytes."""
    status = path.stat()
    key = digest(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if status.st_size >= _LARGE and (known := recall("digests", key)):
        return known
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            hashed.update(chunk)
    if status.st_size >= _LARGE and time.time() - status.st_ctime > _SETTLED_SECONDS:
        remember("digests", key, hashed.hexdigest())
    return hashed.hexdigest()
