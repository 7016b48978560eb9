"""What becomes of a pod once others of its Job have ended. Nodes that have met end each other; the rest need this."""

from collections.abc import Sequence

from orchestrator.agent.peers import PEER_MISSING
from orchestrator.executors.kubernetes.cluster.watches import Seen
from orchestrator.executors.kubernetes.pods import states
from orchestrator.executors.kubernetes.pods.records import PodEnding
from orchestrator.executors.kubernetes.pods.states import Loss

#: Seconds for a pod to end by itself, and for its node to say that it has started.
_PATIENCE = 20.0


def is_of_no_more_use(pod: Seen | None, over: Sequence[PodEnding], seconds_alone: float) -> bool:
    if pod and (pod.is_gone or states.has_ended(pod.state) or states.is_being_removed(pod.state)):
        return False
    losses = [ending for ending in over if not ending.exit]
    if not _has_started(pod):
        return bool(losses) or _all_missed_a_peer(over) or seconds_alone > _PATIENCE
    return any(ending.started is None or seconds_alone > _PATIENCE for ending in losses)


def loss_of_latecomer(pod: Seen | None, over: Sequence[PodEnding], waits_because: str) -> Loss | None:
    """If it is for want of this pod that the others have ended."""
    if _has_started(pod) or not _all_missed_a_peer(over):
        return None
    return Loss("contention", f"its pod did not start within the `join_timeout`: {waits_because or 'none was made'}")


def _has_started(pod: Seen | None) -> bool:
    return pod is not None and states.has_started(pod.state)


def _all_missed_a_peer(over: Sequence[PodEnding]) -> bool:
    return all(ending.exit and ending.exit.exit_code == PEER_MISSING for ending in over)
