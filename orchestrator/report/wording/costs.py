"""Where a run's time went, in words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.results.analysis.failures import function_of
from orchestrator.results.gpu_time import bill
from orchestrator.results.record import CellResult, Results
from orchestrator.util.text import abbreviated_list, counted, duration, shorten

_SLOWEST_SHOWN = 3
#: A quicker test is not worth naming.
_SLOW_SECONDS = 0.5


def cost_remarks(results: Results) -> Iterator[str]:
    if slowest := _slowest_tests(results.cells):
        yield f"Slowest: {', '.join(slowest)}"
    if skipped := _always_skipped(results.cells):
        yield f"Skipped in every cell: {abbreviated_list(skipped)}"
    spent, lost, saved = bill(results)
    if spent or saved:
        means = ", ".join(f"{minutes(seconds)} by {name}" for name, seconds in saved.items())
        savings = f"{minutes(sum(saved.values()))} saved" + (f" ({means})" if means else "")
        yield f"GPU-minutes: {minutes(spent)} spent, {minutes(lost)} lost to retries, {savings}"


def price_in_words(prices: Mapping[str, float | None]) -> str:
    """`prices` has the recorded GPU-seconds of each cell that would hold a GPU, or None."""
    known = [seconds for seconds in prices.values() if seconds is not None]
    if not known:
        return f"GPU-minutes: unknown, with no durations on record for {counted(len(prices), 'GPU cell')}"
    price = f"GPU-minutes: about {minutes(sum(known))} for {counted(len(known), 'GPU cell')}, by their last runs"
    unknown = len(prices) - len(known)
    return f"{price}; {unknown:,} more with no duration on record" if unknown else price


def minutes(seconds: float) -> str:
    if not seconds:
        return "0"
    return f"{seconds / 60:,.1f}" if seconds >= 60 else f"{max(seconds / 60, 0.01):.2f}"


def _slowest_tests(cells: Sequence[CellResult]) -> list[str]:
    """By the longest that each took in any cell."""
    longest: Counter[str] = Counter()
    for test in (test for cell in cells if not cell.cached for test in cell.tests if test.seconds >= _SLOW_SECONDS):
        longest[test.id] = max(longest[test.id], round(1000 * test.seconds))
    return [f"{shorten(test)} ({duration(ms / 1000)})" for test, ms in longest.most_common(_SLOWEST_SHOWN)]


def _always_skipped(cells: Sequence[CellResult]) -> list[str]:
    """Such a test protects nothing. A file that skips itself counts as run if a test of it ran somewhere."""
    skipped: dict[str, None] = {}
    ran: set[str] = set()
    for test in (test for cell in cells for test in cell.tests):
        if test.status == "skipped":
            skipped[test.id] = None
        else:
            ran.update((test.id, test.id.partition("::")[0]))
    # The parameters of one function would crowd out the others.
    by_function: dict[str, list[str]] = defaultdict(list)
    for name in skipped:
        if name not in ran:
            by_function[function_of(name)].append(name)
    return [
        f"{shorten(function)} ({len(cases):,} cases)" if len(cases) > 1 else shorten(cases[0])
        for function, cases in by_function.items()
    ]
