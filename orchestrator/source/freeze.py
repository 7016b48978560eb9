"""A copy of the project for jobs that start hours later, while the checkout moves on."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from orchestrator.errors import InputError, NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell, Source
from orchestrator.project import Project
from orchestrator.source.snapshot import (
    COMMIT,
    LISTING,
    ORIGINAL,
    Snapshot,
    commit_of,
    frozen_top,
    list_source,
    original,
    source_top,
)
from orchestrator.util import paths

_NOT_LINKED = (".git", ".hwmatrix", ".nox")


def freeze(project: Project, cells: Sequence[Cell], copy: Path, out: Path) -> None:
    """In the copy, each cell finds the source that it would in the checkout."""
    root, outputs = project.root, (out, *machine_settings().own_paths)
    sources = {cell.settings.source for cell in cells}
    _copy(root, [each for each in sources if each.root == "."], copy, outputs)
    for other in {each.root: each for each in sources if each.root != "."}.values():
        alike = [each for each in sources if each.root == other.root]
        _copy(source_top(root, other), alike, frozen_top(copy, other), outputs)
    # The plan is frozen even if it is no part of the source, or is a link.
    for file in (project.file, *([] if (root / "images").is_symlink() else root.glob("images/*.yaml"))):
        paths.write_atomically(copy / file.relative_to(root), file.read_bytes())
    _link_the_rest(root, copy, outputs)
    paths.write_atomically(copy / ORIGINAL, bytes(original(root)))
    if commit := commit_of(root):
        paths.write_atomically(copy / COMMIT, commit.encode())


def _copy(top: Path, sources: Sequence[Source], copy: Path, outputs: Sequence[Path]) -> None:
    try:
        names = set[str]().union(*(list_source(top, each, outputs) for each in sources))
    except NotBuilt as error:
        raise InputError(str(error)) from None
    ordinary = names & list_source(top, Source(), outputs)
    with closing(Snapshot(top, names)) as snapshot:
        snapshot.copy_to(copy)
    paths.write_atomically(copy / LISTING, b"\0".join(map(os.fsencode, sorted(ordinary))))


def _link_the_rest(folder: Path, copy: Path, outputs: Sequence[Path]) -> None:
    """Builds may read what is no source, such as an ignored folder of wheels."""
    for path in folder.iterdir():
        twin = copy / path.name
        if path.name in _NOT_LINKED or path in outputs or twin.is_symlink():
            continue
        if twin.is_dir() or any(path in output.parents for output in outputs):
            twin.mkdir(exist_ok=True)
            _link_the_rest(path, twin, outputs)
        elif not twin.exists():
            twin.symlink_to(path)
