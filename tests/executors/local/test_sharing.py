"""Scheduling and leases in whole runs, judged by what the cells themselves wrote down."""

import json
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
from support import needs
from support.project import Project
from support.runs import by_suite, write_inventory, write_matrix

RECORD = (
    'note() { echo "$1 $$ $RUN {{suite}} $CUDA_VISIBLE_DEVICES" >> "$RECORDS"; }; '
    "trap 'note end' EXIT; note start; sleep 0.1"
)
KINDS = {
    "quarter": {"gpus": 0.25},
    "half": {"gpus": 0.5},
    "one": {"gpus": 1},
    "two": {"gpus": 2},
    "four": {"gpus": 4},
    "all": {"gpus": "all"},
    "none": {"gpus": 0},
    "exclusive": {"gpus": 2, "exclusive": True},
}


def start_order(cells):
    return [name for name, _ in sorted(by_suite(cells).items(), key=lambda item: item[1]["attempts"][0]["started"])]


def test_the_durations_of_one_run_order_the_next(project):
    write_inventory(project, "a100", "a100")
    suites = {"short": "true", "long": "sleep 1", "wide": {"run": "true", "gpus": 2}}
    write_matrix(project, suites, matrix={"hardware": "a100"})
    assert start_order(project.run("-j", "1")) == ["wide", "short", "long"]
    assert start_order(project.run("-j", "1")) == ["wide", "long", "short"]


def test_a_slow_prepare_holds_no_gpu_and_no_other_cell(project, tmp_path):
    write_inventory(project, "a100")
    flag = tmp_path / "ran"
    waits = {"prepare": f"timeout 60 sh -c 'until [ -e {flag} ]; do sleep 0.1; done'", "run": "true"}
    write_matrix(project, {"waits": waits, "ready": f"touch {flag}"}, matrix={"hardware": "a100"})
    assert start_order(project.run()) == ["ready", "waits"]


def test_a_waiting_cell_says_who_holds_its_gpu(project, tmp_path):
    write_inventory(project, "a100")
    flag = tmp_path / "release"
    suites = {"holder": f"echo holding; until [ -e {flag} ]; do sleep 0.1; done", "waiter": "true"}
    write_matrix(project, suites, matrix={"hardware": "a100"}, timeout="60s")
    with project.start("run", "holder") as holder:
        next(line for line in holder.stderr if "holding" in line)
        with project.start("run", "waiter") as waiter:
            line = next(line for line in waiter.stderr if line.startswith("waiting"))
            flag.touch()
            waiter.communicate()
        holder.communicate()
    assert (holder.returncode, waiter.returncode) == (0, 0)
    assert "a100-holder" in line
    assert str(holder.pid) in line


@pytest.fixture
def open_folder():
    """Unlike pytest's own, one that another user can enter."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


def as_nobody(folder):
    """Keeps the right to read, since the interpreter may lie in root's home, but none to write or to own."""
    if os.geteuid() != 0:
        needs.missing("root, to act as a second user")
    home = folder / "nobody"
    home.mkdir()
    shutil.chown(home, "nobody")
    reads = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    words = [needs.program("setpriv"), "--reuid=nobody", "--regid=nogroup", "--clear-groups", *reads]
    return words, {"HOME": home, "HWMATRIX_HOME": home, "HWMATRIX_HISTORY": home, "TMPDIR": home}


def test_four_runs_share_eight_gpus_while_one_is_killed(open_folder):
    records = open_folder / "records"
    records.touch()
    records.chmod(0o666)
    project = Project(open_folder / "project", {"RECORDS": records, "HWMATRIX_LOCK_DIR": open_folder / "locks"})
    write_inventory(project, *["a100"] * 8)
    kinds = random.Random(0).choices(list(KINDS), weights=[20, 20, 30, 12, 6, 3, 5, 4], k=100)
    rules = [
        {"when": f"n = {','.join(str(n) for n, kind in enumerate(kinds) if kind == name)}", **settings}
        for name, settings in KINDS.items()
    ]
    record = RECORD.replace("{{suite}}", "$MATRIX_N")
    write_matrix(project, {"unit": record}, matrix={"hardware": "a100", "n": list(range(100))}, rules=rules)
    prefix, variables = as_nobody(open_folder)
    runs = [project.start("run", "--out", open_folder / f"out{n}", env={"RUN": n}) for n in range(3)]
    runs.append(project.start("run", "--out", open_folder / "out3", env={"RUN": 3, **variables}, prefix=prefix))
    try:
        while sum(line.split()[2] == "0" for line in records.read_text().splitlines()) < 61 and runs[0].poll() is None:
            time.sleep(0.02)
        runs[0].send_signal(signal.SIGKILL)
        outputs = [run.communicate(timeout=600) for run in runs]
    finally:
        for run in runs:
            run.kill()
    assert [run.returncode for run in runs] == [-signal.SIGKILL, 0, 0, 0], outputs
    for number in (1, 2, 3):
        cells = json.loads((open_folder / f"out{number}" / "results.json").read_text())["cells"]
        assert Counter(cell["status"] for cell in cells) == {"passed": 100}
    assert most_at_once(records.read_text().splitlines(), kinds) > 2


def most_at_once(lines, kinds):
    """Replays the records, insisting at every start that no GPU is over-booked and no exclusive cell has company."""
    ended = {tuple(line.split()[1:4]) for line in lines if line.startswith("end")}
    running, most = {}, 0
    for event, pid, run, number, *devices in map(str.split, lines):
        key = (pid, run, number)
        if event == "end":
            running.pop(key, None)
            continue
        kind, gpus = KINDS[kinds[int(number)]], [gpu for word in devices for gpu in word.split(",") if "GPU" in gpu]
        assert len(gpus) == (8 if kind["gpus"] == "all" else -(-kind["gpus"] // 1))
        running[key] = kind, gpus
        load = Counter()
        for other, held in running.values():
            load.update(dict.fromkeys(held, 1 if other["gpus"] == "all" else min(1, other["gpus"])))
        assert max(load.values(), default=0) <= 1, running
        assert len(running) == 1 or not any(other.get("exclusive") for other, _ in running.values()), running
        most = max(most, len(running))
        if key not in ended:
            assert run == "0"
            del running[key]
    return most
