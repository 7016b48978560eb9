"""Registers the nodes, and starts and ends the pods that the scheduler gives them."""

import platform
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import docker
import requests
from docker.errors import APIError, ImageNotFound

from stand_in_node.api import Admin, Object
from stand_in_node.pods import RunningPod
from stand_in_node.server import NodeServer


class StandInNodes:
    """The attributes `log_bytes`, `stream_bytes` and `cut_off` are there to be changed, to bring faults about."""

    def __init__(self, admin: Admin, folder: Path, certificate: Path, key: Path, network: str) -> None:
        self.admin = admin
        self.folder = folder
        self.network = network
        self._identity = certificate, key
        #: The size at which a container's log is rotated, and after which a command's output is cut.
        self.log_bytes, self.stream_bytes = 10 << 20, sys.maxsize
        #: The nodes that the API server cannot reach, and that do not reach it.
        self.cut_off: set[str] = set()
        #: By namespace and name.
        self.pods: dict[tuple[str, str], RunningPod] = {}
        self.is_over = threading.Event()
        self._gpus: dict[str, list[str]] = {}
        self._pulled: set[str] = set()
        self._lock = threading.Lock()
        self._server: NodeServer | None = None

    @cached_property
    def engine(self) -> docker.DockerClient:
        return docker.from_env(timeout=600, max_pool_size=64)

    def register(self, nodes: Mapping[str, tuple[str, int]]) -> None:
        self._server = NodeServer(self, *self._identity)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        for name, (model, count) in nodes.items():
            self._gpus[name] = [f"GPU-{name}-{index}" for index in range(count)]
            labels = {
                "kubernetes.io/hostname": name,
                "kubernetes.io/arch": "arm64" if platform.machine() == "aarch64" else "amd64",
                "nvidia.com/gpu.product": model,
                "nvidia.com/cuda.driver-version.full": "580.65.06",
            }
            room = {"cpu": "4", "memory": "8Gi", "pods": "4", "nvidia.com/gpu": str(count)}
            status = {
                "capacity": room,
                "allocatable": room,
                "conditions": [{"type": "Ready", "status": "True"}],
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
            }
            self.admin.call("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
            self.admin.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": []}})

    def start(self) -> None:
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        """Removes its containers, and the names of the images that it pulled."""
        self.is_over.set()
        pods = list(self.pods.values())
        for pod in pods:
            pod.delete(0)
        for pod in pods:
            pod.thread.join(60)
        for image in self._pulled:
            with suppress(APIError):
                self.engine.images.remove(image, noprune=True)
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def assign_gpus(self, pod: RunningPod, count: int) -> None:
        with self._lock:
            taken = {gpu for other in list(self.pods.values()) for gpu in other.gpus}
            pod.gpus = [gpu for gpu in self._gpus[pod.node] if gpu not in taken][:count]

    def pull(self, image: str) -> None:
        """From the registry, even if the engine has the image under another name."""
        with self._lock:
            if image in self._pulled:
                with suppress(ImageNotFound):  # hwmatrix prunes the same engine.
                    self.engine.images.get(image)
                    return
            self.engine.images.pull(image)
            self._pulled.add(image)

    def _follow(self) -> None:
        while not self.is_over.is_set():
            with suppress(requests.RequestException, ValueError):
                listed = self.admin.call("GET", "/api/v1/pods", fieldSelector="spec.nodeName!=")
                for key in self.pods.keys() - set(map(_key, listed["items"])):
                    self.pods.pop(key).delete(0)
                for pod in listed["items"]:
                    self._see("ADDED", pod)
                version = listed["metadata"]["resourceVersion"]
                for event in self.admin.watch("/api/v1/pods", fieldSelector="spec.nodeName!=", resourceVersion=version):
                    if event["type"] == "ERROR" or self.is_over.is_set():
                        break
                    self._see(event["type"], event["object"])
            self.is_over.wait(0.5)

    def _see(self, change: str, pod: Object) -> None:
        key = _key(pod)
        if change == "DELETED":
            if running := self.pods.pop(key, None):
                running.delete(0)
            return
        is_new = key not in self.pods
        running = self.pods.setdefault(key, RunningPod(self, pod))
        if "deletionTimestamp" in pod["metadata"] and running.node not in self.cut_off:
            running.delete(pod["metadata"]["deletionGracePeriodSeconds"])
        if is_new:
            running.thread.start()


def _key(pod: Object) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["name"]
