"""What this machine remembers of a project's runs: durations, the last results, and passes that can be reused."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from orchestrator.history.open_failures import OpenFailure, open_after
from orchestrator.history.store import durations
from orchestrator.history.store.adding import Adder, runs_in
from orchestrator.history.store.checkouts import Memory, read_memory, remove_side_files, with_side_files, write_memory
from orchestrator.history.store.database import StoreUnusable, reading, writing
from orchestrator.history.store.projects import ProjectKey, find_projects
from orchestrator.judging.attempt_record import JudgedTest
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.plan.cuts import Times
from orchestrator.results.record import CellResult, Results
from orchestrator.source.checkout import describe_checkout, path_in_repository
from orchestrator.util import paths
from orchestrator.util.encoding import encode

_OPEN_FAILURES = "open-failures.json"


class _Pass(msgspec.Struct):
    key: str
    result: CellResult


class _Unfinished(msgspec.Struct):
    key: str
    tests: tuple[JudgedTest, ...]


class History:
    """A store that cannot be used never fails a run: it is as if it were empty, and `notice` is told why."""

    def __init__(self, matrix_file: Path, notice: Callable[[str], None] = lambda text: None) -> None:
        self._file = matrix_file
        self._notice = notice
        name = hashlib.sha256(bytes(matrix_file.resolve())).hexdigest()[:16]
        self._folder = machine_settings().home / "projects" / name

    @cached_property
    def project(self) -> ProjectKey:
        """A run sets it from its results, to spare git the same questions."""
        return ProjectKey(path_in_repository(self._file), describe_checkout(self._file.parent))

    def durations(self) -> dict[str, float]:
        """Seconds by cell id."""
        with suppress(StoreUnusable), reading() as database:
            taken_over = with_side_files(read_memory(database, self._file.resolve()), self._folder).durations
            return taken_over | durations.cell_seconds(database, find_projects(database, self.project))
        return {}

    def prices(self) -> dict[str, float]:
        """GPU-seconds by cell id."""
        with suppress(StoreUnusable), reading() as database:
            return durations.cell_gpu_seconds(database, find_projects(database, self.project))
        return {}

    def test_durations(self, cell: Cell) -> dict[str, float]:
        """Seconds by test id: the cell's own, or those of one with its suite and hardware, or with its suite."""
        with suppress(StoreUnusable), reading() as database:
            projects = find_projects(database, self.project)
            return durations.test_seconds(database, projects, cell.id, cell.suite, cell.axes.get("hardware", "cpu"))
        return {}

    def times(self, cell: Cell) -> Times:
        return Times(self.test_durations(cell), self.durations().get(cell.id))

    def last_results(self) -> Path | None:
        return self._memory().last_results

    def open_failures(self) -> dict[str, OpenFailure]:
        """By cell id, as the last run that ended left them."""
        return self._open_failures(self._memory())

    def _open_failures(self, memory: Memory) -> dict[str, OpenFailure]:
        """The store names the cells, and a file beside it their tests."""
        known: dict[str, OpenFailure] = {}
        with suppress(OSError, msgspec.DecodeError):
            known = msgspec.json.decode((self._folder / _OPEN_FAILURES).read_bytes(), type=dict[str, OpenFailure])
        return {cell_id: known.get(cell_id, OpenFailure()) for cell_id in memory.failed}

    def _memory(self) -> Memory:
        try:
            with reading() as database:
                return with_side_files(read_memory(database, self._file.resolve()), self._folder)
        except StoreUnusable as error:
            self._notice(str(error))
            return with_side_files(Memory(), self._folder)

    def remember(self, results: Results | None, results_file: Path, *, goes_on: bool = False) -> None:
        """As this checkout's last run. `results` is None while they are still to come.

        A run that `goes_on` from an earlier one keeps the failures of the cells that it left out.
        """
        try:
            with writing() as database:
                memory = with_side_files(read_memory(database, self._file.resolve()), self._folder)
                memory.last_results = results_file
                if results and results.cells:
                    failures = open_after(results, self._open_failures(memory))
                    if not goes_on:
                        failures = {cell.id: failures[cell.id] for cell in results.cells if cell.id in failures}
                    memory.failed = set(failures)
                    self._write(_OPEN_FAILURES, msgspec.json.encode(failures))
                    for run, cells in runs_in(results):
                        Adder(database).add(run, cells)
                write_memory(database, self._file.resolve(), memory)
            remove_side_files(self._folder)
        except StoreUnusable as error:
            self._notice(str(error))

    def find_pass(self, cell_id: str, key: str) -> CellResult | None:
        with suppress(OSError, msgspec.DecodeError):
            kept = msgspec.json.decode((self._folder / "passes" / cell_id).read_bytes(), type=_Pass)
            return kept.result if kept.key == key else None
        return None

    def keep_pass(self, result: CellResult, key: str) -> None:
        self._write(f"passes/{result.id}", msgspec.json.encode(_Pass(key, result)))

    def forget_pass(self, cell_id: str) -> None:
        with suppress(OSError):
            (self._folder / "passes" / cell_id).unlink()

    def find_unfinished(self, cell_id: str, key: str) -> tuple[JudgedTest, ...]:
        """The tests that had finished when a run of the cell with these inputs was stopped."""
        with suppress(OSError, msgspec.DecodeError):
            kept = msgspec.json.decode((self._folder / "unfinished" / cell_id).read_bytes(), type=_Unfinished)
            return kept.tests if kept.key == key else ()
        return ()

    def keep_unfinished(self, cell_id: str, key: str, tests: Sequence[JudgedTest]) -> None:
        self._write(f"unfinished/{cell_id}", encode(_Unfinished(key, tuple(tests))))

    def forget_unfinished(self, cell_id: str) -> None:
        with suppress(OSError):
            (self._folder / "unfinished" / cell_id).unlink()

    def _write(self, name: str, content: bytes) -> None:
        with suppress(OSError):
            paths.write_atomically(self._folder / name, content)
