"""Nightly results made up for tests of history, and git repositories to go with them."""

import itertools
import json
import subprocess

from orchestrator.cli.main import main
from orchestrator.history.store.adding import Adder, runs_in
from orchestrator.history.store.database import reading, writing
from orchestrator.results.record import Attempt, CellResult, Checkout, Failure, Plan, Results, TestResult
from orchestrator.results.store import save
from orchestrator.source.checkout import describe_checkout

DAY = 86400
START = 1_700_000_000
BOOM = "AssertionError: boom"
MATRIX = "matrix: {hardware: [a100, t4]}\nsuites: {unit: pytest}\n"
_run_numbers = itertools.count(1)


def tried(name, outcome, seconds=1.0):
    """`outcome` is "passed", "skipped", "flaky", or the message of a failure."""
    test = f"tests/test_all.py::{name}" if "::" not in name else name
    if outcome in ("passed", "skipped"):
        return TestResult(id=test, status=outcome, seconds=seconds)
    failure = Failure(message=BOOM if outcome == "flaky" else outcome, file=test.partition("::")[0], line=3)
    return TestResult(id=test, status="flaky" if outcome == "flaky" else "failed", seconds=seconds, failures=[failure])


def ran(id="a100-unit", gpu="GPU-0", seconds=60.0, fields=None, **outcomes):
    """A cell's result, with a test for each keyword."""
    tests = [each if isinstance(each, TestResult) else tried(name, each) for name, each in outcomes.items()]
    statuses = {test.status for test in tests}
    status = next((each for each in ("failed", "flaky") if each in statuses), "passed")
    gpus = [gpu] if gpu else []
    failed = Attempt(exit_code=1, cause="test", gpus=gpus, only_tests_failed=True)
    passed = Attempt(exit_code=0, gpus=gpus)
    attempts = {"failed": [failed], "flaky": [failed, passed], "passed": [passed]}[status]
    attempts[-1].seconds = seconds
    hardware, *_, suite = id.split("-")
    fields = {"status": status, "cause": attempts[-1].cause, "attempts": attempts, **(fields or {})}
    return CellResult(id=id, axes={"hardware": hardware, "suite": suite}, tests=tests, judged_by="tests", **fields)


def night(day, commit, *cells, args=(), **source):
    source = {"repository": ["folder", "remote"], "first_commit": "f" * 40, "branch": "main", **source}
    return Results(
        format=1,
        complete=True,
        run=f"{next(_run_numbers):012x}",
        host="runner",
        started=START + day * DAY,
        plan=Plan(args=list(args)),
        source=Checkout(commit=commit, **source),
        cells=list(cells),
    )


def add(*all_results):
    """Gives the number of results that were new."""
    with writing() as database:
        return sum(Adder(database).add(run, cells) for results in all_results for run, cells in runs_in(results))


def query(statement):
    with reading() as database:
        return database.execute(statement).fetchall()


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "init.defaultBranch=main"]
    done = subprocess.run(["git", *identity, *map(str, words)], cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(folder, message="change"):
    """Of everything in the folder, which becomes a repository if it is none."""
    if not (folder / ".git").exists():
        git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD")


class Repository:
    """A project in git, with made-up results of its commits, used through the commands in this process."""

    def __init__(self, root, monkeypatch, capsys):
        self.root, self._capsys = root, capsys
        (root / "tests").mkdir(parents=True)
        self.write("matrix.yaml", MATRIX)
        self.write("tests/test_all.py", "")
        self.write("lib.py", "")
        self.commit()
        self._checkout = describe_checkout(root)
        monkeypatch.chdir(root)

    def write(self, name, text):
        (self.root / name).write_text(text)

    def commit(self, edited="lib.py"):
        with (self.root / edited).open("a") as file:
            file.write("#\n")
        self.head = commit(self.root)
        return self.head

    def results(self, day, *cells, at=None, **fields):
        known = {"repository": self._checkout.repository, "first_commit": self._checkout.first_commit}
        return night(day, at or self.head, *cells, **known, **fields)

    def add(self, day, *cells, **fields):
        add(self.results(day, *cells, **fields))

    def save(self, results, name="run"):
        save(results, self.root.parent / name)
        return self.root.parent / name

    def hwmatrix(self, *words, code=0):
        self._capsys.readouterr()
        exit_code = main(list(map(str, words)))
        printed = self._capsys.readouterr()
        assert exit_code == code, printed
        return printed.out + printed.err if code == 2 or "--json" not in words else json.loads(printed.out)
