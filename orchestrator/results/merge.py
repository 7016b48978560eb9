"""Joins the results of shards, CI jobs and reruns. Merging is repeatable: a merged file merges again."""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from orchestrator.results.combine import one_after_another
from orchestrator.results.parts import missing_parts
from orchestrator.results.record import FORMAT, CellResult, Checkout, Origin, Plan, Results, RunFacts
from orchestrator.util.encoding import encode

# Higher wins, however early it ran; any real result is 2. A cell that was due and never ended is still a gap.
_STANDING = {"unavailable": 0, "cancelled": 1}


def with_origins(results: Results) -> Results:
    """A run's own results in the form of merged ones, where every cell and attempt names its run."""
    if results.origins:
        return results
    origin = Origin(
        key=hashlib.sha256(encode(results)).hexdigest()[:12],
        complete=results.complete and not results.interrupted,
        **{name: getattr(results, name) for name in RunFacts.__struct_fields__},
    )
    cells = [
        replace(cell, origin=origin.key, attempts=[replace(each, origin=origin.key) for each in cell.attempts])
        for cell in results.cells
    ]
    return replace(results, origins=[origin], cells=cells)


def merge(parts: Sequence[Results]) -> Results:
    """Of runs that started at the same time, the one given later counts as the later."""
    parts = [with_origins(part) for part in parts]
    unique = {origin.key: origin for part in parts for origin in part.origins}
    origins = sorted(unique.values(), key=lambda origin: origin.started)
    history = _History(origins)
    versions: dict[str, list[CellResult]] = {}
    for part in parts:
        for cell in part.cells:
            versions.setdefault(cell.id, []).append(cell)
    cells = [history.join(each) for each in versions.values()]
    # An unfinished run stops mattering once reruns have replaced all of its cells.
    standing = {cell.origin for cell in cells}
    current = [origin for origin in origins if origin.key in standing] or origins
    missing = missing_parts(origins)
    notices = [*missing, *_mixtures(origins), *(notice for origin in current for notice in origin.notices)]
    first, last = origins[0], origins[-1]
    return Results(
        format=FORMAT,
        complete=not missing and all(origin.complete for origin in current),
        run=first.run if len(origins) == 1 else "",
        hwmatrix=last.hwmatrix,
        host=first.host if all(origin.host == first.host for origin in origins) else "",
        started=first.started,
        seconds=_busy_seconds(origins),
        plan=_shared_plan(origins),
        source=last.source if all(origin.source == last.source for origin in origins) else None,
        notices=list(dict.fromkeys(notices)),
        origins=origins,
        cells=cells,
    )


class _History:
    def __init__(self, origins: list[Origin]) -> None:
        self._age: dict[str | None, int] = {origin.key: index for index, origin in enumerate(origins)}
        self._commit: dict[str | None, str | None] = {origin.key: origin.commit for origin in origins}
        self._source: dict[str | None, Checkout | None] = {origin.key: origin.source for origin in origins}

    def join(self, versions: list[CellResult]) -> CellResult:
        """The result that stands, with the attempts of all the others before its own."""
        if len(versions) == 1:
            return versions[0]
        # A result from another commit says nothing about a cell that the latest commit did not run.
        commit = self._commit[max((cell.origin for cell in versions), key=self._age.__getitem__)]
        candidates = [cell for cell in versions if self._commit[cell.origin] == commit]
        winner = max(candidates, key=lambda cell: (_STANDING.get(cell.status, 2), self._age[cell.origin]))
        source = self._source[winner.origin]
        by_origin = {key: part for cell in versions for key, part in _split_by_origin(cell).items()}
        by_origin[winner.origin] = _split_by_origin(winner)[winner.origin]
        in_order = []
        for key in sorted(by_origin, key=lambda key: (key == winner.origin, self._age[key])):
            # A test that another commit broke was fixed, not flaky.
            in_order.append(by_origin[key] if self._commit[key] == commit else replace(by_origin[key], tests=[]))
        joined = one_after_another(in_order, same_code=lambda attempt: self._source.get(attempt.origin) == source)
        return replace(joined, required=any(cell.required for cell in candidates))


def _split_by_origin(cell: CellResult) -> dict[str | None, CellResult]:
    """What each run saw of a cell. Failures count that run's own attempts from 1."""
    origin_of = {number: attempt.origin for number, attempt in enumerate(cell.attempts, 1)}
    parts = {}
    for origin in dict.fromkeys([cell.origin, *origin_of.values()]):
        numbers = [number for number in origin_of if origin_of[number] == origin]
        shift = 1 - numbers[0] if numbers else 0
        tests = []
        for test in cell.tests:
            own = [failure for failure in test.failures if origin_of.get(failure.attempt, cell.origin) == origin]
            tests.append(replace(test, failures=[failure.after(shift) for failure in own]))
        parts[origin] = replace(cell, attempts=[cell.attempts[number - 1] for number in numbers], tests=tests)
    return parts


def _mixtures(origins: list[Origin]) -> list[str]:
    kinds = {
        "commits": [origin.commit for origin in origins],
        "plans": [origin.plan.digest for origin in origins if origin.plan and origin.plan.shard],
    }
    distinct = {kind: [value[:12] for value in dict.fromkeys(values) if value] for kind, values in kinds.items()}
    return [
        f"These results mix {len(values)} {kind}: {', '.join(values)}."
        for kind, values in distinct.items()
        if len(values) > 1
    ]


def _shared_plan(origins: list[Origin]) -> Plan | None:
    """What the parts' plans agree on."""
    plans = [origin.plan for origin in origins if origin.plan]
    if len(plans) < 2:
        return plans[0] if plans else None
    fields = {name: getattr(plans[0], name) for name in Plan.__struct_fields__}
    return Plan(**{name: value for name, value in fields.items() if all(getattr(p, name) == value for p in plans)})


def _busy_seconds(origins: list[Origin]) -> float:
    """The time during which any of the runs was going, so not the night between a run and its rerun."""
    total = until = 0.0
    for origin in origins:
        total += max(0.0, origin.seconds - max(0.0, until - origin.started))
        until = max(until, origin.started + origin.seconds)
    return round(total, 3)
