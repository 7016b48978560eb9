"""Which of a job's nodes is to blame, and so how the job ended as a whole."""

from collections.abc import Sequence

from orchestrator.backends.job import JobExit
from orchestrator.backends.side_by_side import NodeEnding
from orchestrator.errors import BackendError, Cancelled, Cause, JobCutShort, MissingMount
from orchestrator.judging.job_records import JobRecords

#: By what the nodes missed, where none of them failed.
_CAUSES: dict[str, Cause] = {"absent": "contention", "lost": "network"}


def weigh_nodes(endings: Sequence[NodeEnding], records: JobRecords, ranks_each: int) -> tuple[int, JobExit | Exception]:
    """The node at fault, or else the first, and what a runtime would have given or raised for a job on one node."""
    for kind in (Cancelled, MissingMount):
        for node, ending in enumerate(endings):
            if isinstance(ending, kind):
                return node, ending
    for node, ending in enumerate(endings):
        if isinstance(ending, BackendError):
            return node, JobCutShort(f"node {node}: {ending}", cause=ending.cause, exit_code=ending.exit_code)
    exits = {node: ending for node, ending in enumerate(endings) if isinstance(ending, JobExit)}
    failed = [node for node, ending in exits.items() if ending.exit_code or ending.timed_out]
    if not failed:
        return 0, exits[0]
    # A node that was stopped by a signal may only have been told to stop waiting for the one that failed.
    own = [node for stop in (None, "stopped") for node in failed if records.nodes[node].stop == stop]
    if not own:
        node = min(failed, key=lambda node: records.nodes[node].stop != "absent")
        stop, reason, *_ = records.nodes[node]
        return node, JobCutShort(reason, cause=_CAUSES[str(stop)])
    blamed = [node for node in own if records.nodes[node].canary_failed]
    blamed += [node for node in own if records.failed_rank is not None and records.failed_rank // ranks_each == node]
    node = (blamed or own)[0]
    timed_out, oom_killed = (any(getattr(each, how) for each in exits.values()) for how in ("timed_out", "oom_killed"))
    return node, JobExit(exit_code=exits[node].exit_code, timed_out=timed_out, oom_killed=oom_killed)
