"""The steps of a story. Each takes a source of random choices, so that Hypothesis or a plain seed can drive it."""

from datetime import date
from types import SimpleNamespace

from msgspec.structs import replace

from orchestrator.attempts.attempt import Bench, run_attempt
from orchestrator.attempts.work import Allocation, Work
from orchestrator.backends.job import Environment
from orchestrator.errors import Place
from orchestrator.hardware.model import Gpu, Hardware
from orchestrator.judging.conclusion import conclude
from orchestrator.plan.cell import Cell, FrameworkBuild, Retry, Settings, Verdict
from orchestrator.report.junit import render_junit
from orchestrator.results.exit_code import exit_code
from orchestrator.results.merge import merge
from orchestrator.results.record import FORMAT, CellResult, Checkout, Plan, Results
from orchestrator.run.retry import next_step
from support.stories.jobs import RIGHT, WRONG, Nowhere, Runtime
from support.stories.truth import ATTEMPTS, TESTS, CellTruth, RunTruth, Setup, is_honest, why_not_green

SHARDS = 2
TORCH = FrameworkBuild(framework="pytorch", version="2.12", package="torch", requirements=("torch==2.12.*",))
GPU = Gpu(id="GPU-1", hardware="a100", vendor="nvidia")
QUIET = SimpleNamespace(running=lambda *ignored: None)


class Story:
    def __init__(self, random):
        self.setups = [_setup(name, random) for name in "xy"[:SHARDS]]
        self.cells = {setup.name: _cell(setup) for setup in self.setups}
        self.commit = 1
        self.clock = 0
        #: Of each run and each merge so far: its results, and the truth of its runs by when they started.
        self.files = []
        self.passes = {}

    def edit(self, random):
        self.commit += 1

    def run(self, random):
        only = random.choice((None, None, None, *TESTS[:2]))
        setups = random.choice((self.setups[:1], self.setups[:1], self.setups[1:], self.setups))
        self._run(random, setups, only, None)

    def run_shards(self, random):
        for shard in random.choice(((1, 2), (2, 1), (1,), (2,))):
            self._run(random, [self.setups[shard - 1]], None, shard)

    def merge(self, random):
        chosen = [file for file in self.files if random.random() < 0.8]
        if chosen:
            random.shuffle(chosen)
            truths = {started: truth for _, runs in chosen for started, truth in runs.items()}
            self._check(merge([results for results, _ in chosen]), truths)

    def _run(self, random, setups, only, shard):
        self.clock += 1
        args = ["-k", only] if only else []
        is_cached = random.random() > 0.8
        outcomes = [self._run_cell(random, setup, only, args, is_cached) for setup in setups]
        results = Results(
            format=FORMAT,
            complete=True,
            started=self.clock,
            plan=Plan(args=args, digest="plan" if shard else None, shard=(shard, SHARDS) if shard else None),
            source=Checkout(commit=str(self.commit), repository=["one"], copies={"all": str(self.commit)}),
            cells=[result for result, _ in outcomes],
        )
        truths = [truth for _, truth in outcomes]
        # A shard is judged alone as any run is; only a merge knows of the others.
        self._check(results, {self.clock: RunTruth(self.commit, only, None, truths)})
        self.files[-1] = results, {self.clock: RunTruth(self.commit, only, shard, truths)}

    def _run_cell(self, random, setup, only, args, is_cached):
        key, result, truth = self.passes.get(setup.name, (None, None, None))
        if is_cached and key == (self.commit, only):
            return replace(result, cached=True, attempts=[]), CellTruth(**vars(truth) | {"is_cached": True})
        truth = CellTruth(setup, self.commit, only)
        runtime = Runtime(random, truth)
        if runtime.happens() and runtime.happens():
            truth.flaws.add("install-moves-framework")
        environment = Environment(name="", id="", packages=WRONG if truth.flaws else RIGHT)
        backend = SimpleNamespace(name="story", runtime=runtime)
        bench = Bench(backend=backend, out=Nowhere(), args=tuple(args), today=date.min, secrets=None, progress=QUIET)
        work = Work(self.cells[setup.name], environment)
        while not work.earlier or next_step(work.cell, work.earlier):
            runtime.begin_attempt()
            work = work.after([run_attempt(work, Allocation((GPU,) if setup.has_gpu else ()), bench)])
        result = conclude(CellResult(id=setup.name, source=str(self.commit)), work.earlier)
        _check_retries(truth, result)
        self.passes.pop(setup.name, None)
        if result.status == "passed":
            self.passes[setup.name] = (self.commit, only), result, truth
        return result, truth

    def _check(self, results, truths):
        self.files.append((results, truths))
        runs = [truths[started] for started in sorted(truths)]
        if exit_code(results) == 0:
            assert not why_not_green(runs, SHARDS), f"false green: {why_not_green(runs, SHARDS)}\n{runs}"
        else:
            assert not is_honest(runs, SHARDS), f"false red: {[cell.reason for cell in results.cells]}\n{runs}"
        report = b"".join(render_junit(results))
        shows_trouble = b"<failure " in report or b"<error " in report
        counts_trouble = b'failures="0" errors="0"' not in report.splitlines()[1]
        assert shows_trouble == counts_trouble == (exit_code(results) != 0), f"junit.xml disagrees: {report}"


def _check_retries(truth, result):
    """An attempt in which something failed for real is the last, unless it left tests out and all run after it.

    One with only passing trouble is not the last.
    """
    for attempt in truth.failed_for_real():
        is_last_narrowed = attempt == max(truth.narrowed_attempts, default=0)
        assert attempt == len(result.attempts) or is_last_narrowed, f"a real failure was retried\n{truth}"
    assert len(result.attempts) <= ATTEMPTS + (ATTEMPTS in truth.narrowed_attempts)
    assert truth.setup.retried_tests == "unfinished" or not truth.narrowed_attempts
    if truth.failed_for_real():
        return
    last = [
        faults
        for attempt, name, faults in truth.history
        if attempt == len(result.attempts) and truth.counting(name, faults)
    ]
    if last and not truth.was_doubtful:
        assert len(result.attempts) >= ATTEMPTS, f"a passing failure was not retried: {result.reason}\n{truth}"


def _setup(name, random):
    programs = random.choice(((), (), ("one.py", "two.py")))
    kinds = (None,) * 5 + ("flaky", "flaky", "xfail", "quarantine", "skip")
    return Setup(
        name=name,
        ranks=random.choice((1, 1, 2)),
        programs=programs,
        hides_exit_code=not programs and random.choice((False, False, True)),
        rules={test: kind for test in TESTS if (kind := random.choice(kinds))},
        min_tests=random.choice((0, 0, 2)),
        has_gpu=random.choice((False, True)),
        has_canary=random.choice((False, True)),
        retried_tests=random.choice(("unfinished", "unfinished", "all")),
    )


def _cell(setup):
    command = "sh test.sh" if setup.programs else "pytest || true" if setup.hides_exit_code else "pytest"
    settings = Settings(
        run=(command,),
        ranks=setup.ranks,
        min_tests=setup.min_tests,
        canary=("check",) if setup.has_canary else (),
        retry=Retry(attempts=ATTEMPTS, tests=setup.retried_tests),
    )
    verdicts = [Verdict(kind=kind, reason="why", place=Place("m"), tests=(test,)) for test, kind in setup.rules.items()]
    return Cell(
        id=setup.name,
        axes={},
        facts={},
        suite="unit",
        hardware=Hardware(name="a100", vendor="nvidia"),
        builds=(TORCH,),
        settings=settings,
        verdicts=tuple(verdicts),
    )


def tell(random):
    """One story, with its steps drawn too."""
    story = Story(random)
    for step in random.choices((story.run, story.run_shards, story.edit, story.merge), (5, 1, 1, 1), k=3):
        step(random)
    story.merge(random)
