"""Made-up nightly results of real commits, for the benchmarks of history."""

import subprocess
import uuid
from pathlib import Path

from msgspec.structs import replace

from orchestrator.results.record import FORMAT, Attempt, CellResult, Checkout, Failure, Plan, Results, TestResult
from orchestrator.source.checkout import describe_checkout

DAY = 86400
START = 1_600_000_000
_WORKING_DAYS = 5


class Commits:
    """Makes `root` a repository whose main branch gets a commit on five days of seven."""

    def __init__(self, root: Path, nights: int) -> None:
        commit = "commit refs/heads/main\ncommitter Bench <bench@example.org> {} +0000\ndata 0\nM 644 inline lib.py\n"
        stream = "".join(f"{commit.format(START + n)}data <<END\n{n}\nEND\n" for n in range(self._number(nights) + 1))
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], cwd=root, check=True)
        subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=stream, text=True, check=True)
        self._hashes = subprocess.check_output(["git", "rev-list", "--reverse", "main"], cwd=root, text=True).split()
        self._checkout = replace(describe_checkout(root), dirty=False, changed={})

    @staticmethod
    def _number(night: int) -> int:
        week, day = divmod(night, 7)
        return week * _WORKING_DAYS + min(day, _WORKING_DAYS - 1)

    def of(self, night: int) -> Checkout:
        return replace(self._checkout, commit=self._hashes[self._number(night)])


def failed_test(name: str, message: str) -> TestResult:
    return TestResult(id=name, status="failed", failures=[Failure(message=message, file=name.partition("::")[0])])


def cell_result(cell: str, tests: list[TestResult], gpu: str) -> CellResult:
    failed = any(test.status == "failed" for test in tests)
    attempt = Attempt(exit_code=int(failed), cause="test" if failed else None, seconds=600, gpus=[gpu])
    return CellResult(
        id=cell,
        axes={"hardware": cell.partition("-")[0], "suite": "unit"},
        status="failed" if failed else "passed",
        cause=attempt.cause,
        attempts=[attempt],
        tests=tests,
    )


def nightly(night: float, source: Checkout, cells: list[CellResult]) -> Results:
    started = START + night * DAY
    return Results(
        format=FORMAT,
        complete=True,
        run=uuid.uuid4().hex[:12],
        started=started,
        plan=Plan(),
        source=source,
        cells=cells,
    )
