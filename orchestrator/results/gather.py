"""Finds results files among downloaded artifacts, and brings their logs under one folder."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import InputError, Place, Problem
from orchestrator.results.merge import merge, own_results, with_origins
from orchestrator.results.record import Attempt, CellResult, Results
from orchestrator.results.store import FILE_NAME, SET_ASIDE, load, locate, stays_inside


def gather(paths: Sequence[Path], out: Path | None = None) -> tuple[Results, Path]:
    """The merged results, and the folder that their paths start from.

    Logs are copied to `out` if there is one. Otherwise nothing is written, and the folder is one that holds them all.
    """
    found = _load_all(paths, out)
    folder = out.resolve() if out else Path(os.path.commonpath([file.parent for file in found]))
    if out and folder / FILE_NAME not in found and (out / FILE_NAME).exists() and not is_merged(out / FILE_NAME):
        raise InputError(
            Problem(
                "would be overwritten; give it as one of the results, or choose another --out",
                Place(str(out / FILE_NAME)),
            )
        )
    return merge([relocated(results, file.parent, folder) for file, results in found.items()]), folder


def relocated(results: Results, source: Path, target: Path) -> Results:
    """For `merge`: with paths that start from `target`, where the files that lay outside it now have copies."""
    return _Move(source, target).results(with_origins(results))


def _load_all(paths: Sequence[Path], out: Path | None) -> dict[Path, Results]:
    problems: list[Problem] = []
    found = dict(each_results(paths, out, problems))
    if problems:
        raise InputError(*problems)
    return found


def each_results(paths: Sequence[Path], out: Path | None, problems: list[Problem]) -> Iterator[tuple[Path, Results]]:
    """One file at a time. Those that cannot be read add to `problems`."""
    for path in paths:
        artifacts: set[Path] = set()
        files = list(_search(path, out)) if path.is_dir() else [path]
        if files and path.is_dir():
            problems += _runs_that_did_not_start(path)
        if not files:
            problems.append(Problem(f"holds no {FILE_NAME}; give the --out folder of a run", Place(str(path))))
        for file in files:
            # A test may leave a file of that name too.
            if not artifacts.isdisjoint([file, *file.parents]):
                continue
            try:
                results = load(file)
            except InputError as error:
                problems += error.problems
                continue
            yield file.parent.resolve() / file.name, results
            attempts = (attempt for cell in results.cells for attempt in cell.attempts)
            artifacts.update(file.parent / name for attempt in attempts for name in attempt.artifacts)


def _runs_that_did_not_start(top: Path) -> Iterator[Problem]:
    for file in sorted(top.rglob(SET_ASIDE)):
        if not (file.parent / FILE_NAME).exists():
            why = "the last run into this folder did not start; run it again, or leave the folder out"
            yield Problem(why, Place(str(file.parent)))


def _search(top: Path, out: Path | None) -> Iterator[Path]:
    """Outer files first. What an earlier `report` left in `out` could hide a job that is missing now."""
    for parent, folders, files in os.walk(top):
        folders.sort()
        file = Path(parent, FILE_NAME)
        if FILE_NAME not in files:
            continue
        if out and file.parent != top and file.parent.resolve() == out.resolve() and is_merged(file):
            folders.clear()
        else:
            yield file


def is_merged(file: Path) -> bool:
    try:
        return bool(load(file).origins)
    except InputError:
        return False


class _Move:
    """Rewrites paths from one folder to another, and copies the files that do not lie in that one already."""

    def __init__(self, source: Path, target: Path) -> None:
        self._source = source
        self._target = target

    def results(self, results: Results) -> Results:
        return replace(results, cells=[self._cell(own) for cell in results.cells for own in own_results(cell)])

    def _cell(self, cell: CellResult) -> CellResult:
        attempts = [self._attempt(attempt) for attempt in cell.attempts]
        return replace(cell, build_log=self._file(cell.build_log, cell.origin), attempts=attempts)

    def _attempt(self, attempt: Attempt) -> Attempt:
        artifacts = (self._file(name, attempt.origin) for name in attempt.artifacts)
        return replace(attempt, log=self._file(attempt.log, attempt.origin), artifacts=list(filter(None, artifacts)))

    def _file(self, name: str | None, origin: str | None) -> str | None:
        """None for a file that did not come along."""
        if not name or not (path := locate(self._source, name)):
            return None
        if path.is_relative_to(self._target):
            return str(path.relative_to(self._target))
        prefix = f"runs/{origin}/"
        moved = prefix + name.removeprefix(prefix)
        copy = self._target / moved
        if not stays_inside(self._target, moved):
            raise InputError(
                Problem(
                    "is reached through a link that leads out of the folder; choose another --out", Place(str(copy))
                )
            )
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        return moved
