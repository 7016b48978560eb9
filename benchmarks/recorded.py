"""The recorded times of real suites.

DATA is a folder with these files, all under Apache-2.0. The JSON maps test ids to seconds.
  sbi.json.xz                     `.test_durations` of sbi-dev/sbi at 74f192cd
  sbi-month-earlier.json.xz       the same at 125959de
  flashinfer-sm100-cuda13.json.xz one profile of tests/data/unit_test_duration_estimates.csv.gz,
                                  in flashinfer-ai/flashinfer at 76c58365
  flashinfer-file-overheads.csv   tests/data/unit_test_overhead_estimates.csv, at the same commit
"""

import csv
import json
import lzma
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

Seconds = Mapping[str, float]


def load(data: Path, name: str) -> dict[str, float]:
    with lzma.open(data / f"{name}.json.xz") as file:
        return dict(json.load(file))


def overheads(data: Path, seconds: Seconds) -> list[dict[str, float]]:
    """Start-up and warm-up by file, measured on sm103. A file that has none gets the median."""
    with (data / "flashinfer-file-overheads.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["profile"] == "sm103-cuda13"]
    tables = []
    for column in ("process_startup_seconds", "source_warmup_seconds"):
        known = {row["source_file"]: float(row[column]) for row in rows}
        usual = statistics.median(known.values())
        tables.append({name: known.get(name, usual) for name in by_file(seconds)})
    return tables


def by_file(tests: Iterable[str]) -> dict[str, list[str]]:
    files = defaultdict(list)
    for test in tests:
        files[test.partition("::")[0]].append(test)
    return files
