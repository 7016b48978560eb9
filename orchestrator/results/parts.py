"""Which shards or CI jobs of a plan are absent from merged results."""

from collections.abc import Sequence

from orchestrator.results.identity import narrowing_words
from orchestrator.results.record import Origin, Plan

_MOST_NAMED = 50


def missing_parts(origins: Sequence[Origin]) -> list[str]:
    """A sentence for each plan with a gap. Only a part of the same plan and commit can fill one."""
    reported: dict[tuple[str, str | None, str | None, int], list[Plan]] = {}
    for origin in origins:
        if (plan := origin.plan) and plan.shard:
            reported.setdefault((plan.file, plan.digest, origin.commit, plan.shard[1]), []).append(plan)
    sentences = []
    for (_, digest, commit, count), plans in reported.items():
        # A part that ran only some of its tests fills no gap among parts that ran all of theirs.
        whole = [plan for plan in plans if not narrowing_words(plan.args)]
        indices = {plan.shard[0] for plan in whole or plans if plan.shard}
        if absent := [f"{index}/{count}" for index in range(1, count + 1) if index not in indices]:
            more = f" and {len(absent) - _MOST_NAMED} more" if len(absent) > _MOST_NAMED else ""
            which = f" of plan {(digest or 'unknown')[:12]} at commit {(commit or 'unknown')[:12]}"
            unnarrowed = " with all of its tests" if 0 < len(whole) < len(plans) else ""
            sentences.append(
                f"Missing: shard or job {', '.join(absent[:_MOST_NAMED])}{more}"
                f"{which if len(reported) > 1 else ''} never reported{unnarrowed}."
            )
    return sentences
