"""A run that only takes leases: `python lease_worker.py TASK RUN_ID UID`."""

import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Need, Pool, hold_run

MACHINE = Machine(tuple(Gpu(id=f"G{number}", hardware="a100", vendor="nvidia") for number in range(8)), cpus=16)
CELLS = 130


def wait_for(request):
    for _ in range(60_000):
        if lease := request.poll():
            return lease
        time.sleep(0.005)
    raise TimeoutError(request.blockers())


def hold(run_id, hand_down=False):
    lease = wait_for(Pool(MACHINE, run_id).request(Need("a100", "all"), f"{run_id}-cell"))
    if hand_down:
        subprocess.Popen(["cat"], pass_fds=lease.descriptors)
    print("held", flush=True)
    time.sleep(600)


def take(run_id):
    dead = []
    request = Pool(MACHINE, run_id, dead.append).request(Need("a100", 1), f"{run_id}-cell")
    if not (lease := request.poll()):
        print(request.blockers(), flush=True)
        lease = wait_for(request)
    lease.release()
    print("dead runs:", dead)


def churn(run_id):
    """Each cell prints what it held and when, by the machine's one clock."""
    pool, dice = Pool(MACHINE, run_id), random.Random(run_id)
    sizes = [0, 0.25, 0.25, 0.5, 0.5, 1, 1, 1, 1, 2, 2, 4, "all"]
    needs = [Need("a100", dice.choice(sizes), dice.random() < 0.04, dice.choice([None, 2, 6])) for _ in range(CELLS)]

    def run_cell(need):
        lease = wait_for(pool.request(need, f"{run_id}-cell"))
        start = time.monotonic()
        time.sleep(0.005)
        share = 1 if need.gpus == "all" else min(need.gpus, 1)
        held = {"gpus": [gpu.id for gpu in lease.gpus], "share": share, "cpus": need.cpus, "exclusive": need.exclusive}
        os.write(1, json.dumps({"run": run_id, "start": start, "end": time.monotonic(), **held}).encode() + b"\n")
        lease.release()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(run_cell, needs))


if __name__ == "__main__":
    task, run_id, uid = sys.argv[1:]
    # After the imports, since the other user may not be able to read this Python.
    os.setuid(int(uid))
    with hold_run(run_id):
        {"hold": hold, "hand-down": lambda run_id: hold(run_id, True), "take": take, "churn": churn}[task](run_id)
