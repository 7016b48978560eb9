"""What the terminal and the page say about a project's history, as plain text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.history.analysis.changes import Slowdown, Vanished
from orchestrator.history.analysis.overview import Overview, Troubled, total
from orchestrator.history.analysis.periods import RECENTLY, day_of
from orchestrator.history.analysis.phrases import failing_since, first_line, other_suspects, source_of
from orchestrator.history.store.loading import WHOLE_CELL, StoredResult
from orchestrator.results.analysis.failures import function_of
from orchestrator.util.text import abbreviated_list, counted, duration


class Entry(NamedTuple):
    title: str
    details: Sequence[str] = ()


class Section(NamedTuple):
    title: str
    tone: str
    entries: list[Entry]


def heading(overview: Overview) -> str:
    runs = {result.run for result in overview.results}
    others = {result.run for result in overview.all_results} - runs
    text = f"{counted(len(runs), 'run')} of {counted(len(overview.cells), 'cell')}"
    if runs:
        days = sorted(day_of(run.started) for run in runs)
        text += f", on {days[0]}" if days[0] == days[-1] else f", from {days[0]} to {days[-1]}"
    return text + (f"; not counting {counted(len(others), 'run')} of other branches" if others else "")


def sections(overview: Overview) -> list[Section]:
    """Those that have something to say."""
    failing = [each for each in overview.troubled if each.state == "failing"]
    suspects = [
        Entry(f"{card.id} on {card.host}" if card.host else card.id, [evidence])
        for card, evidence in overview.gpus().items()
        if evidence
    ]
    unneeded = [
        Entry(f"{rule.place}: {rule.kind} ({rule.reason})", [f"no failure in the last {counted(passes, 'run')}"])
        for rule, passes in overview.unneeded_rules()
    ]
    found = [
        Section("Failing", "bad", list(_failing([each for each in failing if not _is_expected(each)]))),
        Section("Failing, as a rule expects", "idle", list(_failing([each for each in failing if _is_expected(each)]))),
        Section("Flaky", "warn", list(_flaky(overview.troubled))),
        Section("Suspect GPUs", "bad", suspects),
        Section("Slower", "warn", list(_slower(overview.slower))),
        Section("No longer run", "warn", list(_vanished(overview.vanished))),
        Section("Rules that are no longer needed", "good", unneeded),
        Section("GPU time in the last 30 days", "idle", list(_gpu_time(overview))),
    ]
    return [section for section in found if section.entries]


def name_of(troubled: Troubled) -> str:
    return "the cell itself" if troubled.trail.test == WHOLE_CELL else troubled.trail.test[0]


def _is_expected(troubled: Troubled) -> bool:
    return troubled.streak[-1].troubled[troubled.trail.test].status in ("xfailed", "quarantined")


def _in(cells: Sequence[str]) -> str:
    return f"in {abbreviated_list(list(dict.fromkeys(cells)))}"


def _failing(troubled: Sequence[Troubled]) -> Iterator[Entry]:
    """The newest trouble first. One assertion is told once, for all the parameters that it fails for."""
    alike: dict[tuple[str, str, str], list[Troubled]] = defaultdict(list)
    for each in sorted(troubled, key=lambda each: -each.streak[0].run.started):
        statement = each.trail.errors_in(each.streak[-1])[-1].statement
        alike[function_of(name_of(each)), statement, source_of(each.streak[0])].append(each)
    for some in alike.values():
        trail, streak = some[0].trail, some[0].streak
        names = abbreviated_list(list(dict.fromkeys(map(name_of, some))), 1)
        since = f"{failing_since(streak)}, {_in([each.cell for each in some])}{other_suspects(trail, streak)}"
        yield Entry(names, [since, first_line(trail.errors_in(streak[-1]))])


def _flaky(troubled: Sequence[Troubled]) -> Iterator[Entry]:
    alike: dict[str, list[Troubled]] = defaultdict(list)
    for each in troubled:
        if each.state == "flaky":
            alike[name_of(each)].append(each)
    for name, some in sorted(alike.items(), key=lambda item: -sum(each.tally.failures for each in item[1])):
        runs, failures = total(each.tally for each in some)
        trail, rule = some[0].trail, some[0].rule
        text = f"failed {failures:,} of {counted(runs, 'run')}, {_in([each.cell for each in some])}"
        under = f"; under the {rule.kind} rule at {rule.place}" if rule else ""
        yield Entry(name, [text + under, first_line(trail.errors_in(trail.failed[-1]))])


def _slower(slowdowns: Sequence[Slowdown]) -> Iterator[Entry]:
    alike: dict[str, list[Slowdown]] = defaultdict(list)
    for each in sorted(slowdowns, key=lambda each: each.before - each.after):
        alike[each.test or each.cell].append(each)
    for name, (worst, *others) in alike.items():
        text = f"{duration(worst.after)}, from {duration(worst.before)}, since {source_of(worst.since)}"
        yield Entry(name, [f"{text}, {_in([each.cell for each in (worst, *others)])}" if worst.test else text])


def _vanished(vanished: Sequence[Vanished]) -> Iterator[Entry]:
    alike: dict[tuple[str, bool], list[Vanished]] = defaultdict(list)
    for each in vanished:
        alike[each.test[0], each.skipped].append(each)
    for (name, skipped), some in alike.items():
        how = "skipped" if skipped else "gone"
        doubt = "; the cell failed, and may have stopped before it" if all(each.is_unsure for each in some) else ""
        yield Entry(name, [f"{how} since {source_of(some[0].since)}, {_in([each.cell for each in some])}{doubt}"])


def _gpu_time(overview: Overview) -> Iterator[Entry]:
    recent = [each for each in overview.all_results if each.gpu_seconds and each.run.started > overview.now - RECENTLY]
    if recent:
        shares = [f"by {name}: {_shares(recent, name)}" for name in ("hardware", "suite", "cell")]
        yield Entry(f"{sum(result.gpu_seconds for result in recent) / 60:,.1f} GPU-minutes, on all branches", shares)


def _shares(results: Sequence[StoredResult], attribute: str) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for result in results:
        seconds[getattr(result, attribute)] += result.gpu_seconds
    largest_first = sorted(seconds.items(), key=lambda item: -item[1])
    return abbreviated_list([f"{name} {each / sum(seconds.values()):.0%}" for name, each in largest_first])
