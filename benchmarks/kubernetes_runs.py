"""Large runs on the cluster of tools/kubernetes_cluster.py.

    python benchmarks/kubernetes_runs.py submit [CELLS]    the time to submit, and the calls to follow
    python benchmarks/kubernetes_runs.py faults [CELLS]    verdicts under evictions, deletions and a restarted server

The images are built on the base that `hwmatrix images bootstrap` makes, unless HWMATRIX_BASE_IMAGE names another.
"""

import json
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
from kubernetes_cluster import Cluster

RUNS = 3
FOLLOW_SECONDS = 30
MOST_HITS = 3
#: Keeps the base's layers from one measurement to the next.
IMAGES = Path(tempfile.gettempdir(), f"hwmatrix-benchmark-registry-{os.getuid()}")


def start(cluster: Cluster, folder: Path, *words: str) -> "subprocess.Popen[bytes]":
    env = {"HWMATRIX_BASE_IMAGE": "hwmatrix-bootstrap:bookworm", **os.environ, **cluster.env}
    env["HWMATRIX_HISTORY"] = str(folder / ".hwmatrix" / "history.db")
    command = [sys.executable, "-m", "orchestrator", "run", *words]
    return subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def write_matrix(folder: Path, cells: int, run: str) -> None:
    matrix = {"hardware": ["a100", "h100"], "n": list(range(cells // 2))}
    spec = {"matrix": matrix, "defaults": {"retry": {"attempts": 6}}, "suites": {"unit": run}}
    (folder / "matrix.yaml").write_text(json.dumps(spec))


def left_on(cluster: Cluster) -> int:
    paths = ("/apis/batch/v1/jobs", "/api/v1/pods", "/api/v1/secrets", "/api/v1/configmaps")
    return sum(len(cluster.admin.items(path, labelSelector="hwmatrix/run")) for path in paths)


def calls_in(out: Path) -> Counter[str]:
    """By method and kind, from the debug log, which has a line for each."""
    lines = re.findall(r" (GET|POST|DELETE) \S*/(\w+)( \(watch\))?: \d+$", (out / "debug.log").read_text(), re.M)
    return Counter(f"{method} {kind}{watch}" for method, kind, watch in lines)


def cpu_of_children() -> float:
    """Of those that have ended."""
    times = os.times()
    return times.children_user + times.children_system


def submit(cells: int) -> None:
    """No pod starts, so that none competes for the CPU. The control plane does."""
    seconds = []
    for _ in range(RUNS):
        with Cluster(with_nodes=False, images=IMAGES) as cluster, tempfile.TemporaryDirectory() as name:
            folder, out = Path(name), Path(name, ".hwmatrix", "out")
            write_matrix(folder, cells, "true")
            assert start(cluster, folder, "--on", "kubernetes", "--detach", "a100-n0-unit").wait() == 0  # It builds.
            began, used = time.monotonic(), cpu_of_children()
            assert start(cluster, folder, "--on", "kubernetes", "--detach", "--out", str(out)).wait() == 0
            seconds.append(time.monotonic() - began)
            print(f"hwmatrix itself used {cpu_of_children() - used:.1f} s of CPU", flush=True)
            assert len(cluster.admin.items("/apis/batch/v1/jobs")) == cells + 1
            if len(seconds) == RUNS:
                print(
                    f"{cells} cells: {statistics.median(seconds):.1f} s, the median of", *map("{:.1f}".format, seconds)
                )
                print("to submit:", dict(calls_in(out)))
                (out / "debug.log").unlink()
                follower = start(cluster, folder, "--attach", str(out))
                time.sleep(FOLLOW_SECONDS)
                print(f"to follow for {FOLLOW_SECONDS} s:", dict(calls_in(out)))
                follower.send_signal(signal.SIGKILL)
                follower.wait()


def cell_of(pod: dict[str, Any]) -> str:
    return str(json.loads(pod["metadata"]["annotations"]["hwmatrix/job"])["env"]["HWMATRIX_CELL"])


def disturb(cluster: Cluster, chance: random.Random, hits: Counter[str]) -> str | None:
    """`hits` counts by cell, so that none is made to use up its attempts, however slow the machine is."""
    pods = cluster.admin.items(
        "/api/v1/pods", fieldSelector="spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
    )
    pods = [pod for pod in pods if hits[cell_of(pod)] < MOST_HITS]
    if not pods:
        return None
    pod = chance.choice(pods)
    hits[cell_of(pod)] += 1
    name = pod["metadata"]["name"]
    path, fault = f"/api/v1/namespaces/ci/pods/{name}", chance.choice(["evicted", "deleted", "deleted at once"])
    if fault == "evicted":
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        cluster.admin.call("POST", f"{path}/eviction", eviction)
    else:
        cluster.admin.call("DELETE", path, {"gracePeriodSeconds": 0} if fault == "deleted at once" else {})
    return fault


def faults(cells: int) -> None:
    """Every tenth cell is broken. Exits 1 if any verdict is wrong, or if anything is left."""
    with Cluster(network="none", images=IMAGES) as cluster, tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name, ".hwmatrix", "out")
        write_matrix(folder, cells, "sleep 1; [ $((MATRIX_N % 10)) != 7 ]")
        began, done, chance = time.monotonic(), Counter[str | None](), random.Random(1)
        hits, restart_after = Counter[str](), [5, 20]
        run = start(cluster, folder, "--on", "kubernetes", "--out", str(out))
        while run.poll() is None:
            time.sleep(4)
            with suppress(requests.RequestException):
                done[disturb(cluster, chance, hits)] += 1
            if restart_after and hits.total() >= restart_after[0]:
                del restart_after[0]
                cluster.stop("kube-apiserver")
                cluster.start_api_server()
                done["API server restarted"] += 1
        del done[None]
        results, left = json.loads((out / "results.json").read_text())["cells"], left_on(cluster)
        print(f"{len(results)} cells in {time.monotonic() - began:.0f} s, exit {run.returncode}; faults:", dict(done))
        print("statuses:", dict(Counter(cell["status"] for cell in results)))
        print("attempts:", dict(Counter(attempt["cause"] for cell in results for attempt in cell["attempts"])))
        expected = {True: ("failed",), False: ("passed", "flaky")}
        wrong = [cell for cell in results if cell["status"] not in expected[int(cell["axes"]["n"]) % 10 == 7]]
        print("wrong verdicts:", [(cell["id"], cell["reason"]) for cell in wrong], f"objects left: {left}")
    sys.exit(bool(wrong or left))


if __name__ == "__main__":
    if sys.argv[1:2] == ["faults"]:
        faults(int(sys.argv[2]) if sys.argv[2:] else 200)
    else:
        submit(int(sys.argv[2]) if sys.argv[2:] else 1000)
