"""Writes the reports that lie beside results.json."""

from pathlib import Path

from orchestrator.report.junit import render_junit
from orchestrator.report.markdown import render_markdown
from orchestrator.report.page import render_page
from orchestrator.report.wording.summary import outline
from orchestrator.results.record import Results
from orchestrator.results.store import write


def write_reports(results: Results, folder: Path) -> None:
    told = outline(results)
    write(folder / "junit.xml", render_junit(results))
    write(folder / "summary.md", render_markdown(results, told))
    write(folder / "report.html", render_page(results, told, folder))
