"""What really happened in a story, and which exit code that earns. It uses none of hwmatrix's code."""

from dataclasses import dataclass, field

TESTS = ("t.py::a", "t.py::b", "t.py::c")
ATTEMPTS = 3


@dataclass
class Setup:
    """A cell as the matrix file gives it."""

    name: str
    ranks: int
    #: Those that a script runs after pytest, whatever has failed.
    programs: tuple[str, ...]
    hides_exit_code: bool
    #: By test: `flaky`, `xfail`, `quarantine` or `skip`.
    rules: dict[str, str]
    min_tests: int
    has_gpu: bool
    has_canary: bool
    #: `unfinished` or `all`.
    retried_tests: str


@dataclass
class CellTruth:
    """One cell in one run."""

    setup: Setup
    commit: int
    #: The one test that the run was narrowed to.
    only: str | None
    #: Each time that a test or program ran: the attempt, its name, and its faults (`real`, `transient` or `crash`).
    history: list[tuple[int, str, set[str]]] = field(default_factory=list)
    #: Of the last attempt: by test, `ran` or `skipped`; and what kept it from being a test of what was asked.
    outcomes: dict[str, str] = field(default_factory=dict)
    flaws: set[str] = field(default_factory=set)
    #: Whether anything happened that hwmatrix may refuse to overlook, although it did no harm in the end.
    was_doubtful: bool = False
    is_cached: bool = False
    #: Those that left out the tests which had passed.
    narrowed_attempts: set[int] = field(default_factory=set)

    def counting(self, name, faults):
        """Without those that a rule expects."""
        return faults - {"real", "crash"} if self.setup.rules.get(name) in ("xfail", "quarantine") else faults

    def unanswered(self):
        """What failed, and did not pass later."""
        failed = set()
        for _, name, faults in self.history:
            if self.counting(name, faults):
                failed.add(name)
            else:
                failed.discard(name)
        return failed

    def passed(self):
        return {name for _, name, faults in self.history if not self.counting(name, faults)}

    def ran(self):
        return sum(outcome == "ran" for outcome in self.outcomes.values())

    def was_only_hindered(self):
        """Whether it says nothing against the source, so that a pass from the cache answers it."""
        faults = set().union(*(faults for _, name, faults in self.history if name in self.unanswered()))
        was_stopped = bool(faults or self.flaws & {"install-moves-framework", "engine-lost"})
        return was_stopped and faults <= {"transient"} and not self.unanswered() & set(TESTS)

    def failed_for_real(self):
        """The attempts in which something did. One that left tests out may have failed for want of them."""
        return {
            attempt
            for attempt, name, faults in self.history
            if self.counting(name, faults) - {"transient"} and self.setup.rules.get(name) != "flaky"
        }

    def is_earned(self):
        setup = self.setup
        if self.failed_for_real() - self.narrowed_attempts:
            return False
        skipped_themselves = not self.ran() and any(setup.rules.get(test) != "skip" for test in self.outcomes)
        if setup.has_gpu and not setup.has_canary and skipped_themselves:
            return False
        return not self.flaws and not self.unanswered() and (self.only or self.ran() >= setup.min_tests)


@dataclass
class RunTruth:
    commit: int
    only: str | None
    shard: int | None
    cells: list[CellTruth]


def why_not_green(runs, shards):
    """Why these runs, oldest first, must not give exit 0 when taken together; None if they may."""
    newest = runs[-1].commit
    for run in runs:
        present = {other.shard for other in runs if other.commit == run.commit}
        if run.shard and not present >= set(range(1, shards + 1)):
            return "a shard is missing"
    cells = [cell for run in runs for cell in run.cells]
    for position, asked in enumerate(cells):
        covering = [
            cell
            for cell in cells
            if cell.setup is asked.setup and cell.commit == newest and cell.only in (None, asked.only)
        ]
        if not any(cell.is_earned() for cell in covering):
            return f"{asked.setup.name} has not passed on the newest source"
        if asked.commit == newest and not asked.is_earned():
            later = [cell for cell in cells[position + 1 :] if _is_among(cell, covering)]
            later = [cell for cell in later if asked.was_only_hindered() or not cell.is_cached]
            answered = set().union(*(cell.passed() for cell in later))
            if not later or asked.unanswered() - answered:
                return f"a failure in {asked.setup.name} was never answered"
    return None if any(cell.ran() for cell in cells if cell.commit == newest) else "nothing ran"


def is_honest(runs, shards):
    """Whether they must give exit 0: each cell's last word on the newest source is a pass that leaves no doubt."""
    if why_not_green(runs, shards) or any(run.shard and run.only for run in runs):
        return False
    likes = {}
    for cell in (cell for run in runs for cell in run.cells if cell.commit == runs[-1].commit):
        likes.setdefault((cell.setup.name, cell.only), []).append(cell)
    for *earlier, last in likes.values():
        if last.was_doubtful or not last.is_earned():
            return False
        troubled = [cell for cell in earlier if cell.was_doubtful or not cell.is_earned()]
        answered = last.passed() - {test for test in TESTS if last.outcomes.get(test) != "ran"}
        if troubled and (last.is_cached or not last.ran() or any(c.unanswered() - answered for c in troubled)):
            return False
    return any(last.ran() for *_, last in likes.values())


def _is_among(cell, cells):
    return any(cell is other for other in cells)
