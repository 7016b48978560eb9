"""--baseline and --allow-known, which `run` and `report` share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.cli.headings import under
from orchestrator.errors import HwmatrixError, InputError
from orchestrator.plan.cell import ForBaseline, Selection
from orchestrator.results.record import FAILING, Checkout, Results
from orchestrator.results.store import save
from orchestrator.source.checkout import repository_top
from orchestrator.source.commits import resolve
from orchestrator.util.text import counted, escape_line

# The modules that weigh failures are imported once there are any, so that a green run need not wait for them.
if TYPE_CHECKING:
    from orchestrator.history.standings.baseline import Baseline
    from orchestrator.project import Project
    from orchestrator.run.run import Run


def add_baseline_options(parser: argparse.ArgumentParser) -> None:
    baseline = under(parser, "comparing with a baseline")
    baseline.add_argument(
        "--baseline",
        metavar="REF|RESULTS",
        help=(
            "say which failures are new, compared with where you left the git branch REF, "
            "or with an earlier results.json"
        ),
    )
    baseline.add_argument(
        "--allow-known",
        action="store_true",
        help="exit 0 if every failed test also fails in the baseline, or is known to be flaky",
    )


def _baseline(options: argparse.Namespace, folder: Path, tested_commit: str | None) -> Baseline | None:
    if options.baseline is not None:
        from orchestrator.history.standings.baseline import open_baseline

        return open_baseline(options.baseline, repository_top(folder), tested_commit)
    if options.allow_known:
        raise InputError("--allow-known needs a baseline to compare with; add --baseline REF, such as main")
    return None


def baseline_for_run(options: argparse.Namespace, project: Project) -> Baseline | None:
    """Before anything runs, so that a typo costs no GPU time."""
    if options.baseline is not None and options.detach:
        raise InputError("--baseline needs results, so it cannot go with --detach; give it to 'hwmatrix report' later")
    if options.allow_known and (options.fail_fast or options.until_fail):
        raise InputError("--allow-known needs every test to run, so it cannot go with --fail-fast or --until-fail")
    return _baseline(options, project.root, None if options.baseline is None else resolve(project.root, "HEAD"))


def going_on(selection: Selection) -> Selection:
    """Whether a failure is known is found out afterwards, so none may end its cell."""
    cells = tuple(replace(cell, for_baseline=ForBaseline(goes_on=True)) for cell in selection.cells)
    return replace(selection, cells=cells)


def weigh_report(results: Results, options: argparse.Namespace) -> None:
    """What a file says was excused counts for nothing here."""
    from orchestrator.history.standings.weighing import newest_run, note_history, note_standings

    for cell in (result for merged in results.cells for result in (merged, *merged.merged_from)):
        cell.excused = False
    named = Path(options.file or ".").absolute()
    folder = named if named.is_dir() else named.parent
    notice = partial(_add_notice, results)
    if baseline := _baseline(options, folder, newest_run(results).commit):
        note_standings(results, baseline, (), notice, allow_known=options.allow_known)
    else:
        note_history(results, folder, notice)


def weigh_run(run: Run, baseline: Baseline | None = None, *, allow_known: bool = False) -> None:
    """Rewrites the run's results and reports, if there is anything to say."""
    results, session = run.results, run.executor.session
    if run.is_detached or not any(cell.status in FAILING for cell in results.cells):
        return
    from orchestrator.history.standings.weighing import note_history
    from orchestrator.report.files import write_reports

    if baseline:
        _compare_with_base(run, baseline, allow_known)
    elif not note_history(results, session.checkout, partial(_add_notice, results)):
        return
    save(results, session.out)
    write_reports(results, session.out)


def _add_notice(results: Results, text: str) -> None:
    if text not in results.notices:
        results.notices.append(text)


def _compare_with_base(run: Run, baseline: Baseline, allow_known: bool) -> None:
    from orchestrator.history.standings.weighing import note_standings

    results, base_runs = run.results, list[Results]()
    weigh = partial(
        note_standings, results, baseline, base_runs, partial(_add_notice, results), allow_known=allow_known
    )
    wanted = weigh()
    tested = results.source or Checkout()
    # On the tested source itself, a second run would be no evidence of anything.
    if baseline.given or (tested.commit == baseline.checkout.commit and not tested.dirty):
        return
    if wanted.tests:
        base_runs += _run_at_base(
            run, baseline, wanted.tests, counted(sum(map(len, wanted.tests.values())), "failed test")
        )
        wanted = weigh()
    if wanted.whole_cells:
        whole = f"{counted(len(wanted.whole_cells), 'cell')} whole, since a test may fail only when it is alone,"
        base_runs += _run_at_base(run, baseline, dict.fromkeys(wanted.whole_cells, ()), whole)
        weigh()


def _run_at_base(run: Run, baseline: Baseline, tests: Mapping[str, Sequence[str]], what: str) -> list[Results]:
    """Trouble there leaves the failures `unknown`, and is no error of this run."""
    from orchestrator.reproduce.base_run import run_at_base

    results, session, commit = run.results, run.executor.session, baseline.checkout.commit or ""
    if results.interrupted:
        return []
    print(escape_line(f"Running {what} at the base, {commit[:7]}."), file=sys.stderr)
    try:
        notice = partial(_add_notice, results)
        base = run_at_base(session.project, session.options, results, baseline.checkout, tests, notice)
    except (HwmatrixError, OSError) as error:
        _add_notice(results, f"the base, {commit[:7]}, cannot be run: {error}")
        return []
    if base is None:
        return []
    results.interrupted = base.interrupted
    for cell in base.cells:
        if cell.status in ("not-built", "error", "unavailable"):
            _add_notice(results, f"at the base, {commit[:7]}, {cell.id} is {cell.status}: {cell.reason}")
    return [base]
