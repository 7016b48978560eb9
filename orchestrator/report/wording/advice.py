"""What a distinct failure's cells have in common, and what to do next."""

import re
import shlex
from json import dumps
from typing import NamedTuple

from orchestrator.results.analysis.failures import FailureGroup, function_of
from orchestrator.results.analysis.machines import SharedMachine
from orchestrator.results.analysis.shared_condition import Pattern
from orchestrator.results.record import CellResult
from orchestrator.util.text import abbreviated_list, counted, one_line, shorten

_REPEATS = 20
_MOST_TESTS_IN_A_RULE = 20
_EXPLAINED = re.compile(r"(known )?flaky:|unknown: \S+ is suspect")


class Advice(NamedTuple):
    #: Conditions and commands stand between backticks, and nothing else does.
    text: str | None
    #: An entry for `rules`.
    rule: list[str]


def advise(distinct: FailureGroup, pattern: Pattern | None, machine: SharedMachine | None) -> Advice:
    if len(distinct.cells) == 1:
        return Advice(_on_one_cell(distinct, machine), [])
    sentences = [_on_condition(distinct, pattern)] if pattern else []
    if machine:
        lead = "It could as well be the machine: every failure" if pattern else "Every failure"
        sentences.append(f"{lead} was on {_named(machine)}, and no pass was.")
    is_settled = pattern is not None and not machine_rivals(pattern, machine)
    if machine and not is_settled and _may_be_the_code(distinct):
        other = "card" if machine.cards else "host"
        sentences.append(
            f"To find out, try another {other} of the same kind: `{_command_to_repeat(distinct.cells[0])}`"
        )
    return Advice(" ".join(sentences) or None, _rule(distinct, pattern) if pattern and is_settled else [])


def machine_rivals(pattern: Pattern, machine: SharedMachine | None) -> bool:
    """A host is no rival to a kind of hardware that failed on several of its cards, since hosts go by their kind."""
    return machine is not None and bool(machine.cards or not pattern.is_of_hardware)


def _on_one_cell(distinct: FailureGroup, machine: SharedMachine | None) -> str | None:
    """One cell has nothing in common with anything."""
    cell = distinct.cells[0]
    if cell.repeats:
        return machine and f"Every failure was on {_named(machine)}, and no pass was."
    if not _may_be_the_code(distinct) or _is_explained_by_history(distinct):
        return None
    # With --from, every repeat gets the recorded card.
    tries_other_cards = cell.attempts and cell.attempts[-1].gpus and " --from " not in cell.repro
    doubt = "a flake, or the card" if tries_other_cards else "a flake"
    return f"One cell cannot show whether this is {doubt}; to find out: `{_command_to_repeat(cell)}`"


def _on_condition(distinct: FailureGroup, pattern: Pattern) -> str:
    names = {_plain(function_of(test).rpartition("::")[2]).strip() for test in distinct.tests}
    subject = "This happens" if not names else f"{names.pop()} fails" if len(names) == 1 else "These tests fail"
    passing = "not in the other one" if pattern.passing == 1 else f"in none of the other {pattern.passing}"
    failing = "both" if len(distinct.cells) == 2 else f"all {len(distinct.cells)}"
    text = f"{subject} in {failing} cells with `{pattern.condition}`, and {passing}"
    if pattern.set_aside:
        text += f" (not counting {counted(pattern.set_aside, 'cell')} with other trouble)"
    if pattern.rivals:
        text += ". It could as well be " + " or ".join(f"`{rival}`" for rival in pattern.rivals)
    return text + (". The evidence is thin." if pattern.thin else ".")


def _named(machine: SharedMachine) -> str:
    cards = [f"the {'card' if len(machine.cards) == 1 else 'cards'} {abbreviated_list(machine.cards)}"]
    parts = [*(cards if machine.cards else []), *([f"the host {machine.host}"] if machine.host else [])]
    return _plain(" in ".join(parts))


def _plain(text: str) -> str:
    return shorten(one_line(text)).replace("`", "'")


def _command_to_repeat(cell: CellResult) -> str:
    """By `run` where that has the cell, since only its results reach the history."""
    words = shlex.split(cell.repro) if cell.repro and "`" not in cell.repro else ["hwmatrix", "run", _plain(cell.id)]
    end = words.index("--") if "--" in words else len(words)
    command = "repro" if {"--from", "--hardware"}.intersection(words[:end]) else "run"
    return shlex.join(["hwmatrix", command, *words[2:end], "--repeat", str(_REPEATS), *words[end:]])


def _may_be_the_code(distinct: FailureGroup) -> bool:
    """Whether a verdict can excuse the failure."""
    is_of_tests = all(cell.status == "failed" and cell.cause != "config" for cell in distinct.cells)
    return is_of_tests and not distinct.failure.device_fault


def _is_explained_by_history(distinct: FailureGroup) -> bool:
    """As a known flake, or by a suspect card."""
    tests = set(distinct.tests)
    lines = [test.history for cell in distinct.cells for test in cell.tests if test.id in tests]
    return any(_EXPLAINED.match(line or "") for line in lines or [cell.history for cell in distinct.cells])


def _rule(distinct: FailureGroup, pattern: Pattern) -> list[str]:
    if len(distinct.tests) > _MOST_TESTS_IN_A_RULE or not _may_be_the_code(distinct):
        return []
    # An `xfail` says that each of its tests always fails there.
    covered = [test for cell in distinct.cells for test in cell.tests if test.id in distinct.tests]
    if any(test.status in ("passed", "flaky") for test in covered) or _is_explained_by_history(distinct):
        return []
    # JSON is YAML, and its quoting has no special cases.
    reason = shorten(one_line(distinct.failure.message), 80).strip() or "known failure"
    tests = [f"  tests: {dumps(distinct.tests, ensure_ascii=False)}"] if distinct.tests else []
    return [
        f"- when: {dumps(pattern.condition, ensure_ascii=False)}",
        *tests,
        f"  xfail: {dumps(reason, ensure_ascii=False)}",
    ]
