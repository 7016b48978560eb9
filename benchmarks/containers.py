"""The comparisons that need a Docker engine."""

import itertools
import json
import shlex
import subprocess
import time
from functools import partial
from pathlib import Path

from harness import Bench, in_turn, tell

from orchestrator.backends.docker.layout import UV_VOLUME
from orchestrator.project import open_project

CELLS = 100
FLAGS = "--rm --init -e NVIDIA_VISIBLE_DEVICES=void"
NOXFILE = """
import nox
@nox.session(python=False)
@nox.parametrize("n", range({cells}))
def cell(session, n):
    session.run(*{words!r}, external=True)
"""
TOX_INI = """
[tox]
env_list = c{{1-{cells}}}
skipsdist = true
[testenv]
skip_install = true
allowlist_externals = docker
pass_env = DOCKER_*
commands = {command}
"""


def trivial(bench: Bench) -> None:
    xargs = f"seq {CELLS} | xargs -P2 -I% {_trivial_cells(bench)}"
    _against(bench, {"xargs -P2 docker run": xargs}, rounds=3, target=1.0)


def runners(bench: Bench) -> None:
    command = _trivial_cells(bench)
    bench.write("noxfile.py", NOXFILE.format(cells=CELLS, words=shlex.split(command)))
    bench.write("tox.ini", TOX_INI.format(cells=CELLS, command=command))
    bench.time("VIRTUALENV_NO_SEED=1 tox -p 2 --notest")
    peers = ("tox -p 2", "nox -j 2 --allow-parallel", "nox -j 2")
    _against(bench, {peer: peer for peer in peers}, rounds=2, target=0.8)


def _trivial_cells(bench: Bench) -> str:
    """Writes their matrix, and gives the `docker run` that does the work of one."""
    bench.use_bootstrap_base()
    bench.write("matrix.yaml", {"matrix": {"n": list(range(CELLS))}, "suites": {"unit": "true"}})
    bench.write(".gitignore", "noxfile.py\ntox.ini\n.tox\n")
    bench.output("git init")
    return f"docker run {FLAGS} {bench.image()} bash -eo pipefail -c true"


def _against(bench: Bench, peers: dict[str, str], rounds: int, target: float) -> None:
    commands = {"hwmatrix": f"hwmatrix run -j 2 --out {bench.out}", **peers}
    times = in_turn({name: partial(bench.seconds, each) for name, each in commands.items()}, rounds)
    for name in peers:
        tell(f"{CELLS} trivial cells / {name}", times["hwmatrix"], times[name], target)


def edit(bench: Bench) -> None:
    """Each side runs until the test writes down the time."""
    bench.use_bootstrap_base()
    bench.write("matrix.yaml", {"suites": {"unit": "pytest -s"}})
    edits = itertools.count()

    def edit_test() -> None:
        bench.write("test_it.py", f"import time\ndef test_it(): print('\\nat', time.time(), {next(edits)})")

    def until_first_test(command: str, *, edited: bool) -> float:
        if edited:
            edit_test()
        began = time.time()
        return float(bench.output(f"{command} 2>&1").split("at ")[-1].split()[0]) - began

    def until_first_cell() -> float:
        began = time.time()
        results = json.loads(bench.output(f"hwmatrix run --json --out {bench.out}"))
        return float(results["cells"][0]["attempts"][0]["started"]) - began

    edit_test()
    # Later edits supersede the source layer, so the bare run gets the one below it.
    image = bench.parent_of(bench.image())
    bare = f"docker run --rm --init -v {bench.root}:/src:ro -w /src {image} pytest -s -p no:cacheprovider"
    ours = f"hwmatrix run --out {bench.out} 2>&1 | grep '| at '"
    contenders = {
        "ours": partial(until_first_test, ours, edited=True),
        "warm": partial(until_first_cell),
        "bare": partial(until_first_test, bare, edited=True),
    }
    times = in_turn(contenders, 21)
    tell("an edit, to the first test / docker run", times["ours"], times["bare"], 2.0)
    tell("a warm run, to the first cell / one second", times["warm"], 1.0, 1.0)


def cold(bench: Bench) -> None:
    """This repository's CPU images but PyTorch's. It empties the download cache of hwmatrix on this engine."""
    base = bench.use_bootstrap_base()
    file, selection = Path(__file__).parents[1] / "matrix.yaml", "cpu L0 and framework != pytorch"
    # The copy has no source, and a constraint that gives its layers names of their own.
    bench.write("matrix.yaml", file.read_text())
    bench.write("constraints.txt", f"unused=={time.time_ns()}")
    bench.env["UV_CONSTRAINT"] = str(bench.root / "constraints.txt")
    bench.output(f"docker volume rm -f {UV_VOLUME}")
    ours = bench.time(f"hwmatrix images build -j 2 {shlex.quote(selection)}").seconds
    made = bench.output(f"docker images -q --filter label=hwmatrix.checkout={bench.root}").split()
    subprocess.run(["docker", "rmi", "-f", *made], capture_output=True)

    certificates = bench.env.get("PIP_CERT") or bench.env.get("SSL_CERT_FILE") or "/etc/ssl/certs/ca-certificates.crt"
    bench.write("ca.pem", Path(certificates).read_text())
    cells = open_project(file).select([selection]).cells
    for number, cell in enumerate(cells):
        packages = shlex.join(["pytest", *cell.builds[0].requirements])
        steps = f"FROM {base}\nCOPY ca.pem /\nRUN pip install --no-cache-dir --cert /ca.pem {packages}\n"
        bench.write(f"Dockerfile.{number}", steps)
    build = "DOCKER_BUILDKIT=0 docker build --no-cache --network host -t hwmatrix-bench:% -f Dockerfile.% ."
    theirs = bench.time(f"seq 0 {len(cells) - 1} | xargs -P2 -I% env {build}").seconds
    bench.output("docker rmi " + " ".join(f"hwmatrix-bench:{number}" for number in range(len(cells))))
    tell(f"cold build of {len(cells)} images / Dockerfiles with pip", ours, theirs, 0.5)
