"""What the comparisons share: a scratch project, and timing contenders in turn."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator.backends.docker.layout import PARENT

TOOLS = Path(sys.executable).parent


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Bench:
    """A project with a home and locks of its own."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "project"
        self.root.mkdir(parents=True)
        self.out = folder / "out"
        self.env = {**os.environ, "HWMATRIX_HOME": str(folder / "home"), "HWMATRIX_LOCK_DIR": str(folder / "locks")}
        self.env["HWMATRIX_HISTORY"] = str(folder / "home" / "history.db")
        self.env["PATH"] = f"{TOOLS}{os.pathsep}{self.env['PATH']}"
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)

    def write(self, name: str, content: object) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def time(self, command: str) -> Cost:
        log = self.root.parent / "log"
        with log.open("w") as file:
            began = time.perf_counter()
            process = subprocess.Popen(command, shell=True, cwd=self.root, env=self.env, stdout=file, stderr=file)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
        if status:
            raise SystemExit(f"{command} failed:\n{log.read_text()[-3000:]}")
        return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)

    def seconds(self, command: str) -> float:
        return self.time(command).seconds

    def output(self, command: str) -> str:
        done = subprocess.run(command, shell=True, cwd=self.root, env=self.env, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def use_bootstrap_base(self) -> str:
        self.env["HWMATRIX_BASE_IMAGE"] = base = self.output("hwmatrix images bootstrap").split()[-1]
        return base

    def image(self) -> str:
        """Builds the images, and names the first cell's."""
        return self.output("hwmatrix images build").split()[0]

    def parent_of(self, image: str) -> str:
        return self.output(f"docker inspect -f '{{{{index .Config.Labels \"{PARENT}\"}}}}' {image}").strip()


def in_turn(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Medians. Each round runs every contender, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            times[name].append(contender())
    return {name: statistics.median(each) for name, each in times.items()}


def tell(what: str, ours: float, theirs: float, target: float | None, unit: str = "s") -> None:
    ratio = ours / theirs
    verdict = "" if target is None else f"  target {target:.2f}: {'met' if ratio <= target else 'MISSED'}"
    print(f"{what:<58} {ours:8.2f} {unit:<2} / {theirs:8.2f} {unit:<2} = {ratio:5.2f}{verdict}", flush=True)
