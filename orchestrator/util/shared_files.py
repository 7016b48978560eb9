"""Folders and files that all of a machine's users share.

Each is made under a draft's name and appears with its mode already set, whatever the umask, so that another user who
comes at that moment is not shut out. One that exists is left as its owner made it.
"""

import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

DRAFT = "draft-"


def make_shared_folder(path: Path) -> None:
    """One that everybody may write to. Its missing parents, which only their maker may write to, appear with it."""
    while not os.path.lexists(path):
        top = next((parent for parent in reversed(path.parents) if not os.path.lexists(parent)), path)
        try:
            _make_at_once(top, path)
        except OSError:
            if not top.is_dir():  # Or else somebody was quicker.
                raise


def _make_at_once(top: Path, shared: Path) -> None:
    draft = Path(tempfile.mkdtemp(dir=top.parent, prefix=f".{top.name}."))
    try:
        folder = draft
        for name in shared.relative_to(top).parts:
            folder.chmod(0o755)
            folder /= name
            folder.mkdir()
        folder.chmod(0o1777)
        # Never empty, or a second creator's rename would replace it.
        mark_of(folder)
        draft.rename(top)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def mark_of(folder: Path) -> str:
    """The folder's random name. A symbolic link is made with its content in one step, and anyone can read it."""
    with suppress(FileExistsError):
        os.symlink(secrets.token_hex(16), folder / "id")
    return os.readlink(folder / "id")


def make_shared_file(path: Path) -> None:
    """An empty one that everybody may read, and so lock."""
    if os.path.lexists(path):
        return
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=DRAFT) as draft, suppress(FileExistsError):
        os.chmod(draft.name, 0o444)
        os.link(draft.name, path)
