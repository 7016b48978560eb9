"""Compare `split` with pytest-split, on the recorded times of real suites.

python benchmarks/splitting.py DATA [NAME ...]

recorded.py says what DATA holds.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness import Bench, in_turn, tell
from pytest_split.algorithms import Algorithms
from recorded import Seconds, by_file, load, overheads

from orchestrator.agent.plugin.hwmatrix_pytest.dealing import Deal
from orchestrator.plan.cuts import Times, cut_into
from orchestrator.results.record import FORMAT, Attempt, CellResult, Plan, Results, TestResult
from orchestrator.results.store import save

CHUNKS = 8
_RENAMINGS = 25


class Item(NamedTuple):
    """All that pytest-split reads of a test."""

    nodeid: str


def sbi(options: argparse.Namespace) -> None:
    """Planned from month-old times, and scored by today's."""
    old, new = load(options.data, "sbi-month-earlier"), load(options.data, "sbi")
    bound = max(sum(new.values()) / CHUNKS, *new.values())
    ours = _longest(_ours(old, new), new)
    tell("sbi / lower bound", ours, bound, 1.10)
    for method in Algorithms.names():
        tell(f"sbi / pytest-split, {method}", ours, _longest(_theirs(method, old, new), new), 1.0)
    # Which tests share a chunk depends on hashes of their names, and so does how their drifts add up.
    by_name = []
    for number in range(_RENAMINGS):
        old_there, new_there = ({f"{number}/{test}": each for test, each in times.items()} for times in (old, new))
        by_name.append(_longest(_ours(old_there, new_there), new_there))
    for label, pick in (("best", min), ("median", statistics.median), ("worst", max)):
        tell(f"the same in {_RENAMINGS} other folders, {label} / lower bound", pick(by_name), bound, None)


def flashinfer(options: argparse.Namespace) -> None:
    """A chunk pays the start-up and warm-up of each file that it touches. The bound pays each once."""
    seconds = load(options.data, "flashinfer-sm100-cuda13")
    start_up, warm_up = overheads(options.data, seconds)
    overhead = {file: start_up[file] + warm_up[file] for file in warm_up}
    bound = (sum(seconds.values()) + sum(overhead.values())) / CHUNKS
    # A run records a file's warm-up in the time of its first test, and its start-up nowhere.
    recorded = dict(seconds)
    for file, tests in by_file(seconds).items():
        recorded[tests[0]] += warm_up[file]
    for label, known in (("as recorded", recorded), ("warm-ups unknown", seconds)):
        tell(f"FlashInfer, {label} / lower bound", _longest(_ours(known, seconds), seconds, overhead), bound, 1.10)
    for method in Algorithms.names():
        theirs = _longest(_theirs(method, recorded, seconds), seconds, overhead)
        tell(f"pytest-split, {method} / lower bound", theirs, bound, None)


def planning(options: argparse.Namespace) -> None:
    """Whole processes, from FlashInfer's times in the history store, or in a file, to a plan."""
    seconds = load(options.data, "flashinfer-sm100-cuda13")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        bench.write("matrix.yaml", {"matrix": {"hardware": "cpu"}, "suites": {"unit": {"run": "pytest", "split": 8}}})
        bench.write("durations.json", seconds)
        tests = [TestResult(id=test, status="passed", seconds=each) for test, each in seconds.items()]
        attempts = [Attempt(exit_code=0, seconds=sum(seconds.values()))]
        axes = {"hardware": "cpu", "suite": "unit"}
        cell = CellResult(id="cpu-unit", axes=axes, status="passed", attempts=attempts, tests=tests)
        bench.out.mkdir()
        save(Results(format=FORMAT, complete=True, started=time.time(), plan=Plan(), cells=[cell]), bench.out)
        bench.output(f"hwmatrix history add {bench.out}")
        assert "chunk:1/8:" in bench.output("hwmatrix ci github"), "the plan is not from the times"
        bench.write("theirs.py", _PLAN_WITH_PYTEST_SPLIT)
        ours, theirs = bench.time("hwmatrix ci github"), bench.time("python theirs.py")
    tell(f"plan {len(seconds):,} tests / 5 s", ours.seconds, 5, 1)
    tell("its memory / 500 MB", ours.megabytes, 500, 1, "MB")
    tell("the plan / pytest-split's least_duration", ours.seconds, theirs.seconds, None)
    tell("its memory / pytest-split's", ours.megabytes, theirs.megabytes, None, "MB")


_PLAN_WITH_PYTEST_SPLIT = """\
import collections, json
from pytest_split.algorithms import Algorithms
Item = collections.namedtuple("Item", "nodeid")
seconds = json.load(open("durations.json"))
Algorithms.least_duration.value(8, [Item(test) for test in seconds], seconds)
"""


def suite(options: argparse.Namespace) -> None:
    """sbi's tests, each sleeping for a fixed part of its time, in containers on stand-in GPUs."""
    real = load(options.data, "sbi")
    real = {test: real[test] for tests in by_file(real).values() for test in tests[:: options.every]}
    scale = options.seconds / sum(real.values())
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        seconds = _write_suite(bench, {test: each * scale for test, each in real.items()})
        _stand_in_for_gpus(bench)
        unit = {"run": "pytest -q", "split": CHUNKS, "pip": ["pytest", "pytest-split"]}
        bench.write("matrix.yaml", {"matrix": {"hardware": "mi300x"}, "suites": {"unit": unit}})
        bench.write(".test_durations", seconds)
        bench.use_bootstrap_base()
        image = bench.image()
        ours = partial(bench.seconds, f"hwmatrix run --out {bench.out}")
        first = ours()
        theirs = {method: partial(_in_containers, bench, image, method) for method in Algorithms.names()}
        times = in_turn({"ours": ours, **theirs}, options.rounds)
    bound = max(sum(seconds.values()) / CHUNKS, *seconds.values())
    tell(f"{len(seconds):,} tests, the first run / lower bound", first, bound, None)
    tell("with recorded times / lower bound", times["ours"], bound, 1.2)
    for method in theirs:
        tell(f"with recorded times / pytest-split, {method}", times["ours"], times[method], 1.0)


def _stand_in_for_gpus(bench: Bench) -> None:
    """AMD's are plain device nodes, which any engine can pass on."""
    folder = bench.root.parent
    gpus = []
    for number in range(CHUNKS):
        node = folder / f"renderD{128 + number}"
        node.symlink_to("/dev/null")
        gpus.append({"id": f"card{number}", "hardware": "mi300x", "render": str(node)})
    (folder / "inventory.yaml").write_text(json.dumps({"kfd": "/dev/zero", "gpus": gpus}))
    bench.env["HWMATRIX_INVENTORY"] = str(folder / "inventory.yaml")


def _write_suite(bench: Bench, seconds: Seconds) -> dict[str, float]:
    """Gives the times by the ids that the tests have there."""
    written: dict[str, float] = {}
    for file, tests in by_file(seconds).items():
        times = [round(seconds[test], 6) for test in tests]
        bench.write(
            file,
            f"import time, pytest\nTIMES = {times}\n"
            "@pytest.mark.parametrize('n', range(len(TIMES)))\ndef test(n): time.sleep(TIMES[n])\n",
        )
        written |= {f"{file}::test[{number}]": each for number, each in enumerate(times)}
    return written


def _in_containers(bench: Bench, image: str, method: str) -> float:
    start = f"docker run --rm --init -v {shlex.quote(str(bench.root))}:/project:ro -w /project {image}"
    test = f"pytest -q -p no:cacheprovider --splits {CHUNKS} --splitting-algorithm {method}"
    began = time.perf_counter()
    with ThreadPoolExecutor(CHUNKS) as pool:
        # A group that is left with no test exits 5.
        list(pool.map(bench.output, (f"{start} {test} --group {n + 1} || [ $? = 5 ]" for n in range(CHUNKS))))
    return time.perf_counter() - began


def _ours(known: Seconds, tests: Iterable[str]) -> list[list[str]]:
    deal = Deal.from_text(CHUNKS, cut_into(CHUNKS, Times(known)).deal)
    chunks: list[list[str]] = [[] for _ in range(CHUNKS)]
    for test in tests:
        chunks[deal.chunk_of(test) - 1].append(test)
    return chunks


def _theirs(method: str, known: Seconds, tests: Iterable[str]) -> list[list[str]]:
    groups = Algorithms[method].value(CHUNKS, [Item(test) for test in tests], known)
    return [[item.nodeid for item in group.selected] for group in groups]


def _longest(chunks: list[list[str]], seconds: Seconds, overhead: Seconds | None = None) -> float:
    assert sorted(test for chunk in chunks for test in chunk) == sorted(seconds)
    return max(
        sum(seconds[test] for test in chunk) + sum(overhead[file] for file in by_file(chunk) if overhead)
        for chunk in chunks
    )


def main() -> None:
    comparisons = {comparison.__name__: comparison for comparison in (sbi, flashinfer, planning, suite)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(comparisons))
    parser.add_argument("--seconds", type=float, default=1800, help="how long `suite` takes in one piece")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="`suite` has only every Nth test of a file")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.names) - set(comparisons):
        sys.exit(f"no comparison is called {', '.join(unknown)}; choose among {', '.join(comparisons)}")
    for name in options.names or comparisons:
        comparisons[name](options)


if __name__ == "__main__":
    main()
