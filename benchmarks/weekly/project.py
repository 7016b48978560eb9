"""A git repository with FlashInfer's files and test times, and no code."""

import json
import math
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness import Bench
from recorded import by_file, load, overheads

from weekly import assumptions as given

_TEST_FILE = """\
import pytest
@pytest.mark.parametrize("n", range({count}))
def test(n, work): work({seconds}, {start_up}, {warm_up})
"""
_PYTEST_INI = "[pytest]\naddopts = -q --tb=short --import-mode=importlib -p no:cacheprovider\n"


class Row(NamedTuple):
    gpu: str
    toolkit: str


class Step(NamedTuple):
    """A test that ran."""

    test: str
    seconds: float
    fault: str | None


class Project(Bench):
    def __init__(self, folder: Path, data: Path, gpus: Iterable[str] = given.GPUS) -> None:
        super().__init__(folder)
        self.rows = [Row(gpu, toolkit) for gpu in gpus for toolkit in given.TOOLKITS]
        #: By suite, each test's seconds when the suite runs in one piece.
        self.tests: dict[str, dict[str, float]] = {suite: {} for suite in given.FOLDERS}
        self.jobs = folder / "jobs"
        self.jobs.mkdir()
        self._plans: dict[tuple[str, str], str] = {}
        self._write_tests(data)
        self.write("conftest.py", Path(__file__).with_name("stand_in.py").read_text())
        self.write("pytest.ini", _PYTEST_INI)
        self.write(".gitignore", "__pycache__\n")
        self.write(".test_durations", self.durations)
        inventory = folder / "inventory.yaml"
        inventory.write_text(json.dumps({"gpus": [{"id": f"GPU-{gpu}", "hardware": gpu} for gpu in given.GPUS]}))
        self.env |= {"HWMATRIX_INVENTORY": str(inventory), "HWMATRIX_BACKEND": "host"}
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        self.output("git init -b main && git config user.name week && git config user.email week@example.com")

    @property
    def durations(self) -> dict[str, float]:
        """The seconds of the tests of every suite."""
        return {test: each for tests in self.tests.values() for test, each in tests.items()}

    def matrix(self, *, split: bool = True, **defaults: Any) -> dict[str, Any]:
        suites: dict[str, Any] = {}
        for suite in self.tests:
            sources = [f"{root}/**/{name}" for root in given.SOURCE_ROOTS for name in given.NAMES[suite].split()]
            suites[suite] = {"run": self.pytest(suite), "paths": [*self._places(suite), *sources]}
            if split and self.chunks(suite) > 1:
                suites[suite]["split"] = f"{given.CHUNK}s"
        return {
            "matrix": {"hardware": list(dict.fromkeys(row.gpu for row in self.rows)), "toolkit": given.TOOLKITS},
            "defaults": {"install": "echo {{toolkit}}", "env": {"WEEK_JOB": {"from": "WEEK_JOB"}}, **defaults},
            "suites": suites,
            "profiles": {"pr": given.PR_PROFILE},
            "ignore_changes": given.NOT_TESTED,
        }

    def pytest(self, suite: str) -> str:
        return " ".join(["pytest", *self._places(suite)])

    def chunks(self, suite: str) -> int:
        return math.ceil(sum(self.tests[suite].values()) / given.CHUNK)

    def commit(self, changed: Iterable[str] = ()) -> None:
        for name in changed:
            file = self.root / name
            self.write(name, (file.read_text() if file.exists() else "") + "# changed\n")
        self.output("git add --all && git commit --allow-empty -m change")

    def plan(self, command: str) -> str:
        """What it prints. Only with --changed does that depend on the commit."""
        key = (command, self.output("git rev-parse HEAD") if "--changed" in command else "")
        if key not in self._plans:
            self._plans[key] = self.output(command)
        return self._plans[key]

    def begin_job(self, faults: Mapping[str, str], pace: float = 0) -> Path:
        """A folder for a job's orders, log and copy of the history. Its tests sleep for `pace` times their length."""
        folder = Path(tempfile.mkdtemp(dir=self.jobs))
        (folder / "orders.json").write_text(json.dumps({"faults": dict(faults), "pace": pace}))
        (folder / "log.jsonl").touch()
        if (history := Path(self.env["HWMATRIX_HISTORY"])).exists():
            shutil.copy(history, folder)
        return folder

    def _places(self, suite: str) -> list[str]:
        return sorted({"/".join(file.split("/")[:2]) for file in by_file(self.tests[suite])})

    def _write_tests(self, data: Path) -> None:
        recorded = load(data, "flashinfer-sm100-cuda13")
        start_up, warm_up = overheads(data, recorded)
        suites = {folder: suite for suite, folders in given.FOLDERS.items() for folder in folders.split()}
        for file, cases in by_file(recorded).items():
            whole = sum(recorded[case] for case in cases)
            count = math.ceil(whole / given.LONGEST_TEST) or 1
            times = {"seconds": whole / count, "start_up": start_up[file], "warm_up": warm_up[file]}
            self.write(file, _TEST_FILE.format(count=count, **times))
            tests = self.tests[suites.get(file.split("/")[1], "rest")]
            tests |= {f"{file}::test[{n}]": whole / count + (0 if n else warm_up[file]) for n in range(count)}


def steps_in(job: Path) -> list[Step]:
    return [Step(*json.loads(line)) for line in (job / "log.jsonl").read_text().splitlines()]
