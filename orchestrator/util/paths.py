"""Where hwmatrix's own files lie, and how a file is replaced."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO

_PACKAGE = Path(__file__).parents[1]
AGENT = _PACKAGE / "agent"
#: The built-in recipes and Dockerfiles: inside the package in a wheel, beside it in a checkout.
IMAGES = _PACKAGE / "images" if (_PACKAGE / "images").is_dir() else _PACKAGE.parent / "images"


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


def write_inside(folder: Path, name: str, content: IO[bytes]) -> None:
    """Writes a file whose name is a stranger's, unless that name leads out of the folder."""
    target = folder / name
    if "\0" in name or ".." in name.split("/") or folder.resolve() not in target.resolve().parents:
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(content, file)
