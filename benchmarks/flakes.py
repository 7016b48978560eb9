"""Simulate nightlies with real rates of flakiness, and see which failures a baseline then takes for known.

python benchmarks/flakes.py test_results.csv

The file is FlakeFlagger's test-rerun-scripts/test_results.csv, plain or as .xz.
"""

import csv
import lzma
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace
from nightlies import Commits, cell_result, failed_test, nightly

from orchestrator.history.standings.baseline import Baseline
from orchestrator.history.standings.excuses import KNOWN
from orchestrator.history.standings.weighing import note_standings
from orchestrator.history.store.adding import Adder
from orchestrator.history.store.database import writing
from orchestrator.machine_settings import machine_settings
from orchestrator.results.record import Checkout, Results, TestResult

CHECKED_AFTER = (10, 30, 90)
REGRESSIONS = 1000
CHANGES = 20
#: Every failure has the same one, so that only the history can tell a regression from a flake.
ERROR = "AssertionError: not equal"
#: What a regressed test had been through before. Each fifth of them has one.
PASTS = ("nothing", "was broken and mended", "failed on a bad card", "flaked on a branch", "flakes with the change")
CARDS = ("GPU-0", "GPU-1", "GPU-2")


def read_rates(path: Path) -> dict[str, float]:
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as file:
        rows = [(row, int(row["NumFailingRuns"]), int(row["NumPassingRuns"])) for row in csv.DictReader(file)]
    return {f"{row['Project']}::{row['Test']}": bad / (bad + good) for row, bad, good in rows if good}


class Simulation:
    def __init__(self, root: Path, rates: dict[str, float], *, reruns: bool) -> None:
        self._root = root
        self._reruns = reruns
        self._random = random.Random(0)
        self._commits = Commits(root, max(CHECKED_AFTER))
        self._flaky = {name: rate for name, rate in rates.items() if rate}
        self._sound = self._random.sample([name for name, rate in rates.items() if not rate], REGRESSIONS)
        self._by_past = {past: self._sound[n :: len(PASTS)] for n, past in enumerate(PASTS)}

    def _run(self, night: float, source: Checkout, broken: Iterable[str] = (), card: str = CARDS[0]) -> Results:
        failing = {*broken, *(name for name, rate in self._flaky.items() if self._random.random() < rate)}
        tests = [
            failed_test(name, ERROR) if name in failing else TestResult(id=name, status="passed")
            for name in (*self._flaky, *self._sound)
        ]
        return nightly(night, source, [cell_result("a100-unit", tests, card)])

    def _add(self, *runs: Results) -> None:
        with writing() as database:
            for run in runs:
                Adder(database).add(run, run.cells)

    def night(self, night: int) -> None:
        """The last card is bad for the first week, and is then replaced."""
        source = self._commits.of(night)
        for rerun in range(1 + self._reruns):
            card = CARDS[(night + rerun) % len(CARDS)]
            broken = self._by_past["was broken and mended"] if night in (1, 2) else []
            if card == CARDS[-1] and night < 7:
                broken = broken + self._by_past["failed on a bad card"]
            self._add(
                self._run(night + rerun / 10, source, broken, card if card != CARDS[-1] or night < 7 else "GPU-3")
            )

    def check(self, nights: int) -> tuple[Counter[bool], Counter[bool]]:
        """Whether each was taken for known: the failures of flaky tests, and the regressions."""
        base = self._commits.of(nights - 1)
        branch = replace(base, commit=f"{nights:040x}", branch="other")
        change = replace(base, dirty=True, changed={"lib.py": "edited"})
        for source, past in ((branch, "flaked on a branch"), (change, "flakes with the change")):
            self._add(self._run(nights - 0.5, source, self._by_past[past]), self._run(nights - 0.4, source))
        flakes, regressions = Counter[bool](), Counter[bool]()
        baseline = Baseline(self._root, base)
        for number in range(CHANGES):
            share = REGRESSIONS // CHANGES
            results = self._run(nights - 0.3, change, self._sound[number * share : (number + 1) * share])
            note_standings(results, baseline, (), print, allow_known=False)
            for test in results.cells[0].tests:
                if test.status == "failed":
                    (flakes if test.id in self._flaky else regressions)[test.standing in KNOWN] += 1
        return flakes, regressions


def main(data: Path) -> None:
    rates = read_rates(data)
    print(f"{len(rates):,} tests, of which {sum(map(bool, rates.values()))} are flaky")
    for reruns in (False, True):
        print("each nightly is run twice" if reruns else "one run a night")
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(HWMATRIX_HISTORY=f"{folder}/history.db", HWMATRIX_HOME=f"{folder}/home")
            machine_settings.cache_clear()
            simulation = Simulation(Path(folder), rates, reruns=reruns)
            for night in range(max(CHECKED_AFTER)):
                simulation.night(night)
                if night + 1 in CHECKED_AFTER:
                    flakes, regressions = simulation.check(night + 1)
                    print(
                        f"  after {night + 1} nights: {flakes[True] / flakes.total():.1%} of {flakes.total():,} flaky"
                        f" failures are known, and {regressions[True]} of {regressions.total():,} regressions",
                        flush=True,
                    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]))
