"""What a job left, or failed to leave, as its cell's result."""

import threading
import time
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.errors import MACHINE_CAUSES, Cause, InputError
from orchestrator.executors.slurm.folder import Ending, Folder, Submission, Ticket
from orchestrator.executors.slurm.script import unseen_path
from orchestrator.judging.test_results import shows_a_flake
from orchestrator.results.record import Attempt, CellResult, Results
from orchestrator.results.store import load

#: How long a network file system may take to show what a node has written.
_LAG_SECONDS = 70
#: By Slurm's state: the cause, and what happened to the job.
_LOSSES: dict[str | None, tuple[Cause, str]] = {
    "NODE_FAIL": ("engine", "was lost with its node"),
    "BOOT_FAIL": ("engine", "was lost with its node"),
    "PREEMPTED": ("contention", "was pre-empted"),
    "DEADLINE": ("host", "missed its deadline"),
    "TIMEOUT": ("timeout", "reached Slurm's time limit"),
    "OUT_OF_MEMORY": ("oom", "ran out of the memory that Slurm gave it"),
}


class Outcome(NamedTuple):
    result: CellResult
    node: str = ""
    notices: tuple[str, ...] = ()
    #: Whether no other job would fare better.
    is_final: bool = False


def outcome_of(
    folder: Folder, submission: Submission, blank: CellResult, ticket: Ticket, ending: Ending, stop: threading.Event
) -> Outcome:
    outcome = _read(folder, submission, blank, ticket, ending, stop)
    attempts = [replace(attempt, node=outcome.node or None) for attempt in outcome.result.attempts]
    return outcome._replace(result=replace(outcome.result, attempts=attempts))


def _read(
    folder: Folder, submission: Submission, blank: CellResult, ticket: Ticket, ending: Ending, stop: threading.Event
) -> Outcome:
    if ending.refusal:
        return Outcome(replace(blank, status="error", cause="host", reason=ending.refusal), is_final=True)
    results = _results(folder, ticket, _LAG_SECONDS if ending.state == "COMPLETED" else 0, stop)
    node = folder.node_of(ticket) or ending.node
    result = _as_part_of_run(results.cells[0], blank, folder, ticket) if results else blank
    # Slurm signals all of a job's processes, so a test that it killed may have been taken for a crash.
    was_killed = ending.state in ("PREEMPTED", "CANCELLED") and result.status == "failed"
    if results and results.complete and not was_killed:
        return Outcome(result, node, tuple(results.notices))
    if ending.state == "CANCELLED" or (ending.state is None and not folder.job(ticket).exists()):
        reason = "its job was cancelled" if ending.state else "its job left the queue without starting"
        return Outcome(replace(result, status="cancelled", cause=None, reason=reason), node)
    cause, what = _LOSSES.get(ending.state, ("engine", "ended without a result"))
    if path := unseen_path(submission, ending.exit_code):
        cause, what = "host", f"could not see {path}"
    return Outcome(_lost(result, cause, f"the job on {node or 'a node'} {what}", folder, ticket), node)


def joined(earlier: CellResult, later: CellResult) -> CellResult:
    """The later job's result, with the attempts of both."""
    shift = len(earlier.attempts)
    tests = [replace(test, failures=[failure.after(shift) for failure in test.failures]) for test in later.tests]
    status = "flaky" if later.status == "passed" and shows_a_flake(earlier.attempts) else later.status
    return replace(later, status=status, attempts=earlier.attempts + later.attempts, tests=tests)


def _results(folder: Folder, ticket: Ticket, patience: float, stop: threading.Event) -> Results | None:
    deadline = time.monotonic() + patience
    while True:
        results = None
        with suppress(InputError):
            found = load(folder.job(ticket))
            results = found if [cell.id for cell in found.cells] == [ticket.cell] else None
        if (results and (results.complete or results.interrupted)) or time.monotonic() >= deadline or stop.wait(2):
            return results


def _as_part_of_run(result: CellResult, blank: CellResult, folder: Folder, ticket: Ticket) -> CellResult:
    below = folder.job(ticket).relative_to(folder.out)
    attempts = [
        replace(each, log=each.log and f"{below}/{each.log}", artifacts=[f"{below}/{path}" for path in each.artifacts])
        for each in result.attempts
    ]
    build_log = result.build_log and f"{below}/{result.build_log}"
    result = replace(result, attempts=attempts, build_log=build_log, repro=blank.repro, required=blank.required)
    if result.cause in MACHINE_CAUSES and not attempts:
        # A job that could not get as far as an attempt costs one all the same.
        result.attempts = [Attempt(cause=result.cause, evidence=result.reason, log=_job_log(folder, ticket))]
    return result


def _lost(result: CellResult, cause: Cause, evidence: str, folder: Folder, ticket: Ticket) -> CellResult:
    """The attempt that was under way takes the blame."""
    *finished, last = result.attempts or [Attempt(log=_job_log(folder, ticket))]
    return replace(
        result,
        status="error" if cause in MACHINE_CAUSES else "failed",
        cause=cause,
        reason=evidence,
        attempts=[*finished, replace(last, exit_code=None, cause=cause, evidence=evidence)],
        tests=[],
    )


def _job_log(folder: Folder, ticket: Ticket) -> str | None:
    log = folder.job(ticket) / "job.log"
    return str(log.relative_to(folder.out)) if log.exists() else None
