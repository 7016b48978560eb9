"""Where hwmatrix keeps things on this machine."""

import os
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
AGENT = _PACKAGE / "agent"
#: The built-in recipes and Dockerfiles: inside the package in a wheel, beside it in a checkout.
IMAGES = _PACKAGE / "images" if (_PACKAGE / "images").is_dir() else _PACKAGE.parent / "images"


def home() -> Path:
    """Caches and recorded durations."""
    if chosen := os.environ.get("HWMATRIX_HOME"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hwmatrix"


def lock_dir() -> Path:
    """Shared by every user and run, so it does not follow TMPDIR."""
    return Path(os.environ.get("HWMATRIX_LOCK_DIR") or "/tmp/hwmatrix-locks").expanduser().absolute()


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Readers, and a full disk, see the old file or the new one and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb", buffering=64 << 10) as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        os.replace(partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
