"""One pod's life on a node: pulling, running, probing, and ending when it is deleted."""

import shutil
import threading
import time
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

import requests
from docker.errors import APIError, ImageNotFound
from docker.models.containers import Container

from stand_in_node.api import Object, pod_path
from stand_in_node.containers import HOSTS, TERMINATION_LOG, MissingPath, arguments_of
from stand_in_node.names import Place, hosts_file

if TYPE_CHECKING:
    from stand_in_node.nodes import StandInNodes


class RunningPod:
    def __init__(self, nodes: "StandInNodes", pod: Object) -> None:
        self._nodes = nodes
        self._pod = pod
        self._folder: Path = nodes.folder / pod["metadata"]["uid"]
        self._spec = pod["spec"]["containers"][0]
        self._deleted = threading.Event()
        self._exited = threading.Event()
        self._changed = threading.Event()
        self._kill_at = float("inf")
        self.node: str = pod["spec"]["nodeName"]
        self.gpus: list[str] = []
        self.container: Container | None = None
        #: Once it runs, if it has a subdomain.
        self.place: Place | None = None
        self.thread = threading.Thread(target=self._live, daemon=True)

    def delete(self, grace: float) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + grace)
        self._deleted.set()
        self._changed.set()

    def _live(self) -> None:
        self._folder.mkdir(parents=True)
        try:
            if container := self._create():
                self._run(container)
            else:
                self._report("Failed", {"waiting": {"reason": "ContainerCreating"}})
            self._deleted.wait()
        finally:
            self.gpus = []
            if self.container:
                with suppress(APIError):
                    self.container.remove(force=True, v=True)
            shutil.rmtree(self._folder, ignore_errors=True)
        finish = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._pod["metadata"]["uid"]}}
        self._tell("DELETE", pod_path(self._pod), finish)

    def _create(self) -> Container | None:
        """Tries until it works or the pod is deleted, and says meanwhile why it does not."""
        nodes = self._nodes
        nodes.assign_gpus(self, int(self._spec["resources"].get("limits", {}).get("nvidia.com/gpu", 0)))
        while not self._deleted.is_set():
            try:
                arguments = arguments_of(self._pod, self.gpus, self._folder, nodes.admin, nodes.network)
                nodes.pull(self._spec["image"])
                self.container = nodes.engine.containers.create(**arguments)
                return self.container
            except MissingPath as error:
                self._event("FailedMount", f"MountVolume.SetUp failed: {error}")
            except (ImageNotFound, APIError) as error:
                self._report("Pending", {"waiting": {"reason": "ErrImagePull", "message": error.explanation}})
            except requests.RequestException as error:
                self._report("Pending", {"waiting": {"reason": "CreateContainerConfigError", "message": str(error)}})
            self._deleted.wait(1)
        return None

    def _run(self, container: Container) -> None:
        try:
            container.start()
        except APIError as error:
            self._end({"exitCode": 128, "reason": "StartError", "message": error.explanation})
            return
        if self._pod["spec"].get("subdomain"):
            container.reload()
            addresses = (each["IPAddress"] for each in container.attrs["NetworkSettings"]["Networks"].values())
            self.place = Place(self._pod, next(filter(None, addresses), "127.0.0.1"))
        threading.Thread(target=self._await_exit, args=(container,), daemon=True).start()
        self._follow(container)
        container.reload()
        state = container.attrs["State"]
        reason = "OOMKilled" if state["OOMKilled"] else "Error" if state["ExitCode"] else "Completed"
        message = (self._folder / TERMINATION_LOG).read_text(errors="replace")[:4096]
        times = {"startedAt": state["StartedAt"], "finishedAt": state["FinishedAt"]}
        self._end({"exitCode": state["ExitCode"], "reason": reason, "message": message, **times})

    def _await_exit(self, container: Container) -> None:
        with suppress(APIError, requests.RequestException):
            container.wait()
        self._exited.set()
        self._changed.set()

    def _follow(self, container: Container) -> None:
        running, is_ready, was_told = {"running": {"startedAt": _now()}}, False, False
        self._report("Running", running)
        probe = self._spec.get("readinessProbe")
        while True:
            self._learn_the_names_of_its_peers()
            self._changed.wait(min(probe["periodSeconds"] if probe else 3, max(0.1, self._kill_at - time.monotonic())))
            self._changed.clear()
            if self._exited.is_set():
                return
            with suppress(APIError):  # It may end at any moment.
                if time.monotonic() >= self._kill_at:
                    container.kill()
                elif self._deleted.is_set() and not was_told:
                    container.kill("SIGTERM")
                    was_told = True
                elif is_ready != (not probe or container.exec_run(probe["exec"]["command"]).exit_code == 0):
                    is_ready = not is_ready
                    self._report("Running", running, is_ready=is_ready)

    def _learn_the_names_of_its_peers(self) -> None:
        if self.place is None:
            return
        others = [pod.place for pod in list(self._nodes.pods.values()) if pod.place]
        with suppress(requests.RequestException):
            text = hosts_file(self.place, others, self._nodes.admin)
            if text != (self._folder / HOSTS).read_text():
                (self._folder / HOSTS).write_text(text)

    def _end(self, terminated: Object) -> None:
        self.gpus, self.place = [], None
        self._report("Failed" if terminated["exitCode"] else "Succeeded", {"terminated": terminated})

    def _report(self, phase: str, state: Object, *, is_ready: bool = False) -> None:
        status = {"name": self._spec["name"], "image": self._spec["image"], "state": state, "ready": is_ready}
        patch = {"status": {"phase": phase, "containerStatuses": [status]}}
        self._tell("PATCH", f"{pod_path(self._pod)}/status", patch)

    def _event(self, reason: str, message: str) -> None:
        about = {key: self._pod["metadata"][key] for key in ("name", "namespace", "uid")} | {"kind": "Pod"}
        event = {"metadata": {"name": about["name"]}, "involvedObject": about, "reason": reason, "message": message}
        self._tell("POST", f"/api/v1/namespaces/{about['namespace']}/events", event | {"type": "Warning"})

    def _tell(self, method: str, path: str, body: Object) -> None:
        """Outlasts an absent API server. A node that is cut off says nothing until it is back."""
        while not self._nodes.is_over.is_set():
            try:
                if self.node not in self._nodes.cut_off:
                    self._nodes.admin.call(method, path, body)
                    return
            except requests.RequestException as error:
                if error.response is not None and error.response.status_code in (404, 409, 422):
                    return
            time.sleep(0.5)


def _now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
