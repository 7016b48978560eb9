"""Which package, and which release of it, breaks a cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from packaging.version import Version

from orchestrator.bisect.search import Outcome, find_boundary
from orchestrator.bisect.steps import Inconclusive, Step, Steps, stop_for_the_machine
from orchestrator.plan.cell import Pins
from orchestrator.reproduce.recorded_cell import parse_version, plain_versions
from orchestrator.results.analysis.failures import evidence
from orchestrator.results.record import CellResult
from orchestrator.util.text import abbreviated_list, counted, escape_line


class Answer(Struct, kw_only=True):
    package: str
    first_bad: str
    last_good: str
    #: Releases between those two that could not be tested.
    skipped: list[str]
    #: Other packages whose versions differ between those two.
    moved_with_it: list[str]
    #: Whether the same tests fail as at the bad end.
    same_failure: bool
    #: The folder of the first bad release's results.
    results: str
    steps: list[Step]


class Trial(NamedTuple):
    step: Step
    result: CellResult


@dataclass(kw_only=True)
class Bisection:
    #: Runs the cell, and gives its result and the folder of that.
    run: Callable[[Pins], tuple[CellResult, str]]
    #: Whether the packages install, leaving aside `install` and `prepare`.
    installs: Callable[[Pins], bool]
    #: Given a package, two versions and a Python: the releases from one to the other, oldest first.
    releases: Callable[[str, tuple[Version, Version], str | None], list[Version]]
    steps: Steps
    _bad_end: CellResult | None = None

    def over_releases(self, name: str, good: Version, bad: Version) -> Answer:
        pins = [Pins(forced=((name, str(version)),)) for version in (good, bad)]
        ends = self._check_ends((f"{name} {good}", pins[0]), (f"{name} {bad}", pins[1]))
        return self._narrow(Pins(), name, (good, bad), ends)

    def over_packages(self, good_pins: Pins, bad_pins: Pins) -> Answer:
        good, bad = self._check_ends(("the good run's packages", good_pins), ("the bad run's packages", bad_pins))
        # From what was installed here, so that the recorded bases and the project's own version play no part.
        before, after = plain_versions(good.result.packages), plain_versions(bad.result.packages)
        changed = [(name, after[name]) for name in after if before.get(name, after[name]) != after[name]]
        if not changed:
            raise Inconclusive(
                "The two runs have the same version of every package that they share; "
                "if the failure comes and goes, use --repeat."
            )
        self.steps.say(
            f"{counted(len(changed), 'package')} changed: {abbreviated_list([name for name, _ in changed], 10)}"
        )
        trials = {0: good, len(changed): bad}

        def judge(count: int) -> Outcome:
            label = "the bad run's " + abbreviated_list([name for name, _ in changed[:count]])
            trials[count] = self._try(label, replace(good_pins, forced=tuple(changed[:count])))
            return trials[count].step.outcome

        low, high = find_boundary(len(changed) + 1, judge)
        if high == len(changed) and judge(high) != "bad":
            others = abbreviated_list(sorted(before.keys() ^ after.keys()), 10) or "none"
            raise Inconclusive(f"The changed versions do not explain it. Packages that only one run has: {others}.")
        if high - low > 1:
            suspects = abbreviated_list([f"{name} {version}" for name, version in changed[low:high]], 10)
            raise Inconclusive(f"It is one of {suspects}, which cannot be tested separately.")
        name, version = changed[low]
        # An earlier package may have taken this one part of the way.
        start = plain_versions(trials[low].result.packages).get(name, before[name])
        others_pins = replace(good_pins, forced=tuple(changed[:low]))
        return self._narrow(others_pins, name, (Version(start), Version(version)), (trials[low], trials[high]))

    def _check_ends(self, good: tuple[str, Pins], bad: tuple[str, Pins]) -> tuple[Trial, Trial]:
        first = self._try(*good, end="good")
        return first, self._try(*bad, end="bad")

    def _narrow(self, pins: Pins, name: str, ends: tuple[Version, Version], known: tuple[Trial, Trial]) -> Answer:
        image = known[0].result.image
        between = [each for each in self.releases(name, ends, image.python if image else None) if each not in ends]
        order = [ends[0], *(between if ends[0] < ends[1] else reversed(between)), ends[1]]
        self.steps.say(f"{counted(len(between), 'release')} of {name} between {ends[0]} and {ends[1]}")
        trials = {0: known[0], len(order) - 1: known[1]}

        def judge(position: int) -> Outcome:
            forced = (*pins.forced, (name, str(order[position])))
            trials[position] = self._try(f"{name} {order[position]}", replace(pins, forced=forced))
            return trials[position].step.outcome

        low, high = find_boundary(len(order), judge)
        before, after = trials[low].result.packages, trials[high].result.packages
        return Answer(
            package=name,
            first_bad=str(order[high]),
            last_good=str(order[low]),
            skipped=list(map(str, order[low + 1 : high])),
            moved_with_it=sorted(
                each for each in before | after if each != name and before.get(each) != after.get(each)
            ),
            same_failure=self._bad_end is not None and _failed(self._bad_end) == _failed(trials[high].result),
            results=trials[high].step.results,
            steps=self.steps.taken,
        )

    def _try(self, label: str, pins: Pins, end: Outcome | None = None) -> Trial:
        result, folder = self.run(pins)
        if end == "bad":
            self._bad_end = result
        outcome, why = self._judge(result, pins)
        step = self.steps.enter(label, outcome, why, folder)
        if end and outcome != end:
            raise Inconclusive(escape_line(_wrong_end(label, end, outcome)) + f" Its results are in {folder}")
        return Trial(step, result)

    def _judge(self, result: CellResult, pins: Pins) -> tuple[Outcome, str | None]:
        why = evidence(result)
        stop_for_the_machine(result, "package")
        if result.status == "not-built":
            # That the project no longer builds is what is being looked for only if that is how the bad end fails.
            is_sought = self._bad_end is not None and self._bad_end.status == "not-built" and self.installs(pins)
            return ("bad", why) if is_sought else ("skipped", f"does not install: {why}")
        for name, version in pins.forced:
            if parse_version(found := result.packages.get(name, "none")) != Version(version):
                return "skipped", f"the cell has {name} {found}, not {version}"
        if result.status == "skipped":
            return "skipped", why
        return ("bad", why) if result.status == "failed" else ("good", None)


def _failed(result: CellResult) -> tuple[str | None, set[str]]:
    return result.cause, {test.id for test in result.tests if test.status == "failed"}


def _wrong_end(label: str, end: Outcome, outcome: Outcome) -> str:
    if outcome == "skipped":
        return f"The {end} end, {label}, cannot be tested; choose another."
    if end == "good":
        return f"The cell fails at the good end too, with {label}; go further back, or look at the source."
    return f"The cell passes at the bad end, with {label}; if it fails only now and then, use --repeat."
