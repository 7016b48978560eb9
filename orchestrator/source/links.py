"""Symbolic links that would lead nowhere in a copy of the project, and so give way to what they lead to."""

import os
from pathlib import Path

from orchestrator.source.checkout import repository_top

#: Outside the repository, what is larger than this is taken for data, which belongs in `mounts`.
_MOST_BYTES, _MOST_FILES = 256 << 20, 10_000


def leads_out(root: Path, name: str) -> bool:
    """Whether the link works in the checkout, but not by a way that stays inside the project."""
    path = root / name
    if not os.path.exists(path):
        return False
    target = os.path.normpath(os.path.join(os.path.dirname(name), os.readlink(path)))
    return os.path.isabs(target) or target.split("/")[0] == ".." or (root / target).resolve() != path.resolve()


def is_followed(root: Path, name: str) -> bool:
    """An absolute link out of the repository is not, since it may mean a path of the image or a mount."""
    if not leads_out(root, name):
        return False
    path = root / name
    target = path.resolve()
    if any((root / folder).resolve().is_relative_to(target) for folder in Path(name).parents):
        return False  # It would hold itself.
    if target.is_relative_to(repository_top(root.resolve())):
        return True
    return not os.path.isabs(os.readlink(path)) and _is_small(target)


def _is_small(target: Path) -> bool:
    if not target.is_dir():
        return target.is_file() and target.stat().st_size <= _MOST_BYTES
    files = size = 0
    for folder, _, names in os.walk(target):
        files += len(names)
        size += sum(os.lstat(os.path.join(folder, name)).st_size for name in names)
        if files > _MOST_FILES or size > _MOST_BYTES:
            return False
    return True
