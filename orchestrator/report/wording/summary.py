"""Sums up a run in plain text, which each report then escapes in its own way."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from orchestrator.errors import Exit
from orchestrator.report.grid import LOOKS
from orchestrator.report.wording.advice import advise, machine_rivals
from orchestrator.report.wording.costs import cost_remarks
from orchestrator.report.wording.repro_command import repro_of
from orchestrator.report.wording.standings import is_new, news_of, standing_lines
from orchestrator.results.analysis.failures import FailureGroup, deciding_log, distinct_failures, evidence
from orchestrator.results.analysis.machines import Sites, device_faults
from orchestrator.results.analysis.shared_condition import PatternFinder
from orchestrator.results.chunks import attempts_by_chunk
from orchestrator.results.exit_code import exit_code
from orchestrator.results.record import TESTED, CellResult, Rate, Results
from orchestrator.util.text import abbreviated_list, counted, duration, one_line, shorten

_MOST_FINDINGS = 50
_MOST_REASONS = 10
_OUTCOMES = {
    Exit.OK: "Passed",
    Exit.FAILED: "Failed",
    Exit.MACHINE: "Not fully tested",
    Exit.NOTHING_RAN: "Nothing tested",
    Exit.INTERRUPTED: "Interrupted",
}


class Finding(NamedTuple):
    """A distinct failure."""

    title: str
    evidence: list[str]
    #: The file and line, if known.
    place: str | None
    detail: str
    cells: list[str]
    tests: list[str]
    #: The cards and hosts that it happened on.
    sites: list[str]
    log: str | None
    repro: str
    in_common: str | None
    rule: list[str]
    #: Whether it is new, and the evidence. Empty where there is no history.
    standings: list[str]


class Outline(NamedTuple):
    outcome: str
    counts: str
    findings: list[Finding]
    remarks: list[str]
    #: Against a baseline: a heading for each standing, with the failed tests that have it. What is new comes first.
    news: list[tuple[str, str]]


def outline(results: Results) -> Outline:
    failures = sorted(distinct_failures(results), key=_can_wait)
    finder = PatternFinder(results.cells, failures[:_MOST_FINDINGS])
    sites = Sites(results)
    findings = [_finding(distinct, finder, sites) for distinct in failures[:_MOST_FINDINGS]]
    remarks = [*_device_faults(results.cells, sites), *_remarks(results.cells), *_rates(results.cells)]
    remarks += [*results.notices, *cost_remarks(results)]
    if len(failures) > len(findings):
        rest = counted(len(failures) - len(findings), "more distinct failure")
        remarks.insert(0, f"{rest}: see the cells in report.html.")
    return Outline(_OUTCOMES[exit_code(results)], _counts(results), findings, remarks, news_of(results))


def _can_wait(distinct: FailureGroup) -> tuple[bool, bool]:
    return not is_new(distinct), all(cell.excused for cell in distinct.cells)


def _counts(results: Results) -> str:
    text = _tally("cell", (cell.status for cell in results.cells))
    if any(cell.tests for cell in results.cells):
        text += "; " + _tally("test", (test.status for cell in results.cells for test in cell.tests))
    return f"{text}; {duration(results.seconds)}" if results.seconds else text


def _tally(noun: str, statuses: Iterable[str]) -> str:
    counts = Counter(statuses)
    parts = ", ".join(f"{counts[status]:,} {status}" for status in LOOKS if counts[status])
    return counted(counts.total(), noun) + (f" ({parts})" if parts else "")


def _finding(distinct: FailureGroup, finder: PatternFinder, sites: Sites) -> Finding:
    first, failure = distinct.cells[0], distinct.failure
    cause = f" ({first.cause})" if first.cause and (first.cause != "test" or not distinct.tests) else ""
    subject = abbreviated_list(distinct.tests or [cell.id for cell in distinct.cells], 1)
    lines = ["\n".join([failure.message, *first.build_errors])]
    # A cause such as a time limit may lie outside the test that failed.
    if cause and (reason := evidence(first)) not in failure.message + failure.detail and failure.message not in reason:
        lines.append(reason)
    pattern, machine = finder.find(distinct), finder.find_machine(distinct, sites)
    advice = advise(distinct, pattern, machine)
    return Finding(
        title=f"{first.status}{cause}: {subject}",
        evidence=[shorten(line, 1000) for line in lines],
        place=failure.file and failure.file + (f":{failure.line}" if failure.line else ""),
        detail=failure.detail[-4000:],
        cells=[cell.id for cell in distinct.cells],
        tests=distinct.tests,
        sites=_sites_of(distinct, sites),
        log=deciding_log(first),
        repro=repro_of(first, distinct.tests),
        in_common=advice.text,
        rule=advice.rule,
        standings=standing_lines(distinct, None if pattern and machine_rivals(pattern, machine) else pattern),
    )


def _sites_of(distinct: FailureGroup, sites: Sites) -> list[str]:
    tests = set(distinct.tests)
    found = (site for cell in distinct.cells for site in sites.of_failures(cell, tests))
    return list(filter(None, dict.fromkeys(map(sites.in_words, found))))


def _device_faults(cells: list[CellResult], sites: Sites) -> Iterator[str]:
    """Also those that a retry got past, since the card is still there."""
    faults: dict[str, list[str]] = {}
    for cell in cells:
        for attempt, why in device_faults(cell):
            faults.setdefault(sites.in_words(sites.of(attempt)) or cell.id, []).append(why)
    for site, reasons in list(faults.items())[:_MOST_REASONS]:
        yield f"Device fault on {site}, in {counted(len(reasons), 'attempt')}: {shorten(one_line(reasons[0]))}"


def _remarks(cells: list[CellResult]) -> Iterator[str]:
    for status in ("unavailable", "quarantined", "xfailed", "skipped"):
        yield from _by_reason(status, [cell for cell in cells if cell.status == status])
    flaky = Counter(test.id for cell in cells for test in cell.tests if test.status == "flaky")
    if flaky:
        yield "Flaky: " + abbreviated_list(
            [f"{test} in {counted(count, 'cell')}" for test, count in flaky.most_common()]
        )
    masked = [f"{name} of {cell.id}" for cell in cells for attempt in cell.attempts for name in attempt.masked]
    if masked:
        yield f"Artifacts changed to mask a value of pass_env: {abbreviated_list(list(dict.fromkeys(masked)))}"
    caveats: dict[str, Callable[[CellResult], object]] = {
        "Excused by --allow-known, with only known failures": lambda cell: cell.excused,
        "Passed after an earlier attempt failed": lambda cell: cell.status == "passed" and _was_retried(cell),
        "Judged by exit code only, with no test report": lambda cell: cell.judged_by == "exit-code",
        "Cached, not run again": lambda cell: cell.cached,
        "GPU not verified, since no canary computed on it": _has_unverified_gpu,
    }
    for caveat, applies in caveats.items():
        if ids := [cell.id for cell in cells if applies(cell)]:
            yield f"{caveat}: {_named(ids)}"


def _rates(cells: list[CellResult]) -> Iterator[str]:
    for cell in cells:
        for rate in rates_worth_telling(cell):
            subject = f"  on {rate.gpu}" if rate.gpu else f"{rate.test} in {cell.id}" if rate.test else cell.id
            yield rate_in_words(rate, subject)


def rates_worth_telling(cell: CellResult) -> list[Rate]:
    """The rates of a lone GPU, or of what failed every time, would only repeat the overall ones."""
    rates = cell.repeats.rates if cell.repeats else []
    gpus = {rate.gpu for rate in rates} - {None}
    always = {rate.test for rate in rates if rate.gpu is None and rate.failures == rate.runs}
    return [rate for rate in rates if rate.gpu is None or (len(gpus) > 1 and rate.test not in always)]


def rate_in_words(rate: Rate, subject: str) -> str:
    share = f"{rate.failures / max(rate.runs, 1):.0%}; 95% interval {rate.low:.0%} to {rate.high:.0%}"
    return f"{shorten(subject)} failed {rate.failures} of {counted(rate.runs, 'run')} ({share})"


def _by_reason(status: str, cells: list[CellResult]) -> Iterator[str]:
    ids: dict[str, list[str]] = {}
    for cell in cells:
        ids.setdefault(cell.reason or "no reason recorded", []).append(cell.id)
    for reason in list(ids)[:_MOST_REASONS]:
        yield f"{status.capitalize()}, {_named(ids[reason])}: {shorten(reason, 1000)}"
    if len(ids) > _MOST_REASONS:
        yield f"{status.capitalize()} for {counted(len(ids) - _MOST_REASONS, 'more reason')}: see report.html."


def _named(ids: list[str]) -> str:
    return abbreviated_list(ids) if len(ids) <= 2 else counted(len(ids), "cell")


def _was_retried(cell: CellResult) -> bool:
    return any(attempt.cause for own in attempts_by_chunk(cell) for attempt in own[:-1])


def _has_unverified_gpu(cell: CellResult) -> bool:
    held_one = cell.devices or any(attempt.gpus for attempt in cell.attempts)
    return bool(held_one) and not cell.gpu_verified and cell.status in TESTED
