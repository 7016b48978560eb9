"""How long it takes to submit many cells to Slurm, and how many calls the controller gets.

    python benchmarks/slurm_submit.py [CELLS]

It starts the cluster of tools/slurm_cluster.py with its partition down, so that no job competes for the CPU.
"""

import json
import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

RUNS = 3
Cluster = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "slurm_cluster.py"))["Cluster"]


def calls(cluster: Any) -> Counter[str]:
    """By kind, as the controller counts them, without the call that asks for the count."""
    counted = re.findall(r"(REQUEST_\w+) +\( *\d+\) count:(\d+)", cluster.ask("sdiag"))
    return Counter({kind: int(count) for kind, count in counted if kind != "REQUEST_STATS_INFO"})


def measure(cells: int) -> tuple[float, Counter[str]]:
    with Cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        matrix = {"hardware": ["a100", "h100"], "n": list(range(cells // 2))}
        spec = {"backend": "host", "matrix": matrix, "suites": {"unit": "true"}}
        Path(folder, "matrix.yaml").write_text(json.dumps(spec))
        cluster.ask("scontrol", "update", "PartitionName=main", "State=DOWN")
        env = {**os.environ, **cluster.env, "HWMATRIX_HOME": f"{folder}/.hwmatrix/home"}
        env["HWMATRIX_HISTORY"] = f"{folder}/.hwmatrix/history.db"
        command = [sys.executable, "-m", "orchestrator", "run", "--on", "slurm", "--detach"]
        before, started = calls(cluster), time.monotonic()
        subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
        seconds, made = time.monotonic() - started, calls(cluster) - before
        assert len(cluster.ask("squeue", "--noheader", "--array").splitlines()) == cells // 2 * 2
        return seconds, made


def main() -> None:
    cells = int(sys.argv[1]) if sys.argv[1:] else 1000
    measured = [measure(cells) for _ in range(RUNS)]
    made = measured[-1][1]
    print(f"{cells} cells: {statistics.median(seconds for seconds, _ in measured):.2f} s (median of {RUNS})")
    print(f"{made.total()} calls to the controller:", dict(made))


if __name__ == "__main__":
    main()
