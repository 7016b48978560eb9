"""Suites and rules: checked once, then applied to each row."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from msgspec import structs

from orchestrator.errors import InputError, Place, Problem
from orchestrator.plan.cell import Facts, Verdict, VerdictKind
from orchestrator.plan.matrix.vocabulary import Vocabulary
from orchestrator.plan.settings import merge, templates
from orchestrator.spec import model
from orchestrator.spec.conditions import ALWAYS, Condition, is_run_time
from orchestrator.spec.types import Text

_VERDICTS: tuple[VerdictKind, ...] = get_args(VerdictKind)
_MAX_REMEMBERED = 10_000


class Suite(NamedTuple):
    """A suite with its `when` parsed."""

    name: str
    when: Condition
    facts: Facts
    written: model.Suite


class Rule(NamedTuple):
    """A rule with its `when` parsed, and its verdict made."""

    when: Condition
    #: The names in `when` that only the run knows.
    run_time: frozenset[str]
    verdict: Verdict | None
    has_settings: bool
    written: model.Rule

    def reaches(self, facts: Facts) -> bool:
        return self.when.given(facts, self.run_time) is not False


class Outcome(NamedTuple):
    """What the rules make of one cell."""

    #: Indices of the rules whose settings apply.
    rules: tuple[int, ...]
    verdicts: tuple[Verdict, ...]
    #: False if a rule keeps the cell whatever the tables say.
    prune: bool


class Rules:
    """A file's suites and rules, and what they make of a cell's facts."""

    def __init__(self, spec: model.Spec, vocabulary: Vocabulary, problems: list[Problem]) -> None:
        self._vocabulary = vocabulary
        self._problems = problems
        self._defaults = spec.defaults or model.Layer()
        self.suites = {str(name): self._read_suite(name, suite) for name, suite in spec.suites.items()}
        self.rules = [self._read_rule(rule) for rule in spec.rules]
        self.layers = [self._defaults, *(suite.written for suite in self.suites.values()), *spec.rules]
        for layer in self.layers:
            problems += merge.layer_mistakes(layer, vocabulary)
        if not any("run" in layer.places for layer in (self._defaults, *spec.rules)):
            for suite in self.suites.values():
                if "run" not in suite.written.places and not self._has_problem(suite.written):
                    self._report(f"the suite '{suite.name}' has no 'run'", suite.written.place)
        self._gpu_rules = [index for index, rule in enumerate(spec.rules) if "gpus" in rule.places]
        self._names = tuple({name for rule in self.rules for name in rule.when.names()})
        self._outcomes: dict[tuple[object, ...], Outcome] = {}
        self._merged: dict[tuple[str, tuple[int, ...], bool], merge.Merged] = {}

    def facts(self, row_facts: Facts, suite: Suite) -> tuple[Facts, tuple[int, ...]]:
        """A cell's facts, and the rules that set its `gpus`. Each of those sees the number so far."""
        facts = row_facts | suite.facts
        applied: tuple[int, ...] = ()
        facts["gpus"] = self._gpus(suite, applied, facts)
        for index in self._gpu_rules:
            if self.rules[index].when.holds(facts):
                applied += (index,)
                facts["gpus"] = self._gpus(suite, applied, facts)
        return facts, applied

    def _gpus(self, suite: Suite, rules: tuple[int, ...], facts: Facts) -> tuple[str, ...]:
        try:
            return (str(self.merged(suite, rules, facts).value("gpus", facts)),)
        except InputError:
            # A template gave no number. If this is a cell at all, its settings will say so.
            return ()

    def outcome(self, facts: Facts, gpu_rules: tuple[int, ...]) -> Outcome:
        same = (gpu_rules, *map(facts.get, self._names))
        if (outcome := self._outcomes.get(same)) is None:
            outcome = self._outcome(facts, gpu_rules)
            if len(self._outcomes) < _MAX_REMEMBERED:
                self._outcomes[same] = outcome
        return outcome

    def _outcome(self, facts: Facts, gpu_rules: tuple[int, ...]) -> Outcome:
        applied, verdicts, prune = [], [], True
        for index, (when, run_time, verdict, has_settings, written) in enumerate(self.rules):
            if run_time:
                rest = when.given(facts, run_time)
                if verdict and rest is not False:
                    verdicts.append(verdict if rest is True else structs.replace(verdict, pending=rest))
            elif (index in gpu_rules) if index in self._gpu_rules else when.holds(facts):
                if has_settings:
                    applied.append(index)
                if verdict:
                    verdicts.append(verdict)
                if written.prune is not None:
                    prune = written.prune
        return Outcome(tuple(applied), tuple(verdicts), prune)

    def layers_of(self, suite: Suite, rules: tuple[int, ...]) -> list[model.Layer]:
        return [self._defaults, suite.written, *(self.rules[index].written for index in rules)]

    def merged(self, suite: Suite, rules: tuple[int, ...], facts: Facts) -> merge.Merged:
        key = (suite.name, rules, facts["vendor"] == ("cpu",))
        if (merged := self._merged.get(key)) is None:
            merged = self._merged[key] = merge.Merged(self.layers_of(suite, rules), self._vocabulary, on_cpu=key[2])
        return merged

    def names_behind(self, names: frozenset[str]) -> set[str]:
        """The facts of the row, and `suite`, that decide the given facts of a cell."""
        behind = set(names)
        if "gpus" in behind:
            behind.update(("suite", "vendor"), *(self.rules[index].when.names() for index in self._gpu_rules))
            behind.update(templates.facts_in([layer.gpus for layer in self.layers], self._vocabulary))
        return {"suite" if name in ("tier", "gpus") else name for name in behind}

    def _report(self, message: str, place: Place | None) -> None:
        self._problems.append(Problem(message, place))

    def _has_problem(self, layer: model.Layer) -> bool:
        lines = [place.line or 0 for place in layer.places.values()] or [0]
        return any(each.place and min(lines) <= (each.place.line or 0) <= max(lines) for each in self._problems)

    def _when(self, layer: model.Suite | model.Rule, run_time_refusal: str | None) -> Condition:
        if layer.when is None:
            if "when" in layer.places and not self._has_problem(layer):
                self._report("'when' has no condition; write one, or leave the key out", layer.places["when"])
            return ALWAYS
        return self._vocabulary.condition(
            layer.when, self._problems, refuse=lambda name: run_time_refusal if is_run_time(name) else None
        )

    def _read_suite(self, name: Text, suite: model.Suite | model.Texts) -> Suite:
        if not isinstance(suite, model.Suite):
            suite = model.Suite(run=suite, places={"run": name.place} if name.place else {})
        if not name.strip():
            self._report("this suite has no name", name.place)
        facts: Facts = {"suite": (str(name),)}
        if suite.tier is not None:
            try:
                facts["tier"] = (self._vocabulary.axis_value("tier", suite.tier),)
                self._vocabulary.tiers += facts["tier"]
            except ValueError as error:
                self._report(str(error), suite.tier.place)
        when = self._when(suite, "is known only at run time; use a rule with 'skip'")
        return Suite(str(name), when, facts, structs.replace(suite, place=name.place))

    def _read_rule(self, rule: model.Rule) -> Rule:
        has_settings = any(key in merge.KEYS for key in rule.places)
        planned = has_settings or rule.prune is not None
        # A key that could not be read may have been the verdict.
        if not self._has_problem(rule):
            self._problems += _rule_mistakes(rule, planned)
        refusal = "is known only at run time, so its rule can have a verdict but no settings"
        when = self._when(rule, refusal if planned else None)
        kind = next((kind for kind in _VERDICTS if getattr(rule, kind) is not None), None)
        verdict = kind and Verdict(
            kind=kind,
            reason=str(getattr(rule, kind)).strip(),
            place=rule.place or rule.places[kind],
            tests=tuple(map(str, rule.tests or ())),
            until=rule.until,
            strict=rule.strict,
        )
        return Rule(when, when.run_time_names(), verdict, has_settings, rule)


def _rule_mistakes(rule: model.Rule, planned: bool) -> Iterator[Problem]:
    kinds = [key for key in rule.places if key in _VERDICTS]
    choices = ", ".join(_VERDICTS)
    if len(kinds) > 1:
        yield Problem(f"a rule has at most one verdict, but this has {' and '.join(kinds)}", rule.places[kinds[1]])
    for kind in kinds:
        if (getattr(rule, kind) or "").strip().lower() in ("", "false", "no"):
            yield Problem(f"'{kind}' takes the reason as its value; to turn it off, remove it", rule.places[kind])
    needing = [key for key in ("tests", "until") if key in rule.places and not kinds]
    for key in needing:
        yield Problem(f"'{key}' needs a verdict in its rule: one of {choices}", rule.places[key])
    if rule.strict and "xfail" not in kinds:
        yield Problem("'strict' goes only with 'xfail'", rule.places["strict"])
    if "tests" in rule.places and not (rule.tests and all(rule.tests)):
        yield Problem("'tests' is empty; leave it out for a verdict on the whole cell", rule.places["tests"])
    if not (kinds or planned or needing):
        yield Problem(f"this rule does nothing; give it a setting, or one of {choices}", rule.place)
