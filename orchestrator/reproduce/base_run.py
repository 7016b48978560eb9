"""Runs a run's failed tests at the commit that it is compared with."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from orchestrator.errors import InputError, NotBuilt
from orchestrator.history.store.adding import Adder
from orchestrator.history.store.database import StoreUnusable, writing
from orchestrator.packages.declared.pyproject import Pyproject
from orchestrator.packages.requirements import Requirements
from orchestrator.plan.cell import Cell, Cut, ForBaseline, OnlyTests, normalised
from orchestrator.project import Project
from orchestrator.report.watch import watch_run
from orchestrator.results.record import Checkout, Results
from orchestrator.results.store import save
from orchestrator.run.folder import output_folder
from orchestrator.run.options import RunOptions
from orchestrator.source.from_commit import project_at

_REMEDY = "add `install`, or let the history have a run of the base"


def run_at_base(
    project: Project,
    options: RunOptions,
    tested: Results,
    at: Checkout,
    tests: Mapping[str, Sequence[str]],
    notice: Callable[[str], None],
) -> Results | None:
    """`tests` are ids by cell; with none, the cell or its chunk runs whole. None if no cell can run there.

    The cells are those of that commit's matrix file, since the change may have edited it too.
    """
    with project_at(project.root, at.commit or "") as root:
        if not (root / project.file.name).is_file():
            raise InputError(f"it has no {project.file.name}")
        base = Project(root / project.file.name)
        everything = base.select()
        cuts = _cuts_by_id(project, options) if any(cell.chunk for cell in tested.cells) else {}
        cells = []
        for cell in (cell for cell in everything.cells if cell.id in tests):
            if why := may_hold_the_change(cell, root, tested):
                notice(f"{cell.id} is not run at the base, since {why}, which may hold this change; {_REMEDY}")
            else:
                cells.append(_narrowed(cell, tests[cell.id], cuts.get(cell.id)))
        if not cells:
            return None
        out = output_folder(project.root, None, "baselines")
        run = watch_run(base, replace(everything, cells=tuple(cells)), _options_at_base(options, out))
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


def may_hold_the_change(cell: Cell, root: Path, tested: Results) -> str | None:
    """With the change in its environment, the base would fail too, and a regression would be taken for an old one."""
    image = cell.settings.image
    installs_source = cell.settings.install or Requirements(cell.settings.pip, root, lenient=True).folders
    if installs_source or (image and image.dockerfile and not image.builtin):
        return None
    if image and "$" in (image.name or ""):
        return f"it would use the same image, {image.name}"
    installed = {normalised(name) for result in tested.cells if result.id == cell.id for name in result.packages}
    with suppress(NotBuilt):
        if (name := Pyproject(root, root).name) in installed:
            return f"it would use the {name} that is already installed"
    return None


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
