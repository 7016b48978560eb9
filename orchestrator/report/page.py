"""report.html: one file that needs no network. The results are JSON in it, and its script shows them as text only."""

import hashlib
from base64 import b64encode
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from string import Template

from orchestrator.report.grid import LOOKS, choose_axes, coordinates
from orchestrator.report.log_tails import Tails
from orchestrator.report.wording.summary import Outline, rate_in_words, rates_worth_telling
from orchestrator.results.analysis.failures import evidence
from orchestrator.results.exit_code import explain_exit
from orchestrator.results.record import FAILING, Attempt, CellResult, Failure, Rate, Results
from orchestrator.results.store import locate
from orchestrator.util.encoding import encode_in_pieces
from orchestrator.util.text import counted, one_line, printable, shorten

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("elements.js", "overview.js", "cells.js", "tests.js", "timeline.js", "main.js")
_STATUS_NUMBERS = {status: number for number, status in enumerate(LOOKS)}
# Tracebacks stop being included once the page holds this many characters of text.
_ROOM = 8_000_000


def render_page(results: Results, told: Outline, folder: Path) -> Iterator[bytes]:
    script = "\n".join(map(_asset, _SCRIPTS))
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    before, after = map(Template, _asset("page.html").split("$data"))
    yield before.substitute(outcome=told.outcome, style=_asset("page.css"), digest=digest).encode()
    # No "<" is left in the data, so nothing in it can end its element.
    yield from (piece.replace(b"<", b"\\u003c") for piece in encode_in_pieces(_Data(results, folder).everything(told)))
    yield after.substitute(script=script).encode()


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


class _Data:
    """Text that cells share, such as test ids and tracebacks, is stored once in `texts` and named by its number."""

    def __init__(self, results: Results, folder: Path) -> None:
        self._results = results
        self._folder = folder
        self._texts: dict[str, int] = {}
        self._size = 0

    def everything(self, told: Outline) -> dict[str, object]:
        results = self._results
        why = explain_exit(results)
        return {
            "outcome": told.outcome,
            "news": [[heading, one_line(text)] for heading, text in told.news],
            "counts": told.counts,
            "why": why,
            "about": _about_run(results),
            "remarks": [one_line(remark) for remark in told.remarks if remark != why],
            "findings": [
                finding._asdict()
                | {"evidence": list(map(printable, finding.evidence)), "detail": printable(finding.detail)}
                | {"repro": one_line(finding.repro)}
                for finding in told.findings
            ],
            "looks": [[status, *look] for status, look in LOOKS.items()],
            "axes": choose_axes(results.cells),
            "filters": list(dict.fromkeys(axis for cell in results.cells for axis in coordinates(cell))),
            "hosts": [[origin.key, origin.host] for origin in results.origins] or [[None, results.host]],
            "cells": map(self._cell, results.cells),
            "logs": iter(Tails(results, self._folder)),
            "texts": self._all_texts(),
        }

    def _all_texts(self) -> Iterator[str]:
        """Last, and not before it is asked for, since the cells add to them."""
        yield from map(printable, self._texts)

    def _cell(self, cell: CellResult) -> dict[str, object]:
        return {
            "id": cell.id,
            "point": list((cell.axes | coordinates(cell)).items()),
            "status": cell.status,
            "reason": one_line(evidence(cell) if cell.status in FAILING else cell.reason or ""),
            "repro": one_line(cell.repro),
            "about": _about_cell(cell),
            "packages": self._number("\n".join(f"{name}=={version}" for name, version in cell.packages.items())),
            "buildLog": cell.build_log,
            "attempts": [self._attempt(attempt) for attempt in cell.attempts],
            "tests": [self._number(test.id) for test in cell.tests],
            "statuses": [_STATUS_NUMBERS[test.status] for test in cell.tests],
            "seconds": [round(test.seconds, 2) for test in cell.tests],
            "notes": {
                index: [self._number(test.reason or ""), *map(self._failure, test.failures)]
                for index, test in enumerate(cell.tests)
                if test.reason or test.failures
            },
        }

    def _attempt(self, attempt: Attempt) -> dict[str, object]:
        return {name: getattr(attempt, name) for name in Attempt.__struct_fields__} | {
            "evidence": one_line(attempt.evidence or ""),
            "artifacts": [name for name in attempt.artifacts[:50] if locate(self._folder, name)],
        }

    def _failure(self, failure: Failure) -> list[int]:
        detail = failure.detail[-8000:]
        if self._size > _ROOM and detail not in self._texts:
            detail = "[the traceback is in results.json]"
        return [failure.attempt, self._number(shorten(failure.message, 1000)), self._number(detail)]

    def _number(self, text: str) -> int:
        if (number := self._texts.get(text)) is None:
            number = self._texts[text] = len(self._texts)
            self._size += len(text)
        return number


def _about_run(results: Results) -> list[str]:
    source, plan = results.source, results.plan
    facts = [
        results.started > 0 and f"{datetime.fromtimestamp(results.started, timezone.utc):%Y-%m-%d %H:%M} UTC",
        results.host,
        len(results.origins) > 1 and f"{len(results.origins)} runs merged",
        source and source.commit and f"commit {source.commit[:12]}{' with changes' if source.dirty else ''}",
        plan and plan.selection and f"selection: {shorten(' '.join(plan.selection), 200)}",
    ]
    return [fact for fact in facts if isinstance(fact, str) and fact]


def _rate_subject(rate: Rate) -> str:
    return (rate.test or "the cell") + (f" on {rate.gpu}" if rate.gpu else "")


def _about_cell(cell: CellResult) -> list[tuple[str, str]]:
    facts = [
        ("cause", cell.cause),
        ("backend", cell.backend),
        ("image", cell.image and cell.image.name),
        ("base", cell.image and cell.image.base),
        *(
            ("GPU", f"{each.model} {each.id}, driver {each.driver or 'unknown'}, firmware {each.firmware or 'unknown'}")
            for each in cell.devices
        ),
        *((title, ", ".join(cell.facts.get(title.lower(), ()))) for title in ("CUDA", "ROCm") if cell.devices),
        ("canary", ("computed on the GPU" if cell.gpu_verified else "GPU not verified") if cell.devices else None),
        ("judged by", "exit code only" if cell.judged_by == "exit-code" else None),
        ("cached", "an earlier pass, not run again" if cell.cached else None),
        ("repeated", cell.repeats and counted(cell.repeats.runs, "run")),
        *(("rate", rate_in_words(rate, _rate_subject(rate))) for rate in rates_worth_telling(cell)),
    ]
    return [(name, value) for name, value in facts if value]
