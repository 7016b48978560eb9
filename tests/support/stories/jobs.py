"""A runtime whose jobs are made up. It leaves journals and a log as the agent and the plugin do, but in memory."""

import functools
import json
from pathlib import PurePosixPath

from orchestrator.attempts import attempt
from orchestrator.backends.job import JobExit
from orchestrator.causes import reader
from orchestrator.errors import BackendError
from orchestrator.judging.job_records import gather_records
from orchestrator.judging.journals import Event, PytestRun
from orchestrator.packages.installed import Installed
from support.stories.truth import TESTS

MESSAGES = {"real": "AssertionError: assert 1.0 == 1.2", "transient": "OSError: [Errno 98] Address already in use"}
RIGHT, WRONG = {"torch": "2.12.0"}, {"torch": "2.13.0"}
TRACEBACK = 'Traceback (most recent call last):\n  File "{}", line 1, in <module>\n    main()\n{}\n'
#: What may become of a test on one rank. Two faults are two subtests, or a call and its teardown.
TROUBLES = (
    *[("transient",)] * 4,
    *[("real",), ("skips",)] * 2,
    ("transient", "real"),
    ("real", "transient"),
    ("crash",),
    ("real", "crash"),
)
MISHAPS = ("engine-lost", "no-pytest", "moves-framework", "all-skip", "deselects", "stops-at-first")


class Nowhere(PurePosixPath):
    def __truediv__(self, name):
        return self

    def relative_to(self, other):
        return self

    def mkdir(self, **options):
        pass


class Log:
    def __init__(self, *ignored):
        self.mark()

    def mark(self):
        self.text = ""

    def write(self, data):
        self.text += data.decode()

    def tail(self, most=None):
        return self.text

    def mask(self, text):
        return text

    def say(self, text):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *ignored):
        pass


def keep_off_the_disk(monkeypatch):
    monkeypatch.setattr(attempt, "LogFile", Log)
    monkeypatch.setattr(attempt, "read_records", lambda out: Runtime.records)
    monkeypatch.setattr(attempt, "masked_records", lambda records, secrets: records)
    monkeypatch.setattr(attempt, "keep_artifacts", lambda *ignored: {})
    # Stories have few texts, and these functions are pure.
    read = functools.cache(reader.read)
    monkeypatch.setattr(reader, "read", lambda *words: read(*words[:3], tuple(words[3]), words[4]))
    monkeypatch.setattr(reader, "read_programs", functools.cache(reader.read_programs))


class Runtime:
    """Draws what happens in each job of one cell, and notes it in `truth`."""

    records = None

    def __init__(self, random, truth):
        self.random = random
        self.truth = truth
        self.attempt = 0
        self.risk = random.choice((0, 0.1, 0.3))
        #: By test, a trouble that comes back in every attempt.
        self.lasting = {random.choice(TESTS): random.choice(TROUBLES)} if self.happens() else {}

    def begin_attempt(self):
        self.attempt += 1
        self.jobs = 0
        self.truth.flaws -= {"engine-lost", "no-pytest"}
        self.mishap = self.random.choice(MISHAPS) if self.happens() else None

    def happens(self):
        return self.risk and self.random.random() > 1 - self.risk

    def run(self, job, log, out):
        truth, setup = self.truth, self.truth.setup
        if self.mishap == "engine-lost":
            truth.flaws.add(self.mishap)
            raise BackendError("the engine went away", cause="engine")
        done = [key.removeprefix("0:0:") for text in job.files.values() for key in json.loads(text)]
        if self.jobs == 0 and done:
            truth.narrowed_attempts.add(self.attempt)
            assert all(truth.outcomes.get(test) == "ran" for test in done), f"false green: {done} never ran\n{truth}"
            assert truth.unanswered().isdisjoint(done), f"false green: a failed test was left out\n{truth}"
            assert "moves-framework" not in truth.flaws, f"false green: passes of another version were kept\n{truth}"
        self.jobs += 1
        self.done = done
        truth.outcomes = {test: outcome for test, outcome in truth.outcomes.items() if test in done}
        if not done:
            truth.flaws.discard("moves-framework")
        if self.mishap in ("no-pytest", "moves-framework"):
            truth.flaws.add(self.mishap)
            truth.was_doubtful = True
        wanted = [test for test in TESTS if truth.only in (None, test) and test not in done]
        if self.mishap == "deselects" and len(wanted) > 1:
            wanted.remove(self.random.choice(wanted))

        faults = {}
        ranks = [self.rank(number, job, wanted, faults) for number in range(setup.ranks)]
        truth.history += [(self.attempt, name, found) for name, found in faults.items()]
        for number, (_, _, output) in enumerate(ranks):
            prefix = f"[rank {number}] " if setup.ranks > 1 else ""
            log("".join(prefix + line for line in output.splitlines(keepends=True)).encode())

        failed = [number for number, (_, code, _) in enumerate(ranks) if code]
        events = [] if failed else [Event(event="command")]
        if job.instructions.canary_commands:
            events.append(Event(event="canary", passed=True))
        if setup.ranks > 1:
            for place, number in enumerate(failed):
                _, code, output = ranks[number]
                events.append(
                    Event(event="later-rank" if place else "ranks", rank=number, exit_status=code, output=output)
                )
        installed = Installed(packages=WRONG if self.mishap == "moves-framework" else RIGHT)
        Runtime.records = gather_records(events, [run for run, _, _ in ranks if run], installed=installed)
        return JobExit(exit_code=ranks[failed[0]][1] if failed else 0)

    def rank(self, number, job, wanted, faults):
        """Its pytest's journal, its exit code and its output."""
        setup = self.truth.setup
        if self.mishap == "no-pytest":
            run, code, output = None, 127, "bash: line 1: pytest: command not found\n"
        else:
            run = self.pytest(number, job, wanted, faults)
            code, output = (139, "") if run.exit_status is None else (run.exit_status, "")
        for program in setup.programs:
            faults.setdefault(program, set())
            if self.happens():
                fault = self.random.choice(tuple(MESSAGES))
                faults[program].add(fault)
                output += TRACEBACK.format(program, MESSAGES[fault])
            code = int(bool(code or output))
        return run, 0 if setup.hides_exit_code else code, output

    def pytest(self, rank, job, wanted, faults):
        run = PytestRun(Event(event="session", rank=rank))
        rules = {rule.patterns[0]: index for index, rule in enumerate(job.instructions.rules)}
        for test in self.done:
            run.take(Event(event="done", id=test, key=f"0:0:{test}"))
        for test in wanted:
            run.take(Event(event="test", id=test, key=f"0:0:{test}", rule=rules.get(test), collected=True))
        status = 0
        for test in wanted:
            steps = self.test(run, test)
            if steps == ("skips",):
                self.truth.outcomes.setdefault(test, "skipped")
                continue
            self.truth.outcomes[test] = "ran"
            faults.setdefault(test, set()).update(steps)
            is_excused = self.truth.setup.rules.get(test) in ("xfail", "quarantine")
            status |= bool(steps) and not is_excused
            if "crash" in steps:
                # A restart may find other tests or programs than the job before, and cannot tell what became of them.
                setup = self.truth.setup
                self.truth.was_doubtful |= setup.ranks > 1 or bool(setup.programs) or self.mishap == "deselects"
                run.close([])
                return run
            if status and self.mishap == "stops-at-first":
                break
        run.take(Event(event="end", exit_status=status))
        return run

    def test(self, run, test):
        steps = self.random.choice(TROUBLES) if self.happens() else self.lasting.get(test, ())
        if self.mishap == "all-skip" or self.truth.setup.rules.get(test) == "skip":
            steps = ("skips",)
        run.take(Event(event="start", id=test))
        for step in steps or ("passes",):
            if step == "crash":
                return steps
            outcome = {"passes": "passed", "skips": "skipped"}.get(step, "failed")
            run.take(Event(event="report", id=test, outcome=outcome, message=MESSAGES.get(step, "")))
        run.take(Event(event="finish", id=test))
        return steps
