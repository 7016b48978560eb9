"""What one chunk can say towards the proofs that only all the chunks of a cell can give together."""

from collections.abc import Sequence

from orchestrator.judging.observation import Observation
from orchestrator.judging.proofs.tests_ran import empty_runs_of_others
from orchestrator.results.record import Share, Tally
from orchestrator.util.digests import digest


def share_of(seen: Observation) -> Share:
    """From a job. Ranks, and runs of pytest in one command that collect the same tests, count once."""
    dealt = {(session.command, *session.dealt) for session in seen.records.sessions if session.dealt}
    in_reports = sorted(test.id for test in seen.records.tests if test.is_from_junit)
    is_sharded = any(summary.runner == "GoogleTest" for own in seen.summaries for summary in own)
    return Share(
        found=Tally.of(found for _, found, _ in dealt),
        taken=Tally.of(taken for _, _, taken in dealt),
        other_ids=digest(in_reports) if in_reports else "",
        is_heeded=is_sharded or _names_the_chunk(seen.settings.run),
        doubts={} if seen.narrowed else empty_runs_of_others(seen),
    )


def _names_the_chunk(commands: Sequence[str]) -> bool:
    return any("HWMATRIX_CHUNK" in command or "GTEST_SHARD_INDEX" in command for command in commands)
