"""Removes the trees of `apptainer`, `venv` and `host`, and never one that a live run uses."""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from orchestrator.backends.local import trees
from orchestrator.backends.local.trees import Built
from orchestrator.errors import MachineError
from orchestrator.util import build_locks
from orchestrator.util.digests import digest


def prune(root: Path | None) -> list[str]:
    """Gives what was removed: that checkout's superseded trees, or with `root` None all trees and caches."""
    try:
        if root:
            return _drop_superseded(lambda built: built.checkout == digest(str(root)), newest=1)
        return _remove([*trees.folder_of_all().glob("*/"), *trees.caches().glob("*/")])
    except OSError as error:
        raise MachineError(f"cannot remove an environment: {error}") from error


def after_a_run(grown_families: Collection[str]) -> None:
    """The tree before the newest stays, for an edit that is undone."""
    with suppress(OSError):
        if grown_families:
            _drop_superseded(lambda built: built.family in grown_families, newest=2)


def _drop_superseded(chosen: Callable[[Built], bool], *, newest: int) -> list[str]:
    by_family = defaultdict(list)
    for tree, built in trees.newest_first():
        if built.family and chosen(built):
            by_family[built.family].append(tree)
    return _remove([tree for family in by_family.values() for tree in family[newest:]])


def _remove(folders: list[Path]) -> list[str]:
    removed = []
    for folder in filter(Path.is_dir, folders):
        with build_locks.if_unused(str(folder)) as unused, trees.if_vacant(folder) as vacant:
            if unused and vacant and not trees.is_held(folder):
                trees.discard(folder)
                removed.append(str(folder))
    return removed
