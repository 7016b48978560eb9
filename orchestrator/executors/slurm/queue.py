"""Keeps jobs in Slurm's queue and learns how they end, with one poll for all of them.

No job id is remembered: each poll matches the queue with the batches and claims on disk. So a submitter that was
killed, or an sbatch that got no answer, needs no path of its own.
"""

import logging
import re
import threading
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field

from orchestrator.attempts.events import Progress
from orchestrator.errors import InputError
from orchestrator.executors.slurm import script
from orchestrator.executors.slurm.client import Client, SlurmRejected, SlurmUnreachable, Task
from orchestrator.executors.slurm.folder import Batch, Folder, SlurmJobState, SlurmSubmission, Ticket
from orchestrator.executors.slurm.request import Request
from orchestrator.util.text import abbreviated_list

#: Reasons to pend that no waiting will change.
_HOPELESS = re.compile(r"Invalid(Account|QOS)|DependencyNever")
#: The same, unless the job has several partitions: then the reason is that of any one of them.
_HOPELESS_IN_A_PARTITION = re.compile(
    r"Partition(Time|Node)Limit|(QOS|Assoc)Max\w*Per(Job|Node)|QOSMin|MaxMemPerLimit"
    r"|(QOS|Account)NotAllowed|Job's \w+ not permitted"
)
_CANCEL_SECONDS = 60
_log = logging.getLogger(__name__)


class NotShared(InputError):
    """No node has been able to see the run's files."""


@dataclass
class _Order:
    request: Request
    attempts: int
    #: As the run shows it.
    name: str
    ended: "Future[SlurmJobState]" = field(default_factory=Future)
    is_running: bool = False


class Queue:
    """The run's jobs that are in Slurm, or wait for room there."""

    def __init__(self, folder: Folder, submission: SlurmSubmission, client: Client, progress: Progress) -> None:
        self._folder = folder
        self._submission = submission
        self._client = client
        self._progress = progress
        self._prefix = f"hwmatrix-{submission.results.run}-"
        self._limits = client.limits()
        self._batches = folder.batches()
        self._endings = folder.endings()
        self._accepted = {ticket for batch in self._batches.values() if batch.accepted for ticket in batch.tickets}
        self._orders: dict[Ticket, _Order] = {}
        #: By request: the size of array to try, which shrinks at a limit that only a refusal shows.
        self._sizes: dict[Request, int] = {}

    def ask(self, ticket: Ticket, request: Request, attempts: int, name: str) -> "Future[SlurmJobState]":
        order = _Order(request, attempts, name)
        self._orders[ticket] = order
        return order.ended

    def was_submitted(self, ticket: Ticket) -> bool:
        return ticket in self._accepted

    def step(self, stop: threading.Event) -> bool:
        """Polls once, and submits what there is room for. False if a submission got no answer."""
        orders = dict(self._orders)
        listed = self._client.tasks(self._prefix)
        tasks = self._by_ticket(listed)
        _log.debug("Slurm lists %s", dict(Counter(f"{task.state} ({task.reason})" for task in listed)))
        claimed = self._folder.claimed()
        self._insist_on_sharing(listed, claimed)
        unsent: dict[Request, list[Ticket]] = {}
        for ticket, order in orders.items():
            if ending := self._endings.get(str(ticket)):
                self._end(ticket, ending)
            elif ticket in tasks:
                self._follow(ticket, tasks[ticket])
            elif ticket in self._accepted or str(ticket) in claimed:
                self._end(ticket, SlurmJobState())
            else:
                unsent.setdefault(order.request, []).append(ticket)
        try:
            self._submit_all(unsent, self._room(listed), stop)
        except SlurmUnreachable:
            return False
        return True

    def unsent(self) -> int:
        return sum(ticket not in self._accepted for ticket in self._orders)

    def release(self) -> None:
        """Ends every wait as if the job had been cancelled."""
        while self._orders:
            self._orders.popitem()[1].ended.set_result(SlurmJobState(state="CANCELLED"))

    def cancel(self, client: Client) -> None:
        """Returns once the jobs have cleared up, or have had their time to. `client` must outlast the run's stop."""
        deadline, cancelled = time.monotonic() + _CANCEL_SECONDS, set[str]()
        while live := {task.array for task in client.tasks(self._prefix) if not task.ended}:
            if live - cancelled:
                client.cancel(sorted(live - cancelled))
                cancelled |= live
            elif time.monotonic() > deadline:
                return
            time.sleep(1)

    def _by_ticket(self, listed: list[Task]) -> dict[Ticket, Task]:
        """Of two tasks for one ticket, the one that found it claimed ends at once, and well."""
        tasks = {}
        for task in sorted(listed, key=lambda task: (not task.ended, task.state != "COMPLETED")):
            number = int(task.name.removeprefix(self._prefix))
            if batch := self._batches.get(number):
                self._accept(number)
                tasks[batch.tickets[task.place]] = task
        return tasks

    def _insist_on_sharing(self, listed: list[Task], claimed: set[str]) -> None:
        """Once any job has seen the files, a node that does not is only a bad node."""
        if claimed or any(task.state in ("RUNNING", "COMPLETING", "COMPLETED") for task in listed):
            return
        for task in listed:
            if path := script.unseen_path(self._submission, task.exit_code):
                raise NotShared(
                    f"the node {task.node} cannot see {path}; --out, hwmatrix's own Python and, without containers, "
                    "HWMATRIX_HOME must be on a file system that the nodes share"
                )

    def _follow(self, ticket: Ticket, task: Task) -> None:
        order = self._orders[ticket]
        if task.ended:
            self._end(ticket, SlurmJobState(state=task.state, node=task.node, exit_code=task.exit_code))
        elif task.state != "PENDING":
            if not order.is_running:
                self._progress.running(order.name, [task.node])
            order.is_running = True
        elif _HOPELESS.match(task.reason) or (
            len(task.partitions) == 1 and _HOPELESS_IN_A_PARTITION.match(task.reason)
        ):
            self._client.cancel([f"{task.array}_{task.place}"])
            self._end(ticket, SlurmJobState(refusal=f"Slurm would never start the job: {task.reason}"))
        elif task.reason != "None":
            self._progress.waiting(order.name, f"pending in Slurm ({task.reason})")

    def _end(self, ticket: Ticket, ending: SlurmJobState) -> None:
        if ending.refusal or ending.state not in (None, "COMPLETED"):
            self._folder.save_ending(ticket, ending)
        _log.debug("the job %s has ended: %s", ticket, ending)
        self._orders.pop(ticket).ended.set_result(ending)

    def _room(self, listed: list[Task]) -> int:
        """Half of the controller's table is left to everyone else."""
        room = max(1, self._limits.job_count // 2) - len(listed)
        most = self._submission.most_jobs
        return room if most is None else min(room, most - sum(not task.ended for task in listed))

    def _submit_all(self, unsent: dict[Request, list[Ticket]], room: int, stop: threading.Event) -> None:
        # The shortest first, so that one kind of node does not idle behind thousands of jobs for another.
        for left, (request, tickets) in enumerate(sorted(unsent.items(), key=lambda item: len(item[1]))):
            share = max(0, -(-room // (len(unsent) - left)))
            sent = self._submit_some(request, tickets[:share], stop)
            room -= sent

    def _submit_some(self, request: Request, tickets: list[Ticket], stop: threading.Event) -> int:
        sent, may_grow = 0, True
        while sent < len(tickets) and not stop.is_set():
            size = self._sizes.get(request, self._limits.array_size)
            chosen = tickets[sent : sent + size]
            try:
                self._submit(request, chosen)
            except SlurmRejected as refusal:
                if refusal.for_now:
                    self._sizes[request], may_grow = max(1, len(chosen) // 2), False
                    if len(chosen) > 1:
                        continue
                    self._progress.waiting(chosen[0].cell, "the cluster's limit on submitted jobs")
                    break
                for ticket in chosen:
                    self._end(ticket, SlurmJobState(refusal=f"Slurm refused the job: {refusal}"))
            sent += len(chosen)
            if may_grow:
                self._sizes[request] = min(2 * size, self._limits.array_size)
        return sent

    def _submit(self, request: Request, tickets: list[Ticket]) -> None:
        number = max(self._batches, default=0) + 1
        self._batches[number] = Batch(tickets=tickets)
        self._folder.save_batch(number, self._batches[number])
        attempts = {ticket: self._orders[ticket].attempts for ticket in tickets}
        options = (*request, *script.OPTIONS, f"--job-name={self._prefix}{number}", f"--array=0-{len(tickets) - 1}")
        try:
            self._client.submit(options, script.array_script(self._folder, self._submission, attempts))
        except SlurmRejected:
            del self._batches[number]
            raise
        _log.debug("the array %s%d holds %s", self._prefix, number, abbreviated_list(list(map(str, tickets)), 20))
        self._accept(number)

    def _accept(self, number: int) -> None:
        batch = self._batches[number]
        if not batch.accepted:
            batch.accepted = True
            self._folder.save_batch(number, batch)
            self._accepted.update(batch.tickets)
