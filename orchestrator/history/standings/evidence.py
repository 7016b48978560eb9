"""The results by which a run's failures are weighed."""

from collections.abc import Callable, Sequence
from contextlib import closing

from msgspec.structs import replace

from orchestrator.history.analysis.cards import Cards, Suspicion, device_faults
from orchestrator.history.analysis.periods import LATELY
from orchestrator.history.store.adding import Adder, run_key, runs_in
from orchestrator.history.store.database import StoreUnusable, empty_store, reading
from orchestrator.history.store.loading import StoredResult, load_results
from orchestrator.history.store.projects import ProjectKey, find_projects
from orchestrator.history.tries import is_troubled
from orchestrator.results.record import Results, RunFacts


class Evidence:
    """The store's lately, and those of `given`, which are not added to it. Without a store, `given` still serve."""

    def __init__(self, tested: RunFacts, given: Sequence[Results], notice: Callable[[str], None]) -> None:
        self.now = tested.started
        self.results: list[StoredResult] = []
        self._faults: list[Suspicion] = []
        try:
            self._read_store(ProjectKey.of(tested))
        except StoreUnusable as error:
            notice(str(error))
        self._read_given(given, ProjectKey.of(tested).file)
        for result in self.results:
            result.run = result.run._replace(project=0)
        self.results.sort(key=lambda result: result.run.started)
        self.cards = Cards(self._faults, self.results)

    def _read_store(self, project: ProjectKey) -> None:
        with reading() as database:
            self.results = load_results(database, find_projects(database, project), self.now - LATELY)
            self._faults = device_faults(database, self.now - LATELY)

    def _read_given(self, given: Sequence[Results], file: str) -> None:
        """Only the tests that have failed in any of them matter."""
        runs = [run for results in given for run in runs_in(results)]
        troubled = {test.id for _, cells in runs for cell in cells for test in cell.tests if is_troubled(test)}
        stored = {result.run.key for result in self.results}
        with closing(empty_store()) as database:
            adder = Adder(database)
            for run, cells in runs:
                if run_key(run) not in stored and ProjectKey.of(run).file == file:
                    adder.add(run, (replace(cell, tests=[t for t in cell.tests if t.id in troubled]) for cell in cells))
            self.results += load_results(database, None)
            self._faults += device_faults(database, self.now - LATELY)
