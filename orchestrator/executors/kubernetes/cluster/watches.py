"""What is known of a run's Jobs and pods in one namespace, from two watches however many there are."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from orchestrator.errors import Cancelled, MachineError
from orchestrator.executors.kubernetes.cluster.api import Api, Object, Rejected, Unreachable, core_path, jobs_path
from orchestrator.util.threads import abandonable

JOB_LABEL = "batch.kubernetes.io/job-name"
_EVENTS_SECONDS = 3.0
_BULKY = ("managedFields", "annotations", "ownerReferences")
_log = logging.getLogger(__name__)


class Seen(NamedTuple):
    """An object as it last was. A pod that is pre-empted says why only just before it goes."""

    state: Object
    is_gone: bool = False


class Mirror:
    """Keeps up with one kind of object, in a thread of its own, and files each under the name of its Job."""

    def __init__(
        self,
        api: Api,
        path: str,
        selector: str,
        job_of: Callable[[Object], str],
        over: threading.Event,
        only_lists: bool,
    ) -> None:
        self._only_lists = only_lists
        self._api = api
        self._path = path
        self._selector = selector
        self._job_of = job_of
        self._over = over
        self._by_job: dict[str, dict[str, Seen]] = {}
        #: When the last whole list was asked for.
        self.listed_at: float | None = None
        self._following = abandonable(self._follow)

    def of(self, job: str) -> list[Seen]:
        return list(self._by_job.get(job, {}).values())

    def raise_if_blind(self) -> None:
        if self._following.done():
            self._following.result()

    def _follow(self) -> None:
        while not self._over.is_set():
            version = self._list()
            if self._only_lists:
                return
            try:
                while version and not self._over.is_set():
                    version = self._watch(version)
            except (Unreachable, Rejected, ValueError) as error:
                _log.debug("the watch of %s broke off: %s", self._path, error)
            self._over.wait(1)

    def _list(self) -> str:
        asked_at = time.monotonic()
        try:
            listed = self._api.call("GET", self._path, labelSelector=self._selector)
        except Rejected as refusal:
            raise MachineError(f"Kubernetes no longer lists {self._path}: {refusal}") from None
        present = {item["metadata"]["uid"] for item in listed["items"]}
        for item in listed["items"]:
            self._enter(item, is_gone=False)
        for seen in [seen for objects in self._by_job.values() for uid, seen in objects.items() if uid not in present]:
            self._enter(seen.state, is_gone=True)
        self.listed_at = asked_at
        return str(listed["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str:
        """Gives the version to go on from, or nothing if the server has forgotten it."""
        for event in self._api.watch(self._path, labelSelector=self._selector, resourceVersion=version):
            if event["type"] == "ERROR" or self._over.is_set():
                return ""
            version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._enter(event["object"], is_gone=event["type"] == "DELETED")
        self._over.wait(1)  # A proxy may end every watch at once.
        return version

    def _enter(self, item: Object, *, is_gone: bool) -> None:
        """Replaces and never changes, since the loop reads meanwhile."""
        kept = {
            "metadata": {key: value for key, value in item["metadata"].items() if key not in _BULKY},
            "spec": {key: value for key, value in item["spec"].items() if key in ("nodeName", "suspend")},
            "status": item.get("status", {}),
        }
        job = self._job_of(item)
        self._by_job[job] = self._by_job.get(job, {}) | {item["metadata"]["uid"]: Seen(kept, is_gone)}


class Namespace:
    """The run's part of a namespace. It is followed until `over` is set, or with `only_lists` looked at once."""

    def __init__(self, api: Api, name: str, selector: str, over: threading.Event, *, only_lists: bool) -> None:
        self._impatient = api.with_patience(0)
        self._name = name
        self.jobs = Mirror(api, jobs_path(name), selector, lambda job: job["metadata"]["name"], over, only_lists)
        self.pods = Mirror(api, core_path(name, "pods"), selector, _job_of_pod, over, only_lists)
        self._events: dict[str, tuple[float, dict[str, str]]] = {}

    def is_listed(self) -> bool:
        """Raises what has ended a watch for good."""
        self.jobs.raise_if_blind()
        self.pods.raise_if_blind()
        return self.jobs.listed_at is not None and self.pods.listed_at is not None

    def events(self, reason: str) -> dict[str, str]:
        """By the name of a Job or a pod, its latest message. One list serves all who ask within a few seconds."""
        asked_at, messages = self._events.get(reason, (-float("inf"), {}))
        if time.monotonic() - asked_at > _EVENTS_SECONDS:
            with suppress(Unreachable, Rejected, Cancelled):
                events = self._impatient.items(core_path(self._name, "events"), fieldSelector=f"reason={reason}")
                events.sort(key=lambda event: event.get("lastTimestamp") or "")
                messages = {event["involvedObject"].get("name", ""): event.get("message", "") for event in events}
            self._events[reason] = (time.monotonic(), messages)
        return messages


def _job_of_pod(pod: Object) -> str:
    return str(pod["metadata"]["labels"].get(JOB_LABEL, ""))
