"""Watches a command's ranks, ends them at the first failure, and finds the rank that caused it."""

from __future__ import annotations

import re
import signal
import time

from .deadlocks import Deadlocks
from .launchers import Launcher
from .processes import say

#: Seconds that the others get to end by themselves: after a real error, and while only its echoes have been seen.
_GRACE = 1.0
_PATIENCE = 5.0
_LOST_PEER = re.compile(
    r"connection (was )?(reset|closed|refused|aborted|lost)|Connection(Reset|Refused|Aborted)Error|broken ?pipe"
    r"|EOFError|socket closed|(closed|reset) by (remote )?peer|ncclRemoteError|remote process exited"
    r"|failed to recv, got 0 bytes|another task (died|failed)|detected fatal errors|Horovod has been shut down",
    re.IGNORECASE,
)
_TRACEBACK = "Traceback (most recent call last)"
_OWN_FAULTS = {128 + number for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGKILL)}


class Failure:
    def __init__(self, rank: int | None, exit_code: int, output: str, stopped: list[int]) -> None:
        self.rank = rank
        self.exit_code = exit_code
        self.output = output
        #: The ranks that were ended through no fault of their own.
        self.stopped = stopped
        #: The other ranks that failed by themselves, each with its exit code and output.
        self.later: list[tuple[int, int, str]] = []


def run_ranks(launcher: Launcher, argv: list[str], env: dict[str, str], deadlocks: Deadlocks) -> Failure | None:
    try:
        launcher.start(argv, env)
        _watch(launcher, deadlocks)
        failure = _blame(launcher)
        if failure:
            launcher.supervisor.end_all()
    finally:
        for log in launcher.logs:
            log.close()
    if failure and failure.rank in (None, *launcher.own_ranks):
        who = "mpirun" if failure.rank is None else f"rank {failure.rank}"
        say(f"{who} failed first, with exit code {failure.exit_code}")
    return failure


def _watch(launcher: Launcher, deadlocks: Deadlocks) -> None:
    failed_at = None
    while not launcher.finished():
        launcher.supervisor.pause(busy=sum(log.relay() for log in launcher.logs) > 0)
        deadlocks.look(launcher.own_ranks, launcher.share)
        launcher.given_up = deadlocks.given_up
        exits = launcher.exits()
        if any(exits.values()):
            failed_at = failed_at or time.monotonic()
            allowed = _PATIENCE if _first_real_failure(launcher, exits) is None else _GRACE
            if len(exits) == launcher.count or time.monotonic() - failed_at > allowed:
                return


def _blame(launcher: Launcher) -> Failure | None:
    exits = launcher.last_look()
    running = [rank for rank in range(launcher.count) if rank not in exits]
    failed = [rank for rank, code in exits.items() if code]
    if failed:
        rank = _first_real_failure(launcher, exits)
        if rank is None:
            # The rank with the real error may have printed it and then hung on its way out.
            outputs = {rank: launcher.tail(rank) for rank in running}
            hung = [rank for rank, output in outputs.items() if _TRACEBACK in output and not lost_its_peer(output)]
            rank = (hung or failed)[0]
        found: tuple[int | None, int, str] | None = (
            rank,
            exits.get(rank, exits[failed[0]]),
            launcher.tail(rank),
        )
    else:
        found = launcher.own_failure()
    if found is None:
        return None
    failure = Failure(*found, stopped=[rank for rank in running if rank != found[0]])
    for rank in failed:
        if rank != failure.rank and _is_own_failure(launcher, rank, exits[rank]):
            failure.later.append((rank, exits[rank], launcher.tail(rank)))
    return failure


def _first_real_failure(launcher: Launcher, exits: dict[int, int]) -> int | None:
    return next((rank for rank, code in exits.items() if _is_own_failure(launcher, rank, code)), None)


def _is_own_failure(launcher: Launcher, rank: int, code: int) -> bool:
    return code in _OWN_FAULTS or (code != 0 and not lost_its_peer(launcher.tail(rank)))


def lost_its_peer(output: str) -> bool:
    *earlier, last = output.split(_TRACEBACK)
    # torchrun ends in the same words whatever befell its workers.
    own = (earlier[1:] or earlier) if earlier and "ChildFailedError" in last else [last]
    return all(map(_LOST_PEER.search, own))
