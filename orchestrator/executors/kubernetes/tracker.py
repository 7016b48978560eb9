"""Keeps the run's Jobs on the cluster, and learns how each ends.

Nothing is remembered about a Job: its name follows from the attempt, and one that is there already is taken up. So a
submitter that was killed, or a call that got no answer, needs no path of its own.
"""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from orchestrator.attempts.events import Progress
from orchestrator.errors import Cancelled
from orchestrator.executors.kubernetes.cluster import objects
from orchestrator.executors.kubernetes.cluster.api import Api, Object, Rejected
from orchestrator.executors.kubernetes.cluster.watches import Namespace, Seen
from orchestrator.executors.kubernetes.pods import peers, records, states
from orchestrator.executors.kubernetes.pods.manifests import RUN_LABEL, Manifests
from orchestrator.executors.kubernetes.pods.records import PodEnding, Record
from orchestrator.executors.kubernetes.pods.states import Loss, Wait
from orchestrator.util.threads import all_of

_THREADS = 8
#: Seconds: before a Job that found no room is sent again; before a pod that was never ready is asked for a record;
#: and for a pod that is being removed to hand one over, which one on a lost node never does.
_NO_ROOM, _NEVER_READY, _LAST_WORDS = 10.0, 10.0, 20.0
_log = logging.getLogger(__name__)


@dataclass
class _Order:
    """One pod that is wanted. Where a Job has several, the order of the first sends it."""

    cell: str
    manifests: Manifests
    index: int = 0
    #: Those of all the Job's pods, this one too.
    peers: "list[_Order]" = field(default_factory=list, repr=False, compare=False)
    ended: "Future[PodEnding]" = field(default_factory=Future)
    sent_at: float | None = None
    found_no_room: bool = False
    #: A call that is under way for it, and when the next may be made.
    task: "Future[None] | None" = None
    not_before: float = 0.0
    #: The pod that was seen to run. After a pre-emption, Kueue starts another under the same Job.
    pod_uid: str | None = None
    node: str = ""
    was_ready: bool = False
    fetched: Record | None = None
    state: object = None
    since: float = 0.0
    waits_because: str = ""
    #: When it was first seen to have outlasted a peer.
    alone_since: float | None = None

    @property
    def name(self) -> str:
        return str(self.manifests.job["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifests.job["metadata"]["namespace"])

    @property
    def speaks_for_its_job(self) -> bool:
        """Of several pods that wait, the first does, or their reasons would take turns at every step."""
        return not any(peer.waits_because and not peer.node for peer in self.peers[: self.index])

    def seconds_in(self, state: object) -> float:
        if state != self.state:
            self.state, self.since = state, time.monotonic()
        return time.monotonic() - self.since

    def seconds_alone(self) -> float:
        self.alone_since = self.alone_since or time.monotonic()
        return time.monotonic() - self.alone_since


class Tracker:
    """`order` may be called from any thread. With `only_submits`, what the pods leave is for a later process."""

    def __init__(
        self, api: Api, run: str, progress: Progress, folder: Path, *, most: int | None, only_submits: bool
    ) -> None:
        self._api = api
        self.selector = f"{RUN_LABEL}={run}"
        self._progress = progress
        self._folder = folder
        self._most = most or float("inf")
        self._only_submits = only_submits
        self._orders: list[_Order] = []
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._namespaces: dict[str, Namespace] = {}
        # Apart, so that a pod which holds a GPU never waits behind a thousand submissions or logs.
        self._senders = ThreadPoolExecutor(_THREADS, "send")
        self._fetchers = ThreadPoolExecutor(_THREADS, "fetch")
        self._readers = ThreadPoolExecutor(_THREADS, "read")
        #: How many orders the cluster had no room for. None while any is yet to be tried.
        self.unsent: int | None = None

    def order(self, cell: str, manifests: Manifests) -> "Future[list[PodEnding]]":
        """Gives the ending of each of the Job's pods."""
        orders: list[_Order] = []
        orders += [
            _Order(cell, manifests, index, orders) for index in range(manifests.job["spec"].get("completions", 1))
        ]
        with self._lock:
            self._orders += orders
            for order in orders if self._over.is_set() else ():
                order.ended.set_result(PodEnding(loss=Loss("cancelled", "")))
        return all_of([order.ended for order in orders])

    def step(self) -> None:
        """Starts the calls that are due, and waits for none but a list of events."""
        with self._lock:
            orders = self._orders = [order for order in self._orders if not order.ended.done()]
        for name in {order.namespace for order in orders} - self._namespaces.keys():
            self._namespaces[name] = Namespace(
                self._api, name, self.selector, self._over, only_lists=self._only_submits
            )
        if not all(namespace.is_listed() for namespace in self._namespaces.values()):
            return
        for order in orders:
            if order.task and order.task.done():
                task, order.task = order.task, None
                task.result()
        self._send_what_fits([order for order in orders if order.index == 0])
        for order in orders:
            if order.task or order.ended.done():
                continue
            if order.peers[0].sent_at is None and order.peers[0].ended.done():  # The Job was refused.
                order.ended.set_result(PodEnding())
            elif order.peers[0].sent_at is not None and not self._only_submits:
                self._follow(order, self._namespaces[order.namespace])

    def close(self) -> None:
        """Waits for the calls that are under way, and makes no more. The Jobs stay."""
        with self._lock:
            self._over.set()
        for pool in (self._senders, self._fetchers, self._readers):
            pool.shutdown(cancel_futures=True)

    def cancel(self, api: Api) -> None:
        """Closes, and ends every wait as cancelled, with the output so far. `api` must outlast the run's stop."""
        self.close()
        end = partial(self._give_up, api=api, loss=Loss("cancelled", ""))
        with ThreadPoolExecutor(_THREADS, "read") as readers:
            list(readers.map(end, [order for order in self._orders if not order.ended.done()]))

    def _give_up(self, order: _Order, api: Api, loss: Loss | None) -> None:
        ending = PodEnding(loss=loss)
        with suppress(Cancelled):
            if order.pod_uid and (seen := _pod_of(order, self._namespaces[order.namespace].pods.of(order.name))):
                node, log = seen.state["spec"]["nodeName"], records.output_so_far(api, seen.state)
                ending = records.timed(replace(ending, node=node, log=log), seen.state)
            order.ended.set_result(ending)

    def _send_what_fits(self, orders: list[_Order]) -> None:
        room = self._most - sum(self._takes_room(order) for order in orders)
        unsent = [order for order in orders if order.sent_at is None and not order.ended.done()]
        for order in unsent:
            if order.task or time.monotonic() < order.not_before:
                continue
            is_there = bool(self._namespaces[order.namespace].jobs.of(order.name))
            if is_there and not order.manifests.owned:
                order.sent_at = time.monotonic()
            elif is_there or room > 0:
                order.task = self._senders.submit(self._send, order)
                room -= not is_there
        is_trying = any(order.task and not order.found_no_room for order in unsent)
        self.unsent = None if is_trying else sum(order.sent_at is None for order in unsent)

    def _takes_room(self, order: _Order) -> bool:
        jobs = self._namespaces[order.namespace].jobs.of(order.name)
        if jobs:
            return not states.condition(jobs[-1].state, "Complete", "Failed")
        return order.sent_at is not None or order.task is not None

    def _send(self, order: _Order) -> None:
        try:
            objects.create(self._api, order.manifests.job, order.manifests.owned)
        except Rejected as refusal:
            if "exceeded quota" not in str(refusal) and refusal.status < 500:
                order.ended.set_result(PodEnding(loss=Loss("host", f"Kubernetes refuses its Job: {refusal}")))
                return
            self._progress.waiting(order.cell, f"Kubernetes has no room for its Job: {str(refusal).partition(': ')[2]}")
            order.found_no_room, order.not_before = True, time.monotonic() + _NO_ROOM
        else:
            order.sent_at = time.monotonic()

    def _follow(self, order: _Order, namespace: Namespace) -> None:
        jobs = namespace.jobs.of(order.name)
        pods = [seen for seen in namespace.pods.of(order.name) if states.index_of(seen.state) == order.index]
        is_missing = not jobs and (namespace.jobs.listed_at or 0) > (order.peers[0].sent_at or 0)
        pod, over = _pod_of(order, pods), [peer.ended.result() for peer in order.peers if peer.ended.done()]
        if is_missing or (jobs and (jobs[-1].is_gone or states.is_being_removed(jobs[-1].state))):
            order.ended.set_result(PodEnding(loss=Loss("cancelled", "its Job was deleted")))
        elif over and peers.is_of_no_more_use(pod, over, order.seconds_alone()):
            loss = peers.loss_of_latecomer(pod, over, order.waits_because)
            order.task = self._readers.submit(self._give_up, order, self._api, loss)
        elif pod:
            self._follow_pod(order, pod, namespace)
        elif jobs and states.gets_no_more_pods(jobs[-1].state, order.index):
            last = pods[-1].state if pods else None
            order.task = self._readers.submit(self._read_without_pod, order, jobs[-1].state, last)
        elif jobs:
            self._wait(order, states.wait_of_job(jobs[-1].state, namespace.events), None)

    def _follow_pod(self, order: _Order, seen: Seen, namespace: Namespace) -> None:
        pod = seen.state
        is_leaving = states.is_being_removed(pod)
        if seen.is_gone or states.has_ended(pod) or (is_leaving and order.seconds_in("leaving") > _LAST_WORDS):
            order.task = self._readers.submit(self._read, order, pod, is_gone=seen.is_gone)
            return
        if not states.has_started(pod):
            self._wait(order, states.wait_of_pod(pod, namespace.events), pod["spec"].get("nodeName"))
            return
        if order.pod_uid is None:
            order.pod_uid, order.node = pod["metadata"]["uid"], pod["spec"]["nodeName"]
            if all(peer.node for peer in order.peers):
                self._progress.running(order.cell, [peer.node for peer in order.peers])
        is_ready = states.container_status(pod).get("ready", False)
        order.was_ready |= is_ready
        may_hold = is_leaving or (not is_ready and (order.was_ready or order.seconds_in("unready") > _NEVER_READY))
        if may_hold and time.monotonic() >= order.not_before:
            order.task = self._fetchers.submit(self._fetch, order, pod)

    def _wait(self, order: _Order, wait: Wait, node: str | None) -> None:
        seconds, order.waits_because = order.seconds_in((wait.cause, wait.patience)), wait.why
        if wait.cause and seconds >= wait.patience:
            order.ended.set_result(PodEnding(loss=Loss(wait.cause, wait.why), node=node))
        elif wait.why and order.speaks_for_its_job:
            self._progress.waiting(order.cell, wait.why)

    def _fetch(self, order: _Order, pod: Object) -> None:
        try:
            order.fetched = order.fetched or records.fetch(self._api, pod, self._folder)
            if order.fetched:
                records.release(self._api, pod)
        except Rejected as refusal:
            _log.debug("%s hands over no record: %s", order.name, refusal)
            if refusal.status == 403 and order.was_ready and not states.is_being_removed(pod):
                self._progress.waiting(order.cell, f"its output cannot be fetched: {refusal}")
        is_hurried = states.is_being_removed(pod) and not order.fetched
        order.not_before = time.monotonic() + (0.5 if is_hurried else 5.0)

    def _read(self, order: _Order, pod: Object, *, is_gone: bool) -> None:
        with suppress(Cancelled):
            ending = records.read_ending(self._api, pod, order.fetched, is_gone=is_gone)
            order.ended.set_result(records.timed(ending, pod))

    def _read_without_pod(self, order: _Order, job: Object, last: Object | None) -> None:
        """The watch of the pods may be behind that of the Jobs."""
        pods = objects.pods_of(self._api, order.namespace, order.name)
        ended = [pod for pod in pods if states.has_started(pod) and states.index_of(pod) == order.index]
        if ended:
            self._read(order, ended[-1], is_gone=False)
        else:
            order.ended.set_result(PodEnding(loss=states.loss_of_job(job, last)))


def _pod_of(order: _Order, pods: list[Seen]) -> Seen | None:
    """One that was removed before it started cost nothing, and its Job may get another."""
    if order.pod_uid:
        return next(seen for seen in pods if seen.state["metadata"]["uid"] == order.pod_uid)
    counting = [
        seen
        for seen in pods
        if states.has_started(seen.state) or not (seen.is_gone or states.is_being_removed(seen.state))
    ]
    return max(counting, key=lambda seen: seen.state["metadata"]["creationTimestamp"], default=None)
