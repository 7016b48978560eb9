"""Mistakes that show only once the matrix is expanded, and things that are probably mistakes."""

import re
from collections.abc import Iterator, Sequence
from datetime import date

from orchestrator.errors import InputError, Problem
from orchestrator.plan.cell import Cell
from orchestrator.plan.matrix.idle_axes import idle_axes
from orchestrator.plan.matrix.size import limit_includes
from orchestrator.plan.matrix.vocabulary import TOOLKITS
from orchestrator.plan.planner import Planner, describe
from orchestrator.plan.settings.rules import Rule, Suite
from orchestrator.plan.settings.shell_habits import shell_habits
from orchestrator.spec.conditions import ALWAYS, Condition, OneOf, all_of
from orchestrator.spec.types import Text

#: Commands that start no pytest. Anything else might, as a script or a make target can.
_NO_PYTEST = re.compile(
    r"\s*((:|true|false|echo|printf|exit|sleep|cd|ls|cat|test|ctest|nose2|nvidia-smi|rocm-smi"
    r"|python[\d.]* +-m +(unittest|nose2))(\s.*)?|[\d\s]*)"
)


def mistakes(planner: Planner) -> Iterator[Problem]:
    included = sum(len(rows.included) for rows in planner.blocks) * len(planner.rules.suites)
    try:
        limit_includes(included, planner.spec.places.get("matrix"))
        yield from _included_row_mistakes(planner)
        if not planner.is_huge:
            planner.everything  # noqa: B018
        yield from _test_rule_mistakes(planner)
        yield from _change_glob_mistakes(planner)
    except InputError as error:
        yield from error.problems


def _change_globs(planner: Planner) -> Iterator[tuple[str, Sequence[Text]]]:
    """Each list that `--changed` goes by, with its key."""
    yield "ignore_changes", planner.spec.ignore_changes
    for suite in planner.rules.suites.values():
        yield "paths", suite.written.paths


def _change_glob_mistakes(planner: Planner) -> Iterator[Problem]:
    for key, patterns in _change_globs(planner):
        for pattern in patterns:
            path = pattern.removeprefix("!")
            if not path.strip() or path.startswith(("/", "~")) or "\\" in path or "{" in path:
                form = "a path or a glob from the folder of matrix.yaml, with / and no braces"
                yield Problem(f"{key}: '{pattern}' must be {form}", pattern.place)
        if patterns and all(pattern.startswith("!") for pattern in patterns):
            yield Problem(
                f"{key}: every pattern starts with '!', so no file matches; add '**' as the first", patterns[0].place
            )


def _included_row_mistakes(planner: Planner) -> Iterator[Problem]:
    vendors = {toolkit: vendor for vendor, toolkit in TOOLKITS.items()}
    for rows in planner.blocks:
        for axes, entry in rows.included:
            for name in planner.finder.foreign_toolkits(axes):
                hardware = axes.get("hardware", "cpu")
                yield Problem(f"'{name}' is for {vendors[name]} hardware, but this row is on {hardware}", entry.place)
            if planner.finder.platform(axes).fit.problem:
                for row in planner.plan([axes]).pruned:
                    message = f"the included row {describe(axes)} cannot work: {row.reason}"
                    yield Problem(f"{message} (a rule with 'prune: false' would keep it)", entry.place)


def _test_rule_mistakes(planner: Planner) -> Iterator[Problem]:
    for rule in planner.rules.rules:
        if rule.verdict and rule.verdict.tests and (suites := _suites_if_none_runs_pytest(planner, rule)):
            message = f"'tests' takes pytest ids, but no cell of this rule runs pytest (suites: {', '.join(suites)})"
            yield Problem(message, rule.written.places["tests"])


def _suites_if_none_runs_pytest(planner: Planner, rule: Rule) -> list[str]:
    cells: Sequence[Cell | None]
    if not planner.is_huge:
        cells = planner.everything.cells
    elif any("run" in other.written.places for other in planner.rules.rules):
        return []
    else:
        cells = [planner.example(all_of([OneOf.of("suite", [name]), rule.when])) for name in planner.rules.suites]
    suites: dict[str, None] = {}
    for cell in cells:
        if cell and rule.reaches(cell.facts):
            if any(map(_may_run_pytest, cell.settings.run)):
                return []
            suites[cell.suite] = None
    return list(suites)


def _may_run_pytest(command: str) -> bool:
    if re.search(r"[$<>]\(|`", command):
        return True
    return not all(_NO_PYTEST.fullmatch(part) for part in re.split(r"[;&|\n]+", command))


def warnings(planner: Planner, today: date) -> Iterator[Problem]:
    vocabulary = planner.vocabulary
    if not _reaches_a_cell(planner, ALWAYS):
        yield Problem("there are no cells; 'hwmatrix explain' says why", planner.spec.places.get("matrix"))
        return
    seen: set[tuple[str, str]] = set()
    if not planner.is_huge:
        for listed in planner.everything.cells:
            seen.update(listed.axes.items())
    for name, values in vocabulary.axes.items():
        for value, place in values.items():
            if (name, value) in seen:
                continue
            if planner.is_huge and (cell := planner.example(OneOf.of(name, [value]))):
                seen.update(cell.axes.items())
            else:
                yield Problem(f"{describe({name: value})} reaches no cell", place)
    yield from _idle_axes(planner)
    yield from shell_habits(planner.rules.layers)
    for rows in planner.blocks:
        for entry in rows.block.excludes:
            if not rows.excludes_a_row(entry):
                yield Problem(f"the exclude '{entry.text}' matches no row", entry.place)
    for suite in planner.rules.suites.values():
        if not _reaches_a_cell(planner, OneOf.of("suite", [suite.name])):
            yield Problem(f"the suite '{suite.name}' reaches no cell", suite.written.place)
        yield from _launcher_warnings(planner, suite)
    for rule in planner.rules.rules:
        yield from _rule_warnings(planner, rule, today)
    if (ignored := planner.spec.ignore_changes) and not any(s.written.paths for s in planner.rules.suites.values()):
        remedy = "give each suite the folders that it depends on, such as 'paths: [src, tests]'"
        yield Problem(
            f"'ignore_changes' does nothing, as a suite with no 'paths' always runs; {remedy}", ignored[0].place
        )


def _idle_axes(planner: Planner) -> Iterator[Problem]:
    """An exclude, a profile or a verdict can name an axis, and still every cell runs the same thing."""
    choosing_settings = {name for rule in planner.rules.rules if rule.has_settings for name in rule.when.names()}
    choosing_suites = {name for suite in planner.rules.suites.values() for name in suite.when.names()}
    return idle_axes(planner.vocabulary, planner.facts_in_settings | choosing_settings, choosing_suites)


def _launcher_warnings(planner: Planner, suite: Suite) -> Iterator[Problem]:
    layers = (planner.spec.defaults, suite.written, *planner.spec.rules)
    if suite.written.join_timeout and not any(layer and layer.nodes for layer in layers):
        yield Problem("'join_timeout' does nothing without 'nodes'", suite.written.places["join_timeout"])
    if not any(layer and layer.ranks for layer in layers):
        for key, value in (("launcher", "mpi"), ("affinity", "launcher")):
            if getattr(suite.written, key) == value:
                yield Problem(f"'{key}: {value}' does nothing without 'ranks'", suite.written.places[key])


def _rule_warnings(planner: Planner, rule: Rule, today: date) -> Iterator[Problem]:
    # A rule that changes `gpus` may no longer hold for the cells that it changed.
    changes_its_own_fact = "gpus" in rule.written.places and "gpus" in rule.when.names()
    if not changes_its_own_fact and not _reaches_a_cell(planner, rule.when):
        yield Problem("this rule reaches no cell", rule.written.place)
    for pattern in rule.verdict.tests if rule.verdict else ():
        if re.fullmatch(r"\w+(\[.*\])?", pattern):
            message = f"a pytest id starts with its file, so '{pattern}' matches none; did you mean '*::{pattern}'?"
            yield Problem(message, rule.written.places["tests"])
    if rule.verdict and rule.verdict.until and rule.verdict.until < today:
        message = f"this {rule.verdict.kind} expired after {rule.verdict.until}, and no longer applies"
        yield Problem(message, rule.written.places["until"])


def _reaches_a_cell(planner: Planner, condition: Condition) -> bool:
    if planner.is_huge:
        return planner.example(condition) is not None
    undecided = condition.run_time_names()
    return any(condition.given(cell.facts, undecided) is not False for cell in planner.everything.cells)
