"""Steers a retry away from the nodes that a cell has been on."""

import time
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.attempts.work import Work
from orchestrator.errors import Cancelled
from orchestrator.executors.slurm.client import Client
from orchestrator.executors.slurm.request import Request

_EXCLUDE = "--exclude="


class OtherNodes:
    def __init__(self, client: Client) -> None:
        self._client = client
        #: By request and minute, so that a bad node's many cells ask the controller once.
        self._can_start: dict[tuple[Request, float], bool] = {}

    def untried(self, request: Request, work: Work) -> Request | None:
        """The request without every node tried so far, if the cluster has another."""
        return self._without(request, work.nodes)

    def best(self, request: Request, work: Work) -> Request:
        """For an untried node, or else for any but the last, or else for any."""
        with suppress(Cancelled):
            return self.untried(request, work) or self._without(request, work.nodes[-1:]) or request
        return request

    def _without(self, request: Request, nodes: Sequence[str]) -> Request | None:
        if not nodes:
            return None
        narrower = _avoiding(request, sorted(set(nodes)))
        key = (narrower, time.time() // 60)
        if key not in self._can_start:
            self._can_start[key] = self._client.objection(narrower) is None
        return narrower if self._can_start[key] else None


def _avoiding(request: Request, nodes: Sequence[str]) -> Request:
    """sbatch keeps only the last --exclude, so the user's own is repeated."""
    own = [option.removeprefix(_EXCLUDE) for option in request if option.startswith(_EXCLUDE)]
    return (*request, _EXCLUDE + ",".join([*own[-1:], *nodes]))
