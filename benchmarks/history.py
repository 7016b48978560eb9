"""Time the history store with months of nightlies, and with ten times as many.

python benchmarks/history.py [NIGHTS ...]
"""

import random
import resource
import sqlite3
import sys
import tempfile
from pathlib import Path

from harness import Bench
from nightlies import DAY, START, Commits, cell_result, failed_test, nightly

from orchestrator.history.store.adding import Adder
from orchestrator.history.store.database import Database, empty_store, insert
from orchestrator.history.store.packing import pack_set, pack_times, test_set
from orchestrator.results.record import CellResult, Results, TestResult
from orchestrator.results.store import save

HARDWARE = ("v100", "t4", "a100", "l4", "h100")
VARIANTS = 20
TESTS = 2000
CARDS = 8
ROUNDS = 3
#: Of the tests. Each has a rate of its own, from 1 in 1,000 to 1 in 5.
FLAKY_SHARE = 0.04


class Fleet:
    """Each night one test comes and one goes, each kind of hardware skips its own tests, and flakes fail anywhere."""

    def __init__(self, nights: int) -> None:
        self.random = random.Random(0)
        self.names = [f"tests/test_{n // 50}.py::test_case[{n}-float16]" for n in range(TESTS + nights + 1)]
        self.seconds = [self.random.lognormvariate(-3, 2) for _ in self.names]
        flaky = self.random.sample(range(len(self.names)), int(FLAKY_SHARE * len(self.names)))
        self.rates = {number: 10 ** self.random.uniform(-3, -0.7) for number in flaky}
        self.cells = [(hardware, f"{hardware}-n{n}-unit") for hardware in HARDWARE for n in range(VARIANTS)]

    def tests(self, night: int, hardware: str) -> tuple[list[int], list[int]]:
        """Those that run, and those that are skipped."""
        numbers, kind = range(night, night + TESTS), HARDWARE.index(hardware)
        return [n for n in numbers if n % 40 != kind], [n for n in numbers if n % 40 == kind]

    def times(self, numbers: list[int]) -> list[float]:
        return [self.seconds[number] * self.random.uniform(0.9, 1.1) for number in numbers]

    def cell(self, night: int, hardware: str, cell: str, *, whole: bool) -> CellResult:
        """Unless it is `whole`, it has only its failures."""
        tests = {}
        if whole:
            ran, skipped = self.tests(night, hardware)
            for number, seconds in zip(ran, self.times(ran), strict=True):
                tests[number] = TestResult(id=self.names[number], status="passed", seconds=seconds)
            tests |= {number: TestResult(id=self.names[number], status="skipped") for number in skipped}
        for number, rate in self.rates.items():
            runs = night <= number < night + TESTS and number % 40 != HARDWARE.index(hardware)
            if runs and self.random.random() < rate:
                tests[number] = failed_test(self.names[number], f"AssertionError: off by {self.random.random():.3f}")
        return cell_result(cell, list(tests.values()), f"GPU-{hardware}-{self.random.randrange(CARDS)}")

    def night(self, night: int, commits: Commits, *, whole: bool) -> Results:
        return nightly(night, commits.of(night), [self.cell(night, *cell, whole=whole) for cell in self.cells])


def fill(database: Database, fleet: Fleet, commits: Commits, nights: int) -> None:
    """Failures go in as usual. Passes are written as the store would pack them, which spares millions of objects."""
    database.executemany("INSERT INTO tests VALUES (?, ?, 0)", enumerate(fleet.names, 1))
    adder = Adder(database)
    for night in range(nights):
        results = fleet.night(night, commits, whole=False)
        adder.add(results, results.cells)
        for hardware in HARDWARE:
            ran, skipped = fleet.tests(night, hardware)
            sets = [
                insert(
                    database, "test_sets", key=f"{night} {hardware} {n}", bits=pack_set(test_set([t + 1 for t in some]))
                )
                for n, some in enumerate((ran, skipped))
            ]
            these = "SELECT results.id FROM cells JOIN results ON cell = cells.id WHERE hardware = ? AND started = ?"
            which = [hardware, START + night * DAY]
            database.execute(f"UPDATE results SET ran = ?, skipped = ? WHERE id IN ({these})", [*sets, *which])
            times = pack_times(fleet.times(ran))
            database.execute(f"INSERT OR REPLACE INTO test_times SELECT id, ? FROM ({these})", [times, *which])


def cpu_seconds(bench: Bench, command: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    bench.time(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(bench: Bench, nights: int) -> None:
    fleet = Fleet(nights)
    bench.write(
        "matrix.yaml", {"matrix": {"hardware": HARDWARE, "n": [*range(VARIANTS)]}, "suites": {"unit": "pytest"}}
    )
    commits = Commits(bench.root, nights + 1)
    store = Path(bench.env["HWMATRIX_HISTORY"])
    store.parent.mkdir()
    database = empty_store()
    fill(database, fleet, commits, nights - 1)
    database.backup(sqlite3.connect(store))
    save(fleet.night(nights - 1, commits, whole=True), bench.out / "night")
    change = fleet.night(nights, commits, whole=True)
    save(change, bench.out / "change")
    failures = sum(test.status == "failed" for cell in change.cells for test in cell.tests)

    report = f"hwmatrix report {bench.out / 'change'}"
    bench.time("hwmatrix history --help")
    adding = cpu_seconds(bench, f"hwmatrix history add {bench.out / 'night'}")
    print(f"{nights} nights of {len(fleet.cells)} cells of {TESTS} tests; a change with {failures} failures")
    print(f"  {'size':<44}{store.stat().st_size / 1e6:7.1f} MB")
    print(f"  {'history add, one night':<44}{adding:7.2f} CPU s", flush=True)
    commands = {
        "history": "hwmatrix history",
        "history, one cell": f"hwmatrix history {fleet.cells[0][1]}",
        "history --json, every test": "hwmatrix history --json",
        "history --html": f"hwmatrix history --html {bench.out / 'history.html'}",
        "report, with no store": f"HWMATRIX_HISTORY={bench.out / 'none'} {report}; test $? = 1",
        "report, with standings": f"{report}; test $? = 1",
        "report --baseline": f"{report} --baseline {commits.of(nights - 1).commit}; test $? = 1",
    }
    for name, command in commands.items():
        print(f"  {name:<44}{min(cpu_seconds(bench, command) for _ in range(ROUNDS)):7.2f} CPU s", flush=True)


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or ("90", "900")):
        with tempfile.TemporaryDirectory() as folder:
            measure(Bench(Path(folder)), count)
