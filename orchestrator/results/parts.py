"""Which shards or CI jobs of a plan are absent from merged results."""

from collections.abc import Iterable, Sequence

from orchestrator.results.identity import narrowing_words, narrows
from orchestrator.results.record import CellResult, Origin

_MOST_NAMED = 50


def missing_parts(origins: Sequence[Origin], cells: Iterable[CellResult]) -> list[str]:
    """A sentence for each plan with a gap. Only a part of the same plan and commit can fill one."""
    reported: dict[tuple[str, str | None, str | None, int], dict[str, int]] = {}
    for origin in origins:
        if (plan := origin.plan) and plan.shard:
            reported.setdefault((plan.file, plan.digest, origin.commit, plan.shard[1]), {})[origin.key] = plan.shard[0]
    narrowed = _narrowed_runs(origins, cells) if reported else {}
    sentences = []
    for (_, digest, commit, count), parts in reported.items():
        # A part that ran only some of its tests fills no gap among parts that ran all of theirs.
        some_ran_whole = any(narrowed.get(key) is False for key in parts)
        counted = [key for key in parts if not (some_ran_whole and narrowed.get(key))]
        indices = {parts[key] for key in counted}
        if absent := [f"{index}/{count}" for index in range(1, count + 1) if index not in indices]:
            more = f" and {len(absent) - _MOST_NAMED} more" if len(absent) > _MOST_NAMED else ""
            which = f" of plan {(digest or 'unknown')[:12]} at commit {(commit or 'unknown')[:12]}"
            unnarrowed = " with all of its tests" if len(counted) < len(parts) else ""
            sentences.append(
                f"Missing: shard or job {', '.join(absent[:_MOST_NAMED])}{more}"
                f"{which if len(reported) > 1 else ''} never reported{unnarrowed}."
            )
    return sentences


def _narrowed_runs(origins: Sequence[Origin], cells: Iterable[CellResult]) -> dict[str | None, bool]:
    """By key. A run in which no cell ran is neither narrowed nor whole, unless its arguments say so."""
    narrowed: dict[str | None, bool] = {}
    for result in (result for cell in cells for result in cell.merged_from or [cell]):
        if narrows(result.narrowed_to):
            narrowed[result.origin] = True
        elif result.status != "unavailable" and (result.status != "skipped" or result.attempts):
            narrowed.setdefault(result.origin, False)
    return narrowed | {origin.key: True for origin in origins if origin.plan and narrowing_words(origin.plan.args)}
