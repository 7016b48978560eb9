"""Joins the results of shards, CI jobs and reruns. Merging is repeatable: a merged file merges again."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from orchestrator.errors import MACHINE_CAUSES
from orchestrator.results.chunks import ignored_split
from orchestrator.results.gpu_time import gpu_seconds
from orchestrator.results.identity import Runs, same_checkout
from orchestrator.results.parts import missing_parts
from orchestrator.results.record import FORMAT, CellResult, Origin, Plan, Results, RunFacts, Status
from orchestrator.results.standing import standing_result
from orchestrator.util.encoding import encode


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
    runs = Runs(origins)
    by_cell = _results_by_cell(parts, runs)
    projects_with_id = Counter(cell_id for _, cell_id in by_cell)
    cells: list[CellResult] = []
    ignored_splits: list[str | None] = []
    deciding: set[str | None] = set()
    for (project, cell_id), own in by_cell.items():
        cell, deciding_runs = standing_result(own, runs)
        if projects_with_id[cell_id] > 1:
            cell = replace(cell, id=f"{project}:{cell_id}")
        if [cell] != own:
            cell = replace(cell, merged_from=own)
        cells.append(replace(cell, gpu_seconds=gpu_seconds(cell)))
        deciding |= deciding_runs
        ignored_splits.append(ignored_split(list({result.chunk: result for result in own if result.chunk}.values())))
    # An unfinished run stops mattering once reruns have replaced all of its cells.
    current = [origin for origin in origins if origin.key in deciding] or origins
    missing = missing_parts(origins, cells)
    gaps = list(dict.fromkeys(gap for part in parts for gap in part.gaps))
    notices = [*missing, *_mixtures(origins), *(notice for origin in current for notice in origin.notices)]
    notices += filter(None, ignored_splits)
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
        source=last.source if all(same_checkout(origin, last) for origin in origins) else None,
        notices=list(dict.fromkeys(notices)),
        gpu_seconds=round(sum(cell.gpu_seconds for cell in cells), 3),
        gaps=gaps,
        origins=origins,
        cells=cells,
    )


def _results_by_cell(parts: Sequence[Results], runs: Runs) -> dict[tuple[str, str], list[CellResult]]:
    """By project and id, each run's own result once, oldest first."""
    found: dict[tuple[str, str], dict[object, CellResult]] = {}
    for cell in (cell for part in parts for cell in part.cells):
        for result in own_results(cell):
            found.setdefault((runs.project(result), result.id), {})[result.origin, result.chunk] = result
    return {key: sorted(results.values(), key=runs.age) for key, results in found.items()}


def own_results(cell: CellResult) -> list[CellResult]:
    """What each run saw of a cell of `with_origins`. Failures count that run's own attempts from 1."""
    if cell.merged_from:
        return cell.merged_from
    origins = dict.fromkeys([*(attempt.origin for attempt in cell.attempts), cell.origin])
    return [cell] if len(origins) == 1 else [_recovered(cell, origin) for origin in origins]


def _recovered(cell: CellResult, origin: str | None) -> CellResult:
    """One run's result, from a file of the first release, whose merge kept only the attempts of replaced runs."""
    numbers = [number for number, attempt in enumerate(cell.attempts, 1) if attempt.origin == origin]
    attempts = [cell.attempts[number - 1] for number in numbers]
    shift = 1 - numbers[0] if numbers else 0
    tests = [
        replace(test, failures=[failure.after(shift) for failure in test.failures if failure.attempt in numbers])
        for test in cell.tests
    ]
    if origin == cell.origin:
        return replace(cell, attempts=attempts, tests=tests)
    last = attempts[-1]
    status: Status = "passed" if last.exit_code == 0 else "cancelled"
    if last.cause in MACHINE_CAUSES:
        status = "error"
    elif last.cause:
        status = cell.status if cell.status in ("xfailed", "quarantined") else "failed"
    tests = [
        replace(test, status="failed" if last.cause and test.failures[-1].attempt == len(attempts) else "flaky")
        for test in tests
        if test.failures
    ]
    return replace(
        cell, origin=origin, status=status, cause=last.cause, reason=last.evidence, attempts=attempts, tests=tests
    )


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
