"""Writes into results where each failure stands, and which cells --allow-known excuses."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.history.analysis.lineage import by_cell, on_this_line
from orchestrator.history.standings.baseline import Baseline
from orchestrator.history.standings.comparison import Compared, compare
from orchestrator.history.standings.evidence import Evidence
from orchestrator.history.standings.excuses import KNOWN, objection_to_cell, objection_to_errors, objection_to_files
from orchestrator.history.standings.failures import Failed, failures_of
from orchestrator.history.standings.past import among_earlier_runs
from orchestrator.history.store.adding import run_key
from orchestrator.history.store.projects import ProjectKey
from orchestrator.results.identity import same_checkout
from orchestrator.results.merge import own_results
from orchestrator.results.record import FAILING, CellResult, Checkout, Results, RunFacts

Notice = Callable[[str], None]
#: Test ids by cell id.
Tests = dict[str, list[str]]


class Wanted(NamedTuple):
    """What a run at the base would add."""

    #: Tests that have no result there.
    tests: Tests
    #: Cells that would be excused, if their tests failed there among the others too.
    whole_cells: list[str]


def newest_run(results: Results) -> RunFacts:
    return results.origins[-1] if results.origins else results


def note_history(results: Results, folder: Path, notice: Notice) -> bool:
    """Whether there was any. `folder` is where git is asked about commits. What a baseline has said is kept."""
    has_history = False
    for project in _projects(results, (), notice):
        checkout = project.tested.source or Checkout()
        earlier = [result for result in project.others if result.run.started <= project.tested.started]
        if not earlier:
            continue
        has_history = True
        cells = by_cell(on_this_line(earlier, folder, [checkout.commit or ""], checkout.branch))
        for failed in project.failures():
            if not (failed.test and failed.test.standing):
                failed.note(among_earlier_runs(failed, cells.get(_own_id(failed.cell), ()), project.evidence))
    return has_history


def note_standings(
    results: Results, baseline: Baseline, base_runs: Sequence[Results], notice: Notice, *, allow_known: bool
) -> Wanted:
    wanted = Wanted(defaultdict(list), [])
    for project in _projects(results, [*baseline.given, *base_runs], notice):
        others = by_cell(project.others)
        judge = _Excuser(project, baseline) if allow_known else None
        for cell in project.cells:
            past = others.get(_own_id(cell), ())
            weighed = [(each, compare(each, past, baseline, project.evidence)) for each in project.failures_in(cell)]
            for failed, compared in weighed:
                failed.note(compared.evidence)
                if failed.test:
                    failed.test.standing = compared.standing
                if failed.test and compared.lacks_base:
                    wanted.tests[cell.id].append(failed.test.id)
            if judge:
                cell.excused = judge.excuses(cell, weighed)
                if judge.needs_whole_run(cell, weighed):
                    wanted.whole_cells.append(cell.id)
    return wanted


def _own_id(cell: CellResult) -> str:
    """A merge of several matrix files may have put a prefix before it."""
    return own_results(cell)[-1].id


class _Project:
    """The failing cells of one matrix file, and the evidence on them."""

    def __init__(self, runs: Sequence[RunFacts], cells: list[CellResult], evidence: Evidence) -> None:
        self.runs = runs
        self.tested = runs[-1]
        self.cells = cells
        self.evidence = evidence
        keys = set(map(run_key, runs))
        self._own = by_cell(result for result in evidence.results if result.run.key in keys)
        self.others = [result for result in evidence.results if result.run.key not in keys]
        sources = {result.source for some in self._own.values() for result in some}
        self.of_this_source = [result for result in evidence.results if result.source in sources]

    def failures_in(self, cell: CellResult) -> Iterator[Failed]:
        return failures_of(cell, self._own.get(_own_id(cell), ()))

    def failures(self) -> Iterator[Failed]:
        return (failed for cell in self.cells for failed in self.failures_in(cell))


def _projects(results: Results, given: Sequence[Results], notice: Notice) -> Iterator[_Project]:
    runs: dict[str | None, RunFacts] = {origin.key: origin for origin in results.origins} or {None: results}
    failing = defaultdict(list)
    for cell in results.cells:
        if cell.status in FAILING:
            failing[ProjectKey.of(runs[cell.origin]).file].append(cell)
    for file, cells in failing.items():
        own = [run for run in runs.values() if ProjectKey.of(run).file == file]
        yield _Project(own, cells, Evidence(own[-1], [results, *given], notice))


class _Excuser:
    def __init__(self, project: _Project, baseline: Baseline) -> None:
        self._project = project
        self._edited = baseline.edited_files(project.tested.source or Checkout())
        if not all(same_checkout(run, project.tested) for run in project.runs):
            self._edited = "these results are of several sources"
        self._files = defaultdict(list)
        for path in baseline.files:
            self._files[PurePosixPath(path).name].append(path)

    def excuses(self, cell: CellResult, weighed: Sequence[tuple[Failed, Compared]]) -> bool:
        """Says why not, for each known failure."""
        objections = [self._objection(cell, failed, compared) for failed, compared in weighed]
        for (failed, compared), objection in zip(weighed, objections, strict=True):
            if objection and compared.standing in KNOWN:
                failed.note(f"{compared.evidence}; not excused, since {objection}")
        return not any(objections)

    def needs_whole_run(self, cell: CellResult, weighed: Sequence[tuple[Failed, Compared]]) -> bool:
        as_if_confirmed = ((failed, compared._replace(is_known_only_alone=False)) for failed, compared in weighed)
        return not cell.excused and not any(self._objection(cell, *each) for each in as_if_confirmed)

    def _objection(self, cell: CellResult, failed: Failed, compared: Compared) -> str | None:
        if failed.test is None or compared.standing not in KNOWN:
            return "only a test that is known to fail can be excused"
        if isinstance(self._edited, str):
            return self._edited
        return (
            objection_to_files(failed, self._edited, self._files)
            or objection_to_cell(cell, own_results(cell))
            or objection_to_errors(failed, compared, self._project.of_this_source)
        )
