"""What changed between two runs."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.results.analysis.failures import distinct_failures, essence, evidence, last_failure
from orchestrator.results.analysis.machines import Site, Sites
from orchestrator.results.record import FAILING, FORMAT, CellResult, Image, Results

Kind = Literal["newly-failing", "fixed", "still-failing", "changed", "added", "removed"]
_PASSING = ("passed", "flaky")


class Change(Struct, frozen=True):
    """None is a value that one side lacks."""

    name: str
    old: str | None
    new: str | None


class _Move(Struct, kw_only=True):
    id: str
    change: Kind
    old: str | None
    new: str | None
    #: Why it fails now.
    evidence: str | None


class TestChange(_Move, kw_only=True):
    __test__ = False

    #: The first test of the cell that has this failure, which may be the test itself.
    failure_of: str | None = None


class CellChange(_Move, kw_only=True):
    tests: list[TestChange]
    packages: list[Change]
    #: The base image, Python, backend, GPU, driver and firmware.
    environment: list[Change]
    #: The card and the host. They change from run to run, so alone they make no cell a changed one.
    machine: list[Change] = []
    #: The cards of a cell that fails now.
    failed_on: list[str] = []


class Difference(Struct, kw_only=True):
    #: The commit, uncommitted files, arguments and hwmatrix's version.
    run: list[Change]
    #: Only those in which something changed.
    cells: list[CellChange]
    unchanged: int


def compare(old: Results, new: Results) -> Difference:
    before, after = ({cell.id: cell for cell in results.cells} for results in (old, new))
    changes = [_cell_change(name, before.get(name), after.get(name)) for name in after | before]
    changed = [each for each in changes if each.old != each.new or each.tests or each.packages or each.environment]
    old_sites, new_sites = Sites(old), Sites(new)
    for each in changed:
        if each.old and each.new and (each.old != each.new or each.tests):
            each.machine = machine_changes(old_sites.last(before[each.id]), new_sites.last(after[each.id]))
        if each.evidence and after[each.id].attempts:
            each.failed_on = after[each.id].attempts[-1].gpus
    run = _known_changes(_run_facts(old), _run_facts(new))
    if old.source and new.source:
        run += _changes(_uncommitted(old.source.changed), _uncommitted(new.source.changed))
    return Difference(run=run, cells=changed, unchanged=len(changes) - len(changed))


def _cell_change(name: str, old: CellResult | None, new: CellResult | None) -> CellChange:
    was, now = old.status if old else None, new.status if new else None
    return CellChange(
        id=name,
        change=_kind(was, now),
        old=was,
        new=now,
        evidence=evidence(new) if new and now in FAILING else None,
        tests=list(_test_changes(old, new)) if old and new else [],
        # A cell that did not run recorded no packages, which is not the same as having none.
        packages=_changes(old.packages, new.packages) if old and new and old.packages and new.packages else [],
        environment=_known_changes(_environment(old), _environment(new)) if old and new else [],
    )


def _kind(old: str | None, new: str | None) -> Kind:
    if new in FAILING:
        return "still-failing" if old in FAILING else "newly-failing"
    if old is None or new is None:
        return "added" if old is None else "removed"
    return "fixed" if old in FAILING and new in _PASSING else "changed"


def _test_changes(old: CellResult, new: CellResult) -> Iterator[TestChange]:
    before, after = ({test.id: test for test in cell.tests} for cell in (old, new))
    groups = distinct_failures(Results(format=FORMAT, cells=[replace(new, status="failed")]))
    firsts = {test: distinct.tests[0] for distinct in groups for test in distinct.tests}
    for name in after | before:
        was, now = before[name].status if name in before else None, after[name].status if name in after else None
        why = last_failure(after[name]).message if now == "failed" else None
        fails_otherwise = why and was == "failed" and essence(why) != essence(last_failure(before[name]).message)
        if fails_otherwise or (was != now and (now == "failed" or (before and after))):
            yield TestChange(
                id=name, change=_kind(was, now), old=was, new=now, evidence=why, failure_of=firsts.get(name)
            )


def machine_changes(old: Site | None, new: Site | None) -> list[Change]:
    if old is None or new is None:
        return []
    changes = _known_changes({"host": old.host}, {"host": new.host})
    if old.gpus and new.gpus and old.cards != new.cards:
        has_same_ids = set(old.gpus) == set(new.gpus)
        was, now = (", ".join(sorted(site.cards if has_same_ids else site.gpus)) for site in (old, new))
        changes.insert(0, Change("card", was, now))
    return changes


def _environment(cell: CellResult) -> dict[str, str | None]:
    def of_devices(field: str) -> str:
        return ", ".join(sorted({getattr(device, field) for device in cell.devices} - {None, ""}))

    image = cell.image or Image(name="")
    # Without a container, the base is only a folder on one machine.
    has_base = not (image.base or "").startswith("/")
    return {
        "base image": image.base if has_base else None,
        "base image id": image.base_id if has_base else None,
        "python": image.python,
        "backend": cell.backend,
        "GPU": of_devices("model"),
        "driver": of_devices("driver"),
        "firmware": of_devices("firmware"),
    }


def _run_facts(results: Results) -> dict[str, str | None]:
    commits = [origin.commit for origin in results.origins] or [results.commit]
    return {
        "commit": ", ".join(dict.fromkeys(filter(None, commits))),
        "arguments": (" ".join(results.plan.args) or "(none)") if results.plan else None,
        "hwmatrix": results.hwmatrix,
    }


def _uncommitted(changed: dict[str, str | None]) -> dict[str, str]:
    return {f"uncommitted {path}": digest or "deleted" for path, digest in changed.items()}


def _changes(old: dict[str, str], new: dict[str, str]) -> list[Change]:
    return [Change(name, old.get(name), new.get(name)) for name in sorted(old | new) if old.get(name) != new.get(name)]


def _known_changes(old: dict[str, str | None], new: dict[str, str | None]) -> list[Change]:
    """What one side did not record has not been seen to change."""
    return [Change(name, old[name], new[name]) for name in old if old[name] and new[name] and old[name] != new[name]]
