"""Runs a run's failed tests at the commit that it is compared with."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import InputError
from orchestrator.history.store.adding import Adder
from orchestrator.history.store.database import StoreUnusable, writing
from orchestrator.plan.cell import Cell, Cut, ForBaseline, OnlyTests
from orchestrator.project import Project
from orchestrator.report.watch import watch_run
from orchestrator.results.record import Checkout, Results
from orchestrator.results.store import save
from orchestrator.run.folder import output_folder
from orchestrator.run.options import RunOptions
from orchestrator.source.from_commit import project_at


def run_at_base(
    project: Project, options: RunOptions, tested: Results, at: Checkout, tests: Mapping[str, Sequence[str]]
) -> Results | None:
    """`tests` are ids by cell; with none, the cell or its chunk runs whole. None if the commit lacks the cells.

    The cells are those of that commit's matrix file, since the change may have edited it too.
    """
    with project_at(project.root, at.commit or "") as root:
        if not (root / project.file.name).is_file():
            raise InputError(f"it has no {project.file.name}")
        base = Project(root / project.file.name)
        everything = base.select()
        cuts = _cuts_by_id(project, options) if any(cell.chunk for cell in tested.cells) else {}
        cells = tuple(
            _narrowed(cell, tests[cell.id], cuts.get(cell.id)) for cell in everything.cells if cell.id in tests
        )
        if not cells:
            return None
        out = output_folder(project.root, None, "baselines")
        run = watch_run(base, replace(everything, cells=cells), _options_at_base(options, out))
    results = run.results
    ours = tested.source or Checkout()
    results.source = replace(
        ours,
        commit=at.commit,
        dirty=False,
        changed={},
        copies=results.source.copies if results.source else {},
        branch=at.branch,
    )
    results.plan = tested.plan and replace(tested.plan, selection=[], cover=None, digest=None, shard=None)
    save(results, out)
    with suppress(StoreUnusable), writing() as database:  # The tested run has told of it.
        Adder(database).add(results, results.cells)
    return results


def _cuts_by_id(project: Project, options: RunOptions) -> dict[str, Cut]:
    """Of a run of one chunk. Only a deal by recorded times puts a test into the same chunk at another commit."""
    return {cell.id: cell.cut for cell in project.select(options.words).cells if cell.cut and cell.cut.deal}


def _narrowed(cell: Cell, tests: Sequence[str], cut: Cut | None) -> Cell:
    cell = replace(cell, for_baseline=ForBaseline(goes_on=True))
    return replace(cell, only=OnlyTests(ids=tuple(tests))) if tests else replace(cell, cut=cut)


def _options_at_base(options: RunOptions, out: Path) -> RunOptions:
    return RunOptions(
        backends=options.backends,
        chosen_backend=options.chosen_backend,
        executor=options.executor,
        out=out,
        args=options.args,
        jobs=options.jobs,
        pull=options.pull,
        cell_output=options.cell_output,
        build_output=options.build_output,
        is_at_base=True,
    )
