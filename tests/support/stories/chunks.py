"""Stories of one split cell, whose chunks run as CI jobs do: apart, again, by other plans, or not at all."""

import dataclasses
from datetime import date
from types import SimpleNamespace

from msgspec.structs import replace

from orchestrator.agent.plugin.hwmatrix_pytest.chunks import _tally
from orchestrator.attempts.attempt import Bench, run_attempt
from orchestrator.attempts.work import Allocation, Work
from orchestrator.backends.job import Environment
from orchestrator.judging.conclusion import conclude
from orchestrator.judging.journals import Event
from orchestrator.plan.cell import Cut
from orchestrator.results.chunks import fold_chunks
from orchestrator.results.exit_code import exit_code
from orchestrator.results.merge import merge
from orchestrator.results.record import FORMAT, CellResult, Checkout, Plan, Results, Tally
from orchestrator.run.retry import next_step
from support.stories.jobs import RIGHT, Nowhere, Runtime
from support.stories.story import GPU, QUIET, _cell, _setup
from support.stories.truth import TESTS, CellTruth, RunTruth, is_honest, why_not_green


@dataclasses.dataclass
class ChunkTruth(CellTruth):
    #: Of its last job.
    collected: frozenset[str] = frozenset()
    taken: frozenset[str] = frozenset()


class ChunkRuntime(Runtime):
    """The mishap `deselects` makes this chunk collect other tests than the rest."""

    def __init__(self, random, truth, own):
        super().__init__(random, truth)
        self.own = own

    def pytest(self, rank, job, wanted, faults):
        truth = self.truth
        if rank == 0:
            truth.collected = frozenset([*wanted, *truth.outcomes])
            truth.taken = truth.collected & self.own
        run = super().pytest(rank, job, [test for test in wanted if test in self.own], faults)
        run.take(Event(event="dealt", found=Tally(*_tally(truth.collected)), taken=Tally(*_tally(truth.taken))))
        if not run.tests:
            run.take(Event(event="empty", why="elsewhere"))
        return run


class ChunkStory:
    def __init__(self, random):
        self.random = random
        self.count = random.choice((2, 2, 3))
        self.setup = _setup("x", random)
        # To the model each chunk is a cell, of which nothing is asked that only the whole can give.
        self.setups = {
            index: dataclasses.replace(self.setup, name=f"x{index}", min_tests=0, has_canary=True)
            for index in range(1, self.count + 1)
        }
        self.commit = self.clock = 1
        self.deal_anew()

    def deal_anew(self):
        self.deal = {test: self.random.randint(1, self.count) for test in TESTS}

    def run(self, index):
        """Its results, and their truth."""
        self.clock += 1
        truth = ChunkTruth(self.setups[index], self.commit, None)
        runtime = ChunkRuntime(self.random, truth, {test for test in TESTS if self.deal[test] == index})
        backend = SimpleNamespace(name="story", runtime=runtime)
        bench = Bench(backend=backend, out=Nowhere(), args=(), today=date.min, secrets=None, progress=QUIET)
        cell = replace(_cell(self.setup), cut=Cut(count=self.count, index=index))
        work = Work(cell, Environment(name="", id="", packages=RIGHT))
        while not work.earlier or next_step(work.cell, work.earlier):
            runtime.begin_attempt()
            work = work.after([run_attempt(work, Allocation((GPU,) if self.setup.has_gpu else ()), bench)])
        results = Results(
            format=FORMAT,
            complete=True,
            started=self.clock,
            plan=Plan(),
            source=Checkout(commit=str(self.commit), repository=["one"], copies={"all": str(self.commit)}),
            cells=[conclude(CellResult(id="x", source=str(self.commit), chunk=cell.chunk), work.earlier)],
        )
        return results, RunTruth(self.commit, None, None, [truth])

    def check(self, results, runs):
        flaw = why_not_green(runs, 1) or self.why_not_whole(runs)
        if exit_code(results) == 0:
            assert not flaw, f"false green: {flaw}\n{runs}"
            ran = [test.id for test in results.cells[0].tests]
            assert len(ran) == len(set(ran)), f"a test is listed twice\n{runs}"
        else:
            assert flaw or not is_honest(runs, 1), f"false red: {results.cells[0].reason}\n{runs}"

    def why_not_whole(self, runs):
        newest = [cell for run in runs for cell in run.cells if run.commit == runs[-1].commit]
        chunks = list({cell.setup.name: cell for cell in newest}.values())
        if len(chunks) < self.count:
            return "a chunk is missing"
        for test in TESTS:
            has_one_chunk = sum(test in chunk.taken for chunk in chunks) == 1
            if {test in chunk.collected for chunk in chunks} != {False} and not (
                has_one_chunk and all(test in chunk.collected for chunk in chunks)
            ):
                return f"{test} was not collected by all and run by one"
        if sum(chunk.ran() for chunk in chunks) < self.setup.min_tests:
            return "too few ran"
        return None


def tell_of_chunks(random):
    story = ChunkStory(random)
    jobs = [story.run(index) for index in story.setups]
    in_one_run = replace(jobs[0][0], cells=[fold_chunks([results.cells[0] for results, _ in jobs])])
    story.check(in_one_run, [truth for _, truth in jobs])

    for _ in range(random.choice((0, 1, 1, 3))):
        story.commit += random.random() < 0.15
        if random.random() < 0.3:
            story.deal_anew()
        jobs.append(story.run(random.randint(1, story.count)))
    jobs = [job for job in jobs if random.random() < 0.9] or jobs
    files = random.sample([results for results, _ in jobs], len(jobs))
    merged_before = random.randint(1, len(files))
    story.check(merge([merge(files[:merged_before]), *files[merged_before:]]), [truth for _, truth in jobs])
