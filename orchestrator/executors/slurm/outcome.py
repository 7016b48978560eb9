"""What a Slurm job left, or failed to leave, as records of attempts."""

import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.errors import Cause, InputError, Refusal
from orchestrator.executors.slurm.folder import RECORDS, Folder, SlurmJobState, SlurmSubmission, Ticket
from orchestrator.executors.slurm.old_jobs import records_in
from orchestrator.executors.slurm.script import unseen_path
from orchestrator.judging.attempt_record import AttemptFailure, AttemptRecord
from orchestrator.judging.kept_passes import passes_in
from orchestrator.results.record import Attempt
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


class JobReport(Struct):
    """What a job writes as it ends. Paths are relative to its own folder."""

    records: list[AttemptRecord] = []
    notices: list[str] = []
    #: Whether it got to its end with no signal.
    complete: bool = False


def read_job(
    folder: Folder, submission: SlurmSubmission, ticket: Ticket, ending: SlurmJobState, stop: threading.Event
) -> JobReport:
    """With at least one record, and with paths relative to the run's folder."""
    if ending.refusal:
        return JobReport([AttemptRecord(refusal=Refusal("error", ending.refusal, "host"))])
    job = folder.job(ticket)
    node = folder.node_of(ticket) or ending.node
    report = _wait_for_report(job, _LAG_SECONDS if ending.state == "COMPLETED" else 0, stop)
    records = report.records
    if not _is_whole(report, ending):
        records = _cut_short(records, _what_became_of(submission, job, node, ending))
    return replace(report, records=[_in_the_run(record, job, folder.out, node) for record in records])


def _wait_for_report(job: Path, patience: float, stop: threading.Event) -> JobReport:
    deadline = time.monotonic() + patience
    while True:
        report = _report_in(job)
        if report or time.monotonic() >= deadline or stop.wait(2):
            return report or JobReport()


def _report_in(job: Path) -> JobReport | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((job / RECORDS).read_bytes(), type=JobReport)
    with suppress(InputError):
        results = load(job)
        if len(results.cells) == 1 and (results.complete or results.interrupted):
            return JobReport(records_in(results.cells[0]), results.notices, results.complete)
    return None


def _is_whole(report: JobReport, ending: SlurmJobState) -> bool:
    if not (report.complete and report.records):
        return False
    # Slurm signals all of a job's processes, so a test that it killed may have been taken for a crash.
    return not (ending.state in ("PREEMPTED", "CANCELLED") and report.records[-1].failure)


def _what_became_of(
    submission: SlurmSubmission, job: Path, node: str, ending: SlurmJobState
) -> AttemptFailure | Refusal:
    if ending.state == "CANCELLED":
        return Refusal("cancelled", "its job was cancelled")
    if ending.state is None and not job.exists():
        return Refusal("cancelled", "its job left the queue without starting")
    cause, what = _LOSSES.get(ending.state, ("engine", "ended without a result"))
    if path := unseen_path(submission, ending.exit_code):
        cause, what = "host", f"could not see {path}"
    return AttemptFailure(cause, f"the job on {node or 'a node'} {what}")


def _cut_short(records: list[AttemptRecord], why: AttemptFailure | Refusal) -> list[AttemptRecord]:
    """The attempt that was under way takes the blame, and keeps its passes."""
    *finished, last = records or [AttemptRecord()]
    if isinstance(why, Refusal):
        return [*finished, replace(last, refusal=why, failure=None)]
    attempt = replace(last.attempt or Attempt(), exit_code=None, cause=why.cause, evidence=why.evidence)
    return [*finished, AttemptRecord(attempt=attempt, failure=why, setting=last.setting, tests=passes_in(last))]


def _in_the_run(record: AttemptRecord, job: Path, out: Path, node: str) -> AttemptRecord:
    below = job.relative_to(out)
    if record.refusal and record.refusal.log:
        record = replace(record, refusal=record.refusal._replace(log=f"{below}/{record.refusal.log}"))
    if record.attempt is None:
        return record
    log = record.attempt.log or ("job.log" if (job / "job.log").exists() else None)
    attempt = replace(
        record.attempt,
        node=record.attempt.node or node or None,
        log=log and f"{below}/{log}",
        artifacts=[f"{below}/{path}" for path in record.attempt.artifacts],
    )
    return replace(record, attempt=attempt)
