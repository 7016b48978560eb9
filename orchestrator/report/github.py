"""On GitHub Actions: a folded log for each cell, annotations on failing lines, and the step summary."""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import TextIO

from orchestrator.report.grid import LOOKS
from orchestrator.report.log_tails import Tails
from orchestrator.report.markdown import LIMIT, render_markdown
from orchestrator.report.wording.summary import outline
from orchestrator.results.analysis.failures import FailureGroup, deciding_log, distinct_failures
from orchestrator.results.exit_code import explain_exit
from orchestrator.results.record import Results
from orchestrator.util.text import abbreviated_list, escape_line, one_line, print_lines, shorten

# GitHub shows this many errors for a step.
_MOST_ANNOTATIONS = 10


def publish(results: Results, folder: Path, environ: Mapping[str, str], file: TextIO) -> None:
    if environ.get("GITHUB_ACTIONS") != "true":
        return
    print_lines(chain(_log_groups(results, folder), _annotations(results)), file)
    add_to_summary(lambda room: render_markdown(results, outline(results), room), environ, file)


def add_to_summary(render: Callable[[int], bytes], environ: Mapping[str, str], file: TextIO) -> None:
    """`render` is told how many bytes still fit."""
    if summary := environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(summary, "ab") as page:
                page.write(b"\n" + render(LIMIT - page.tell() - 1))
        except OSError as error:
            # As in a container that lacks the runner's folder. That must not change the outcome of the run.
            print_lines([_command("warning", f"The step summary {summary} was not written: {error.strerror}")], file)


def _log_groups(results: Results, folder: Path) -> Iterator[str]:
    logs = Tails(results, folder)
    for cell in results.cells:
        if log := logs.of(deciding_log(cell)):
            yield _command("group", f"{LOOKS[cell.status].symbol} {one_line(cell.id)}: {cell.status}")
            yield from map(escape_line, log.expandtabs().splitlines())
            yield "::endgroup::"


def _annotations(results: Results) -> Iterator[str]:
    project = os.path.dirname(results.plan.file) if results.plan else ""
    for distinct in distinct_failures(results)[:_MOST_ANNOTATIONS]:
        first = distinct.cells[0]
        lines = [
            shorten(distinct.failure.message, 1000),
            f"In {abbreviated_list([cell.id for cell in distinct.cells])}",
            first.repro,
        ]
        title = shorten(abbreviated_list(distinct.tests, 1) or f"{first.id}: {first.status}", 200)
        level = "warning" if all(cell.excused for cell in distinct.cells) else "error"
        yield _command(level, "\n".join(map(one_line, filter(None, lines))), **_place(distinct, project), title=title)
    if why := explain_exit(results):
        yield _command("error", one_line(why), title="hwmatrix")


def _place(distinct: FailureGroup, project: str) -> dict[str, str]:
    """GitHub wants a path from the top of the repository."""
    failure = distinct.failure
    path = os.path.normpath(os.path.join(project, failure.file or ""))
    if not failure.file or path.startswith(("/", "../")):
        return {}
    return {"file": path, "line": str(failure.line)} if failure.line else {"file": path}


def _command(name: str, message: str, **properties: str) -> str:
    listed = ",".join(
        f"{key}={_escape(one_line(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{name} {listed}".rstrip() + f"::{_escape(message)}"


def _escape(text: str) -> str:
    return "%0A".join(escape_line(line).replace("%", "%25") for line in text.split("\n"))
