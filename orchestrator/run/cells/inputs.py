"""Records what the cells of a run are really given, by which merges and --cached tell one result from another."""

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from orchestrator.errors import NotBuilt
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell, Source
from orchestrator.results.record import Results
from orchestrator.run.session import RunSession
from orchestrator.run.sites import Admitted
from orchestrator.source.gaps import gaps_in
from orchestrator.source.snapshot import source_top
from orchestrator.util.digests import digest

MOST_MOUNTED_FILES = 10_000
#: The variables by which test runners are told to run fewer tests.
_NARROWING_VARIABLES = ("PYTEST_ADDOPTS", "GTEST_FILTER", "GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS")


def record_inputs(session: RunSession, results: Results, admitted: Admitted) -> None:
    copies = _record_copies(session, results, admitted)
    by_id = {result.id: result for result in results.cells}
    for cell in admitted.cells:
        result = by_id[cell.id]
        result.source = copies.get(cell.settings.source)
        words = _narrowing_by_variables(cell, inherits_all=admitted.backend.runtime.inherits_variables)
        result.narrowed_to = [*result.narrowed_to, *map(session.secrets.mask_text, words)]


def gaps_in_sources(session: RunSession, admitted: Admitted) -> Iterator[str]:
    root = session.project.root
    mounted = {mount.path for cell in admitted.cells for mount in cell.settings.mounts}
    visible = mounted if admitted.backend.builder.image_backend else {"/"}
    for source in dict.fromkeys(cell.settings.source for cell in admitted.cells):
        with suppress(NotBuilt, OSError):
            yield from gaps_in(session.sources(root).of(source), source_top(root, source), source, visible=visible)


def state_of_mount(path: str) -> str | None:
    """A digest of its files' names, sizes and times. None if there are too many to look at."""
    found: list[tuple[bytes, int, int, int]] = []
    left = [path]
    while left:
        if len(found) + len(left) > MOST_MOUNTED_FILES:
            return None
        name = left.pop()
        with suppress(OSError):
            status = os.stat(name)
            found.append((os.fsencode(name), status.st_mode, status.st_size, status.st_mtime_ns))
            if stat.S_ISDIR(status.st_mode):
                left += (child.path for child in islice(os.scandir(name), MOST_MOUNTED_FILES + 1))
    return digest(sorted(found))


def _record_copies(session: RunSession, results: Results, admitted: Admitted) -> dict[Source, str]:
    """The matrix file counts even where cells do not get it."""
    assert results.source
    assert results.plan
    checkout = session.project.root
    folders = {cell.settings.source: admitted.copy or checkout for cell in admitted.cells}
    if results.source.commit is None:
        folders.setdefault(Source(), checkout)  # With no commit, this is all that two runs are sure to have in common.
    copies = {}
    for source, folder in folders.items():
        root = [] if source.root == "." else [source.root]
        key = digest(results.plan.file.encode(errors="replace"), source.include, source.exclude, *root)
        with suppress(NotBuilt, OSError):  # The build meets the same error, and reports it.
            snapshot = session.sources(folder).of(source)
            copies[source] = digest(key, snapshot.content_digest, (folder / session.project.file.name).read_bytes())
            results.source.copies = {**results.source.copies, key: copies[source]}
    return copies


def _narrowing_by_variables(cell: Cell, *, inherits_all: bool) -> Iterator[str]:
    for name in _NARROWING_VARIABLES:
        value = machine_settings().environ.get(name) if inherits_all or name in cell.settings.pass_env else None
        if (change := cell.settings.env.get(name)) and change.forwarded:
            value = change.value or value
        if not value:
            continue
        if name == "PYTEST_ADDOPTS":
            with suppress(ValueError):
                yield from shlex.split(value)
                continue
        yield f"{name}={value}"
