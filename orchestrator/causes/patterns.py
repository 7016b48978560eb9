"""Reads causes.yaml, and matches lines against it."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from orchestrator.errors import MACHINE_CAUSES, RETRIED_CAUSES, Cause, Phase


class Diagnosis(NamedTuple):
    cause: Cause
    #: The line that shows the cause.
    evidence: str
    #: False where nothing explains the failure, so that its cause is only the phase's default.
    known: bool = True


def gravest(found: Sequence[Diagnosis]) -> Diagnosis:
    """The one that another try is least likely to cure, which speaks for them all."""
    return min(found, key=_curability)


def _curability(one: Diagnosis) -> tuple[bool, ...]:
    return one.cause != "test", one.cause in MACHINE_CAUSES, one.cause in RETRIED_CAUSES, not one.known


class TracebackContext(NamedTuple):
    """Where an exception was raised."""

    #: The frames, source lines and arguments that its traceback shows.
    trace: Sequence[str] = ()
    #: Whether a test runner reported it as a failed test.
    in_test: bool = False


_NOWHERE = TracebackContext()


class Patterns:
    """Regular expressions, one a line, for text in lower case. That is many times faster than IGNORECASE."""

    def __init__(self, blocks: str | list[str]) -> None:
        text = blocks if isinstance(blocks, str) else "\n".join(blocks)
        self.sources = [line for line in text.splitlines() if line and not line.startswith("# ")]

    @cached_property
    def _compiled(self) -> list[re.Pattern[str]]:
        """Compiling is most of the cost of a first diagnosis, and few logs reach every rule."""
        return [re.compile(source, re.MULTILINE) for source in self.sources]

    def matches(self, text: str) -> bool:
        lowered = text.lower()
        return any(pattern.search(lowered) for pattern in self._compiled)

    def matching(self, lines: Sequence[str]) -> list[str]:
        if not lines:
            return []
        lowered = "\n".join(lines).lower()
        present = [pattern for pattern in self._compiled if pattern.search(lowered)]
        return [line for line in lines if any(pattern.search(line.lower()) for pattern in present)]

    def without(self, lines: Sequence[str]) -> list[str]:
        unwanted = set(self.matching(lines))
        return [line for line in lines if line not in unwanted]

    def onwards(self, lines: Sequence[str]) -> list[str]:
        """From the last line that matches, or all of them."""
        marks = set(self.matching(lines))
        return list(lines[max((index for index, line in enumerate(lines) if line in marks), default=0) :])


class Rule(msgspec.Struct, forbid_unknown_fields=True):
    """causes.yaml explains the fields."""

    cause: Cause
    match: Patterns
    also: Patterns | None = None
    unless: Patterns | None = None
    because: Patterns | None = None
    through: Patterns | None = None
    phases: tuple[Phase, ...] = ("image", "start", "test")
    within: int | None = None
    since: Patterns | None = None
    warnings: bool = False
    link: bool = False

    def evidence(self, lines: Sequence[str], context: Sequence[str]) -> str | None:
        recent = lines[-self.within :] if self.within else lines
        found = self.match.matching(recent)
        if found and self.since:
            found = self.match.matching(self.since.onwards(recent))
        if self.also:
            found = self.also.matching(found)
        if found and self.because:
            found = self.because.matching(context)
        if self.unless:
            found = self.unless.without(found)
        return found[-1] if found else None


class PatternBook(msgspec.Struct, forbid_unknown_fields=True):
    terms: dict[str, Patterns]
    noise: Patterns
    warnings: Patterns
    successes: Patterns
    comparisons: Patterns
    assertions: Patterns
    mistakes: Patterns
    echoes: Patterns
    echoing_frames: Patterns
    launchers: Patterns
    wrappers: Patterns
    staged: Patterns
    named_peers: Patterns
    own_peers: Patterns
    outside_peers: Patterns
    peerless: Patterns
    wrong_results: Patterns
    canary: Patterns
    rules: tuple[Rule, ...]

    def diagnose(
        self, lines: Sequence[str], phase: Phase, context: Sequence[str] = (), scene: TracebackContext = _NOWHERE
    ) -> Diagnosis | None:
        """By the first rule that matches. `context` is where else a rule's `because` may be found."""
        said = self.noise.without(lines)
        errors = self.warnings.without(said)
        for rule in self.rules:
            line = phase in rule.phases and rule.evidence(said if rule.warnings else errors, context or lines)
            if line and (rule.through is None or rule.through.matching(scene.trace)):
                ours = phase == "test" and self._is_the_tests_doing(rule, line, scene)
                return Diagnosis("test" if ours else rule.cause, line)
        return None

    def _is_the_tests_doing(self, rule: Rule, line: str, scene: TracebackContext) -> bool:
        if rule.cause in RETRIED_CAUSES and self.staged.matches(line):
            return True
        if rule.cause != "network" or self.named_peers.matches(line):
            return False
        if self.own_peers.matching(scene.trace):
            return True
        in_doubt = rule.through is not None or (scene.in_test and self.peerless.matches(line))
        return in_doubt and not self.outside_peers.matching([line, *scene.trace])


@cache
def knowledge() -> PatternBook:
    data = yaml.safe_load(Path(__file__).with_name("causes.yaml").read_bytes())
    return msgspec.convert(data, PatternBook, dec_hook=lambda _, blocks: Patterns(blocks))
