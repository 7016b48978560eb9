"""hwmatrix report"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from orchestrator.cli.standings import add_baseline_options, weigh_report
from orchestrator.errors import InputError
from orchestrator.report.closing import print_results
from orchestrator.report.files import write_reports
from orchestrator.results.gather import gather, is_merged
from orchestrator.results.record import Results
from orchestrator.results.store import FILE_NAME, save
from orchestrator.run.folder import clear_rendered_reports
from orchestrator.util.text import print_lines

EXAMPLES = """\
examples:
  hwmatrix report nightly/results.json       print a run's summary again
  hwmatrix report artifacts --out merged     merge every results.json under artifacts/, with logs and reports
  hwmatrix report first rerun --out merged   a rerun's results replace the earlier ones
  hwmatrix report artifacts --baseline main  say which failures are new in this change

Exits as 'run' would. A shard or job that never reported, an unfinished run, or a pass on an older source is exit 3.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="RESULTS", help="a results file, or a folder to search"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the merged results, logs and reports here")
    parser.add_argument("--json", action="store_true", help="print the merged results instead of the summary")
    add_baseline_options(parser)


def execute(options: argparse.Namespace, amend: Callable[[Results], None] = lambda results: None) -> int:
    out: Path | None = options.out
    if out and out.exists() and not out.is_dir():
        raise InputError(f"--out {out}: is a file; give a folder")
    try:
        results, folder = gather(options.results, out)
    except InputError:
        if out and is_merged(out / FILE_NAME):
            clear_rendered_reports(out)  # They would pass for this merge's.
        raise
    amend(results)
    weigh_report(results, options)
    if out:
        save(results, folder)
        write_reports(results, folder)
        if options.json:
            print_lines([f"Report: {out / 'report.html'}"], sys.stderr)
    return print_results(results, folder, as_json=options.json)
