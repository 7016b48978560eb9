"""How a reproduction differs from the run that it repeats."""

import re
import shlex
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.report.difference import describe_change
from orchestrator.reproduce.recorded_cell import RecordedCell
from orchestrator.results.analysis.diff import Change, compare, machine_changes
from orchestrator.results.analysis.failures import essence, last_failure
from orchestrator.results.analysis.machines import site_of
from orchestrator.results.record import FORMAT, CellResult, Checkout, Results
from orchestrator.source.checkout import change_digest, describe_checkout, repository_top
from orchestrator.util.git import ask_git
from orchestrator.util.text import abbreviated_list, counted

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MOST_FILES = 20


def differences(recording: RecordedCell, now: CellResult, root: Path, args: Sequence[str]) -> list[str]:
    """Lines that quote the results file, and so are not yet safe to print."""
    lines = [*_source(recording, root), *_arguments(recording, args), *_environment(recording.cell, now)]
    lines += _machine(recording, now)
    if not lines:
        return ["Same source, packages and hardware as the recorded run."]
    return ["Differences from the recorded run (recorded -> here):", *(f"  {line}" for line in lines)]


def _environment(then: CellResult, now: CellResult) -> Iterator[str]:
    old, new = (Results(format=FORMAT, cells=[replace(cell, id="")]) for cell in (then, now))
    for cell in compare(old, new).cells:
        yield from map(describe_change, cell.environment)
        yield from (f"package {describe_change(each)}" for each in cell.packages)
    was, has = _gpus(then), _gpus(now)
    if was != has and (
        len(then.devices) != len(now.devices) or then.facts.get("hardware") != now.facts.get("hardware")
    ):
        yield describe_change(Change("devices", was, has))
    if not then.packages:
        yield f"packages: none were recorded, as the cell was {then.status}; today's are used"


def _machine(recording: RecordedCell, now: CellResult) -> Iterator[str]:
    then = recording.site
    if any(each.cause == "device" and tuple(each.gpus) == then.gpus for each in now.attempts[:-1]):
        advice = " (the recorded card had a device fault here)"
    else:
        advice = " (not the recorded card, so a fault of that card would not show)"
    for change in machine_changes(then, site_of(now, socket.gethostname())):
        yield describe_change(change) + (advice if change.name == "card" else "")


def _gpus(cell: CellResult) -> str | None:
    if not cell.devices:
        return None
    drivers = ", ".join(sorted({device.driver or "unknown" for device in cell.devices}))
    return f"{len(cell.devices)} x {', '.join(cell.facts.get('hardware', ['GPU']))}, driver {drivers}"


def _arguments(recording: RecordedCell, args: Sequence[str]) -> Iterator[str]:
    plan = recording.run.plan
    if plan and plan.args != list(args):
        change = describe_change(Change("arguments", shlex.join(plan.args), shlex.join(args)))
        yield f"{change} (arguments are never taken from a results file; give them after --)"


def _source(recording: RecordedCell, root: Path) -> Iterator[str]:
    then, now, top = recording.run.source or Checkout(), describe_checkout(root), repository_top(root)
    if then.commit is None or now.commit is None:
        yield f"source: cannot be compared, as {'this' if then.commit else 'the recorded'} project is not in git"
        return
    moved: set[str] | None = set()
    if then.commit != now.commit:
        moved = _between(top, then.commit, now.commit)
        advice = "" if moved is not None else " (fetch the recorded commit to see which files differ)"
        yield describe_change(Change("commit", then.commit, now.commit)) + advice
    files = {}
    for name in {*then.changed, *now.changed, *(moved or ())}:
        # Only files that git names are read, never one that just the results file does.
        if name not in then.changed:
            files[name] = "not committed here" if name in now.changed else "changed between the commits"
        elif name not in now.changed and name not in (moved or ()):
            files[name] = "had uncommitted changes in the recorded run"
        elif change_digest(top / name) != then.changed[name]:
            files[name] = "differs from the recorded run's uncommitted version"
    downloaded = recording.path.resolve()
    names = sorted(name for name in files if not (top / name).is_relative_to(downloaded))
    yield from (f"file {name}: {files[name]}" for name in names[:_MOST_FILES])
    if len(names) > _MOST_FILES:
        yield f"and {counted(len(names) - _MOST_FILES, 'more file')}"


def _between(top: Path, old: str, new: str) -> set[str] | None:
    names = ask_git(top, "diff-tree", "-r", "--name-only", old, new) if _COMMIT.fullmatch(old) else None
    return None if names is None else {name.decode(errors="replace") for name in names}


def comparison(then: CellResult, now: CellResult, *, is_narrowed: bool) -> str:
    """Whether the failure was reproduced. If only some tests were asked for, the others say nothing."""
    was, has = _status_and_cause(then), _status_and_cause(now)
    # A failure is the same one whether or not a rule excuses it.
    if (then.cause or then.status) != (now.cause or now.status):
        return f"Not reproduced: the cell was {was} in the recorded run, and is {has} here."
    old, new = _failed_tests(then), _failed_tests(now)
    if is_narrowed and now.tests:
        old = {test.id: old[test.id] for test in now.tests if test.id in old}
    if old.keys() == new.keys():
        if others := [test for test in old if old[test] != new[test]]:
            return f"The cell is {has} again, but with another error in {abbreviated_list(others)}"
        return f"Reproduced: {has}." if now.cause else f"As recorded: {has}."
    sides = {"only in the recorded run": old.keys() - new.keys(), "only here": new.keys() - old.keys()}
    listed = [f"{where}: {abbreviated_list(sorted(ids))}" for where, ids in sides.items() if ids]
    return f"The cell is {has} again, but other tests fail; {'; '.join(listed)}"


def _status_and_cause(cell: CellResult) -> str:
    return f"{cell.status} ({cell.cause})" if cell.cause else cell.status


def _failed_tests(cell: CellResult) -> dict[str, str]:
    """With what matters of each one's error."""
    failed = (test for test in cell.tests if test.status == "failed")
    return {test.id: essence(last_failure(test).message.partition("\n")[0]) for test in failed}
