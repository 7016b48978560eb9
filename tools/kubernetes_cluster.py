"""A real Kubernetes control plane on this machine's loopback, with stand-in nodes, to try `--on kubernetes`.

    python tools/kubernetes_cluster.py

It needs conda-forge's etcd and kubernetes-server, Debian's docker-registry, openssl and a Docker engine. It keeps
everything in one folder, and runs until Ctrl-C. No kubelet is started: `stand_in_node/` runs pods as containers.
"""

import json
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import requests
import yaml
from stand_in_node.api import Admin, Object
from stand_in_node.nodes import StandInNodes

from orchestrator.executors.kubernetes.cluster.rights import ROLE

#: By node: its GPUs' model, as NVIDIA's labeller spells it, and their number.
NODES = {"a1": ("NVIDIA-A100-SXM4-80GB", 2), "a2": ("NVIDIA-A100-SXM4-80GB", 2), "h1": ("NVIDIA-H100-80GB-HBM3", 2)}
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "docker-registry", "openssl")
NAMESPACE = "ci"
#: Both have the shipped Role and no more, but `developer` may also list nodes.
USERS = ("developer", "tenant")

_CONTROLLERS = "job,garbagecollector,serviceaccount,ttl-after-finished,resourcequota,namespace"
_RBAC = "rbac.authorization.k8s.io"


class Cluster:
    """Clients reach it through the variables in `env`. `network` is the engine's, for pods.

    With `images`, the registry keeps its layers there, so that the next cluster need not be sent the base again.
    """

    def __init__(self, *, network: str = "bridge", with_nodes: bool = True, images: Path | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hwmatrix-kubernetes-"))
        self._etcd, self._peer, self._port, self._registry = _free_ports(4)
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        self._certificate, self._key = self.folder / "loopback.crt", self.folder / "loopback.key"
        self._tokens = {user: secrets.token_hex(16) for user in ("admin", *USERS)}
        self._server = f"https://127.0.0.1:{self._port}"
        self._images = images or self.folder / "registry"
        self._with_nodes = with_nodes
        self.admin = Admin(self._server, self._tokens["admin"], self._certificate)
        self.nodes = StandInNodes(self.admin, self.folder / "pods", self._certificate, self._key, network)
        self.env = {"KUBECONFIG": self.kubeconfig("developer"), "HWMATRIX_REGISTRY": f"127.0.0.1:{self._registry}/ci"}

    def __enter__(self) -> "Cluster":
        try:
            self._configure()
            self._start_etcd()
            self._start("docker-registry", "serve", str(self.folder / "registry.yaml"))
            self.start_api_server()
            common = ("--kubeconfig", self.kubeconfig("admin"), "--secure-port=0", "--leader-elect=false")
            self._start("kube-scheduler", *common)
            self._start("kube-controller-manager", *common, f"--controllers={_CONTROLLERS}", "--kube-api-qps=100")
            self.add_namespace(NAMESPACE)
            self._let_list_nodes("developer")
            self.nodes.register(NODES)
            if self._with_nodes:
                self.nodes.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.nodes.stop()
        for name in reversed(list(self._daemons)):
            self.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def kubeconfig(self, user: str) -> str:
        return str(self.folder / f"{user}.kubeconfig")

    def add_namespace(self, name: str, labels: dict[str, str] | None = None) -> None:
        """With the shipped Role for both users."""
        self.admin.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.admin.call("POST", f"/apis/{_RBAC}/v1/namespaces/{name}/roles", yaml.safe_load(ROLE.read_text()))
        self.admin.call("POST", f"/apis/{_RBAC}/v1/namespaces/{name}/rolebindings", _binding("Role", "hwmatrix", USERS))
        self._wait_for(lambda: self.admin.items(f"/api/v1/namespaces/{name}/serviceaccounts"), "a service account")

    def start_api_server(self) -> None:
        self._start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd}",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self._port}"),
            *(f"--tls-cert-file={self._certificate}", f"--tls-private-key-file={self._key}"),
            *(f"--kubelet-client-certificate={self._certificate}", f"--kubelet-client-key={self._key}"),
            *(f"--service-account-key-file={self._key}", f"--service-account-signing-key-file={self._key}"),
            *("--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.99.0.0/24"),
            *(f"--token-auth-file={self.folder}/tokens.csv", "--authorization-mode=RBAC"),
            *("--endpoint-reconciler-type=none", "--kubelet-preferred-address-types=InternalIP"),
        )
        self._wait_for(lambda: self.admin.text("/readyz") == "ok", "the API server")

    def stop(self, name: str) -> None:
        """As a power cut would."""
        daemon = self._daemons.pop(name)
        daemon.kill()
        daemon.wait()

    def _start_etcd(self) -> None:
        clients, peers = f"http://127.0.0.1:{self._etcd}", f"http://127.0.0.1:{self._peer}"
        self._start(
            "etcd",
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            *(f"--initial-cluster=default={peers}", "--data-dir=etcd", "--unsafe-no-fsync"),
        )

    def _start(self, program: str, *words: str) -> None:
        with (self.folder / f"{program}.log").open("ab") as log:
            self._daemons[program] = subprocess.Popen(
                [program, *words],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _wait_for(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + 180
        while True:
            with suppress(requests.RequestException):
                if condition():
                    return
            if time.monotonic() > deadline or any(daemon.poll() is not None for daemon in self._daemons.values()):
                logs = (f"{log.name}:\n{log.read_text()[-1500:]}" for log in self.folder.glob("*.log"))
                raise TimeoutError("\n".join([f"gave up waiting for {what}", *logs]))
            time.sleep(0.2)

    def _let_list_nodes(self, user: str) -> None:
        rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]
        self.admin.call("POST", f"/apis/{_RBAC}/v1/clusterroles", {"metadata": {"name": "nodes"}, "rules": rules})
        self.admin.call("POST", f"/apis/{_RBAC}/v1/clusterrolebindings", _binding("ClusterRole", "nodes", (user,)))

    def _configure(self) -> None:
        """One key serves the API server, its service accounts and the nodes."""
        subject = ("-subj", "/CN=hwmatrix", "-addext", "subjectAltName=IP:127.0.0.1")
        files = ("-keyout", str(self._key), "-out", str(self._certificate))
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "30", *subject, *files]
        subprocess.run(request, check=True, capture_output=True)
        lines = []
        for user, token in self._tokens.items():
            lines.append(f"{token},{user},{user},{'system:masters' if user == 'admin' else 'users'}\n")
            server = {"server": self._server, "certificate-authority": str(self._certificate)}
            kubeconfig = {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "loopback",
                "clusters": [{"name": "loopback", "cluster": server}],
                "users": [{"name": user, "user": {"token": token}}],
                "contexts": [
                    {"name": "loopback", "context": {"cluster": "loopback", "user": user, "namespace": NAMESPACE}}
                ],
            }
            Path(self.kubeconfig(user)).write_text(json.dumps(kubeconfig))
        (self.folder / "tokens.csv").write_text("".join(lines))
        registry = {
            "version": 0.1,
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(self._images)}},
            "http": {"addr": f"127.0.0.1:{self._registry}"},
        }
        (self.folder / "registry.yaml").write_text(json.dumps(registry))


def _binding(kind: str, name: str, users: tuple[str, ...]) -> Object:
    return {
        "metadata": {"name": name},
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
        "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": user} for user in users],
    }


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def main() -> None:
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        sys.exit(f"{', '.join(missing)} not found; see 'A cluster to try it on' in docs/reference/kubernetes.md")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Cluster() as cluster:
        for node, (model, count) in NODES.items():
            print(f"{node}  {count} x {model}")
        exports = " ".join(f"{name}={value}" for name, value in cluster.env.items())
        print(f"\nIn another shell:\n  export {exports}\nFor all rights: KUBECONFIG={cluster.kubeconfig('admin')}")
        print("Ctrl-C stops it.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
